"""What is left wide, what is refused, and what is warned of."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from checkpoints import (
    DIGITS,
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
    save_file,
    save_folder,
)
from command import codes, fewbits, reasons, report


def test_what_stays_wide_is_where_the_loader_looks():
    tensors, config = llama(experts=2, tied=True)
    others = {
        "model.layers.0.mlp.shared_expert_gate": "router",
        "model.layers.0.self_attn.q_norm": "norm",
        "model.layers.0.self_attn.relative_attention_bias": "embedding",
        "vision_tower.layers.0.self_attn.q_proj": "tower",
        "pooler.dense": "outside",
    }
    tensors |= {f"{module}.weight": normal(32, 32) for module in others}
    tensors["model.layers.0.odd.weight"] = normal(32, 48)
    others |= {"model.layers.0.odd": "shape", "model.layers.1.mlp.gate": "router"}
    others |= {"model.embed_tokens": "embedding", "model.norm": "one-dimensional"}
    result = convert(save_folder(tensors, config), "out", "--to=mxfp4")
    assert {module: reasons(result)[f"{module}.weight"] for module in others} == others
    found = load("out")
    assert_same({n: found[n] for n in reasons(result)}, {n: tensors[n] for n in reasons(result)})

    assert {"lm_head", *others} <= set(config_of("out")["quantization_config"]["ignore"])
    for prefix in ("", "model.language_model."):
        assert is_ignored(f"{prefix}lm_head") and is_ignored(f"{prefix}pooler.dense")
        assert not any(
            is_ignored(prefix + e["name"].removesuffix(".weight")) for e in result["converted"]
        )
    convert("in", "deepseek", "--to=fp8 --layout=deepseek")
    assert {"lm_head", *others} <= set(
        config_of("deepseek")["quantization_config"]["modules_to_not_convert"]
    )


def test_keep_and_narrow():
    save_folder(*llama(experts=2))
    flags = "--keep=*.0.self_attn.k_proj --keep=*.1.mlp.experts.0.up_proj.weight"
    result = convert("in", "out", f"--to=fp8 --narrow=lm_head --narrow=*embed* {flags}")
    fused = [f"0.self_attn.{p}_proj" for p in "qv"]
    fused += [f"1.mlp.experts.0.{p}_proj" for p in ("gate", "down")]
    fused += [f"1.mlp.experts.1.{p}_proj" for p in ("gate", "up", "down")]
    assert {n for n, why in reasons(result).items() if why == "fused"} == {
        f"model.layers.{n}.weight" for n in fused
    }
    assert "lm_head.weight_scale" in load("out") and not is_ignored("lm_head")
    assert reasons(result)["model.embed_tokens.weight"] == "embedding"
    assert codes(result) == []


@pytest.mark.parametrize("flag", ["--keep=down_proj", "--narrow=head"])
def test_a_glob_that_matches_nothing_stops_a_conversion_in_place(flag):
    before = files_in(save_folder(*llama()))
    assert codes(convert("in", "in", "--to=int4 --keep=*.up_proj", flag, status=1)) == ["unmatched"]
    assert files_in("in") == before


def test_fused_projections_share_a_scale_across_shards():
    tensors, config = llama()
    convert(save_folder(tensors, config, shards=4), "out", "--to=nvfp4")
    found = load("out")
    for family in (
        ["self_attn.q", "self_attn.k", "self_attn.v"],
        ["mlp.gate", "mlp.up"],
        ["mlp.down"],
    ):
        names = [f"model.layers.1.{part}_proj.weight" for part in family]
        largest = max(float(np.abs(tensors[name]).max()) for name in names)
        (scale,) = {found[f"{name}_global_scale"].item() for name in names}
        assert scale == pytest.approx(2688 / largest, rel=1e-6)


@pytest.mark.parametrize("scheme", ["fp8", "nvfp4", "int4"])
def test_stacked_experts_give_what_separate_ones_do(scheme):
    tensors, config = llama(experts=3)
    convert(save_folder(tensors, config), "separate", f"--to={scheme}")
    for experts in ("model.layers.0.mlp.experts", "model.layers.1.mlp.experts"):
        gate, up, down = (
            np.stack([tensors.pop(f"{experts}.{e}.{part}_proj.weight") for e in range(3)])
            for part in ("gate", "up", "down")
        )
        tensors |= {f"{experts}.gate_up_proj": np.hstack([gate, up]), f"{experts}.down_proj": down}
    convert(save_folder(tensors, config, "stacked"), "out", f"--to={scheme}")
    assert_same(load("out"), load("separate"))

    turned = {name: t.swapaxes(1, 2) if t.ndim == 3 else t for name, t in tensors.items()}
    save_folder(turned, config, "turned")
    assert codes(convert("turned", "left", f"--to={scheme}")) == ["experts"]


@pytest.mark.parametrize(
    ("flags", "value", "code"),
    [
        ("--to=fp16", 1e6, "overflow"),
        ("--to=int4", np.nan, "not-finite"),
        ("--to=nvfp4", np.inf, "not-finite"),
        ("--to=fp8", -np.inf, "infinity"),
    ],
)
def test_a_tensor_that_would_be_damaged_is_left(flags, value, code):
    tensors, config = llama()
    tensors[UP][3, 4] = value
    result = convert(save_folder(tensors, config), "out", flags)
    assert reasons(result)[UP] == code
    assert codes(result) == ([code, "dtype"] if "fp16" in flags else [code])
    assert config_of("out")["dtype"] == "bfloat16"
    assert load("out")[UP].tobytes() == tensors[UP].tobytes()
    assert codes(report("check", "out")) == []
    forced = convert("in", "out", flags, "--saturation=finite", "--overwrite")
    assert codes(forced) == [code] and UP not in reasons(forced)
    assert sorted(path.name for path in Path().iterdir()) == ["in", "out"]


@pytest.mark.parametrize("scheme", ["fp8", "int8", "int4", "nvfp4", "mxfp4"])
def test_zeros_and_tiny_rows_stay_finite(scheme):
    weight = normal(64, 64, dtype="f2")
    weight[0], weight[1] = 0, 6e-8
    save_folder({UP: weight, "model.layers.0.zero.weight": np.zeros((8, 64), "f2")}, {})
    assert not convert("in", "out", f"--to={scheme}")["left"]
    found = dequantize(load("out"))
    assert np.all(np.abs(found[UP][:2]) < 1e-6) and not found["model.layers.0.zero.weight"].any()


@pytest.mark.parametrize(
    ("source", "flags", "advice"),
    [
        ("in", "--to=nvfp4 --layout=deepseek", "--layout compressed-tensors"),
        ("in", "--to=int8 --layout=plain", "--layout compressed-tensors"),
        ("in", "--to=bf16 --layout=deepseek", "--layout plain"),
        ("in", "--to=float8_e5m2", "float8_e4m3fn"),
        ("in", "--to=float8_e5m2 --scale=tensor", "--layout comfyui"),
        ("in", "--to=fp8 --scale=block:32", "mxfp8"),
        ("in", "--to=fp8 --layout=comfyui", ".safetensors file"),
        ("in", "--to=mxfp4 --scale=channel", "Leave out --scale"),
        ("in", "--to=int4 --scale=tensor", "block:32"),
        ("in", "--to=int4 --scale=block:0", "block:32"),
        ("in", "--to=int4 --activations=dynamic", "Leave it out"),
        ("in", "--to=fp8 --scale=tile --scale-rule=least_error", "--scale channel"),
        ("in", "--to=fp16 --compute", "--help"),
        ("in/model.safetensors", "--to=fp8", "--layout comfyui"),
        (DIGITS, "--to=mxfp4", "int4"),
        (DIGITS, "--to=fp8 --layout=deepseek", "--help"),
        (DIGITS, "--to=fp8 --scale=tile", "block:32"),
    ],
)
def test_a_pairing_that_no_loader_takes(source, flags, advice):
    save_folder(*llama())
    assert advice in convert(source, "out", flags, status=2)["findings"][0]["advice"]
    assert not Path("out").exists()


def test_tiles_that_fit_nowhere_are_refused_and_gpt2_takes_only_tiles():
    save_folder(*llama(width=192))
    assert codes(convert("in", "out", "--to=fp8 --layout=deepseek", status=1)) == ["nothing-fits"]
    save_folder({"h.0.attn.c_attn.weight": normal(128, 384)}, {"model_type": "gpt2"}, "gpt2")
    for flags in ("--to=int8", "--to=fp8 --scale=channel"):
        assert codes(convert("gpt2", "out", flags, status=1)) == ["conv1d"]
    result = convert("gpt2", "out", "--to=fp8")
    assert (result["layout"], codes(result)) == ("deepseek", ["kernel"])


def test_inspect():
    tensors, config = llama()
    convert(save_folder(tensors, config, shards=2), "out", "--to=nvfp4")
    result = report("inspect", "out/model.safetensors.index.json")
    assert (result["layout"], len(result["shards"])) == ("compressed-tensors", 2)
    assert {e["name"]: tuple(e["shape"]) for e in result["tensors"]} == {
        n: t.shape for n, t in tensors.items()
    }
    assert sum(t["bytes"] for t in result["types"].values()) == sum(
        t.nbytes for t in load("out").values()
    )
    assert re.search(
        r"layers\.\*\.mlp\.up_proj\.weight +x 2 +\[256, 128\] +nvfp4",
        fewbits("inspect", "out").stdout,
    )

    (scanned,) = (w for w in report("inspect", "in", "--weights")["weights"] if w["name"] == UP)
    assert scanned["highest"] == tensors[UP].max()
    assert scanned["effects"]["float8_e4m3fn"]["relative_error"] == pytest.approx(0.026, rel=0.05)


@pytest.mark.parametrize(
    ("to", "model"),
    [
        ("int8", {"width": 72, "inner": 160}),
        ("int4", {}),
        ("float8_e4m3fn", {"experts": 2}),
        ("nvfp4", {"experts": 2}),
    ],
)
def test_inspect_foretells_what_convert_loses(to, model):
    save_folder(*llama(**model))
    weights = report("inspect", "in", "--weights", f"--to={to}")["weights"]
    foretold = {w["name"]: w["effects"][to]["relative_error"] for w in weights if w["effects"]}
    lost = {e["name"]: e["relative_error"] for e in convert("in", "out", f"--to={to}")["converted"]}
    assert len(lost) >= 14 and lost.items() <= foretold.items()


def test_names_stay_text():
    name = '<script>\x1b[2J"\\é.0.(a.weight'
    save_folder({name: normal(8, 32), "b.0.(c.weight": normal(8, 8)}, {}, shards=2)
    for command in (["convert", "in", "out", "--to=mxfp4"], ["inspect", "out"]):
        assert "\x1b" not in fewbits(*command, "--report=page.html").stdout
        page = Path("page.html").read_text()
        assert page.count("<script>") == 1 and "&#60;script&#62;" in page
    index = json.loads(Path("out/model.safetensors.index.json").read_text())
    assert f"{name}_packed" in index["weight_map"]
    assert is_ignored("model.b.0.(c")


def test_a_page_does_not_take_the_place_of_the_input():
    source = save_file({"a": normal(2)})
    result = convert(source, "out.safetensors", "--to=fp16", f"--report={source}", status=2)
    assert codes(result) == ["usage"]


def test_a_configs_own_dtype_comes_before_its_text_models():
    config = {"torch_dtype": "float16", "text_config": {"torch_dtype": "bfloat16"}}
    save_folder({UP: normal(64, 64, dtype=np.float16)}, config)
    convert("in", "out", "--to=fp8")
    assert load("out")[f"{UP}_scale"].dtype == np.float16
