"""What the two tuners share."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, Unpack

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray

from .._flags import Tune
from .._models import Validate, edit_model, tune_model
from .._reports import Error, ModelWarning
from .._scratch import Model

Feeds: TypeAlias = Mapping[str, ArrayLike]
ValidateLists: TypeAlias = Callable[[list[NDArray[Any]], list[NDArray[Any]]], object]


def on_lists(function: ValidateLists) -> Validate:
    return lambda expected, outputs: function(list(expected.values()), list(outputs.values()))


def with_tolerance(function: ValidateLists, rtol: float, atol: float) -> ValidateLists:
    def both(expected: list[NDArray[Any]], outputs: list[NDArray[Any]]) -> bool:
        return bool(function(expected, outputs)) and all(
            old.shape == new.shape and np.allclose(new, old, rtol, atol)
            for old, new in zip(expected, outputs, strict=True)
        )

    return both


def tuned(
    model: Model, feeds: Feeds, function: ValidateLists | None, **options: Unpack[Tune]
) -> onnx.ModelProto:
    """A function decides alone.

    If nothing in float16 passes, the model as it was will do, unless its inputs must change.
    """
    options["to"] = "float16"
    if function:
        options["rtol"] = options["atol"] = None
    try:
        return tune_model(model, feeds, on_lists(function) if function else None, **options)[0]
    except Error as failure:
        if failure.findings[0].code != "tolerance":
            raise
        if options.get("convert_io"):
            raise ValueError(str(failure)) from failure
        warnings.warn(f"the model stays in float32: {failure}", ModelWarning, stacklevel=3)
        return edit_model(model)[0]
