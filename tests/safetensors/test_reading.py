"""Each layout is read as its writers mean it, and what cannot be accounted for is refused."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from checkpoints import (
    BF16,
    E4M3,
    FLOAT4,
    UP,
    assert_same,
    config_of,
    convert,
    files_in,
    llama,
    load,
    nibbles,
    normal,
    save_file,
    save_folder,
)
from command import codes, reasons, report
from views import assert_views

RANDOM = np.random.default_rng(0)


def random_bytes(*shape, lowest=0, highest=255):
    return RANDOM.integers(lowest, highest + 1, shape, np.uint8)


def undone(tensors, quantization):
    save_folder(tensors, {"model_type": "llama", "quantization_config": quantization}, shards=2)
    convert("in", "out", "--to=fp32")
    assert config_of("out") == {"model_type": "llama"}
    assert_views("in", load("out"))
    return load("out")


def compressed(*groups, **more):
    """Each group is a target and what it says of the weights."""
    groups = {f"g{n}": {"targets": [t], "weights": w} for n, (t, w) in enumerate(groups)}
    return {"quant_method": "compressed-tensors", "config_groups": groups} | more


def test_comfyuis_older_names():
    values = normal(4, 3, 2, 2, dtype=E4M3)
    tensors = {"a.weight": values, "a.scale_weight": np.float32(3), "a.scale_input": np.float32(1)}
    save_file(tensors | {"scaled_fp8": np.zeros(2, E4M3)})
    convert("in.safetensors", "out.safetensors", "--to=fp32")
    assert_same(load("out.safetensors"), {"a.weight": values.astype("f4") * 3})
    assert_views("in.safetensors", load("out.safetensors"))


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


@pytest.mark.parametrize("stack", [(), (2,)])
@pytest.mark.parametrize("bits", [4, 8])
def test_zero_points_are_packed_down_the_columns(bits, stack):
    rows, run = 13, 32 // bits
    packed, scales = random_bytes(*stack, rows, 8 * bits), RANDOM.random((*stack, rows, 2), "f4")
    words = random_bytes(*stack, 2, 4 * -(-rows // run))
    tensors = {"a.weight_packed": packed.view("i4"), "a.weight_scale": scales}
    tensors["a.weight_zero_point"] = words.view("i4").swapaxes(-1, -2)
    tensors["a.weight_shape"] = np.int64([*stack, rows, 64])
    codes, points = (np.float32(nibbles(t) if bits == 4 else t) for t in (packed, words))
    values = (codes - points.swapaxes(-1, -2)[..., :rows, :].repeat(32, -1)) * scales.repeat(32, -1)
    weights = {"type": "int", "num_bits": bits, "strategy": "group", "group_size": 32}
    found = undone(tensors, compressed(("Linear", weights | {"symmetric": False})))
    assert_same(found, {"a.weight": values})


@pytest.mark.parametrize("shape", [(1,), (6, 1), (6, 2)])
@pytest.mark.parametrize("bits", [4, 8])
def test_zero_points_with_a_byte_each(bits, shape):
    stored, scales = random_bytes(6, 8 * bits), RANDOM.random(shape, "f4")
    points = RANDOM.integers(-8, 0, shape, "i1")
    tensors = {"a.weight_scale": scales, "a.weight_zero_point": points}
    if bits == 4:
        tensors |= {"a.weight_packed": stored.view("i4"), "a.weight_shape": np.int64([6, 64])}
    else:
        tensors["a.weight"] = stored.view("i1")
    values = nibbles(stored) - np.float32(8) if bits == 4 else np.float32(stored.view("i1"))
    points, scales = (t.repeat(64 // shape[-1], -1) for t in (points, scales))
    assert_same(undone(tensors, CT), {"a.weight": (values - points) * scales})


FP8 = {"a.weight": normal(4, 32, dtype=E4M3), "a.weight_scale": np.ones((4, 1), "f4")}
NVFP4 = {"a.weight": random_bytes(4, 16), "a.weight_scale": np.ones((4, 2), E4M3)}
CT = {"quant_method": "compressed-tensors"}
INT4 = {"a.weight_packed": np.ones((4, 4), "i4"), "a.weight_shape": np.int64([4, 32])}
INT4["a.weight_scale"] = FP8["a.weight_scale"]
MARKER = np.frombuffer(b'{"format": "nvfp4"}', "u1")
REFUSED = {
    "aqlm": ({"a.codes": np.zeros(4, "i4")}, {"quant_method": "aqlm"}, "unsupported"),
    "gptq with no config": ({"a.qweight": np.zeros(4, "i4")}, None, "unsupported"),
    "rotations": (FP8, CT | {"transform_config": {"config_groups": {"u": {}}}}, "unsupported"),
    "another format": (FP8, CT | {"format": "marlin-24"}, "unsupported"),
    "zero points": (FP8 | {"a.weight_zero_point": np.ones((4, 1), "i1")}, CT, "unsupported"),
    "large zero points": (
        INT4 | {"a.weight_zero_point": np.full((4, 1), 8, "i1")},
        CT,
        "unsupported",
    ),
    "odd zero points": (INT4 | {"a.weight_zero_point": np.ones((4, 1), "i4")}, CT, "scale-shape"),
    "unexpected zero points": (
        INT4 | {"a.weight_zero_point": np.ones((1, 1), "i4")},
        compressed(("Linear", {"strategy": "channel", "symmetric": True})),
        "unsupported",
    ),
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
    "an unknown key": (FP8, CT | {"hadamard_size": 64}, "unsupported"),
    "an unknown key of a group": (FP8, compressed(("Linear", {"offset": 2})), "unsupported"),
    "an unknown algorithm": (FP8, {"quant_algo": "W4A8_AWQ"}, "unsupported"),
    "an unknown part": (FP8 | {"a.weight_offset": np.ones(4, "f4")}, CT, "unsupported"),
    "no zero points": (FP8, compressed(("Linear", {"symmetric": False})), "scale-missing"),
    "wide elements": (FP8 | {"a.weight": normal(4, 32)}, CT, "scale-missing"),
    "an unscaled stack": (FP8 | {"b.w13": normal(2, 4, 4, dtype=E4M3)}, CT, "scale-missing"),
    "other tiles": (
        FP8 | {"a.weight_scale": np.ones((2, 2), "f4")},
        {"quant_method": "fp8", "weight_block_size": [128, 128]},
        "scale-shape",
    ),
    "either of two groups": (
        FP8 | {"a.weight_scale": np.ones((4, 2), "f4")},
        compressed(*((f"re:(?<=x){n}", {"strategy": "group", "group_size": n}) for n in (16, 24))),
        "unsupported",
    ),
    "odd scales": (FP8 | {"a.weight_scale": np.ones((3, 1), "f4")}, CT, "scale-shape"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_is_not_understood_is_listed_but_not_converted(case):
    tensors, quantization, code = REFUSED[case]
    save_folder(tensors, {"quantization_config": quantization})
    assert codes(convert("in", "out", "--to=bf16", status=1)) == [code]
    listed = report("inspect", "in", status=1)["tensors"]
    assert sum(entry["bytes"] for entry in listed) == sum(t.nbytes for t in tensors.values())
    assert not Path("out").exists()


STACK = "model.layers.0.feed_forward.experts.down_proj"


@pytest.mark.parametrize("shape", [(), (3,), (3, 1, 1), (3, 1, 8)])
def test_modelopts_stacks_of_float8(shape):
    values, scales = normal(3, 16, 8, dtype=E4M3), np.asarray(RANDOM.random(shape), "f4")
    tensors = {STACK: values, f"{STACK}_weight_scale": scales, f"{STACK}_input_scale": scales}
    spread = scales.reshape(3, 1, 1) if shape == (3,) else scales
    found = undone(tensors, {"quant_method": "modelopt", "quant_algo": "FP8"})
    assert_same(found, {STACK: values.astype("f4") * spread})


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_modelopts_stacks_of_nvfp4_are_packed_along_either_axis(axes):
    packed, scales = random_bytes(3, 700, 208), random_bytes(3, 700, 26, highest=126).view(E4M3)
    tensors = {STACK: packed.transpose(axes), f"{STACK}_weight_scale": scales.transpose(axes)}
    tensors[f"{STACK}_weight_scale_2"] = np.float32(0.3)
    values = FLOAT4[nibbles(packed)] * (scales.astype("f4") * np.float32(0.3)).repeat(16, 2)
    assert_same(undone(tensors, {"quant_algo": "NVFP4"}), {STACK: values.transpose(axes)})


@pytest.mark.parametrize("others", [[], ["config.json"]])
def test_mistrals_own_folder(others):
    values, module = normal(8, 8, dtype=E4M3), "layers.0.attention"
    tensors = {f"{module}.wq.weight": values, f"{module}.wq.qscale_weight": np.array(3, BF16)}
    for part in ("wq", "k_fake_quantizer"):
        tensors[f"{module}.{part}.qscale_act"] = np.array(2, BF16)
    Path("in").mkdir()
    save_file(tensors, "in/consolidated.safetensors")
    Path("in/params.json").write_text('{"dim": 8, "quantization": {"qformat_weight": "fp8_e4m3"}}')
    for name in others:
        Path("in", name).write_text('{"quantization_config": {"quant_method": "fp8"}}')
    convert("in", "out", "--to=fp32")
    assert_same(load("out"), {f"{module}.wq.weight": values.astype("f4") * 3})
    assert_views("in", load("out"))
    assert json.loads(Path("out/params.json").read_text()) == {"dim": 8}
    assert not any(b"quantization" in data for data in files_in("out").values())


@pytest.mark.parametrize(
    ("dtype", "scales"), [(E4M3, "f4"), (E4M3, "u1"), ("i1", "f4"), ("u1", E4M3)]
)
@pytest.mark.parametrize(
    ("elements", "other"),
    [
        ("a.weight._data", "a.weight._scale"),
        ("a._weight_qdata", "a._weight_scale"),
        ("a.weight", "a.SCB"),
        ("a.weight", "a.s"),
        ("a.weight", "a.weight.absmax"),
        ("a.weight", "a.weight_sf"),
        ("a.weight", "a.quantizer.step"),
        ("a.weight", "a_scale"),
        ("a.weight", "scales.a"),
        ("a.W_q", "a.zero"),
        ("experts.w13", "experts.w13_factor"),
        ("weight", "multiplier"),
    ],
)
def test_narrow_elements_beside_a_stranger_are_refused(elements, other, dtype, scales):
    save_file({elements: np.ones((4, 8), dtype), other: np.ones((4, 1), scales)})
    (fault,) = convert("in.safetensors", "out.safetensors", "--to=bf16", status=1)["findings"]
    assert f"'{elements}'" in fault["message"] and f"'{other}'" in fault["message"]


def test_unscaled_float8_may_have_its_usual_neighbours():
    narrow = ["a.weight", "a.lora.weight", "attn.in_proj_weight", "pos_embed", "norm.scale"]
    wide = ["a.bias", "a_norm.weight", "attn.in_proj_bias", "attn.norm.scale", "logit_scale"]
    wide.append("vision_encoder.a.weight")
    tensors = {name: normal(4, 8, dtype=E4M3) for name in narrow} | {n: normal(4) for n in wide}
    masks = {"h.0.attn.bias": np.ones((1, 1, 4, 4), "u1"), "h.0.attn.scale": np.ones(1, "f4")}
    convert(save_file(tensors | masks), "out.safetensors", "--to=fp32")
    assert_same(load("out.safetensors"), {n: t.astype("f4") for n, t in tensors.items()} | masks)


@pytest.mark.parametrize("config", [{}, {"quantization_config": {"quant_method": "fp8"}}])
def test_a_shard_is_not_widened_without_the_scales_in_the_next(config):
    save_folder(FP8, config, shards=2)
    shard = "in/model-00001-of-00002.safetensors"
    assert codes(convert(shard, "out.safetensors", "--to=bf16", status=1)) == ["scale-missing"]


def test_a_models_file_means_what_the_config_beside_it_says():
    save_folder(FP8, {"quantization_config": REFUSED["rotations"][1]})
    result = convert("in/model.safetensors", "out.safetensors", "--to=bf16", status=1)
    assert "rotated" in result["findings"][0]["message"]


@pytest.mark.parametrize("targets", [("a", "b"), (r"re:[a]\d?$", "Linear"), ("re:(?!b)", "re:b")])
def test_each_group_has_its_own_tiles(targets):
    values, scales = normal(192, 192, dtype=E4M3), RANDOM.random((2, 2), "f4")
    tensors, expected, groups = {}, {}, []
    for module, target, size in zip("ab", targets, (128, 96), strict=True):
        tensors |= {f"{module}.weight": values, f"{module}.weight_scale": scales}
        spread = scales.repeat(size, 0).repeat(size, 1)[:192, :192]
        expected[f"{module}.weight"] = values.astype("f4") * spread
        groups.append((target, {"strategy": "block", "block_structure": [size, size]}))
    assert_same(undone(tensors, compressed(*groups)), expected)


def test_the_last_group_of_a_row_may_be_short():
    values, scales = random_bytes(3, 200).view("i1"), RANDOM.random((3, 2), "f4")
    weights = {"type": "int", "num_bits": 8, "strategy": "group", "group_size": 128}
    found = undone({"a.weight": values, "a.weight_scale": scales}, compressed(("Linear", weights)))
    assert_same(found, {"a.weight": values * scales.repeat(128, 1)[:, :200]})


def test_nothing_of_the_old_quantisation_stays():
    others = "a.input_scale a.k_scale attn.v_scale attn.q_zero_point b.input_global_scale"
    tensors = FP8 | {name: np.float32(2) for name in others.split()}
    told = {"quantization_config": CT | {"kv_cache_scheme": {"num_bits": 8}}}
    config = {"expert_dtype": "fp4", "thinker": {"llm_config": told | {"dtype": "float16"}}}
    convert(save_folder(tensors, config), "out", "--to=bf16")
    assert load("out").keys() == {"a.weight"}
    assert config_of("out") == {"thinker": {"llm_config": {"dtype": "bfloat16"}}}


def test_a_codecs_own_quantization_is_no_quantisation_of_weights():
    config = {"quantization": {"codebooks": 8}, "codec": {"quantization": "residual"}}
    convert(save_folder({"a": normal(2)}, config), "out", "--to=fp32")
    assert config_of("out") == config


def test_scales_that_were_never_applied_are_dropped():
    tensors, config = llama()
    scales = {f"{UP}_{name}": np.ones((256, 1), BF16) for name in ("scale", "zero_point")}
    told = CT | {"format": "dense", "quantization_status": "frozen"}
    save_folder(tensors | scales, config | {"quantization_config": told}, "calibrated")
    save_folder(tensors, config)
    for to in ("bf16", "fp8"):
        convert("calibrated", f"{to}-found", f"--to={to}")
        convert("in", f"{to}-expected", f"--to={to}")
        assert files_in(f"{to}-found") == files_in(f"{to}-expected")


DELICATE = ["mlp.gate.e_score_correction_bias", "mlp.router.bias", "rotary.inv_freq", "sigmas"]


@pytest.mark.parametrize("to", ["bf16", "fp16"])
@pytest.mark.parametrize("source", ["wide", "quantised", "float32"])
def test_vectors_that_need_their_digits_keep_them(source, to):
    tensors, config = llama(dtype="f4" if source == "float32" else BF16)
    delicate = {f"model.layers.0.{name}": 7 + normal(64, dtype="f4") for name in DELICATE}
    delicate["model.layers.0.mixer.A_log"] = normal(8, 4, dtype="f4")
    exact = {"model.layers.0.window": np.float32([1, 0.5])}
    save_folder(tensors | delicate | exact, config, "wide")
    convert("wide", "quantised", "--to=fp8")
    result = convert(source.replace("float32", "wide"), "out", f"--to={to}")
    assert reasons(result) == dict.fromkeys(delicate, "sensitive")
    assert_same({name: load("out")[name] for name in delicate}, delicate)
