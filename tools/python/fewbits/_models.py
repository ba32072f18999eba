"""The commands, as functions. Their keywords are the flags, and their reports the JSON."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias, Unpack

from . import _flags as flags
from ._command import call
from ._flags import Path
from ._reports import Outputs, Report
from ._scratch import Model, Samples, Scratch, read_model, read_outputs

if TYPE_CHECKING:
    from onnx import ModelProto

Validate: TypeAlias = Callable[[Outputs, Outputs], object]


def convert(
    model: Model, out: Path, inputs: Samples | None = None, **options: Unpack[flags.Convert]
) -> Report:
    """Quantises or dequantises an ONNX model, a checkpoint or a GGUF file.

    With `compute=True`, an ONNX model's operators run in that type too. `inputs` is for
    `calibrate=True`: samples as for `compare`, or a language model's token ids.
    """
    with Scratch() as scratch:
        arguments = [*scratch.samples(inputs), *paths(scratch.model(model), out)]
        return call("convert", arguments, options, scratch.path)


def convert_model(
    model: Model, inputs: Samples | None = None, **options: Unpack[flags.Convert]
) -> tuple["ModelProto", Report]:
    """`convert`, returning a new ONNX model in place of writing one."""
    return in_memory(lambda out: convert(model, out, inputs, **options), options)


def inspect(model: Model, **options: Unpack[flags.Inspect]) -> Report:
    """Says what is in a model and, with `weights=True`, what each type would do to it."""
    with Scratch() as scratch:
        return call("inspect", paths(scratch.model(model)), options, scratch.path)


def check(model: Model, **options: Unpack[flags.Check]) -> Report:
    """Says why a model will not load. Its faults are not raised, but are in `findings`."""
    with Scratch() as scratch:
        return call("check", paths(scratch.model(model)), options, scratch.path)


def export(model: Model, out: Path, **options: Unpack[flags.Export]) -> Report:
    """Writes a model's weights as a C++ header."""
    with Scratch() as scratch:
        return call("export", paths(scratch.model(model), out), options, scratch.path)


def edit(model: Model, out: Path, **options: Unpack[flags.Edit]) -> Report:
    """Makes everyday changes to a model's graph."""
    with Scratch() as scratch:
        return call("edit", paths(scratch.model(model), out), options, scratch.path)


def edit_model(model: Model, **options: Unpack[flags.Edit]) -> tuple["ModelProto", Report]:
    """`edit`, returning a new model in place of writing one."""
    return in_memory(lambda out: edit(model, out, **options), options)


def run(model: Model, inputs: Samples | None = None, **options: Unpack[flags.Run]) -> Outputs:
    """Runs a model, rounding its 16-bit values as a GPU would.

    With several samples, an output's key starts with its sample's position or file name: "0/y".
    """
    with Scratch() as scratch:
        options["save"] = saved = options.get("save") or scratch.path / "outputs.npz"
        arguments = [*scratch.samples(inputs), *paths(scratch.model(model))]
        report = call("run", arguments, options, scratch.path)
        outputs = read_outputs(saved)
    outputs.report = report
    return outputs


def compare(
    first: Model, second: Model, inputs: Samples | None = None, **options: Unpack[flags.Compare]
) -> Report:
    """Runs two models. The report is true if the second meets the criteria against the first."""
    with Scratch() as scratch:
        models = paths(scratch.model(first, "first.onnx"), scratch.model(second, "second.onnx"))
        return call("compare", [*scratch.samples(inputs), *models], options, scratch.path)


def tune(
    model: Model,
    out: Path,
    inputs: Samples | None = None,
    validate: Validate | None = None,
    **options: Unpack[flags.Tune],
) -> Report:
    """Goes to 16 bits or to integers as far as the outputs stay close.

    Args:
        inputs: A dictionary of arrays, a file or a folder, or several of those.
        validate: Gets one sample's outputs from the original and from a candidate, and returns
            whether those are good enough. Any criteria that are given must hold as well.
    """
    if validate is not None and not callable(validate):
        raise TypeError(f"validate must be a function, not {type(validate).__name__}")
    with Scratch() as scratch:

        def answer() -> bool:
            files = [scratch.path / "expected.npz", scratch.path / "outputs.npz"]
            expected, outputs = map(read_outputs, files)
            for file in files:
                file.unlink()  # Replacing a file would wait for the disk.
            return bool(validate and validate(expected, outputs))

        arguments = [] if validate is None else [f"--validate-in={scratch.path}"]
        arguments += [*scratch.samples(inputs), *paths(scratch.model(model), out)]
        return call("tune", arguments, options, scratch.path, answer)


def tune_model(
    model: Model,
    inputs: Samples | None = None,
    validate: Validate | None = None,
    **options: Unpack[flags.Tune],
) -> tuple["ModelProto", Report]:
    """`tune`, returning a new model in place of writing one."""
    return in_memory(lambda out: tune(model, out, inputs, validate, **options), options)


def paths(*files: Path) -> list[str]:
    return ["--", *(os.fspath(file) for file in files)]


def in_memory(write: Callable[[Path], Report], options: flags.Saved) -> tuple["ModelProto", Report]:
    if options.get("dry_run"):
        raise ValueError("a dry run makes no model to return")
    with Scratch() as scratch:
        report = write(out := scratch.path / "result.onnx")
        report.update(output=None, data=None)
        report.text = report.text.replace(f"{scratch.path}/", "")
        return read_model(out), report
