"""Arrays as elements and scales, and products with them."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import (
    Saturation,
    ScaleRule,
    TypeLike,
    as_numpy,
    as_tensor,
    dtype_named,
    float_type,
    floats_in,
    is_tensor,
    name_of,
    thread_count,
)
from ._cast import cast


@dataclass(frozen=True, eq=False)
class Quantized:
    """What `quantize` returns. A value is its element times its scale, times `tensor_scale`.

    To use arrays that you have stored, construct one from the same fields.
    """

    scheme: str
    scale: str  # Which elements share a scale, such as "channel" or "block:32".
    shape: tuple[int, ...]
    elements: Any = field(repr=False)  # 4-bit ones are two to a uint8, the earlier in the low bits.
    scales: Any = field(repr=False)
    tensor_scale: float = 1.0

    __array_ufunc__ = None  # So that `x @ packed` is refused, and not taken for an object array.

    @property
    def nbytes(self) -> int:
        """The size of the elements and the scales."""
        return int(self.elements.nbytes + self.scales.nbytes)

    def dequantize(self, to: TypeLike = "float32", *, threads: int = 0) -> Any:
        """The values, computed in float32 and rounded to a type."""
        kind = float_type(to)
        values = np.empty(self.shape, kind.dtype)
        layout, stored = self._stored()
        layout.dequantize(*stored, values.view(kind.codes), kind.position, thread_count(threads))
        return as_tensor(values) if is_tensor(self.elements) else values

    def linear(
        self, x: Any, *, products: Literal["exact", "int8"] = "exact", threads: int = 0
    ) -> Any:
        """`x @ W.T` in float32, for vectors along the last axis of `x`.

        With `products="int8"`, integer and 4-bit schemes may round `x` to 8 bits, which is faster.
        """
        vectors, _ = floats_in(x)
        if len(self.shape) > 2:
            raise ValueError(f"only a matrix or a vector can be multiplied, not {self.shape}")
        if vectors.shape[-1:] != self.shape[-1:]:
            raise ValueError(
                f"the rows have {self.shape[-1]} values, so x cannot be {vectors.shape}"
            )
        if vectors.dtype != np.float32:
            vectors = cast(vectors, "float32", "none")
        rows = np.ascontiguousarray(vectors).reshape(-1, self.shape[-1])
        y = np.empty(vectors.shape[:-1] + self.shape[:-1], np.float32)
        layout, stored = self._stored()
        layout.multiply(*stored, rows, y, products, thread_count(threads))
        return as_tensor(y) if is_tensor(x) else y

    def __matmul__(self, x: Any) -> Any:
        """`W @ x` in float32, for a vector or for a matrix whose columns are vectors."""
        columns = as_numpy(x)
        y = self.linear(columns.swapaxes(-1, -2) if columns.ndim > 1 else columns)
        if columns.ndim > 1 and len(self.shape) > 1:
            y = y.swapaxes(-1, -2)
        return as_tensor(y) if is_tensor(x) else y

    def _stored(self) -> tuple[_core.Layout, tuple[NDArray[Any], NDArray[Any], float]]:
        layout = layout_for(self.scheme, self.scale, self.shape)
        return layout, (bytes_of(self.elements), bytes_of(self.scales), self.tensor_scale)


def quantize(
    array: Any,
    scheme: TypeLike,
    scale: str | None = None,
    *,
    scale_rule: ScaleRule = "standard",
    saturation: Saturation = "finite",
    threads: int = 0,
) -> Quantized:
    """Chooses scales for an array, and narrows it. Its rows run along the last axis.

    Args:
        scheme: "int8", "int4", "nvfp4", "mxfp4", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp8",
            "mxfp8_e5m2", or a type such as "fp8".
        scale: What shares a scale: "tensor", "channel" (a row), "block:N" (N values of a row),
            "tile" (128 by 128) or "none". The default is "block:32" for int4, "none" for a 16-bit
            type, and else "channel". MX and NVFP4 have their own blocks.
        scale_rule: "least_error" is more exact, and several times slower.
        saturation: As for `cast`. Integers, MX and NVFP4 always saturate.
        threads: 0 for one per core, up to 8. The result is the same with any number.
    """
    source, kind = floats_in(array)
    name = name_of(scheme).lower()
    layout = layout_for(name, scale, source.shape)
    element_type, length = layout.elements
    scale_type, down, across = layout.scales
    outer = source.shape[:-1]
    elements = np.empty((*outer, length), dtype_named(element_type))
    is_by_row = layout.scale not in ("tensor", "tile")
    scales = np.empty((*outer, across) if is_by_row else (down, across), dtype_named(scale_type))
    tensor_scale = layout.quantize(
        bytes_of(elements),
        bytes_of(scales),
        source.view(kind.codes).ravel(),
        kind.position,
        scale_rule,
        saturation,
        thread_count(threads),
    )
    if is_tensor(array):
        elements, scales = tensor_or_codes(elements), tensor_or_codes(scales)
    return Quantized(name, layout.scale, source.shape, elements, scales, tensor_scale)


def layout_for(scheme: str, scale: str | None, shape: tuple[int, ...]) -> _core.Layout:
    if not shape:
        raise ValueError("an array needs at least one axis to be quantised")
    return _core.Layout(scheme, scale, math.prod(shape[:-1]), shape[-1])


def bytes_of(part: Any) -> NDArray[np.uint8]:
    return np.require(as_numpy(part), requirements=["C", "A"]).reshape(-1).view(np.uint8)


def tensor_or_codes(part: NDArray[Any]) -> Any:
    """A part in a type that torch lacks, such as float6, becomes its bit patterns."""
    try:
        return as_tensor(part)
    except TypeError:
        return as_tensor(part.view(np.uint8))
