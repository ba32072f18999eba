"""Converting each element of an array."""

import secrets
from typing import Any, Literal, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._arrays import (
    FloatType,
    Saturation,
    TensorT,
    TypeLike,
    as_numpy,
    as_tensor,
    float_type,
    floats_in,
    is_tensor,
    thread_count,
)
from ._autograd import needs_torch_to_write, record_write, with_gradient

Rounding: TypeAlias = Literal[
    "nearest_even", "nearest_away", "toward_zero", "upward", "downward", "stochastic"
]


@overload
def cast(
    array: TensorT,
    to: TypeLike,
    saturation: Saturation | None = ...,
    rounding: Rounding = ...,
    out: TensorT | None = ...,
    *,
    seed: int | None = ...,
    threads: int = ...,
) -> TensorT: ...
@overload
def cast(
    array: ArrayLike,
    to: TypeLike,
    saturation: Saturation | None = ...,
    rounding: Rounding = ...,
    out: NDArray[Any] | None = ...,
    *,
    seed: int | None = ...,
    threads: int = ...,
) -> NDArray[Any]: ...
def cast(
    array: Any,
    to: TypeLike,
    saturation: Saturation | None = None,
    rounding: Rounding = "nearest_even",
    out: Any = None,
    *,
    seed: int | None = None,
    threads: int = 0,
) -> Any:
    """Converts floats to another type, rounding each once.

    A tensor gives a tensor, whose gradient passes back as through `Tensor.to`.

    Args:
        to: A name such as "float8_e4m3fn" or "bf16", or a dtype of NumPy, ml_dtypes or torch.
        saturation: What becomes of a value that is too large. "finite" gives the largest value,
            even for an infinity. "keep_inf" does so for finite values only. "none" gives infinity
            or NaN, as ml_dtypes does. The default is "keep_inf" if the type has an infinity, and
            else "finite".
        out: An array of the same shape and of that type, to fill and return.
        seed: Makes stochastic rounding repeatable, whatever the strides and the threads.
        threads: 0 for one per core, up to 8. A small array uses one.
    """
    source, old = floats_in(array)
    new = float_type(to)
    given = None if out is None else destination(out, source, new)
    if needs_torch_to_write(out, array):
        result = cast(array, to, saturation, rounding, seed=seed, threads=threads)
        return out.copy_(result if is_tensor(result) else as_tensor(result))
    is_stochastic = rounding == "stochastic"
    if seed is not None and not (is_stochastic and 0 <= seed < 2**64):
        raise ValueError("a seed is for stochastic rounding, and is from 0 to 2**64 - 1")

    if given is not None and can_write(given, source, in_order=is_stochastic):
        target = given
    else:
        target = np.empty_like(source, new.dtype, "C" if is_stochastic else "K")
    values, codes = source.view(old.codes), target.view(new.codes)
    threads = thread_count(threads)
    if is_stochastic:
        seed = secrets.randbits(64) if seed is None else seed
        _core.cast_stochastic(
            values.ravel(), old.position, codes, new.position, saturation, seed, threads
        )
    else:
        _core.cast(values, old.position, codes, new.position, saturation, rounding, threads)

    if given is None:
        if source is array or not is_tensor(array):
            return target
        dtype = array.dtype
        return with_gradient(as_tensor(target), array, lambda gradient: gradient.to(dtype))
    if target is not given:
        given.view(new.codes.newbyteorder(given.dtype.byteorder))[...] = codes
    if is_tensor(out):
        record_write(out)
    return out


def destination(out: Any, source: NDArray[Any], kind: FloatType) -> NDArray[Any]:
    if not isinstance(out, np.ndarray) and not is_tensor(out):
        raise TypeError(f"out must be an array or a tensor, not {type(out).__name__}")
    target = as_numpy(out)
    if target.dtype.type is not kind.dtype.type:
        raise TypeError(f"out holds {target.dtype}, not {kind.dtype}")
    if target.shape != source.shape:
        raise ValueError(f"out has the shape {target.shape}, not {source.shape}")
    if not target.flags.writeable:
        raise ValueError("out is read-only")
    if target.size and 0 in target.squeeze().strides:
        raise ValueError("out is broadcast, so that its elements share memory; pass a copy")
    return target


def can_write(target: NDArray[Any], source: NDArray[Any], in_order: bool) -> bool:
    """Whether the results can go straight there, and need not be copied from another array."""
    flags = target.flags
    is_plain = target.dtype.isnative and flags.aligned and (flags.c_contiguous or not in_order)
    return is_plain and not np.may_share_memory(source, target)
