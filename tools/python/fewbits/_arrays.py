"""Types by name, and the arrays of NumPy and torch as the compiled module takes them."""

import sys
from functools import cache
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from . import _core

Saturation: TypeAlias = Literal["none", "finite", "keep_inf"]
ScaleRule: TypeAlias = Literal["standard", "no_clipping", "least_error"]


class Tensor(Protocol):
    """Tells a type checker a tensor from an array, even where torch is not installed."""

    def detach(self) -> Any: ...


class TensorType(Protocol):
    """Likewise for a dtype of torch."""

    @property
    def is_floating_point(self) -> bool: ...

    def __hash__(self) -> int: ...


TensorT = TypeVar("TensorT", bound=Tensor)
TypeLike: TypeAlias = str | type | np.dtype[Any] | TensorType


class FloatType(NamedTuple):
    dtype: np.dtype[Any]
    codes: np.dtype[Any]  # Integers of the same size, which every library can hand over.
    position: int  # In `_core.types`.


def dtype_named(name: str) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, name, name))


# By the scalar type, which is the same in either byte order and is quick to look up.
FLOAT_TYPES = {
    dtype.type: FloatType(dtype, np.dtype(f"i{dtype.itemsize}"), position)
    for position, dtype in enumerate(map(dtype_named, _core.types))
}


def name_of(kind: TypeLike) -> str:
    """A word as it is, or the name of a type of NumPy, ml_dtypes or torch."""
    if isinstance(kind, type | np.dtype):
        return np.dtype(kind).name
    if isinstance(kind, str) or type(kind).__module__ == "torch":
        return str(kind).removeprefix("torch.")
    raise TypeError(f"a type is given by its name or as a dtype, not as {type(kind).__name__}")


@cache
def float_type(kind: TypeLike) -> FloatType:
    return FLOAT_TYPES[dtype_named(_core.type_for(name_of(kind).lower())).type]


def is_tensor(value: object) -> bool:
    """Whoever has a tensor has imported torch, so it is never imported here."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def as_numpy(value: Any) -> NDArray[Any]:
    """The same memory, if the value is an array or a tensor."""
    if not is_tensor(value):
        return np.asarray(value)
    tensor = value.detach().resolve_neg()
    if tensor.device.type != "cpu":
        raise ValueError(f"the tensor is on {tensor.device}; move it with .cpu() first")
    if not hasattr(ml_dtypes, name := name_of(tensor.dtype)):
        return np.asarray(tensor.numpy())
    dtype = dtype_named(name)
    codes = getattr(sys.modules["torch"], f"int{8 * dtype.itemsize}")
    return np.asarray(tensor.view(codes).numpy()).view(dtype)


def as_tensor(array: NDArray[Any]) -> Any:
    """The same memory, for torch."""
    library = sys.modules["torch"]
    if not hasattr(library, name := array.dtype.name):
        raise TypeError(f"torch has no {name}; pass a NumPy array instead")
    return library.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(library, name))


def floats_in(value: Any) -> tuple[NDArray[Any], FloatType]:
    """An array and its type. It is copied only if it is misaligned or in the other byte order."""
    array = value if type(value) is np.ndarray else as_numpy(value)
    kind = FLOAT_TYPES.get(array.dtype.type)
    if kind is None:
        raise TypeError(
            f"the array holds {array.dtype}, not floats. Convert numbers with astype, "
            "or give bit patterns their type with view."
        )
    if not array.dtype.isnative:
        array = array.view(kind.codes.newbyteorder()).astype(kind.codes).view(kind.dtype)
    return array if array.flags.aligned else array.copy(), kind


def thread_count(threads: int) -> int:
    if not 0 <= threads <= 256:
        raise ValueError(f"threads must be from 0, for one per core, to 256, not {threads}")
    return threads
