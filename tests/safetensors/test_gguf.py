"""The command on GGUF files, against the gguf package."""

from pathlib import Path

import gguf
import numpy as np
import pytest
from checkpoints import DIGITS, convert, files_in, load, normal, relative_error
from command import codes, fewbits, reasons, report
from gguf_files import (
    GGML_ERRORS,
    dequantize,
    keys_in,
    random_bytes,
    save_gguf,
    stored_in,
    types_in,
    values_in,
)
from headers import export, read


def weights(*shape, seed=0):
    return normal(*shape, seed=seed, dtype="f4")


def language_model(layers=2, width=256, head=True):
    tensors = {"token_embd.weight": weights(8, width), "output_norm.weight": weights(width)}
    tensors |= {"output.weight": weights(8, width, seed=1)} if head else {}
    for n in range(layers):
        for seed, part in enumerate(["attn_k", "attn_v", "attn_output", "ffn_down"]):
            tensors[f"blk.{n}.{part}.weight"] = weights(4, width, seed=10 * n + seed).astype("f2")
    return tensors


def odd_keys(writer):
    writer.add_custom_alignment(256)
    writer.add_uint64("mine.count", 2**63 + 1)
    writer.add_array("mine.words", ["", "é\0"])
    writer.add_uint32("llama.attention.head_count", 8)
    writer.add_uint32("llama.attention.head_count_kv", 2)


def assert_same(first, second):
    assert first.keys() == second.keys()
    for name, (data, kind) in first.items():
        assert (data.tobytes(), kind) == (second[name][0].tobytes(), second[name][1]), name


def test_keys_order_and_alignment_survive():
    tensors = language_model() | {"ids": np.arange(5, dtype="i4"), "empty.weight": weights(0, 256)}
    result = convert(save_gguf("in.gguf", tensors, keys=odd_keys), "out.gguf", "--to=Q4_K_M")
    added = {"general.quantization_version": 2, "general.file_type": 15}
    assert keys_in("out.gguf") == keys_in("in.gguf") | added
    assert list(types_in("out.gguf")) == list(tensors)
    assert all(t.data_offset % 256 == 0 for t in gguf.GGUFReader("out.gguf").tensors)
    assert result["output_bytes"] == Path("out.gguf").stat().st_size
    del tensors["ids"], tensors["empty.weight"]
    stored = stored_in("out.gguf")
    for entry in result["converted"]:
        error = relative_error(tensors[entry["name"]], dequantize(*stored[entry["name"]]))
        assert error == pytest.approx(entry["relative_error"], rel=1e-3)
        assert error < 1.1 * GGML_ERRORS[entry["scheme"]]
    assert codes(report("check", "out.gguf")) == []


@pytest.mark.parametrize(
    ("to", "values", "downs", "output"),
    [
        ("q4_k_m", "6644644644644666", "6644644644644666", 4),
        ("q4_k_s", "5555444444444444", "5544444444444444", 4),
        ("q3_k_m", "5544444444444444", "5444444444444444", 4),
        ("q3_k_l", "5" * 16, "5" * 16, 5),
        ("q2_k", "4" * 16, "3" * 16, 3),
        ("q5_k", "5" * 16, "5" * 16, 5),
    ],
)
def test_a_mix_gives_the_types_that_llama_cpp_does(to, values, downs, output):
    convert(save_gguf("in.gguf", language_model(16), keys=odd_keys), "out.gguf", f"--to={to}")
    types = types_in("out.gguf")
    for part, expected in ("attn_v", values), ("ffn_down", downs):
        assert "".join(types[f"blk.{n}.{part}.weight"][1] for n in range(16)) == expected
    names = ["blk.0.attn_output", "blk.0.attn_k", "token_embd", "output", "output_norm"]
    assert [types[f"{name}.weight"] for name in names] == [
        f"q{output}_k",
        to[:4],
        to[:4],
        "q6_k",
        "f32",
    ]


@pytest.mark.parametrize(
    ("to", "width", "layer", "tied"),
    [
        ("q4_k", 288, "q5_0", "q8_0"),
        ("iq4_xs", 288, "iq4_nl", "q8_0"),
        ("int4", 256, "q4_0", "q6_k"),
        ("q8_0", 48, "f16", "f16"),
    ],
)
def test_odd_widths_fall_back(to, width, layer, tied):
    convert(save_gguf("in.gguf", language_model(1, width, head=False)), "out.gguf", f"--to={to}")
    types = types_in("out.gguf")
    assert (types["blk.0.attn_k.weight"], types["token_embd.weight"]) == (layer, tied)


def test_only_the_weights_of_layers_are_quantised():
    long = "double_blocks.0." + "x" * 60 + ".weight"
    stays = [
        "img_in.weight",
        "blk.0.ffn_gate_inp.weight",
        "position_embd.weight",
        "table",
        "blk.0.ssm_conv1d.weight",
    ]
    tensors = dict.fromkeys([long, "kept.weight", "ruled.weight", *stays], weights(8, 64))
    tensors |= {"experts.weight": weights(3, 8, 64), "conv.weight": weights(4, 4, 2, 3, 3)}
    result = convert(
        save_gguf("in.gguf", tensors, "flux"), "out.gguf", "--to=q5_1 --keep=kept --rule=ruled=bf16"
    )
    narrow = {long: "q5_1", "experts.weight": "q5_1", "ruled.weight": "bf16", "conv.weight": "f16"}
    assert types_in("out.gguf") == dict.fromkeys(tensors, "f32") | narrow
    assert reasons(result).keys() == {"kept.weight", *stays}
    assert relative_error(tensors["experts.weight"], values_in("out.gguf")["experts.weight"]) < 0.04
    assert sorted(codes(report("check", "out.gguf"))) == ["name", "rank"]


@pytest.mark.parametrize(
    ("factor", "why"), [(np.inf, "not-finite"), (1e12, "overflow"), (1e-9, "underflow")]
)
def test_a_tensor_that_blocks_would_damage_is_left(factor, why):
    tensors = {"a.weight": weights(4, 256) * np.float32(factor), "b.weight": weights(4, 256)}
    result = convert(save_gguf("in.gguf", tensors), "out.gguf", "--to=q4_k")
    assert (reasons(result), codes(result)) == ({"a.weight": why}, [why])
    assert types_in("out.gguf") == {"a.weight": "f32", "b.weight": "q4_k"}


def test_split_files_both_ways():
    save_gguf("whole.gguf", language_model(4), keys=lambda w: w.add_string("mine", "kept"))
    save_gguf("theirs.gguf", language_model(4), split_max_tensors=7, small_first_shard=True)
    done = fewbits("convert", "theirs-00003-of-00004.gguf", "joined.gguf", "--to=copy")
    assert "accuracy" not in done.stdout
    assert_same(stored_in("joined.gguf"), stored_in("whole.gguf"))
    assert keys_in("joined.gguf") == {"general.architecture": "llama"}

    parts = convert("whole.gguf", "ours.gguf", "--to=copy --split=20K")["files"]
    assert all(Path(part).stat().st_size <= 20_000 for part in parts)
    assert_same(stored_in(*parts), stored_in("whole.gguf"))
    assert keys_in(parts[-1]) == {
        "split.no": len(parts) - 1,
        "split.count": len(parts),
        "split.tensors.count": 19,
    }
    convert(parts[0], "again.gguf", "--to=copy")
    assert Path("again.gguf").read_bytes() == Path("whole.gguf").read_bytes()
    assert len(convert("whole.gguf", "five-00001-of-00005.gguf", "--to=q8_0")["files"]) == 5

    before = files_in()
    assert codes(convert("whole.gguf", "ours.gguf", "--to=copy --split=20K", status=1)) == [
        "output"
    ]
    assert files_in() == before
    Path(parts[1]).unlink()
    assert (
        parts[1] in convert(parts[0], "out.gguf", "--to=copy", status=1)["findings"][0]["message"]
    )


def test_a_type_that_cannot_be_decoded_is_listed_copied_and_otherwise_refused():
    tensors = {"a.weight": random_bytes("iq2_xxs", 2, 256), "b.weight": weights(2, 256)}
    assert report("inspect", save_gguf("in.gguf", tensors))["tensors"][0]["type"] == "iq2_xxs"
    for words in (
        ["convert", "in.gguf", "out.gguf", "--to=q8_0"],
        ["convert", "in.gguf", "out.safetensors", "--to=bf16"],
        ["export", "in.gguf", "out.hpp"],
    ):
        assert "'a.weight' is iq2_xxs" in fewbits(*words, status=1).stderr
    convert("in.gguf", "out.gguf", "--to=q8_0 --keep=a.weight")
    assert stored_in("out.gguf")["a.weight"][0].tobytes() == tensors["a.weight"][0].tobytes()


def test_blocks_are_widened_exported_and_requantised_with_their_tensor_scale():
    convert(
        save_gguf("wide.gguf", {"a.weight": weights(8, 256), "b.weight": weights(2, 4, 64)}),
        "narrow.gguf",
        "--to=q4_k --rule=b=nvfp4",
    )
    save_gguf("in.gguf", stored_in("narrow.gguf") | {"b.scale": np.float32([0.5])})
    expected = values_in("narrow.gguf")
    expected["b.weight"] /= 2
    convert("in.gguf", "out.safetensors", "--to=fp32")
    convert("in.gguf", "out.gguf", "--to=f32")
    header = export("in.gguf")
    read([header])
    for found in load("out.safetensors"), values_in("out.gguf"):
        assert found.keys() == expected.keys()
        assert all(np.array_equal(found[name], expected[name]) for name in expected)
    assert all(
        np.array_equal(header[name.replace(".", "_")].ravel(), expected[name].ravel())
        for name in expected
    )
    assert codes(convert("in.gguf", "out.gguf", "--to=q8_0 --keep=b")) == ["requantized"]
    assert values_in("out.gguf")["b.scale"] == 0.5


def test_a_file_with_no_tensors_and_no_suffix():
    save_gguf("blob", {}, keys=lambda w: w.add_string("note", "\x1b[31m"))
    assert "\x1b" not in fewbits("inspect", "blob").stdout
    convert("blob", "out.gguf", "--to=q4_k_m")
    assert keys_in("out.gguf")["note"] == "\x1b[31m"


def test_nothing_is_lost_or_misnamed():
    save_gguf("in.gguf", language_model())
    save_gguf("other.gguf", language_model(width=512))
    Path("notes.gguf").write_text("mine")
    Path("folder.gguf").mkdir()
    before = files_in()
    for source, output, to in [
        ("in.gguf", "other.gguf", "q8_0"),
        ("in.gguf", "notes.gguf", "q8_0"),
        ("in.gguf", "folder.gguf", "q8_0"),
        ("in.gguf", "new.gguf/", "q8_0"),
        ("in.gguf", "out", "bf16"),
        ("in.gguf", "out.safetensors", "q8_0"),
        ("in.gguf", "out.safetensors", "q4_k_m"),
        ("in.gguf", "out.gguf", "fp8"),
        (DIGITS, "out.gguf", "fp16"),
        (DIGITS, "out.onnx", "q4_0"),
        (DIGITS, "out.onnx", "q4_k_m"),
    ]:
        assert fewbits("convert", source, output, "--to", to, status=None).returncode in (1, 2)
    assert files_in() == before
    convert("in.gguf", "copy.gguf", "--to=q6_k --threads=1")
    convert("in.gguf", "in.gguf", "--to=q6_k --threads=3")
    assert Path("in.gguf").read_bytes() == Path("copy.gguf").read_bytes()


def test_inspect_tries_block_types():
    result = report(
        "inspect", save_gguf("in.gguf", {"w.weight": weights(64, 256)}), "--weights", "--to=q3_k"
    )
    (effect,) = result["weights"][0]["effects"].values()
    assert 0.13 < effect["relative_error"] < GGML_ERRORS["q3_k"]
