"""GGUF files, written and read by the gguf package."""

from pathlib import Path

import gguf
import numpy as np

TYPES = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k"]
TYPES += ["iq4_nl", "iq4_xs", "mxfp4", "nvfp4"]
# ggml's relative error on normal weights.
GGML_ERRORS = [0.0859, 0.0782, 0.0427, 0.0378, 0.00535, 0.296, 0.151, 0.0713, 0.0361, 0.0177]
GGML_ERRORS = dict(zip(TYPES, [*GGML_ERRORS, 0.0761, 0.0767, 0.115, 0.102], strict=True))


def kind_of(name):
    return gguf.GGMLQuantizationType[name.upper()]


def random_bytes(name, *shape, seed=0):
    """A tensor of a block type, as `save_gguf` takes it."""
    size = gguf.quant_shape_to_byte_shape(shape, kind_of(name))
    return np.random.default_rng(seed).integers(0, 256, size, "u1"), name


def dequantize(data, name):
    with np.errstate(all="ignore"):
        return gguf.dequantize(np.asarray(data), kind_of(name))


def save_gguf(path, tensors, architecture="llama", keys=lambda writer: None, **options):
    """A tensor is an array, or bytes and the name of their type."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    keys(writer)
    for name, values in tensors.items():
        data, kind = values if isinstance(values, tuple) else (values, None)
        writer.add_tensor(name, data, raw_dtype=kind and kind_of(kind))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return Path(path)


def stored_in(*paths):
    """Each tensor's bytes and the name of its type."""
    tensors = [tensor for path in paths for tensor in gguf.GGUFReader(path).tensors]
    return {t.name: (np.array(t.data), t.tensor_type.name.lower()) for t in tensors}


def types_in(*paths):
    return {name: kind for name, (_, kind) in stored_in(*paths).items()}


def values_in(*paths):
    return {name: dequantize(*stored) for name, stored in stored_in(*paths).items()}


def keys_in(path):
    fields = gguf.GGUFReader(path).fields
    return {name: f.contents() for name, f in fields.items() if not name.startswith("GGUF.")}
