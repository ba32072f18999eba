"""What the loaders need of a folder, and what `check` says of one that lacks it.

These state each rule without torch. test_architectures.py and test_vllm.py run the loaders.
"""

import ml_dtypes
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
    is_ignored,
    llama,
    load,
    normal,
    relative_error,
    save_folder,
)
from command import codes, reasons, report

EXPERTS = "model.layers.0.mlp.experts"


def told(folder="out"):
    return config_of(folder)["quantization_config"]


def stacks(owner=EXPERTS, hidden=128, inner=96):
    """With a row for each output."""
    gate_up, down = normal(3, 2 * inner, hidden, seed=1), normal(3, hidden, inner, seed=2)
    return {f"{owner}.gate_up_proj": gate_up, f"{owner}.down_proj": down}


@pytest.mark.parametrize(("scale", "strategy"), [("channel", "token"), ("tensor", "tensor")])
def test_float8_experts_get_float8_activations(scale, strategy):
    for experts, expected in [(0, None), (2, "dynamic")]:
        save_folder(*llama(experts), f"in{experts}")
        result = convert(f"in{experts}", f"out{experts}", f"--to=fp8 --scale={scale}")
        assert result["activations"] == expected
    assert told("out0")["config_groups"]["group_0"]["input_activations"] is None
    assert told("out2")["config_groups"]["group_0"]["input_activations"]["strategy"] == strategy


def test_experts_in_tiles_get_the_layout_that_loads():
    save_folder(*llama(experts=2))
    for flags in ("--to=mxfp8", "--to=fp8 --scale=tile --layout=compressed-tensors"):
        assert codes(convert("in", "out", flags, status=1)) == ["loader"]
    assert convert("in", "out", "--to=fp8 --scale=tile")["layout"] == "deepseek"


@pytest.mark.parametrize(("size", "error", "warnings"), [(1, 0.09, []), (0.04, 0.2, ["accuracy"])])
def test_nvfp4_experts_have_a_tensor_scale_of_one(size, error, warnings):
    tensors, config = llama(experts=2)
    name = f"{EXPERTS}.1.up_proj.weight"
    tensors[name] = (tensors[name] * size).astype(BF16)
    assert codes(convert(save_folder(tensors, config), "out", "--to=nvfp4")) == warnings
    found = load("out")
    assert {t.item() == 1 for n, t in found.items() if "global" in n and "experts" in n} == {True}
    assert relative_error(tensors[name], dequantize(found)[name]) < error


def test_packed_experts_are_all_narrow_or_all_wide():
    save_folder(*llama(experts=2))
    (fault,) = convert("in", "out", f"--to=int4 --keep={EXPERTS}.1.up_proj", status=1)["findings"]
    assert f"'{EXPERTS}.1.up_proj.weight' is skipped, because you asked" in fault["message"]
    convert("in", "out", "--to=int4 --keep=*.experts.*")
    assert codes(report("check", "out")) == []
    config = config_of("out")
    del config["quantization_config"]["config_groups"]["group_1"]
    assert codes(report("check", save_folder(load("out"), config, "bad"), status=1)) == ["loader"]


@pytest.mark.parametrize(
    ("model_type", "wide"),
    [
        ("gpt_oss", {name: t.swapaxes(1, 2) for name, t in stacks().items()}),
        ("mistral4", stacks()),
        ("a_new_one", stacks()),
        ("granitemoe", {"model.layers.0.block_sparse_moe.input_linear.weight": normal(2, 64, 64)}),
    ],
)
def test_stacks_that_stay_wide_are_listed_as_vllm_asks(model_type, wide):
    result = convert(
        save_folder({UP: normal(8, 32)} | wide, {"model_type": model_type}), "out", "--to=int4"
    )
    assert reasons(result) == dict.fromkeys(wide, "experts") and "experts" in codes(result)
    for owner in (EXPERTS, "language_model.model.layers.0.block_sparse_moe.experts"):
        assert is_ignored(f"{owner}.0.gate_proj") and is_ignored(f"{owner}.0.w2")
        assert not is_ignored(f"{owner.replace('0', '10')}.0.w2")
    assert not is_ignored("model.layers.0.mlp.shared_experts.up_proj")


def test_llama_4s_experts_are_taken_apart_and_stacked_again():
    upright = stacks(hidden=320, inner=1056)
    tensors = {name: values.swapaxes(1, 2) for name, values in upright.items()}
    convert(save_folder(tensors, {"model_type": "llama4_text"}), "narrow", "--to=int8")
    convert(save_folder(upright, {"model_type": "qwen3_moe"}, "upright"), "split", "--to=int8")
    assert_same(load("narrow"), load("split"))
    convert("narrow", "out", "--to=fp32")
    parts = dequantize(load("narrow"))
    gate, up, down = (
        np.stack([parts[f"{EXPERTS}.{e}.{part}_proj.weight"].T for e in range(3)])
        for part in ("gate", "up", "down")
    )
    expected = {f"{EXPERTS}.gate_up_proj": np.dstack([gate, up]), f"{EXPERTS}.down_proj": down}
    assert_same(load("out"), expected)


def test_experts_are_stacked_for_a_loader_that_cannot_join_them():
    tensors = stacks()
    convert(save_folder(tensors, {"model_type": "qwen3_moe"}), "split", "--to=fp8")
    save_folder(load("split"), config_of("split") | {"model_type": "qwen3_vl_moe"}, "apart")
    assert codes(report("check", "apart", status=1)) == ["loader"]
    convert("apart", "out", "--to=bf16")
    assert load("out").keys() == tensors.keys()
    assert all(relative_error(t, load("out")[name]) < 0.03 for name, t in tensors.items())


@pytest.mark.parametrize(
    "family",
    [
        "c_fc_0 c_fc_1",
        "wq_du wk_dv wv_dv wr_du",
        "q_a_proj g_proj",
        "q_proj output_gate_proj indexer.index_qk_proj",
        "key_proj value_proj",
    ],
)
def test_what_vllm_joins_has_one_tensor_scale(family):
    names = [f"model.layers.0.part.{module}.weight" for module in family.split()]
    tensors = {name: normal(8, 32, seed=n) for n, name in enumerate(names)}
    convert(save_folder(tensors, {"model_type": "a_new_one"}), "out", "--to=nvfp4")
    assert len({load("out")[f"{name}_global_scale"].item() for name in names}) == 1


def test_an_untested_architecture_gets_only_what_is_surely_linear():
    tensors, config = llama()
    odd = "model.layers.0.mlp.chooser.weight"
    save_folder(tensors | {odd: normal(8, 32)}, config | {"model_type": "a_new_one"})
    result = convert("in", "out", "--to=fp8 --activations=dynamic")
    assert codes(result) == codes(report("check", "out")) == ["untested"]
    assert len(result["converted"]) == 14 and reasons(result)[odd] == "untested"
    assert told()["dequantize"]
    assert odd not in reasons(convert("in", "forced", f"--to=fp8 --narrow={odd}"))


@pytest.mark.parametrize(
    ("library", "config"),
    [
        ("diffusers", {"_class_name": "FluxTransformer2DModel", "_diffusers_version": "0.44.0"}),
        ("timm", {"architecture": "vit_base_patch16_224", "pretrained_cfg": {}}),
        ("transformers", {"model_type": "dinov2"}),
        ("transformers", {"model_type": "dpt", "backbone_config": {"model_type": "dinov2"}}),
    ],
)
def test_a_library_that_reads_no_scales_gets_none(library, config):
    save_folder({UP: normal(128, 128)}, config)
    for flags in ("--to=int4", "--to=fp8 --layout=deepseek", "--to=fp8 --scale=channel"):
        assert library in convert("in", "out", flags, status=1)["findings"][0]["message"]
    assert convert("in", "out", "--to=fp8")["layout"] == "plain"
    assert config_of("out") == config and load("out")[UP].dtype == E4M3


def test_a_config_of_no_known_library_needs_a_layout():
    save_folder({UP: normal(8, 32)}, {"width": 32})
    assert codes(convert("in", "out", "--to=int4", status=1)) == ["loader"]
    assert codes(convert("in", "out", "--to=int4 --layout=compressed-tensors")) == ["untested"]


def test_a_vision_model_stays_wide_only_beside_a_language_model():
    vision = {"vision_model.layers.0.mlp.fc1.weight": normal(8, 32)}
    assert not convert(save_folder(vision, {"model_type": "clip"}), "out", "--to=int4")["left"]


def test_a_group_size_that_vllm_lacks_is_named():
    result = convert(save_folder(*llama()), "out", "--to=int4 --scale=block:16")
    assert codes(result) == codes(report("check", "out")) == ["kernel"]


def test_the_configs_type_holds_what_was_kept():
    tensors, config = llama()
    tensors[UP][0, 0] = 1e5
    assert codes(convert(save_folder(tensors, config), "out", f"--to=fp16 --keep={UP}")) == [
        "dtype"
    ]
    assert config_of("out")["dtype"] == "bfloat16"
    save_folder(load("out"), config | {"dtype": "float16"}, "bad")
    assert codes(report("check", "bad", status=1)) == ["overflow"]


def test_a_mask_or_a_tiny_bias_does_not_keep_the_config_wide():
    tensors, config = llama(dtype="f4")
    tensors |= {"attn.masked_bias": np.float32(-1e9), "attn.key.bias": np.full(8, 1e-9, "f4")}
    convert(save_folder(tensors, config), "out", "--to=fp16")
    assert config_of("out")["dtype"] == "float16" and report("check", "out")["ok"]


@pytest.mark.parametrize(("keep", "is_widened"), [([], False), (["--keep=*.o_proj"], True)])
def test_transformers_rounds_activations_only_where_that_was_tested(keep, is_widened):
    convert(save_folder(*llama()), "out", "--to=fp8 --activations=dynamic", *keep)
    assert told().get("dequantize", False) == is_widened


SCALE = f"{UP}_scale"
# Each has a scheme, changes to its quantization_config, a function from its tensors to those that
# are added or replaced, and the code and the exit status that `check` gives.
TRAPS = {
    "head": ("fp8", {"ignore": ["re:.*norm"]}, lambda t: {}, "not-ignored", 1),
    "wide layer": (
        "fp8",
        {},
        lambda t: {"model.layers.2.mlp.down_proj.weight": normal(8, 8)},
        "not-ignored",
        1,
    ),
    "a pattern of Python's": ("fp8", {"ignore": [r"re:\w+\.\d+"]}, lambda t: {}, "not-ignored", 1),
    "a narrow layer": ("fp8", {"ignore": [r"re:(?!.*\.1\.)"]}, lambda t: {}, "ignored", 1),
    "a pattern that looks back": ("fp8", {"ignore": ["re:.*(?<=d)$"]}, lambda t: {}, "untested", 0),
    "an endless pattern": ("fp8", {"ignore": ["re:(.*)*!"]}, lambda t: {}, "untested", 0),
    "flat scales": ("fp8", {}, lambda t: {SCALE: t[SCALE].ravel()}, "scale-shape", 1),
    "wide scales": ("fp8", {}, lambda t: {SCALE: t[SCALE].astype("f4")}, "scale-type", 0),
    "typed exponents": (
        "mxfp4",
        {},
        lambda t: {SCALE: t[SCALE].view(ml_dtypes.float8_e8m0fnu)},
        "scale-type",
        1,
    ),
    "unequal scales": ("nvfp4", {}, lambda t: {f"{UP}_global_scale": np.float32([5])}, "fused", 0),
    "embedding": (
        "fp8",
        {},
        lambda t: {"wte.weight": t[UP], "wte.weight_scale": t[SCALE]},
        "narrow-embedding",
        1,
    ),
}


@pytest.mark.parametrize("trap", TRAPS)
def test_check_names_what_would_load_and_be_wrong(trap):
    scheme, settings, change, code, status = TRAPS[trap]
    convert(save_folder(*llama(tied=True)), "good", f"--to={scheme}")
    tensors, config = load("good"), config_of("good")
    config["quantization_config"] |= settings
    save_folder(tensors | change(tensors), config, "bad")
    assert codes(report("check", "bad", status=status)) == [code]


def test_check_finds_experts_that_transformers_misreads():
    convert(save_folder(*llama(experts=2)), "good", "--to=nvfp4")
    scales = {name: np.float32([64]) for name in load("good") if "global" in name}
    save_folder(load("good") | scales, config_of("good"), "bad")
    assert codes(report("check", "bad", status=1)) == ["loader"]
