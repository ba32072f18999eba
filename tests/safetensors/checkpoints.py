"""Small checkpoints, written and read by the safetensors package, and each layout in NumPy."""

import json
import os
import re
import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy
from command import report

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("FEWBITS_BUILD", ROOT / "build"))
DIGITS = ROOT / "examples/digits/digits.onnx"
BF16, E4M3 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
TYPES = {"F64": "f8", "F32": "f4", "F16": "f2", "BF16": BF16, "U8": "u1", "I8": "i1", "I32": "i4"}
TYPES |= {"I64": "i8", "BOOL": "?", "F8_E4M3": E4M3, "F8_E5M2": ml_dtypes.float8_e5m2}
FLOAT4 = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
UP = "model.layers.0.mlp.up_proj.weight"

# The flags for each scheme that a folder can get, and its relative error on normal weights.
SCHEMES = {
    "fp8": ("--to=fp8", 0.027),
    "fp8-tensor": ("--to=fp8 --scale=tensor", 0.027),
    "fp8-tile": ("--to=fp8 --scale=tile", 0.027),
    "deepseek": ("--to=fp8 --layout=deepseek", 0.027),
    "mxfp8": ("--to=mxfp8", 0.027),
    "mxfp4": ("--to=mxfp4", 0.113),
    "nvfp4": ("--to=nvfp4", 0.082),
    "int8": ("--to=int8", 0.005),
    "int8-channel": ("--to=int8 --scale=channel", 0.0065),
    "int8-block": ("--to=int8 --scale=block:64", 0.006),
    "int4": ("--to=int4", 0.082),
    "int4-channel": ("--to=int4 --scale=channel", 0.1),
    "int4-shifted": ("--to=int4 --zero-point", 0.076),
    "int8-shifted": ("--to=int8,channel,zero_point", 0.006),
}


def convert(source, output, flags, *more, status=0):
    return report("convert", source, output, *flags.split(), *more, status=status)


def files_in(folder="."):
    paths = (path for path in Path(folder).rglob("*") if not path.is_dir())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def normal(*shape, seed=0, dtype=BF16):
    return (np.random.default_rng(seed).standard_normal(shape) * 0.05).astype(dtype)


def llama(experts=0, dtype=BF16, width=128, inner=256, tied=False):
    """The tensors and the config of a model of two layers."""
    shapes = {"model.embed_tokens": (96, width), "model.norm": (width,)}
    if not tied:
        shapes["lm_head"] = (96, width)
    for n in range(2):
        layer = {f"self_attn.{letter}_proj": (width, width) for letter in "qkvo"}
        layer |= {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
        if experts:
            layer["mlp.gate"] = (experts, width)
        for mlp in [f"mlp.experts.{e}" for e in range(experts)] or ["mlp"]:
            layer |= {f"{mlp}.{part}_proj": (inner, width) for part in ("gate", "up")}
            layer[f"{mlp}.down_proj"] = (width, inner)
        shapes |= {f"model.layers.{n}.{name}": shape for name, shape in layer.items()}
    tensors = {
        f"{name}.weight": (normal(*shape, seed=seed, dtype="f4") + (len(shape) == 1)).astype(dtype)
        for seed, (name, shape) in enumerate(shapes.items())
    }
    config = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "vocab_size": 96}
    config |= {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": 2}
    config |= {"num_attention_heads": 4, "rms_norm_eps": 1e-5, "tie_word_embeddings": tied}
    if experts:
        config |= {"architectures": ["Qwen3MoeForCausalLM"], "model_type": "qwen3_moe"}
    return tensors, config | {"dtype": np.dtype(dtype).name}


def save_file(tensors, path="in.safetensors", metadata=None):
    # Unlike ascontiguousarray, this leaves a scalar a scalar.
    tensors = {name: np.array(values, order="C") for name, values in tensors.items()}
    safetensors.numpy.save_file(tensors, path, metadata)
    return Path(path)


def save_folder(tensors, config, folder="in", shards=1):
    """Deals the tensors out in turn, which parts every weight from its scales and neighbours."""
    folder = Path(folder)
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    if shards == 1:
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        return folder
    files = [f"model-{n + 1:05}-of-{shards:05}.safetensors" for n in range(shards)]
    places = {name: files[n % shards] for n, name in enumerate(tensors)}
    for file in files:
        save_file({name: tensors[name] for name in tensors if places[name] == file}, folder / file)
    index = {"metadata": {"total_size": 0, "mine": 1}, "weight_map": places}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def raw_file(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def load(path):
    files = sorted(Path(path).glob("*.safetensors")) if Path(path).is_dir() else [Path(path)]
    return {
        name: np.frombuffer(entry["data"], TYPES[entry["dtype"]]).reshape(entry["shape"])
        for file in files
        for name, entry in safetensors.deserialize(file.read_bytes())
    }


def config_of(folder):
    return json.loads((Path(folder) / "config.json").read_text())


def is_ignored(module, folder="out"):
    entries = config_of(folder)["quantization_config"]["ignore"]
    return any(re.match(e[3:], module) if e.startswith("re:") else e == module for e in entries)


def nibbles(packed):
    return np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1)


def integers_in(words, count, bits=None):
    """The first `count` integers in each row of 32-bit words. Without `bits`, they fill it."""
    stored = np.ascontiguousarray(words).view("u1")
    if (bits or 8 * stored.shape[-1] // count) == 8:
        return stored[..., :count] - np.float32(128)
    return nibbles(stored)[..., :count] - np.float32(8)


def dequantize(tensors):
    """Each weight of a checkpoint that fewbits wrote, in float32."""
    weights = {}
    for name, stored in tensors.items():
        stem = name.removesuffix("_packed")
        if not stem.endswith("weight"):
            continue
        scales = tensors.get(f"{stem}_scale", tensors.get(f"{stem}_scale_inv"))
        values = stored.astype("f4")
        if stored.dtype == np.uint8:
            values = FLOAT4[nibbles(stored)]
        elif stored.dtype == np.int32:
            values = integers_in(stored, tensors[f"{stem}_shape"][1])
        if (words := tensors.get(f"{stem}_zero_point")) is not None:
            points = integers_in(words.T, len(values), 8 * stored[0].nbytes // values.shape[1]).T
            values -= points.repeat(values.shape[1] // points.shape[1], 1)
        if scales is not None:
            scales = np.exp2(scales - 127.0) if scales.dtype == np.uint8 else scales
            scales = np.atleast_2d(scales.astype("f4") / tensors.get(f"{stem}_global_scale", 1))
            for axis in (0, 1):
                scales = scales.repeat(values.shape[axis] // scales.shape[axis], axis)
            values = values * scales
        weights[stem] = values
    return weights


def relative_error(expected, found):
    expected, found = np.float64(expected), np.float64(found)
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert (found[name].dtype, found[name].shape) == (values.dtype, values.shape), name
        assert found[name].tobytes() == values.tobytes(), name
