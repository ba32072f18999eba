"""`--calibrate`, `--max-size` and `--imatrix`, judged in NumPy and by the gguf package."""

import json
import re
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from checkpoints import (
    UP,
    assert_same,
    config_of,
    convert,
    dequantize,
    files_in,
    load,
    normal,
    save_file,
)
from command import FEWBITS, codes, fewbits, report
from gguf_files import keys_in, save_gguf, types_in, values_in
from language_models import divergence, forward, save_language_model, uneven_model

TEXTS = np.random.default_rng(0).integers(0, 96, (8, 64))
MANY_TEXTS = np.random.default_rng(1).integers(0, 96, (32, 64))
HELD_OUT = MANY_TEXTS[3::8]  # An eighth of them, spread evenly.


def kl_of(tensors, folder, texts=TEXTS):
    stored = load(folder)
    found = stored | dequantize(stored)
    return np.mean([divergence(forward(tensors, text), forward(found, text)) for text in texts])


def compared(path):
    np.save("judges.npy", TEXTS)
    return report("compare", "in", path, "--inputs=judges.npy")["kl"]


@pytest.mark.parametrize(
    ("family", "flags", "dtype"),
    [
        ("llama", "--to=int4", "bfloat16"),
        ("qwen2", "--to=int4 --zero-point", "float16"),
        ("qwen3", "--to=nvfp4", "bfloat16"),
        ("mistral", "--to=mxfp4 --narrow=lm_head", "bfloat16"),
        ("qwen2", "--to=int8", "float32"),
        ("llama", "--to=fp8", "bfloat16"),
        ("llama", "--to=bf16 --rule=*mlp*=int4,channel", "float32"),
    ],
)
def test_a_folder_gets_better_values_in_the_same_format(family, flags, dtype):
    tensors = save_language_model(*uneven_model(family, dtype=dtype))
    convert("in", "plain", flags)
    result = convert("in", "out", flags, "--calibrate")
    assert (codes(result), result["calibration"]["source"]) == ([], "own-text")
    assert kl_of(tensors, "out") < 0.6 * kl_of(tensors, "plain")
    assert config_of("out") == config_of("plain")
    forms = [
        {name: (t.dtype, t.shape) for name, t in load(path).items()} for path in ("out", "plain")
    ]
    assert forms[0] == forms[1]


@pytest.mark.parametrize("to", ["int4,zero_point", "nvfp4"])
def test_the_report_gives_the_kl_of_what_was_written(to):
    tensors = save_language_model(*uneven_model("qwen2"))
    np.save("ids.npy", MANY_TEXTS)
    how = convert("in", "out", f"--to={to} --calibrate --inputs ids.npy")["calibration"]
    convert("in", "plain", f"--to={to}")
    assert (how["used"], how["held_out"]) == (28 * 64, 4 * 64)
    for key, folder in {"calibrated": "out", "plain": "plain"}.items():
        assert how[key]["kl"] == pytest.approx(kl_of(tensors, folder, HELD_OUT), 0.002)


@pytest.mark.parametrize(
    ("family", "tied", "source"),
    [("llama", True, "in"), ("llama", False, "wide.gguf"), ("qwen2", False, "in")],
)
def test_a_gguf_file(family, tied, source):
    save_language_model(*uneven_model(family, tied))
    convert("in", "wide.gguf", "--to=bf16")
    flags = "--to=iq4_nl --rule=*down*=q4_k --rule=output=q4_1 --rule=token_embd=q5_0"
    flags = flags.replace("--rule=output=q4_1", "") if tied else flags
    convert(source, "plain.gguf", flags)
    result = convert(source, "out.gguf", flags, "--calibrate")
    assert [e["name"] for e in result["converted"] if "calibrated" not in e] == [
        "token_embd.weight"
    ] * (not tied)
    assert types_in("out.gguf") == types_in("plain.gguf")
    assert compared("out.gguf") < 0.7 * compared("plain.gguf")
    np.save("held_out.npy", HELD_OUT), np.save("ids.npy", MANY_TEXTS)
    how = convert(source, "out.gguf", flags, "--calibrate", "--inputs=ids.npy")["calibration"]
    found = report("compare", "in", "out.gguf", "--inputs=held_out.npy")["kl"]
    assert how["calibrated"]["kl"] == pytest.approx(found, 0.002)


@pytest.mark.parametrize("flags", ["--to=nvfp4", "--max-size=250K"])
def test_any_number_of_threads_gives_the_same_bytes(flags):
    save_language_model(*uneven_model())
    for threads in (1, 5):
        convert("in", f"out{threads}", flags, "--calibrate", f"--threads={threads}")
    assert files_in("out1") == files_in("out5")


def test_what_is_kept_is_not_rescaled():
    tensors = save_language_model(*uneven_model())
    convert("in", "out", "--to=int4 --calibrate --keep=*.0.input_layernorm --keep=*.1.mlp.up_proj")
    found = load("out")
    changed = {n for n in tensors if n in found and found[n].tobytes() != tensors[n].tobytes()}
    assert changed == {"model.layers.1.input_layernorm.weight"}
    first = [name for name in tensors if ".0." in name and "proj" in name]
    assert all(
        np.corrcoef(tensors[n].astype("f4").ravel(), dequantize(found)[n].ravel())[0, 1] > 0.97
        for n in first
    )


def test_a_model_is_not_rescaled_under_its_own_adapter():
    tensors = save_language_model(*uneven_model())
    Path("in/adapter_config.json").write_text("{}")
    save_file({"lora_A.weight": normal(2, 8)}, "in/adapter_model.safetensors")
    convert("in", "out", "--to=int4 --calibrate")
    Path("out/adapter_model.safetensors").unlink()
    found = load("out")
    norms = [name for name in tensors if "norm" in name]
    assert len(norms) > 4 and all(found[n].tobytes() == tensors[n].tobytes() for n in norms)


def test_the_page_is_as_private_as_the_texts():
    save_language_model(*uneven_model())
    np.save("ids.npy", TEXTS)
    for path in Path("in").iterdir():
        path.chmod(0o644)
    Path("ids.npy").chmod(0o600)
    convert("in", "out", "--to=int4 --calibrate --inputs=ids.npy --report=page.html")
    assert Path("page.html").stat().st_mode & 0o777 == 0o600


def test_repeated_texts_are_not_both_used_and_held_out():
    save_language_model(*uneven_model())
    np.save("ids.npy", np.tile(TEXTS, (8, 1)))
    how = convert("in", "out", "--to=int4 --calibrate --inputs=ids.npy")["calibration"]
    assert how["used"] == TEXTS.size


def test_a_layer_that_nothing_reaches_gets_the_usual_search():
    tensors, config = uneven_model()
    tensors[UP][:] = 0
    save_language_model(tensors, config)
    convert("in", "plain", "--to=int4")
    result = convert("in", "out", "--to=int4 --calibrate")
    down = UP.replace("up_", "down_")
    assert (codes(result), down in result["findings"][0]["message"]) == (["not-calibrated"], True)
    assert np.array_equal(*(dequantize(load(path))[down] for path in ("out", "plain")))


def test_a_worse_model_is_not_written():
    """These weights are exact in 4 bits, until their columns are rescaled."""
    save_language_model(*uneven_model(dtype="f4"), "wide")
    convert("wide", "narrow", "--to=mxfp4")
    convert("narrow", "in", "--to=fp32")
    convert("in", "plain", "--to=mxfp4")
    result = convert("in", "out", "--to=mxfp4 --calibrate")
    assert (codes(result), result["calibration"]["applied"]) == (["calibration-worse"], False)
    assert not any("calibrated" in entry for entry in result["converted"])
    assert_same(load("out"), load("plain"))


def test_an_interrupt_leaves_nothing():
    save_language_model(*uneven_model())
    before = files_in()
    command = [FEWBITS, "convert", "in", "out", "--to=int4", "--calibrate", "--hosted"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        next(
            line
            for line in process.stdout
            if json.loads(line)["progress"]["stage"] == "calibrating"
        )
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert files_in() == before
    assert [path.name for path in Path().iterdir()] == ["in"]


@pytest.mark.parametrize(
    "flags",
    [
        "--to=bf16 --calibrate",
        "--to=fp16 --calibrate",
        "--to=int4 --inputs=x.npy",
        "--max-size=1G",
        "--to=int4 --calibrate --imatrix=x",
        "--calibrate",
        "--calibrate --max-size=0",
    ],
)
def test_a_request_that_makes_no_sense(flags):
    save_language_model(*uneven_model())
    assert codes(convert("in", "out", flags, status=2)) == ["usage"]
    assert not Path("out").exists()


@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_the_bytes_go_where_errors_reach_the_output(family):
    """Scaling a branch down changes no relative error in it, so only the gradients can tell."""
    tensors, config = uneven_model(family, tied=True)
    tensors["model.layers.0.self_attn.o_proj.weight"] /= 64
    tensors["model.layers.1.mlp.down_proj.weight"] /= 64
    save_language_model(tensors, config)
    uniform = convert("in", "uniform.gguf", "--to=q5_0 --calibrate")["output_bytes"]
    convert("in", "out.gguf", f"--calibrate --max-size={uniform}")
    assert 0.98 * uniform < Path("out.gguf").stat().st_size <= uniform
    types = types_in("out.gguf")
    quiet = ["blk.0.attn_q", "blk.0.attn_output", "blk.1.ffn_up", "blk.1.ffn_gate"]
    assert {types[f"{name}.weight"] for name in quiet} == {"iq4_nl"}
    assert types["blk.1.ffn_down.weight"] == "q2_k"
    assert compared("out.gguf") < 0.5 * compared("uniform.gguf")


@pytest.mark.parametrize("output", ["out.gguf", "out"])
def test_the_least_size_is_said_and_is_reached(output):
    save_language_model(*uneven_model())
    (found,) = convert("in", output, "--calibrate --max-size=1000", status=1)["findings"]
    least = int(re.search(r"(\d+) bytes", found["message"])[1])
    assert codes(convert("in", output, f"--calibrate --max-size={least - 1}", status=1)) == [
        "limit"
    ]
    assert not Path(output).exists()
    assert convert("in", output, f"--calibrate --max-size={least}")["output_bytes"] == least


@pytest.mark.parametrize(("to", "wider"), [("int4", "int8"), ("nvfp4", "float8_e4m3fn")])
def test_in_a_folder_joined_weights_get_one_type_and_rules_win(to, wider):
    tensors = save_language_model(*uneven_model())
    result = convert(
        "in", "out", f"--to={to} --calibrate --max-size=0.29MB --rule=*.0.mlp.up_proj={to}"
    )
    schemes = {entry["name"]: entry["scheme"] for entry in result["converted"]}
    assert (set(schemes.values()), schemes[UP], schemes[UP.replace("up_", "gate_")]) == (
        {to, wider},
        to,
        to,
    )
    for n in range(2):
        assert len({schemes[f"model.layers.{n}.self_attn.{p}_proj.weight"] for p in "qkv"}) == 1
    assert Path("out/model.safetensors").stat().st_size <= 290_000
    fewbits("check", "out")
    convert("in", "narrow", f"--to={to} --calibrate")
    assert kl_of(tensors, "out") < 0.6 * kl_of(tensors, "narrow")


def importance(*shape):
    return np.exp(normal(*shape, dtype="f4") * 40)


def save_imatrix(entries):
    tensors = {f"{name}.in_sum2": np.atleast_2d(values) * 64 for name, values in entries.items()}
    tensors |= {
        f"{name}.counts": np.full((len(np.atleast_2d(values)), 1), 64, "f4")
        for name, values in entries.items()
    }
    save_gguf("imatrix.gguf", tensors)
    older = struct.pack("<i", len(entries))
    for name, values in entries.items():
        older += (
            struct.pack(f"<i{len(name)}sii", len(name), name.encode(), 4, values.size)
            + (values * 4).tobytes()
        )
    Path("imatrix.dat").write_bytes(older + struct.pack("<ii", 4, 0))


@pytest.mark.parametrize("to", ["q4_0", "q4_1", "iq4_xs", "q4_k", "q3_k", "q6_k"])
def test_an_importance_matrix_weighs_each_experts_errors(to):
    names = [f"blk.0.{name}.weight" for name in ("attn_q", "ffn_up_exps", "attn_k")]
    tensors = dict(
        zip(
            names,
            [normal(*shape, dtype="f4") for shape in ((40, 256), (3, 50, 256), (8, 256))],
            strict=True,
        )
    )
    weights = {
        names[0]: importance(256),
        names[1]: importance(3, 256) * np.float32([[1], [0], [9]]),
    }
    save_gguf("in.gguf", tensors), save_imatrix(weights)
    convert("in.gguf", "plain.gguf", f"--to={to}")
    result = convert("in.gguf", "out.gguf", f"--to={to} --imatrix=imatrix.gguf")
    assert codes(result) == ["not-calibrated"] * 2
    convert("in.gguf", "older.gguf", f"--to={to} --imatrix=imatrix.dat")
    assert Path("older.gguf").read_bytes() == Path("out.gguf").read_bytes()
    found, plain = values_in("out.gguf"), values_in("plain.gguf")
    for name, costs in weights.items():
        ours, usual = (
            ((w[name] - tensors[name]) ** 2 * costs[..., None, :]).sum((-2, -1))
            for w in (found, plain)
        )
        assert np.all(ours <= 0.7 * usual)
    assert np.array_equal(found[names[1]][1], plain[names[1]][1])
    assert np.array_equal(found[names[2]], plain[names[2]])
    assert keys_in("out.gguf") == keys_in("plain.gguf")


def test_an_importance_matrix_finds_a_folders_layers():
    tensors = save_language_model(*uneven_model())
    save_imatrix({"blk.0.ffn_up.weight": importance(128), "blk.7.ffn_up.weight": importance(128)})
    convert("in", "plain", "--to=int4")
    result = convert("in", "out", "--to=int4 --imatrix=imatrix.gguf")
    assert [entry["name"] for entry in result["converted"] if "calibrated" in entry] == [UP]
    assert sorted(codes(result)) == ["not-calibrated", "unused-array"]
    ours, usual = (
        ((dequantize(load(path))[UP] - tensors[UP]) ** 2 * importance(128)).sum()
        for path in ("out", "plain")
    )
    assert ours < 0.85 * usual


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"blk.0.ffn_up.weight": importance(127)}, "127 values"),
        ({"blk.0.ffn_up.weight": importance(128) * np.nan}, "NaN"),
        ({"blk.0.ffn_up.weight": -importance(128)}, "negative"),
        ({"other.weight": importance(128)}, "none of its entries"),
    ],
)
def test_a_wrong_importance_matrix(entries, words):
    save_language_model(*uneven_model())
    save_imatrix(entries)
    Path("cut.dat").write_bytes(Path("imatrix.dat").read_bytes()[:99])
    for file, expected in {
        "imatrix.gguf": words,
        "imatrix.dat": words,
        "cut.dat": "cut short",
        "in/config.json": "no importance",
    }.items():
        (found,) = convert("in", "out.gguf", f"--to=q4_0 --imatrix={file}", status=1)["findings"]
        assert (found["code"], found["file"], expected in found["message"]) == (
            "imatrix",
            file,
            True,
        )
    assert not Path("out.gguf").exists()
