"""GGUF's block types and `fewbits.open`, against the gguf and safetensors packages."""

import contextlib
import gc
import pickle
from pathlib import Path

import fewbits
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from gguf_files import GGML_ERRORS, TYPES, dequantize, random_bytes, save_gguf, stored_in

WEIGHTS = np.random.default_rng(0).standard_normal((96, 1024), np.float32) / 10


def scheme_of(name):
    return f"gguf_{name}" if name.endswith("fp4") else name


def is_mapped(array, path):
    address = array.__array_interface__["data"][0]
    ranges = [
        line.split()[0].split("-")
        for line in Path("/proc/self/maps").read_text().splitlines()
        if line.endswith(path)
    ]
    return any(int(start, 16) <= address < int(end, 16) for start, end in ranges)


@pytest.mark.parametrize("name", TYPES)
def test_any_bytes_decode_to_the_bits_of_the_gguf_package(name):
    data, _ = stored = random_bytes(name, 300, 512)
    matrix = fewbits.open(save_gguf("in.gguf", {"w": stored}))["w"]
    assert (matrix.scheme, matrix.shape, matrix.nbytes) == (scheme_of(name), (300, 512), data.size)
    found, expected = matrix.dequantize(), dequantize(data, name)
    numbers = ~np.isnan(expected)
    assert np.array_equal(~np.isnan(found), numbers)
    assert found[numbers].tobytes() == expected[numbers].tobytes()
    assert np.array_equal(matrix.elements, data)
    assert is_mapped(matrix.elements, "in.gguf")


@pytest.mark.parametrize("name", TYPES)
def test_each_type_loses_less_than_in_ggml_by_every_route(name):
    packed = fewbits.quantize(WEIGHTS, scheme_of(name))
    restored = dequantize(packed.elements, name)
    assert np.linalg.norm(restored - WEIGHTS) < GGML_ERRORS[name] * np.linalg.norm(WEIGHTS)
    fewbits.convert(save_gguf("in.gguf", {"w.weight": WEIGHTS}), "out.gguf", to=name.upper())
    assert np.array_equal(stored_in("out.gguf")["w.weight"][0], packed.elements)
    for batch in (1, 9):
        x = WEIGHTS[:batch, ::-1]
        assert np.allclose(packed.linear(x), x @ restored.T, atol=1e-5)
        assert np.allclose(packed.linear(x, products="int8"), x @ restored.T, atol=0.01)


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        (WEIGHTS[:, :288], {}, "a multiple of 256"),
        (WEIGHTS * 1e9, {}, "overflow q4_k"),
        (WEIGHTS * np.nan, {}, "NaN"),
        (WEIGHTS, {"scale": "channel"}, "always has blocks"),
    ],
)
def test_what_blocks_cannot_hold_is_refused(values, options, words):
    with pytest.raises(ValueError, match=words):
        fewbits.quantize(values, "q4_k", **options)


def test_a_gguf_file_opens_as_a_mapping():
    experts = fewbits.quantize(WEIGHTS.reshape(4, 24, 1024), "gguf_nvfp4")
    gains = np.float32([1, 2, 3, 4])
    tensors = {
        "norm": WEIGHTS[0],
        "ids": np.arange(6, dtype="i4"),
        "codebook": random_bytes("iq2_xs", 2, 256),
    }
    tensors |= {
        "up.weight": (experts.elements, "nvfp4"),
        "up.scale": gains,
        "half": WEIGHTS.astype("f2"),
    }
    model = fewbits.open(
        save_gguf("in.gguf", tensors, keys=lambda w: w.add_array("words", ["a", "é"]))
    )
    assert sorted(model) == ["codebook", "half", "ids", "norm", "up.weight"]
    assert model.config == {"general.architecture": "llama", "words": ["a", "é"]}
    assert model["ids"].tolist() == list(range(6))
    assert np.array_equal(model["up.weight", -1].dequantize(), 4 * experts.dequantize()[3])
    assert [each.tensor_scale for each in model["up.weight"]] == gains.tolist()
    with pytest.raises(fewbits.Error, match="'codebook' is iq2_xs"):
        model["codebook"]
    with pytest.raises(KeyError):
        model["none"]
    norm, half = model["norm"], model["half"]
    del model
    gc.collect()
    assert (np.array_equal(norm, WEIGHTS[0]), norm.flags.writeable) == (True, False)
    assert np.array_equal(half.dequantize(), WEIGHTS.astype("f2"))


@pytest.mark.parametrize("to", ["int4,zero_point", "int8", "nvfp4", "fp8", "bf16"])
def test_a_checkpoints_matrix_is_a_quantized_like_any_other(to):
    name = "layers.0.up_proj.weight"
    safetensors.numpy.save_file({name: WEIGHTS.astype(ml_dtypes.bfloat16)}, "in.safetensors")
    layout = {} if to == "bf16" else {"layout": "compressed-tensors"}
    with pytest.warns(fewbits.ModelWarning) if layout else contextlib.nullcontext():
        fewbits.convert("in.safetensors", "out.safetensors", to=to, **layout)
    fewbits.convert("out.safetensors", "wide.safetensors", to="fp32")
    expected = safetensors.numpy.load_file("wide.safetensors")[name]
    matrix = fewbits.open("out.safetensors")[name]
    assert isinstance(matrix, fewbits.Quantized)
    assert np.array_equal(matrix.dequantize(), expected)
    assert np.allclose(matrix @ WEIGHTS[0], expected @ WEIGHTS[0], atol=1e-4)
    assert np.allclose(pickle.loads(pickle.dumps(matrix)).dequantize(), expected, rtol=1e-6, atol=0)


def test_a_bad_file_raises_the_packages_error():
    Path("cut.gguf").write_bytes(save_gguf("in.gguf", {"w": WEIGHTS}).read_bytes()[:-40])
    for path, words in (
        ("cut.gguf", r"at byte \d+: tensor 'w' runs past"),
        ("none.gguf", "none.gguf"),
    ):
        with pytest.raises(fewbits.Error, match=words):
            fewbits.open(path)
