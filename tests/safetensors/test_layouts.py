"""Each layout is written as its loaders read it, and read as its writers mean it."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from checkpoints import (
    BF16,
    E4M3,
    FLOAT4,
    SCHEMES,
    UP,
    assert_same,
    config_of,
    convert,
    dequantize,
    files_in,
    llama,
    load,
    nibbles,
    normal,
    relative_error,
    save_file,
    save_folder,
)
from command import codes, reasons, report

RANDOM = np.random.default_rng(0)


def random_bytes(*shape, lowest=0, highest=255):
    return RANDOM.integers(lowest, highest + 1, shape, np.uint8)


def undone(tensors, quantization):
    save_folder(tensors, {"quantization_config": quantization}, shards=2)
    convert("in", "out", "--to=fp32")
    return load("out")


@pytest.mark.parametrize("scheme", SCHEMES)
def test_there_and_back(scheme):
    flags, error = SCHEMES[scheme]
    tensors, config = llama()
    result = convert(save_folder(tensors, config, shards=3), "narrow", flags)
    assert codes(result) == codes(report("check", "narrow")) == []
    expected = dequantize(load("narrow"))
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
    assert json.loads(found["blocks.0.qkv.comfy_quant"].tobytes()) == {"format": name}
    scale = found["blocks.0.qkv.weight_scale"]
    assert (scale.dtype, scale.shape, found["blocks.0.qkv.weight"].dtype.name) == ("f4", (), name)
    assert b'"title":"mine"' in Path("out.safetensors").read_bytes()
    convert("out.safetensors", "back.safetensors", "--to=bf16")
    expected = {key: values.astype(BF16) for key, values in dequantize(found).items()}
    assert_same(load("back.safetensors"), tensors | expected)


def test_comfyuis_older_names():
    values = normal(4, 3, 2, 2, dtype=E4M3)
    tensors = {"a.weight": values, "a.scale_weight": np.float32(3), "a.scale_input": np.float32(1)}
    save_file(tensors | {"scaled_fp8": np.zeros(2, E4M3)})
    convert("in.safetensors", "out.safetensors", "--to=fp32")
    assert_same(load("out.safetensors"), {"a.weight": values.astype("f4") * 3})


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


@pytest.mark.parametrize("name", ["weight_scale_inv", "scale"])
def test_deepseeks_last_tiles_are_short_not_smaller(name):
    values, scales = normal(192, 320, dtype=E4M3), RANDOM.random((2, 3), "f4")
    found = undone({"a.weight": values, f"a.{name}": scales}, {"quant_method": "fp8"})
    spread = scales.repeat(128, 0).repeat(128, 1)[:192, :320]
    assert_same(found, {"a.weight": values.astype("f4") * spread})
    assert codes(report("check", "in")) == ["loader"]


def test_deepseeks_packed_float4():
    packed, scales = random_bytes(4, 32), random_bytes(4, 2, lowest=120, highest=130)
    tensors = {"a.weight": packed.view("i1"), "a.scale": scales.view(ml_dtypes.float8_e8m0fnu)}
    expected = FLOAT4[nibbles(packed)] * np.exp2(scales - 127.0).repeat(32, 1)
    assert_same(undone(tensors, {"quant_method": "fp8"}), {"a.weight": expected.astype("f4")})


@pytest.mark.parametrize("shape", [(3, 10, 2), (2, 1500, 23)])
def test_gpt_oss_is_transposed(shape):
    blocks, scales = random_bytes(*shape, 16), random_bytes(*shape, lowest=120, highest=130)
    name = "model.layers.0.mlp.experts.down_proj"
    found = undone({f"{name}_blocks": blocks, f"{name}_scales": scales}, {"quant_method": "mxfp4"})
    values = FLOAT4[nibbles(blocks)] * np.exp2(scales - 127.0)[..., None]
    assert_same(found, {name: values.reshape(*shape[:2], -1).swapaxes(1, 2).astype("f4")})


def test_modelopt_multiplies_by_its_tensor_scale():
    packed, scales = random_bytes(6, 16), random_bytes(6, 2, highest=126).view(E4M3)
    tensors = {"a.weight": packed, "a.weight_scale": scales, "a.weight_scale_2": np.float32(0.3)}
    save_folder(tensors | {"a.input_scale": np.float32(2)}, {})
    Path("in/hf_quant_config.json").write_text('{"quantization": {"quant_algo": "NVFP4"}}')
    convert("in", "in", "--to=fp32")
    factors = (scales.astype("f4") * np.float32(0.3)).repeat(16, 1)
    assert_same(load("in"), {"a.weight": FLOAT4[nibbles(packed)] * factors})
    assert sorted(files_in("in")) == ["config.json", "model.safetensors"]


def test_integers_with_padded_rows():
    packed, scales = random_bytes(3, 8), RANDOM.random((3, 1), "f4")
    tensors = {"a.weight_packed": packed.view("i4"), "a.weight_scale": scales}
    found = undone(
        tensors | {"a.weight_shape": np.int64([3, 13])}, {"quant_method": "compressed-tensors"}
    )
    assert_same(found, {"a.weight": (nibbles(packed)[:, :13].astype("f4") - 8) * scales})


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


def test_undoing_leaves_a_routers_float32_bias():
    tensors, config = llama()
    bias = {"model.layers.0.mlp.gate.e_score_correction_bias": normal(4, dtype="f4")}
    convert(save_folder(tensors | bias, config), "fp8", "--to=fp8")
    assert reasons(convert("fp8", "out", "--to=bf16")) == dict.fromkeys(bias, "sensitive")
    assert_same({name: load("out")[name] for name in bias}, bias)


FP8 = {"a.weight": normal(4, 32, dtype=E4M3), "a.weight_scale": np.ones((4, 1), "f4")}
NVFP4 = {"a.weight": random_bytes(4, 16), "a.weight_scale": np.ones((4, 2), E4M3)}
CT = {"quant_method": "compressed-tensors"}
MARKER = np.frombuffer(b'{"format": "nvfp4"}', "u1")
REFUSED = {
    "gptq": ({"a.qweight": np.zeros(4, "i4")}, {"quant_method": "gptq"}, "unsupported"),
    "gptq with no config": ({"a.qweight": np.zeros(4, "i4")}, None, "unsupported"),
    "rotations": (FP8, CT | {"transform_config": {"config_groups": {"u": {}}}}, "unsupported"),
    "another format": (FP8, CT | {"format": "marlin-24"}, "unsupported"),
    "zero points": (FP8 | {"a.weight_zero_point": np.ones((4, 1), "i1")}, CT, "unsupported"),
    "reordering": (FP8 | {"a.weight_g_idx": np.zeros(32, "i4")}, CT, "unsupported"),
    "comfyui's nvfp4": (
        NVFP4 | {"a.weight_scale_2": np.float32(1), "a.comfy_quant": MARKER},
        None,
        "unsupported",
    ),
    "no tensor scale": (NVFP4, CT, "scale-missing"),
    "a zero tensor scale": (NVFP4 | {"a.weight_global_scale": np.float32([0])}, CT, "damaged"),
    "no scales": ({"a.weight": FP8["a.weight"]}, CT, "scale-missing"),
    "no elements": ({"a.weight_scale_inv": np.ones((1, 1), "f4")}, None, "scale-missing"),
    "odd scales": (FP8 | {"a.weight_scale": np.ones((3, 1), "f4")}, CT, "scale-shape"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_is_not_understood_is_listed_but_not_converted(case):
    tensors, quantization, code = REFUSED[case]
    save_folder(tensors, {"quantization_config": quantization})
    assert codes(convert("in", "out", "--to=bf16", status=1)) == [code]
    assert {entry["name"] for entry in report("inspect", "in", status=1)["tensors"]} == set(tensors)
    assert not Path("out").exists()
