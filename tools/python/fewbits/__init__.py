"""Low-precision floats for arrays, safetensors checkpoints, GGUF files and ONNX models.

small = fewbits.cast(array, "float8_e4m3fn")
packed = fewbits.quantize(matrix, "nvfp4")
report = fewbits.convert("model.onnx", "half.onnx", to="fp16", compute=True)
"""

from . import _core
from ._cast import cast
from ._models import (
    check,
    compare,
    convert,
    convert_model,
    edit,
    edit_model,
    export,
    inspect,
    run,
    tune,
    tune_model,
)
from ._opened import Checkpoint, open
from ._quantized import Quantized, quantize
from ._reports import Error, ModelWarning, Outputs, Progress, Record, Report

__version__ = _core.version
__all__ = [
    "Checkpoint",
    "Error",
    "ModelWarning",
    "Outputs",
    "Progress",
    "Quantized",
    "Record",
    "Report",
    "cast",
    "check",
    "compare",
    "convert",
    "convert_model",
    "edit",
    "edit_model",
    "export",
    "inspect",
    "open",
    "quantize",
    "run",
    "tune",
    "tune_model",
]
