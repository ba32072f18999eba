"""Arrays as elements and scales, and products with them."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import (
    Saturation,
    ScaleRule,
    TypeLike,
    as_numpy,
    as_tensor,
    float_type,
    floats_in,
    is_tensor,
    name_of,
    thread_count,
)
from ._autograd import with_gradient
from ._cast import cast
from ._parts import (
    checked_part,
    checked_shape,
    checked_tensor_scale,
    layout_for,
    lent,
    parts_of,
    picklable,
    require_constant,
    tensor_or_codes,
)


@dataclass(frozen=True, eq=False, init=False)
class Quantized:
    """What `quantize` returns. A value is (element - zero point) * scale * `tensor_scale`.

    To use arrays that you have stored, construct one from the same fields. Each is checked, and
    given the form that `quantize` gives it. To torch, the values are constants.
    """

    scheme: str
    scale: str  # Which elements share a scale, such as "channel" or "block:32".
    shape: tuple[int, ...]
    elements: Any = field(repr=False)  # 4-bit ones are two to a uint8, the earlier in the low bits.
    scales: Any = field(repr=False)
    tensor_scale: float
    zero_points: Any = field(repr=False)  # Stored as the elements are. None if it has none.

    __array_ufunc__ = None  # So that `x @ packed` is refused, and not taken for an object array.

    def __init__(
        self,
        scheme: TypeLike,
        scale: str,
        shape: Iterable[SupportsIndex],
        elements: Any,
        scales: Any,
        tensor_scale: float | None = None,
        zero_points: Any = None,
    ) -> None:
        name, lengths = name_of(scheme).lower(), checked_shape(shape)
        layout = layout_for(name, scale, lengths)
        element_part, scale_part, zero_part = parts_of(layout, lengths)
        zeros = checked_part(zero_points, zero_part)
        vars(self).update(
            scheme=name,
            scale=layout.scale,
            shape=lengths,
            elements=checked_part(elements, element_part),
            scales=checked_part(scales, scale_part),
            tensor_scale=checked_tensor_scale(tensor_scale, name, layout),
            zero_points=zeros if zero_part.shape[-1] else None,
        )

    def __getstate__(self) -> dict[str, Any]:
        """torch cannot unpickle a tensor of float8, so those go as their bit patterns."""
        return {name: picklable(value) for name, value in vars(self).items()}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        """A pickle is checked too. It may come from a machine with the other byte order."""
        Quantized.__init__(self, **fields)

    @property
    def nbytes(self) -> int:
        """The size of the elements, the scales and the zero points."""
        parts = self.elements, self.scales, self.zero_points
        return sum(int(part.nbytes) for part in parts if part is not None)

    def dequantize(self, to: TypeLike = "float32", *, threads: int = 0) -> Any:
        """The values, computed in float32 and rounded to a type."""
        kind = float_type(to)
        values = np.empty(self.shape, kind.dtype)
        self._matrix().dequantize(values.view(kind.codes), kind.position, thread_count(threads))
        return as_tensor(values) if any(map(is_tensor, self._watched()[:1])) else values

    def linear(
        self, x: Any, *, products: Literal["exact", "int8"] = "exact", threads: int = 0
    ) -> Any:
        """`x @ W.T` in float32, for vectors along the last axis of `x`.

        With `products="int8"`, integer and 4-bit schemes may round `x` to 8 bits, which is faster.
        A tensor `x` gets the gradient of the exact product.
        """
        if len(self.shape) > 2:
            raise ValueError(f"only a matrix or a vector can be multiplied, not {self.shape}")
        rows, outer_shape = vectors_in(x, "x", self.shape[-1])
        y = np.empty(outer_shape + self.shape[:-1], np.float32)
        self._matrix().multiply(rows, y, products, thread_count(threads))
        if not is_tensor(x):
            return y
        return with_gradient(as_tensor(y), x, self._transposed_product, *self._watched())

    def __matmul__(self, x: Any) -> Any:
        """`W @ x` in float32, for a vector or for a matrix whose columns are vectors."""
        columns = x if is_tensor(x) else np.asarray(x)
        y = self.linear(columns.swapaxes(-1, -2) if columns.ndim > 1 else columns)
        return y.swapaxes(-1, -2) if columns.ndim > 1 and len(self.shape) > 1 else y

    def _transposed_product(self, gradient: Any) -> Any:
        weights = as_tensor(as_numpy(self.dequantize()))
        return gradient @ weights if weights.ndim > 1 else gradient[..., None] * weights

    def _watched(self) -> tuple[Any, ...]:
        """The arrays that may be tensors."""
        return self.elements, self.scales

    def _matrix(self) -> _core.View:
        require_constant(self.elements, "elements")
        require_constant(self.scales, "scales")
        layout = layout_for(self.scheme, self.scale, self.shape)
        return layout.view(lent(self.elements, self.scales, self.zero_points, self.tensor_scale))


def vectors_in(given: Any, name: str, length: int) -> tuple[NDArray[Any], tuple[int, ...]]:
    """The vectors along the last axis, as rows of float32, and the shape of the other axes."""
    vectors, _ = floats_in(given)
    if vectors.shape[-1:] != (length,):
        raise ValueError(f"the rows have {length} values, so {name} cannot be {vectors.shape}")
    if vectors.dtype != np.float32:
        vectors = cast(vectors, "float32", "none")
    return np.ascontiguousarray(vectors).reshape(-1, length), vectors.shape[:-1]


def sample_rows(inputs: Any, length: int) -> NDArray[Any]:
    if inputs is None:
        return np.empty((0, length), np.float32)
    batches = inputs if isinstance(inputs, list | tuple) else [inputs]
    rows = [vectors_in(batch, "inputs", length)[0] for batch in batches]
    if sum(map(len, rows)) == 0:
        raise ValueError("inputs has no vector; leave it out for the usual search")
    if all(max(some.max(initial=0), -some.min(initial=0)) < 1e-19 for some in rows):
        warnings.warn("inputs is zero or nearly, so the array gets the usual search", stacklevel=3)
    return rows[0] if len(rows) == 1 else np.concatenate(rows)


def quantize(
    array: Any,
    scheme: TypeLike,
    scale: str | None = None,
    *,
    inputs: Any = None,
    scale_rule: ScaleRule | None = None,
    saturation: Saturation | None = None,
    threads: int = 0,
) -> Quantized:
    """Chooses scales for an array, and quantises it. Its rows run along the last axis.

    Args:
        scheme: "int8", "int4", "nvfp4", "mxfp4", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp8",
            "mxfp8_e5m2", a type such as "fp8", or one of GGUF's block types such as "q4_k". More
            may follow, as in "int4,zero_point" or "int4,scales:float16".
        scale: What shares a scale: "tensor", "channel" (a row), "block:N" (N values of a row),
            "tile" (128 by 128) or "none". The default is the command's: "block:32" for integers,
            "none" for a 16-bit type, and else "channel". MX and NVFP4 have their own blocks.
        inputs: Vectors that the rows will be multiplied by, along the last axis of an array or of
            each in a list. The rows are then rounded so that those products change least.
        scale_rule: The default is the command's: "least_error" for integers, MX and NVFP4, and
            "standard", which is several times faster, for float8 and where rows share a scale.
        saturation: Without it, an overflow, infinity or NaN that the scheme cannot hold is a
            ValueError. With it, floats follow it as in `cast` and integers saturate; in MX and
            NVFP4, an infinity or a NaN makes its whole block NaN.
        threads: 0 for one per core, and without `inputs` up to 8. Any number gives one result.
    """
    source, kind = floats_in(array)
    name = name_of(scheme).lower()
    layout = layout_for(name, scale, checked_shape(source.shape))
    parts = [np.empty(part.shape, part.dtype) for part in parts_of(layout, source.shape)]
    tensor_scale = layout.quantize(
        lent(parts[0], parts[1], parts[2], 1),
        source.view(kind.codes).ravel(),
        kind.position,
        scale_rule,
        saturation,
        thread_count(threads),
        sample_rows(inputs, source.shape[-1]),
    )
    elements, scales, zero_points = map(tensor_or_codes, parts) if is_tensor(array) else parts
    return Quantized(name, layout.scale, source.shape, elements, scales, tensor_scale, zero_points)
