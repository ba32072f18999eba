"""What the functions on models return, raise and report on the way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


class Record(dict[str, Any]):
    """An object of the command's JSON. Its keys are attributes too."""

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"there is no {key!r}, only {', '.join(self)}")
        return self[key]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


class Report(Record):
    """The result of a command. It is true if it is `ok`, and prints as the command does."""

    text = ""

    def __bool__(self) -> bool:
        return bool(self.ok)

    def __str__(self) -> str:
        return "\n".join([self.text, *map(describe, self.findings)]).strip()


class Outputs(dict[str, NDArray[Any]]):
    """A model's outputs, by name or by position."""

    report: Report  # Only `run` sets it.

    def __getitem__(self, key: str | int) -> NDArray[Any]:
        return super().__getitem__(key) if isinstance(key, str) else list(self.values())[key]


@dataclass(frozen=True)
class Progress:
    """How far long work has come. A stage that is not measured in bytes has a total of 0."""

    stage: str
    done_bytes: int = 0
    total_bytes: int = 0

    def __str__(self) -> str:
        if self.total_bytes == 0:
            return self.stage
        return f"{self.stage} {self.done_bytes / self.total_bytes:.0%}"


class Error(Exception):
    """A model, a file or a tolerance is at fault.

    Each of the `findings` has a `severity`, `code`, `file`, `message` and `advice`.
    """

    def __init__(self, findings: Sequence[Record]) -> None:
        super().__init__(findings)
        self.findings = list(findings)

    def __str__(self) -> str:
        return "\n".join(map(describe, self.findings))


class ModelWarning(UserWarning):
    """A finding that did not stop the work. The report has it too."""


def describe(finding: Record) -> str:
    """Control characters in a model's names are shown, and not obeyed by a terminal."""
    place = f"{finding.file}: " if finding.file else ""
    words = f"{place}{finding.message}. {finding.advice}".strip()
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in words)
