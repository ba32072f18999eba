"""What torch must know of a result that was computed, or written, outside it."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from ._arrays import is_tensor


def has_derivative(value: Any) -> bool:
    """Whether torch is following this value, to differentiate in either direction."""
    if not is_tensor(value):
        return False
    torch = sys.modules["torch"]
    if value.requires_grad and torch.is_grad_enabled():
        return True
    return torch.autograd.forward_ad.unpack_dual(value).tangent is not None


def with_gradient(result: Any, x: Any, backward: Callable[[Any], Any], *constants: Any) -> Any:
    """Records that the result came from `x`, where `backward` maps its gradient to that of `x`.

    If a tensor among the constants is written to before then, torch raises an error.
    """
    if not has_derivative(x):
        return result
    return outside_step().apply(x, lambda: result, backward, *filter(is_tensor, constants))


@cache
def outside_step() -> Any:
    """The class is made on first use, when torch has been imported."""
    function: Any = sys.modules["torch"].autograd.Function

    class Fewbits(function):  # type: ignore[misc]
        @staticmethod
        def forward(
            context: Any,
            x: Any,
            result: Callable[[], Any],
            backward: Callable[[Any], Any],
            *constants: Any,
        ) -> Any:
            context.pull_back = backward
            context.save_for_backward(*constants)
            return result()

        @staticmethod
        def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
            constants = context.saved_tensors  # This is where torch looks for writes.
            return context.pull_back(gradient), None, None, *(None for _ in constants)

    return Fewbits


def needs_torch_to_write(out: Any, source: Any) -> bool:
    """Whether filling `out` is more than filling its memory."""
    return is_tensor(out) and (has_derivative(out) or has_derivative(source) or out.is_neg())


def record_write(tensor: Any) -> None:
    """Makes `backward` raise an error if it needs what the tensor held before."""
    if not tensor.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(tensor)
