from typing import Any

from numpy.typing import NDArray

version: str
types: list[str]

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
    def scale(self) -> str: ...
    @property
    def elements(self) -> tuple[str, int]: ...
    @property
    def scales(self) -> tuple[str, int, int]: ...
    def quantize(
        self,
        elements: NDArray[Any],
        scales: NDArray[Any],
        source: NDArray[Any],
        old: int,
        rule: str,
        saturation: str | None,
        threads: int,
        /,
    ) -> float: ...
    def dequantize(
        self,
        elements: NDArray[Any],
        scales: NDArray[Any],
        tensor_scale: float,
        target: NDArray[Any],
        new: int,
        threads: int,
        /,
    ) -> None: ...
    def multiply(
        self,
        elements: NDArray[Any],
        scales: NDArray[Any],
        tensor_scale: float,
        x: NDArray[Any],
        y: NDArray[Any],
        products: str,
        threads: int,
        /,
    ) -> None: ...
