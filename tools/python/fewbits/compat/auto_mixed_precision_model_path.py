"""In place of `onnxconverter_common.auto_mixed_precision_model_path`."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import onnx

from .._flags import Path
from ._tuning import Feeds, ValidateLists, tuned

Provider: TypeAlias = str | tuple[str, Mapping[str, object]]


def auto_convert_mixed_precision_model_path(
    source_model_path: Path,
    input_feed: Feeds,
    target_model_path: Path,
    provider: Sequence[Provider] | None,
    location: str | None = None,
    customized_validate_func: ValidateLists | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    keep_io_types: bool = True,
    verbose: bool = False,
) -> None:
    """Tunes a model of any size, and saves it with its weights beside it, in `location`.

    `customized_validate_func` replaces the tolerance. The result is verified on the first of the
    providers that ONNX Runtime has.
    """
    name, settings = first_available(provider or ())
    model = tuned(
        source_model_path,
        input_feed,
        customized_validate_func,
        rtol=1e-3 if rtol is None else rtol,
        atol=1e-5 if atol is None else atol,
        convert_io=not keep_io_types,
        provider=name.removesuffix("ExecutionProvider"),
        provider_option=settings,
        progress=verbose or None,
    )
    location = location or "fp16_tensor.data"
    onnx.save(model, target_model_path, save_as_external_data=True, location=location)


def first_available(providers: Sequence[Provider]) -> tuple[str, Mapping[str, object]]:
    import onnxruntime

    pairs = [(entry, {}) if isinstance(entry, str) else entry for entry in providers]
    available = (pair for pair in pairs if pair[0] in onnxruntime.get_available_providers())
    return next(available, ("CPUExecutionProvider", {}))
