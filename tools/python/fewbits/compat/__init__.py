"""The float16 converters of onnxconverter-common and ONNX Runtime, on fewbits' engine."""

from . import auto_mixed_precision, auto_mixed_precision_model_path, float16
from .auto_mixed_precision import auto_convert_mixed_precision
from .auto_mixed_precision_model_path import auto_convert_mixed_precision_model_path
from .float16 import convert_float_to_float16, convert_float_to_float16_model_path

__all__ = [
    "auto_convert_mixed_precision",
    "auto_convert_mixed_precision_model_path",
    "auto_mixed_precision",
    "auto_mixed_precision_model_path",
    "convert_float_to_float16",
    "convert_float_to_float16_model_path",
    "float16",
]
