"""Each layout is written as its loaders read it."""

import json
from pathlib import Path

import numpy as np
import pytest
from checkpoints import (
    BF16,
    E4M3,
    SCHEMES,
    UP,
    assert_same,
    config_of,
    convert,
    dequantize,
    files_in,
    llama,
    load,
    normal,
    relative_error,
    save_file,
    save_folder,
)
from command import codes, report
from views import assert_views


@pytest.mark.parametrize("scheme", SCHEMES)
def test_there_and_back(scheme):
    flags, error = SCHEMES[scheme]
    tensors, config = llama()
    result = convert(save_folder(tensors, config, shards=3), "narrow", flags)
    assert codes(result) == codes(report("check", "narrow")) == []
    expected = dequantize(load("narrow"))
    assert_views("narrow", expected)
    assert len(result["converted"]) == 14
    for entry in result["converted"]:
        found = relative_error(tensors[entry["name"]], expected[entry["name"]])
        assert found == pytest.approx(error, rel=0.1)
        assert found == pytest.approx(entry["relative_error"], rel=1e-4)
    index = json.loads(Path("narrow/model.safetensors.index.json").read_text())
    assert index["metadata"] == {
        "mine": 1,
        "total_size": sum(t.nbytes for t in load("narrow").values()),
    }
    for file in set(index["weight_map"].values()):
        assert load(f"narrow/{file}").keys() == {
            n for n, f in index["weight_map"].items() if f == file
        }

    for name, dtype in [("float32", "f4"), ("bfloat16", BF16), ("float16", "f2")]:
        assert codes(convert("narrow", name, f"--to={name}")) == []
        assert_same(load(name), {key: values.astype(dtype) for key, values in expected.items()})
        assert config_of(name) == config | {"dtype": name}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_large_matrices_give_the_same_bytes_with_any_threads(scheme):
    flags, error = SCHEMES[scheme]
    # Rows of other sizes show a scale that went to the wrong piece.
    sizes = 1 + np.arange(1280)[:, None] / 300
    weight = (normal(1280, 1152, dtype="f4") * sizes).astype(BF16)
    save_folder({UP: weight}, {})
    for threads in (1, 3):
        convert("in", f"out{threads}", flags, f"--threads={threads}")
    assert files_in("out1") == files_in("out3")
    expected = dequantize(load("out3"))
    assert relative_error(weight, expected[UP]) < 1.4 * error
    convert("out3", "back", "--to=fp32")
    assert_same(load("back"), expected)


@pytest.mark.parametrize("to", ["int4", "int8", "int4,channel"])
def test_zero_points_of_rows_that_are_longer_than_a_piece(to):
    weight = normal(24, 1 << 16, dtype="f4") + np.linspace(-0.1, 0.1, 24, dtype="f4")[:, None]
    convert(save_folder({UP: weight}, {}), "out", f"--to={to},zero_point")
    assert relative_error(weight, dequantize(load("out"))[UP]) < (0.1 if "4" in to else 0.005)


@pytest.mark.parametrize("dtype", [BF16, "f2", "f4"])
def test_float8_is_the_nearest_under_the_scale_that_is_stored(dtype):
    tensors, config = llama(dtype=dtype)
    convert(save_folder(tensors, config), "out", "--to=fp8")
    found = load("out")
    weight, scales = tensors[UP].astype("f4"), found[f"{UP}_scale"]
    assert (scales.dtype, scales.shape) == (dtype, (256, 1))
    exact = np.abs(weight).max(1, keepdims=True) / np.float32(448)
    assert np.all(scales >= exact) and np.all(np.nextafter(scales, np.zeros_like(scales)) < exact)
    assert found[UP].tobytes() == (weight / scales.astype("f4")).astype(E4M3).tobytes()


@pytest.mark.parametrize("scheme", ["int4", "nvfp4", "mxfp4"])
def test_the_default_rule_loses_least(scheme):
    save_folder(*llama())
    errors = [
        convert("in", "out", f"--to={scheme} --dry-run {rule}")["converted"][0]["relative_error"]
        for rule in ("", "--scale-rule=least_error", "--scale-rule=standard")
    ]
    assert errors[0] == errors[1] < errors[2]
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_comfyui(name):
    tensors = {"blocks.0.qkv.weight": normal(24, 10), "blocks.0.qkv.bias": normal(24)}
    save_file(tensors, metadata={"title": "mine"})
    convert("in.safetensors", "out.safetensors", f"--to={name} --layout=comfyui")
    found = load("out.safetensors")
    marker = json.loads(found["blocks.0.qkv.comfy_quant"].tobytes())
    assert marker == {"format": name, "full_precision_matrix_mult": True}
    scale = found["blocks.0.qkv.weight_scale"]
    assert (scale.dtype, scale.shape, found["blocks.0.qkv.weight"].dtype.name) == ("f4", (), name)
    assert b'"title":"mine"' in Path("out.safetensors").read_bytes()
    convert("out.safetensors", "back.safetensors", "--to=bf16")
    expected = {key: values.astype(BF16) for key, values in dequantize(found).items()}
    assert_same(load("back.safetensors"), tensors | expected)


def test_plain_types_convert_every_float_and_nothing_else():
    floats = {"a": normal(3, 5, dtype="f8"), "b": np.array(1.5, "f4"), "c": np.zeros((0, 4), BF16)}
    others = {"ids": np.arange(3), "mask": np.array([True]), "d": normal(7, dtype="f2")}
    convert(save_file(floats | others), "out.safetensors", "--to=fp16")
    assert_same(load("out.safetensors"), {n: t.astype("f2") for n, t in floats.items()} | others)


def test_plain_float8_is_a_cast_of_the_linear_layers():
    tensors, _ = llama()
    convert(save_file(tensors), "out.safetensors", "--to=fp8 --layout=plain")
    expected = {n: t.astype(E4M3) if "_proj" in n else t for n, t in tensors.items()}
    assert_same(load("out.safetensors"), expected)


def test_one_scheme_to_another_warns_and_equals_two_steps():
    convert(save_folder(*llama(dtype="f4")), "fp8", "--to=fp8 --layout=deepseek")
    assert codes(convert("fp8", "direct", "--to=int4")) == ["requantized"]
    convert("fp8", "wide", "--to=fp32")
    assert codes(convert("wide", "indirect", "--to=int4")) == []
    assert files_in("direct") == files_in("indirect")


def test_what_is_kept_of_a_quantised_model_loses_its_scales():
    convert(save_folder(*llama()), "fp8", "--to=fp8")
    convert("fp8", "out", "--to=int4 --keep=*.down_proj")
    name = "model.layers.1.mlp.down_proj.weight"
    assert load("out")[name].tobytes() == dequantize(load("fp8"))[name].astype(BF16).tobytes()
    assert codes(report("check", "out")) == []
