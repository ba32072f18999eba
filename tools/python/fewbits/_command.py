"""Runs the program that came with the package, as tools/cli/console.hpp describes.

In a process of its own, its onnx and protobuf cannot clash with those of any other package, and a
model that crashes ONNX Runtime cannot take the interpreter with it.
"""

import importlib.util
import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ._flags import with_keywords, words_for
from ._reports import Error, ModelWarning, Progress, Record, Report, describe

PROGRAM = Path(__file__).parent / "bin/fewbits"


def environment() -> dict[str, str]:
    """The variables for the program, which lead it to the user's own ONNX Runtime."""
    spec = importlib.util.find_spec("onnxruntime")
    for folder in (spec and spec.submodule_search_locations) or ():
        for library in sorted(Path(folder).glob("capi/libonnxruntime.*")):
            return {"FEWBITS_RUNTIME": str(library), **os.environ}
    return dict(os.environ)


def call(
    command: str,
    arguments: Sequence[str],
    keywords: Mapping[str, Any],
    scratch: Path,
    answer: Callable[[], bool] | None = None,
) -> Report:
    """Raises if the work was stopped. A verdict against a model is a report like any other."""
    words = [command, "--hosted", *words_for(command, keywords), *arguments]
    report, lines = Report(), []
    with started(words, scratch) as process, progress_shown(keywords) as show:
        assert process.stdin and process.stdout
        for message in process.stdout:
            ((kind, content),) = json.loads(message).items()
            if kind == "progress":
                show(Progress(**content))
            elif kind == "line":
                lines.append(tidied(content, scratch))
            elif kind == "result":
                report.update(tidied(content, scratch))
            else:
                print("yes" if answer and answer() else "no", file=process.stdin, flush=True)
    if "ok" not in report:
        raise Error([crash(process.returncode, scratch)])
    report.text = "\n".join(lines)
    act_on_findings(report, warns=command != "check" and not keywords.get("quiet"))
    return report


@contextmanager
def started(words: Sequence[str], scratch: Path) -> Iterator[subprocess.Popen[str]]:
    """After any exception, the program has tidied up and ended before that goes on."""
    if any("\0" in word for word in words):
        raise ValueError("a path, a name or a pattern cannot hold a null character")
    # A command line has too little room for a long list of samples or names.
    (scratch / "arguments").write_bytes(b"".join(os.fsencode(word) + b"\0" for word in words))
    with (scratch / "stderr").open("wb") as errors:
        process = subprocess.Popen(
            [PROGRAM, "--hosted", scratch / "arguments"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env=environment() | {"TMPDIR": str(scratch)},
            start_new_session=True,  # Ctrl-C is for Python to act on.
        )
    try:
        with process:
            try:
                yield process
            except BaseException:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=0.5)
                process.terminate()  # The second ends even work that cannot be stopped.
                raise
    finally:
        process.wait()


@contextmanager
def progress_shown(keywords: Mapping[str, Any]) -> Iterator[Callable[[Progress], object]]:
    """The caller's function or else, on a terminal or in a notebook, one line that is redrawn."""
    choice = keywords.get("progress")
    if choice is None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
        choice = is_watched and not keywords.get("quiet")
    start, width = time.monotonic(), 0

    def draw(now: Progress) -> None:
        nonlocal width
        if choice and time.monotonic() - start > 0.2:
            print(f"\r{now!s:{width}}", end="", file=sys.stderr, flush=True)
            width = len(str(now))

    try:
        yield choice if callable(choice) else draw
    finally:
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)


def tidied(value: Any, scratch: Path) -> Any:
    """JSON with records for its objects, and no mention of the scratch folder."""
    if isinstance(value, dict):
        return Record({key: tidied(inner, scratch) for key, inner in value.items()})
    if isinstance(value, list):
        return [tidied(inner, scratch) for inner in value]
    return value.replace(f"{scratch}/", "") if isinstance(value, str) else value


def crash(status: int, scratch: Path) -> Record:
    said = (scratch / "stderr").read_text(errors="replace").strip()[-1000:]
    cause = f"signal {-status}" if status < 0 else f"status {status}"
    message = f"the fewbits program ended with {cause}" + (f": {said}" if said else "")
    advice = "If memory did not run out, see whether the model loads in ONNX Runtime alone."
    return Record(severity="error", code="crashed", file="", message=message, advice=advice)


def act_on_findings(report: Report, warns: bool) -> None:
    for finding in report.findings:
        finding.update(message=with_keywords(finding.message), advice=with_keywords(finding.advice))
        if finding.code == "no-runtime":
            finding["advice"] += " The onnxruntime package is found by itself, once installed."
        if finding.code == "usage":
            raise ValueError(describe(finding))
    if report.keys() == {"ok", "findings"}:
        raise Error(report.findings)
    for finding in report.findings:
        if warns and finding.severity == "warning":
            warnings.warn(describe(finding), ModelWarning, stacklevel=4)
