"""In place of `onnxconverter_common.auto_mixed_precision`."""

from onnx import ModelProto

from ._tuning import Feeds, ValidateLists, tuned, with_tolerance


def auto_convert_mixed_precision(
    model: ModelProto,
    feed_dict: Feeds,
    validate_fn: ValidateLists | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    keep_io_types: bool = False,
) -> ModelProto:
    """Returns a copy of a model with as much in float16 as leaves its outputs close.

    `validate_fn` gets the original's outputs and a candidate's, as lists. It must pass as well as
    any tolerance. Of `rtol` and `atol`, one that is left out is as in `numpy.allclose`.
    """
    has_tolerance = rtol is not None or atol is not None
    if validate_fn is None and not has_tolerance:
        raise ValueError("give validate_fn, rtol or atol, so that the outputs can be judged")
    rtol, atol = 1e-5 if rtol is None else rtol, 1e-8 if atol is None else atol
    if validate_fn is not None and has_tolerance:
        validate_fn = with_tolerance(validate_fn, rtol, atol)
    return tuned(model, feed_dict, validate_fn, rtol=rtol, atol=atol, convert_io=not keep_io_types)
