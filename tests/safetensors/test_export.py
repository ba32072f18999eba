"""An exported header compiles cleanly, and its views multiply as the model does."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from checkpoints import (
    DIGITS,
    SCHEMES,
    UP,
    convert,
    dequantize,
    llama,
    load,
    normal,
    save_file,
    save_folder,
)
from command import codes, reasons, report
from headers import export, read, run_freestanding

PROGRAM = """#include <cstdio>
%s
template <class View> void show(const View& w) {
  float x[256], y[256];
  for (unsigned i = 0; i != 256; ++i) x[i] = float(i %% 7) - 3;
  fewbits::linalg::matvec(w, x, y);
  for (std::size_t i = 0; i != w.rows(); ++i) std::printf("%%.9g ", double(y[i]));
}
template <class T, std::size_t N> void show(const T (&values)[N]) {
  for (const float value : values) std::printf("%%.9g ", double(value));
}
void show_all() { %s }
"""


def shown(symbols):
    """The values of each array, or the product of each view and a fixed vector."""
    includes = "".join(f'#include "{path}"\n' for path in Path().glob("*.hpp"))
    calls = "".join(f'show({symbol}); std::puts("");' for symbol in symbols)
    start = "void show_all(); int main() { show_all(); }"
    lines = run_freestanding(PROGRAM % (includes, calls), start).decode().splitlines()
    return [np.float32(line.split()) for line in lines]


def product(matrix):
    return np.float64(matrix) @ (np.arange(matrix.shape[1]) % 7 - 3)


def test_each_scheme_holds_what_a_checkpoint_of_it_does():
    save_folder({UP: normal(40, 128, dtype="f4")}, {})
    names = ["fp8", "mxfp8", "mxfp4", "nvfp4", "int8", "int8-block", "int4", "int4-channel"]
    choices = [SCHEMES[name][0] for name in names]
    choices += ["--to=fp16", "--to=bf16", "--to=fp8 --scale=none"]
    for n, flags in enumerate(choices):
        report("export", "in", f"{n}.hpp", f"--namespace=mine::n{n}", *flags.split())
        convert("in", f"out{n}", flags)
    symbols = [f"mine::n{n}::model_layers_0_mlp_up_proj_weight" for n in range(len(choices))]
    for n, found in enumerate(shown(symbols)):
        np.testing.assert_allclose(found, product(dequantize(load(f"out{n}"))[UP]), atol=1e-5)


def test_names_are_harmless_and_onnx_matrices_have_a_row_for_each_output():
    names = ["a.b", "a_b", "A/B", "a_b_2", "int", "errno", "EOF", "0", "", "é", "storage", "x\\"]
    names += ["*/\n#error", "x??/", "\u202ex", "tensor_int", "y" * 1000]
    values = {name: np.float32([n, 0.1]) for n, name in enumerate(names)}
    result = report("export", save_file(values), "names.hpp")
    assert Path("names.hpp").read_text().isascii()
    report("export", DIGITS, "digits.hpp", "--namespace=digits")
    *arrays, first = shown(
        [f"model::{e['symbol']}" for e in result["symbols"]] + ["digits::layer1_weight"]
    )
    np.testing.assert_array_equal(arrays, [values[e["name"]] for e in result["symbols"]])
    assert len(arrays) == len(names)
    (weight,) = (t for t in onnx.load(DIGITS).graph.initializer if t.name == "layer1.weight")
    np.testing.assert_allclose(first, product(onnx.numpy_helper.to_array(weight).T), atol=1e-4)


def symbol_of(name):
    return name.replace(".", "_")


def test_a_quantised_checkpoint_keeps_its_values_in_a_typed_view():
    save_folder({UP: normal(256, 128, dtype="f4")}, {})
    headers = {}
    for name, (flags, _) in SCHEMES.items():
        convert("in", name, flags)
        type_alone = [flag for flag in flags.split() if flag.startswith(("--to", "--zero-point"))]
        headers[name] = export(name), export(name, *type_alone), export(name, "--to=e5m2")
    read([header for own, same, _ in headers.values() for header in (own, same)])
    for name, (own, same, other) in headers.items():
        for header in (own, same):
            assert codes(header.result) == []
            assert (header.views()[symbol_of(UP)] == "matrix_view") == ("shifted" in name)
            # NVFP4's tensor scale is stored as a divisor.
            share = 3e-7 if name == "nvfp4" else 0
            np.testing.assert_allclose(header[symbol_of(UP)], dequantize(load(name))[UP], share)
        assert codes(other.result) == ["requantized"]


def test_what_has_no_typed_view_gets_a_matrix_view():
    values = normal(256, 128)
    save_folder({UP: values}, {})
    choices = ["fp8,tensor", "fp8,tile", "int4,scales:bfloat16", "int4,block:32,zero_point"]
    headers = [export("in", f"--to={to}") for to in choices]
    read(headers)
    for to, header in zip(choices, headers, strict=True):
        assert header.views() == {symbol_of(UP): "matrix_view"}
        found = header[symbol_of(UP)]
        error = np.linalg.norm(found - np.float32(values)) / np.linalg.norm(np.float32(values))
        assert error < (0.03 if "fp8" in to else 0.09), to


def test_conv1d_transposed_kernels_and_experts_have_a_row_for_each_output():
    turned = {"decoder.h.0.attn.c_attn": (8, 24), "decoder.h.0.attn.c_proj": (8, 8)}
    turned |= {"decoder.h.0.mlp.c_fc": (8, 32), "upsample": (4, 6, 3)}
    plain = {"encoder.layer.0.dense": (8, 8), "vision.blocks.0.mlp.c_proj": (8, 32)}
    tensors = {f"{name}.weight": normal(*shape) for name, shape in (turned | plain).items()}
    expected = {f"{name}.weight": tensors[f"{name}.weight"].swapaxes(0, 1) for name in turned}
    tensors["upsample.bias"] = normal(6)
    for module, name in {"old": "weight_v", "new": "parametrizations.weight.original1"}.items():
        tensors |= {f"{module}.{name}": normal(4, 6, 3), f"{module}.bias": normal(6)}
        expected[f"{module}.{name}"] = tensors[f"{module}.{name}"].swapaxes(0, 1)
    for name, shape in {"gate_up_proj": (3, 10, 8), "down_proj": (3, 8, 5)}.items():
        stack = tensors[f"a.experts.{name}"] = normal(*shape)
        tensors[f"b.experts.{name}"] = stack.swapaxes(1, 2)
        expected |= {f"{owner}.experts.{name}": stack.reshape(-1, shape[2]) for owner in "ab"}

    # gpt-oss has its blocks along the inputs, and its wide stacks with a row for each input.
    codes_of_one = np.full((2, 4, 1, 16), 0x22, "u1")
    exponents = np.arange(125, 133, dtype="u1").reshape(2, 4, 1)
    blocks = {"c.experts.down_proj_blocks": codes_of_one, "c.experts.down_proj_scales": exponents}
    header, packed = export(save_file(tensors)), export(save_file(blocks))
    read([header, packed])
    for name, values in (tensors | expected).items():
        rows = (
            np.float32(values).reshape(len(values), -1) if values.ndim > 1 else np.float32(values)
        )
        np.testing.assert_array_equal(header[symbol_of(name)], rows, name)
    assert packed.views() == {"c_experts_down_proj": "mxfp4_matrix"}
    powers = np.exp2(exponents - 127.0).reshape(8, 1)
    np.testing.assert_array_equal(packed["c_experts_down_proj"], powers.repeat(32, 1))


def test_rules_and_keep_name_tensors_or_modules():
    save_folder(*llama(width=64, inner=64))
    flags = ["--to=int8", "--scale=channel", "--keep=lm_head", "--rule=lm_head=fp8"]
    result = export("in", *flags, "--rule=*.1.*.up_proj=mxfp4", "--rule=*.mlp.*=int4").result
    formats = {entry["name"]: entry["format"] for entry in result["converted"]}
    assert reasons(result)["lm_head.weight"] == "kept"
    assert formats[UP.replace("0", "1")] == "mxfp4"
    assert (formats[UP], formats["model.embed_tokens.weight"]) == ("int4,block:32", "int8,channel")


@pytest.mark.parametrize(("to", "name"), [("fp8", "float8_e4m3fn"), ("int4", "int4")])
def test_inspect_foretells_what_each_weight_loses_in_a_header(to, name):
    shapes = {"point.weight": (8, 64, 1, 1), "conv.weight": (8, 32, 3), "up.weight": (32, 8, 2)}
    shapes |= {"h.0.attn.c_attn.weight": (32, 96), "up.bias": (8,)}
    shapes |= {"a.experts.gate_up_proj": (2, 64, 64), "a.experts.down_proj": (2, 32, 64)}
    tensors = {key: normal(*shape) for key, shape in shapes.items()}
    source = save_file(tensors | {"norm.num_batches_tracked": np.array(3)})
    result = export(source, f"--to={to}").result
    assert (codes(result), len(result["converted"])) == ([], 6)
    tried = {w["name"]: w["effects"] for w in report("inspect", source, "--weights")["weights"]}
    for entry in result["converted"]:
        foretold = tried[entry["name"]][name]["relative_error"]
        assert foretold == pytest.approx(entry["relative_error"], 1e-4), entry["name"]


def test_masks_and_stacked_biases_keep_their_type():
    others = ["experts.down_proj_bias", "attn.causal_mask", "rotary.cos_cached"]
    tensors = {name: normal(4, 64) for name in [*others, "relative_attention_bias.weight"]}
    result = export(save_file(tensors), "--to=int4").result
    assert reasons(result) == dict.fromkeys(others, "no-layer")


def test_what_no_narrower_type_can_hold_keeps_its_own():
    tensors = {"large": normal(4, 32, dtype="f4") * 1e9, "mine": normal(4, 32, dtype="f4")}
    save_file(tensors | {"ids": np.arange(3), "good": normal(4, 2, 16, dtype="f4")})
    result = report("export", "in.safetensors", "out.hpp", "--to=fp16", "--keep=mine")
    assert reasons(result) == {"large": "overflow", "mine": "kept"}
    assert result["data_bytes"] == sum(t.nbytes for t in tensors.values()) + 2 * 128
    assert codes(result) == ["not-exported"]


@pytest.mark.parametrize(
    "flag", ["--namespace=a;b", "--namespace=class", "--scale=channel", "--to=int3"]
)
def test_wrong_usage(flag):
    assert codes(report("export", DIGITS, "out.hpp", flag, status=2)) == ["usage"]


def test_a_glob_that_matches_nothing_is_an_error():
    result = report("export", DIGITS, "out.hpp", "--to=int8", "--keep=nothing", status=1)
    assert (codes(result), os.listdir()) == (["unmatched"], [])


def test_the_model_is_not_overwritten():
    before = save_file({"a": normal(2)}).read_bytes()
    assert codes(report("export", "in.safetensors", "in.safetensors", status=2)) == ["usage"]
    assert Path("in.safetensors").read_bytes() == before


def test_a_header_never_replaces_the_models_data():
    onnx.save(onnx.load(DIGITS), "m.onnx", save_as_external_data=True, location="m.onnx_data")
    before = Path("m.onnx_data").read_bytes()
    assert codes(report("export", "m.onnx", "m.onnx_data", status=1)) == ["output"]
    assert Path("m.onnx_data").read_bytes() == before
