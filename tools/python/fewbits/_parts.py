"""The arrays of a `Quantized`: what each must be, and reading one that a caller has stored."""

import math
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple, SupportsIndex

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import FLOAT_TYPES, as_numpy, as_tensor, dtype_named, floats_in, is_tensor
from ._autograd import has_derivative


class Part(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def checked_shape(shape: Iterable[SupportsIndex]) -> tuple[int, ...]:
    try:
        lengths = tuple(map(operator.index, shape))
    except TypeError:
        raise TypeError(f"a shape is a sequence of integers, not {shape!r}") from None
    if not lengths:
        raise ValueError("an array needs at least one axis to be quantised")
    if min(lengths) < 0 or math.prod(filter(None, lengths)) >= 2**60:
        raise ValueError(f"no array has the shape {lengths}")
    return lengths


def layout_for(scheme: str, scale: str | None, shape: tuple[int, ...]) -> _core.Layout:
    if not isinstance(scale, str | None):
        raise TypeError(f'scale is a word such as "channel", not {type(scale).__name__}')
    return _core.Layout(scheme, scale, math.prod(shape[:-1]), shape[-1])


def parts_of(layout: _core.Layout, shape: tuple[int, ...]) -> tuple[Part, Part, Part]:
    """The elements, the scales and the zero points of an array of this shape."""
    is_by_row = not layout.scale.startswith(("tensor", "tile"))

    def part(name: str, has_rows: bool) -> Part:
        kind, down, across = getattr(layout, name)
        return Part(name, dtype_named(kind), (*(shape[:-1] if has_rows else [down]), across))

    return part("elements", True), part("scales", is_by_row), part("zero_points", is_by_row)


def checked_part(given: Any, part: Part) -> Any:
    """The part as `quantize` makes it. It is copied only if it is not that already."""
    require_constant(given, part.name)
    array = as_numpy([] if given is None else given)
    if array.size == 0 == math.prod(part.shape):
        array = np.empty(part.shape, part.dtype)
    # Axes may have been joined or dropped. Any other shape may hold the values in another order.
    *outer, length = part.shape
    shapes = [part.shape, (math.prod(outer), length), (math.prod(part.shape),)]
    if length == 1:
        shapes.append(tuple(outer))
    if array.shape not in shapes and not array.size == 1 == math.prod(part.shape):
        found = "be None" if given is None else f"have the shape {array.shape}"
        raise ValueError(f"{part.name} cannot {found}; this scheme and shape need {part.shape}")

    has_dtype = hasattr(given, "dtype")
    array = np.require(in_type(array, part, has_dtype), requirements=["C", "A"]).reshape(part.shape)
    if not is_tensor(given):
        return array
    tensor = tensor_or_codes(array)
    if array.size == 0 or tensor.data_ptr() != given.data_ptr():
        return tensor
    return given.view(tensor.dtype).view(part.shape)  # A view shares torch's count of writes.


def in_type(array: NDArray[Any], part: Part, has_dtype: bool) -> NDArray[Any]:
    """Numbers are converted, if they survive it. Bit patterns of a narrow float are viewed."""
    given, wanted = array.dtype, part.dtype
    is_narrow = wanted.type in FLOAT_TYPES and wanted.itemsize < 4
    is_raw = given.kind == "u" or given.type is np.void
    if given.type in FLOAT_TYPES:
        array = floats_in(array)[0]
    elif is_narrow and is_raw and given.itemsize == wanted.itemsize:
        array = array.astype(given.newbyteorder("="), copy=False).view(wanted)
    elif given != wanted and (has_dtype or is_narrow or given.kind not in "iu"):
        raise TypeError(
            f"{part.name} must hold {wanted}, not {given}. Convert numbers with astype, "
            "or give bit patterns their type with view."
        )

    if array.dtype != wanted:
        with np.errstate(all="ignore"):
            exact = array.astype(np.float64)
            array = exact.astype(wanted)
        # A float32 that was printed and read back as a double is only near what it was.
        tolerance = 2**-23 if wanted == np.float32 else 0
        if not np.allclose(array.astype(np.float64), exact, tolerance, 0, equal_nan=True):
            raise ValueError(
                f"{part.name} must hold {wanted}, which lacks some of the values given"
            )
    finfo: Any = ml_dtypes.finfo
    bits = finfo(wanted).bits if is_narrow else 8
    if bits < 8 and array.view(np.uint8).max(initial=0) >> bits:
        raise ValueError(f"{part.name} must hold {wanted}, one in the low {bits} bits of each byte")
    return array


def checked_tensor_scale(given: Any, scheme: str, layout: _core.Layout) -> float:
    if given is None:
        if layout.has_tensor_scale:
            raise ValueError("nvfp4 needs the tensor_scale that was stored with its scales")
        return 1.0
    value = float(checked_part(given, Part("tensor_scale", np.dtype(np.float32), (1,)))[0])
    if not layout.has_tensor_scale and layout.name != "gguf_nvfp4" and value != 1:
        raise ValueError(
            f"only nvfp4 has a tensor_scale; for {scheme}, multiply it into the scales"
        )
    if not 0 < value < math.inf:
        raise ValueError(f"tensor_scale must be positive and finite, not {value}")
    return value


def require_constant(given: Any, name: str) -> None:
    if is_tensor(given) and (given.requires_grad or has_derivative(given)):
        raise ValueError(f"{name} would get no gradient; pass {name}.detach()")


def bytes_of(part: Any) -> NDArray[np.uint8]:
    return as_numpy(part).reshape(-1).view(np.uint8)


def lent(elements: Any, scales: Any, zero_points: Any, tensor_scale: float) -> "_core.Parts":
    zeros = np.empty(0, np.uint8) if zero_points is None else bytes_of(zero_points)
    return bytes_of(elements), bytes_of(scales), zeros, tensor_scale


def picklable(field: Any) -> Any:
    is_narrow = is_tensor(field) and field.is_floating_point() and field.element_size() == 1
    return as_tensor(as_numpy(field).view(np.uint8)) if is_narrow else field


def tensor_or_codes(part: NDArray[Any]) -> Any:
    """A part in a type that torch lacks, such as float6, becomes its bit patterns."""
    try:
        return as_tensor(part)
    except TypeError:
        return as_tensor(part.view(np.uint8))
