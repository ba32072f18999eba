"""Several types in one checkpoint: by `--rule`, and where a type's usual form does not fit."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from checkpoints import (
    BF16,
    E4M3,
    UP,
    assert_same,
    config_of,
    convert,
    dequantize,
    files_in,
    is_ignored,
    llama,
    load,
    normal,
    relative_error,
    save_file,
    save_folder,
)
from command import codes, reasons, report

DOWN = "model.layers.0.mlp.down_proj.weight"
Q, K, V, OUT = (f"model.layers.0.self_attn.{letter}_proj.weight" for letter in "qkvo")
EXPERT = "model.layers.0.mlp.experts.1.up_proj.weight"


def told(folder="out"):
    return config_of(folder)["quantization_config"]


def schemes(result):
    return {entry["name"]: entry["scheme"] for entry in result["converted"]}


def fallbacks(result):
    """Beyond the type of the scales."""
    found = {entry["name"]: entry.get("fallback") for entry in result["converted"]}
    return {name: code for name, code in found.items() if code not in (None, "scales")}


def weights_told(module):
    """What the config says of a module, as vLLM finds that."""
    groups = list(told()["config_groups"].values())
    for group in groups:
        if any(re.match(t[3:], module) for t in group["targets"] if t.startswith("re:")):
            return group["weights"]
    return next(group["weights"] for group in groups if "Linear" in group["targets"])


def with_type(model_type, experts=0, **options):
    tensors, config = llama(experts, **options)
    return save_folder(tensors, config | {"model_type": model_type})


@pytest.mark.parametrize(
    "other", ["int8", "int8,channel", "int4,block:64,zero_point", "fp8", "mxfp8", "nvfp4", "mxfp4"]
)
def test_each_weight_is_as_if_its_type_were_the_only_one(other):
    save_folder(*llama(), shards=3)
    result = convert("in", "out", f"--to=int4 --rule=*.down_proj={other}")
    assert codes(result) == codes(report("check", "out")) == []
    convert("in", "usual", "--to=int4")
    convert("in", "other", f"--to={other}")
    expected = {name: t for name, t in load("usual").items() if "down_proj" not in name}
    expected |= {name: t for name, t in load("other").items() if "down_proj" in name}
    assert_same(load("out"), expected)
    assert told()["format"] == "mixed-precision" and "dequantize" not in told()
    for module, folder in [("down_proj", "other"), ("up_proj", "usual")]:
        alone = told(folder)["config_groups"]["group_0"]["weights"]
        assert weights_told(f"a.new.prefix.layers.1.mlp.{module}") == alone
    convert("out", "back", "--to=fp32")
    assert_same(load("back"), dequantize(expected))


def test_the_first_rule_wins_and_keep_wins_over_it():
    save_folder(*llama())
    rules = f"--rule={DOWN}=fp8 --rule=*.down_proj=int8 --rule=*.o_proj=int8 --keep={OUT}"
    result = convert("in", "out", f"--to=int4 --scale=block:64 {rules}")
    found = {e["name"]: (e["scheme"], e.get("block_size")) for e in result["converted"]}
    assert found[DOWN] == ("float8_e4m3fn", None) and found[UP] == ("int4", 64)
    assert found[DOWN.replace("0", "1")] == ("int8", 32) and reasons(result)[OUT] == "kept"


def test_a_rule_that_matches_nothing_stops_a_conversion_in_place():
    before = files_in(save_folder(*llama()))
    assert codes(convert("in", "in", "--to=int4 --rule=mlp=int8", status=1)) == ["unmatched"]
    assert files_in("in") == before


def test_a_rule_narrows_a_head_but_no_embedding_or_router():
    save_folder(*llama(experts=2))
    result = convert(
        "in", "out", "--to=int4 --rule=*_head=int8 --rule=*embed*=int8 --rule=*mlp*=int4"
    )
    assert schemes(result)["lm_head.weight"] == "int8" and not is_ignored("lm_head")
    assert reasons(result)["model.embed_tokens.weight"] == "embedding"
    assert reasons(result)["model.layers.0.mlp.gate.weight"] == "router"


def test_the_scale_rule_is_for_each_type_with_scales():
    save_folder(*llama())
    flags = "--to=fp32 --rule=*.down_proj=int4 --rule=*.up_proj=int8 --dry-run"
    usual, standard = (
        {e["name"]: e["relative_error"] for e in convert("in", "out", f)["converted"]}
        for f in (flags, f"{flags} --scale-rule=standard")
    )
    assert usual[DOWN] < standard[DOWN] and usual[UP] < standard[UP] and standard[Q] == 0


@pytest.mark.parametrize("to", ["int4", "bf16"])
def test_a_rule_extends_to_what_loaders_join(to):
    save_folder(*llama(experts=2))
    result = convert("in", "out", f"--to={to} --rule={K}=int8 --rule=*.experts.0.down_proj=int8")
    assert {schemes(result)[name] for name in (Q, K, V, EXPERT)} == {"int8"}
    assert fallbacks(result)[Q] == fallbacks(result)[EXPERT] == "fused" and K not in fallbacks(
        result
    )
    assert schemes(result).get(OUT, "bf16") == to
    assert codes(report("check", "out")) == []


def test_a_wide_rule_extends_too():
    save_folder(*llama())
    result = convert("in", "out", f"--to=int4 --rule={Q}=float32 --rule={UP}=bf16")
    assert {load("out")[name].dtype.name for name in (Q, K, V)} == {"float32"}
    assert (reasons(result)[UP], reasons(result)[UP.replace("up", "gate")]) == ("kept", "fused")
    assert all(is_ignored(name.removesuffix(".weight")) for name in (Q, K, UP))
    assert told()["dequantize"] and config_of("out")["dtype"] == "bfloat16"
    assert codes(report("check", "out")) == []


@pytest.mark.parametrize("other", ["fp8", "bf16", "int8,channel"])
def test_two_rules_for_what_loaders_join_conflict(other):
    save_folder(*llama())
    result = convert("in", "out", f"--to=int4 --rule={Q}=int8 --rule={V}={other}", status=1)
    assert codes(result) == ["conflict"]
    assert Q in result["findings"][0]["message"] and V in result["findings"][0]["message"]


def test_what_a_narrow_rule_cannot_have_gets_the_wide_type():
    tensors, config = llama(dtype="f4")
    odd, bias = "model.layers.0.mlp.odd.weight", "model.layers.0.mlp.up_proj.bias"
    tensors |= {odd: normal(8, 40, dtype="f4"), bias: normal(256, dtype="f4")}
    result = convert(save_folder(tensors, config), "out", "--to=bf16 --rule=*mlp*=int4")
    found = load("out")
    assert all(found[name].dtype == BF16 for name in (odd, bias, Q, f"{UP}_scale"))
    assert fallbacks(result) == {odd: "shape"} and config_of("out")["dtype"] == "bfloat16"
    assert codes(report("check", "out")) == []


def test_scales_have_the_type_that_the_model_is_loaded_in():
    tensors, config = llama()
    tensors[UP][0, 0] = 1e5
    result = convert(save_folder(tensors, config), "out", "--to=fp16 --rule=*mlp*=fp8")
    assert codes(result) == ["dtype"] and config_of("out")["dtype"] == "bfloat16"
    assert load("out")[f"{UP}_scale"].dtype == BF16


def test_experts_have_a_group_of_their_own_even_where_layers_have_one_scheme():
    with_type("deepseek_ocr2", experts=2)
    result = convert("in", "out", "--to=int4 --rule=*.experts.*=fp8")
    assert told()["dequantize"] and result["activations"] == "dynamic"
    groups = told()["config_groups"].values()
    assert [group["input_activations"] is None for group in groups] == [True, False]
    assert weights_told(EXPERT)["type"] == "float"
    assert weights_told("model.layers.0.mlp.shared_experts.up_proj")["type"] == "int"
    assert codes(report("check", "out")) == []


def test_a_wide_layer_is_not_mistaken_for_a_part_of_a_stack():
    owner = "model.layers.0.mlp.experts"
    tensors = {f"{owner}.gate_up_proj": normal(2, 64, 32), f"{owner}.down_proj": normal(2, 32, 32)}
    tensors["model.layers.0.mlp.shared_expert.down_proj.weight"] = normal(32, 32)
    save_folder(tensors, {"model_type": "qwen2_moe"})
    convert("in", "out", "--to=bf16 --rule=*.experts.*=int4")
    assert not is_ignored(f"{owner}.0.down_proj")


@pytest.mark.parametrize(
    ("model_type", "options", "flags", "cause"),
    [
        ("mixtral", {"experts": 2}, "--rule=*.0.mlp.*=int8", "one scheme for all experts"),
        ("mixtral", {"experts": 2}, "--rule=*.0.mlp.*=bf16", "is skipped"),
        ("mixtral", {"experts": 2}, "--zero-point", "zero points"),
        ("mixtral", {"experts": 2}, "--rule=*.o_proj=fp8 --narrow=*.gate", "mlp.gate.weight"),
        ("bert", {}, "--rule=*.o_proj=int8", "must dequantise"),
        ("mamba2", {}, "--rule=*.o_proj=int8", "only by dequantising"),
        ("vit", {}, "--rule=*.o_proj=int8", "renames"),
        ("llama", {"dtype": "f2"}, "--rule=*.o_proj=nvfp4", "the model is float16"),
    ],
)
def test_a_mixture_that_transformers_would_misread_is_refused(model_type, options, flags, cause):
    with_type(model_type, **options)
    (fault,) = convert("in", "out", f"--to=int4 {flags}", status=1)["findings"]
    assert fault["code"] == "loader" and cause in fault["message"]
    assert not Path("out").exists()


def test_a_tower_or_a_tied_head_is_narrow_only_where_the_layers_have_one_scheme():
    tensors, config = llama()
    tower = "vision_tower.layers.0.mlp.fc1.weight"
    save_folder(tensors | {tower: normal(8, 32)}, config | {"tie_word_embeddings": True})
    for name in (tower, "lm_head.weight"):
        (fault,) = convert("in", "out", f"--to=int4 --rule={name}=int8", status=1)["findings"]
        assert name in fault["message"] and "--keep" in fault["advice"]
        result = convert("in", "out", f"--to=fp8 --rule={name}=fp8 --activations=dynamic")
        assert name in schemes(result) and told()["dequantize"]
        shutil.rmtree("out")


@pytest.mark.parametrize(("model_type", "status"), [("bart", 0), ("t5gemma2", 1)])
def test_layers_that_differ_only_in_a_prefix_need_a_loader_that_keeps_it(model_type, status):
    tensors = {
        f"model.{side}.layers.0.fc2.weight": normal(8, 32) for side in ("encoder", "decoder")
    }
    save_folder(tensors, {"model_type": model_type})
    convert("in", "out", "--to=int4 --rule=*decoder*=int8", status=status)


def test_plain_floats_mix():
    tensors, _ = llama(dtype="f4")
    rules = f"--rule={UP}=fp8 --rule={DOWN}=float8_e5m2 --rule=*norm*=fp32 --rule={Q}=bf16"
    convert(save_file(tensors), "out.safetensors", f"--to=fp16 --layout=plain {rules}")
    types = dict.fromkeys(tensors, "f2") | {name: "f4" for name in tensors if "norm" in name}
    types |= {UP: E4M3, DOWN: "float8_e5m2", Q: BF16}
    assert_same(load("out.safetensors"), {n: t.astype(types[n]) for n, t in tensors.items()})


def test_comfyui_mixes_both_float8_types():
    save_file(llama()[0])
    convert(
        "in.safetensors", "out.safetensors", f"--to=fp8 --layout=comfyui --rule={UP}=float8_e5m2"
    )
    found = load("out.safetensors")
    for name, kind in [(UP, "float8_e5m2"), (DOWN, "float8_e4m3fn")]:
        marker = json.loads(found[name.replace("weight", "comfy_quant")].tobytes())
        assert marker["format"] == found[name].dtype.name == kind


def test_deepseek_mixes_with_wide_types_alone():
    save_folder(*llama())
    convert("in", "out", "--to=fp32 --layout=deepseek --rule=*mlp*=fp8")
    assert load("out")[Q].dtype == "f4" and f"{UP}_scale_inv" in load("out")
    assert Q.removesuffix(".weight") in told()["modules_to_not_convert"]
    result = convert("in", "no", "--to=fp8 --layout=deepseek --rule=*mlp*=int4", status=2)
    assert "--layout compressed-tensors" in result["findings"][0]["advice"]


def test_a_layout_that_forces_a_format_says_so():
    save_folder({UP: normal(128, 128)}, {"model_type": "llama"})
    save_folder({UP: normal(128, 128)}, {"model_type": "dinov2"}, "unscaled")
    for source, flags, expected in [
        ("in", "", {}),
        ("in", "--layout=deepseek --scale=tile", {}),
        ("in", "--layout=deepseek", {UP: "loader"}),
        ("in/model.safetensors", "--layout=comfyui", {UP: "loader"}),
        ("unscaled", "", {UP: "loader"}),
    ]:
        output = "out.safetensors" if "/" in source else "out"
        assert fallbacks(convert(source, output, f"--to=fp8 --dry-run {flags}")) == expected


def test_int8_has_blocks_unless_some_rows_do_not_divide():
    save_folder(*llama(inner=200))
    result = convert("in", "out", "--to=int8")
    assert fallbacks(result) == dict.fromkeys(schemes(result), "shape") and DOWN in schemes(result)
    convert("in", "channels", "--to=int8 --scale=channel")
    assert files_in("out") == files_in("channels")
    result = convert("in", "kept", "--to=int8 --keep=*.down_proj")
    assert {entry["block_size"] for entry in result["converted"]} == {32} and not fallbacks(result)
    assert reasons(convert("in", "asked", "--to=int8 --scale=block:32"))[DOWN] == "shape"


def retarget(group, *targets):
    return lambda config: config["config_groups"][group].update(targets=targets)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda config: config.update(dequantize=True), 1),
        (retarget("group_1", "re:.*q_proj"), 1),
        (retarget("group_0", "re:.*_proj"), 1),
        (retarget("group_0", "re:.*moe.experts"), 0),
    ],
)
def test_check_finds_a_weight_under_the_wrong_group(change, status):
    save_folder(*llama(experts=2))
    convert("in", "good", "--to=int4 --rule=*.experts.*=int8 --rule=*.o_proj=int8,channel")
    assert codes(report("check", "good")) == []
    config = config_of("good")
    change(config["quantization_config"])
    save_folder(load("good"), config, "bad")
    assert set(codes(report("check", "bad", status=status))) == {"wrong-group"}


def test_check_finds_joined_projections_with_different_schemes():
    save_folder(*llama())
    convert("in", "a", f"--to=int4 --rule={Q}=int8")
    convert("in", "b", "--to=int4")
    config = config_of("a")
    retarget("group_0", "re:.*0.self_attn.[qv]_proj")(config["quantization_config"])
    save_folder(load("a") | {n: t for n, t in load("b").items() if K in n}, config, "bad")
    assert codes(report("check", "bad")) == ["fused"]


@pytest.mark.parametrize(("to", "words", "bound"), [("int4", 2, 0.1), ("int8", 4, 0.01)])
def test_zero_points_are_padded_to_whole_words(to, words, bound):
    weight = normal(13, 64)
    convert(save_folder({UP: weight}, {}), "out", f"--to={to} --zero-point")
    assert np.shape(load("out")[f"{UP}_zero_point"]) == (words, 2)
    assert relative_error(weight, dequantize(load("out"))[UP]) < bound


@pytest.mark.parametrize(
    ("dtype", "to", "fallback"),
    [(BF16, "int4", "scales"), (BF16, "int4,scales:bfloat16", None), ("f4", "int4", None)],
)
def test_scales_that_a_loader_makes_narrow_are_reported(dtype, to, fallback):
    source = save_folder({UP: normal(16, 64, dtype=dtype)}, {})
    assert convert(source, "out", f"--to={to}")["converted"][0].get("fallback") == fallback
