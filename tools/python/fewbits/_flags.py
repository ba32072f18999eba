"""The keywords of each function on models, which are the flags of its command."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, get_args

from ._arrays import Saturation, ScaleRule, TypeLike, name_of
from ._reports import Progress

Path: TypeAlias = str | os.PathLike[str]
Words: TypeAlias = str | Iterable[str]


class Common(TypedDict, total=False):
    quiet: bool
    progress: Callable[[Progress], object] | bool | None


class Threaded(Common, total=False):
    threads: int | None


class Paged(Threaded, total=False):
    report: Path | None


class Saved(Threaded, total=False):
    external_data: Literal["auto", "none", "single", "per-tensor"] | None
    dry_run: bool


class Rewritten(Saved, Paged, total=False):
    to: TypeLike
    keep: Words | None
    keep_op: Words | None
    convert_io: bool | Words | None
    freeze_inputs: bool


class Running(Threaded, total=False):
    output: Words | None
    shape: Mapping[str, int | Sequence[int]] | Words | None
    seed: int | None
    runtime: Path | None
    provider: str | None
    provider_option: Mapping[str, object] | Words | None


class Judged(Running, Paged, total=False):
    min_cosine: float | None
    max_rms: float | None
    min_top1: float | None
    max_kl: float | None
    max_outside: float | None
    rtol: float | None
    atol: float | None


class Schemes(TypedDict, total=False):
    rule: Mapping[str, TypeLike] | Words | None
    zero_point: bool
    scale: str | None
    scale_rule: ScaleRule | None


class Convert(Rewritten, Schemes, total=False):
    compute: bool
    form: Literal["cast", "dequantize"] | None
    saturation: Saturation | None
    min_elements: int | None
    narrow: Words | None
    keep_compute: Words | None
    layout: str | None
    activations: Literal["dynamic"] | None
    recipe: Path | None
    overwrite: bool
    split: int | str | None
    calibrate: bool
    max_size: int | str | None
    imatrix: Path | None
    runtime: Path | None


class Inspect(Paged, total=False):
    weights: bool
    to: TypeLike | Iterable[TypeLike] | None
    scale: str | None
    min_elements: int | None


class Check(Common, total=False):
    target: str | None


class Export(Threaded, Schemes, total=False):
    to: TypeLike | None
    keep: Words | None
    namespace: str | None


class Edit(Saved, total=False):
    add_input: Words | None
    add_output: Words | None
    remove_output: Words | None
    remove_node: Words | None
    batch: int | str | None
    dim: Mapping[str, int | str] | Words | None
    prune: bool
    prune_inputs: bool
    opset: int | None
    rename: Mapping[str, str] | Words | None
    infer_shapes: bool


class Run(Running, total=False):
    save: Path | None
    no_true_rounding: bool


class Compare(Judged, total=False):
    inside: bool
    no_true_rounding: bool


class Tune(Rewritten, Judged, total=False):
    time_limit: float | None
    save_recipe: Path | None


KEYWORDS = {
    kind.__name__.lower(): kind.__annotations__
    for kind in (Convert, Inspect, Check, Export, Edit, Run, Compare, Tune)
}


def words_for(command: str, keywords: Mapping[str, Any]) -> Iterator[str]:
    """The command's arguments. It is the command that judges the values."""
    for keyword, given in keywords.items():
        kind = KEYWORDS[command].get(keyword)
        if kind is None:
            known = ", ".join(sorted(KEYWORDS[command]))
            raise TypeError(f"{command}() takes no keyword {keyword!r}, only {known}")
        flag = "--" + keyword.replace("_", "-")
        if keyword in Common.__annotations__ or given is None:
            continue
        if kind is bool or (isinstance(given, bool) and bool in get_args(kind)):
            yield from [flag] if given else []
        elif isinstance(given, bool):
            raise TypeError(f"{keyword} takes a value, not {given}")
        elif keyword == "rule" and isinstance(given, Mapping):
            yield from (f"{flag}={glob}={name_of(to)}" for glob, to in given.items())
        else:
            for word in map(name_of if keyword == "to" else word_for, items_in(given)):
                # After "=", a value may start with a dash, but may not be empty.
                yield from [f"{flag}={word}"] if word else [flag, word]


def items_in(given: Any) -> Iterable[Any]:
    if isinstance(given, Mapping):
        return [f"{name}={','.join(map(str, items_in(value)))}" for name, value in given.items()]
    is_several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    return given if is_several else [given]


def word_for(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)


def with_keywords(advice: str) -> str:
    """Advice with `keep_op` in place of --keep-op. A command that it quotes is left as it is."""

    def replace(found: re.Match[str]) -> str:
        keyword = (found[1] or "").replace("-", "_")
        is_known = keyword == "inputs" or any(keyword in known for known in KEYWORDS.values())
        return f"`{keyword}`" if is_known else found[0]

    return re.sub(r"`[^`]*`|(?<![^\s(])--([a-z][a-z0-9-]*)", replace, advice)
