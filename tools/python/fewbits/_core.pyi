import builtins
from typing import Any, TypeAlias

from numpy.typing import NDArray

version: str
types: list[str]
# The elements, the scales, the zero points and the tensor scale.
Parts: TypeAlias = tuple[NDArray[Any], NDArray[Any], NDArray[Any], float]

def type_for(name: str, /) -> str: ...
def glob_for(name: str, /) -> str: ...
def cast(
    source: NDArray[Any],
    old: int,
    target: NDArray[Any],
    new: int,
    saturation: str | None,
    rounding: str,
    threads: int,
    /,
) -> None: ...
def cast_stochastic(
    source: NDArray[Any],
    old: int,
    target: NDArray[Any],
    new: int,
    saturation: str | None,
    seed: int,
    threads: int,
    /,
) -> None: ...

class Layout:
    def __init__(self, scheme: str, scale: str | None, rows: int, columns: int, /) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def scale(self) -> str: ...
    @property
    def has_tensor_scale(self) -> bool: ...
    @property
    def elements(self) -> tuple[str, int, int]: ...
    @property
    def scales(self) -> tuple[str, int, int]: ...
    @property
    def zero_points(self) -> tuple[str, int, int]: ...
    def quantize(
        self,
        target: Parts,
        source: NDArray[Any],
        old: int,
        rule: str | None,
        saturation: str | None,
        threads: int,
        inputs: NDArray[Any],
        /,
    ) -> float: ...
    def view(self, source: Parts, /) -> View: ...

class View:
    @property
    def layout(self) -> Layout: ...
    @property
    def tensor_scale(self) -> float: ...
    def arrays(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]: ...
    def dequantize(self, target: NDArray[Any], new: int, threads: int, /) -> None: ...
    def multiply(
        self, x: NDArray[Any], y: NDArray[Any], products: str, threads: int, /
    ) -> None: ...

class Checkpoint:
    def __init__(self, path: builtins.bytes, /) -> None: ...
    def config(self) -> str: ...
    # A name, a type, a shape, a size, and whether it has a view.
    def tensors(self) -> list[tuple[builtins.bytes, Any, Any, Any, Any]]: ...
    def bytes(self, name: builtins.bytes, /) -> NDArray[Any]: ...
    def view(self, name: builtins.bytes, index: int | None, /) -> View: ...
