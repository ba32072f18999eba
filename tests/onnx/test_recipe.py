"""A tune is replayed exactly, from its recipe and from the command that it prints."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import FEWBITS, codes, fewbits, report
from support import convert, files_in, normal, parse, save


def overflowing(names):
    """A layer for each name, which may be any bytes. The odd ones overflow on the sample."""
    nodes = " ".join(f"m{n} = MatMul(x, w{n % 2})  t{n} = Tanh(m{n})" for n in range(len(names)))
    terms = ", ".join(f"t{n}" for n in range(len(names)))
    graph = (
        f"g (float[1, 64] x) => (float[1, 64] y) {{ {nodes}  s = Sum({terms})  y = Gemm(s, v) }}"
    )
    weights = {"w0": normal(64, 64, scale=1e-4), "w1": normal(64, 64, seed=1, scale=5)}
    model = parse(graph, v=normal(64, 64, seed=2, scale=0.01), **weights)
    np.save("x.npy", normal(1, 64, seed=3, scale=1000))
    marks = [chr(ord("A") + n % 26) + chr(ord("A") + n // 26) for n in range(len(names))]
    for n, name in enumerate(names):
        model.graph.node[2 * n].name = marks[n].ljust(len(name), "#")
        model.graph.node[2 * n + 1].name = f"/after/{n % 2}/{n}"
    data = model.SerializeToString()
    for mark, name in zip(marks, names, strict=True):
        data = data.replace(mark.ljust(len(name), "#").encode(), name, 1)
    Path("in.onnx").write_bytes(data)


def tune(*flags):
    """Tunes in.onnx, and gives the last line that was printed and the model that was written."""
    done = fewbits(
        "tune", "in.onnx", "out.onnx", "--to=fp16", "--atol=0.05", "--inputs=x.npy", *flags
    )
    return done.stdout.splitlines()[-1], take_model()


def take_model():
    data = Path("out.onnx").read_bytes()
    Path("out.onnx").unlink()
    return data


def run_in_shell(command):
    subprocess.run(["sh", "-c", command.replace("fewbits", '"$0"', 1), FEWBITS], check=True)
    return take_model()


@pytest.mark.parametrize(
    "names",
    [
        (b"entr\xe8e", b"entr\xe9e"),
        (b"line\tend", b"line\nend"),
        (b"zero\x00a", b"zero\x00b"),
        (b"it's\\xe9", b"it's\\*\xe9"),
        ("层 layer 一".encode(), "层 layer 二".encode()),
    ],
)
def test_any_bytes_in_a_name_are_replayed_and_told_apart(names):
    overflowing(names)
    command, tuned = tune()
    assert run_in_shell(command) == tuned
    command, again = tune("--save-recipe=my recipe.json")
    assert "--recipe" in command
    assert run_in_shell(command) == again == tuned
    result = report("convert", "in.onnx", "out.onnx", "--recipe", "my recipe.json")
    assert [node["op_type"] for node in result["converted_nodes"]].count("MatMul") == 1
    assert codes(result) == []


@pytest.mark.parametrize("flags", [[], ["--save-recipe=r.json"]])
def test_the_replay_lays_out_the_same_files(flags):
    overflowing([b"even", b"odd"])
    command, tuned = tune("--external-data=single", "--threads=1", *flags)
    data = Path("out.onnx.data").rename("tuned.data").read_bytes()
    assert run_in_shell(command) == tuned
    assert Path("out.onnx.data").read_bytes() == data


def test_a_long_command_is_not_printed_and_a_path_stands_for_all_below_it():
    overflowing([f"layer number {n}".encode() for n in range(60)])
    line, tuned = tune()
    assert "--save-recipe" in line
    tune("--save-recipe=r.json", "--keep-op=Sum", "--convert-io=x")
    recipe = json.loads(Path("r.json").read_text())
    assert (recipe["version"], recipe["keep_ops"], recipe["convert_io"]) == (1, ["Sum"], ["x"])
    assert [glob for glob in recipe["keep_compute"] if "after" in glob] == ["/after/1/*"]
    flags = report("tune", "in.onnx", "o.onnx", "--to=fp16", "--atol=0.05", "--inputs=x.npy")[
        "replay"
    ]
    fewbits("convert", "in.onnx", "out.onnx", *flags)
    assert take_model() == tuned


RECIPE = {"format": "fewbits-recipe", "version": 1, "to": "float16", "keep_compute": ["y"]}
LAYER = parse("g (float[1, 64] x) => (float[1, 64] y) { y = MatMul(x, w) }", w=normal(64, 64))


def follow(text, *flags, status=0):
    Path("r.json").write_bytes(text.encode())
    return report("convert", save(LAYER), "out.onnx", "--recipe=r.json", *flags, status=status)


def test_a_recipe_as_windows_saves_it_is_the_flags_that_it_lists():
    result = follow("\ufeff" + json.dumps(RECIPE, indent=1).replace("\n", "\r\n"))
    assert [weight["name"] for weight in result["converted"]] == ["w"]
    assert [(node["name"], node["reason"]) for node in result["left_nodes"]] == [("y", "kept")]
    followed = take_model()
    convert(LAYER, "fp16", "--compute", "--keep-compute=y")
    assert take_model() == followed


def test_a_recipe_may_name_a_cast_that_its_own_keep_makes_needless():
    model = parse(
        "g (float16[1, 64] x) => (float16[1, 64] y) { h = MatMul(x, w)  y = Relu(h) }",
        w=normal(64, 64, dtype="float16"),
    )
    recipe = RECIPE | {"to": "bfloat16", "keep": ["h"], "keep_compute": ["x/Cast"]}
    Path("r.json").write_text(json.dumps(recipe))
    assert codes(report("convert", save(model), "out.onnx", "--recipe=r.json")) == []
    assert "x/Cast" not in [node.name for node in onnx.load("out.onnx").graph.node]


@pytest.mark.parametrize("key", ["keep", "keep_compute", "keep_ops", "narrow", "convert_io"])
def test_a_recipe_for_other_names_is_refused(key):
    assert codes(follow(json.dumps(RECIPE | {key: ["z"]}), status=1)) == ["unmatched"]
    assert files_in() == ["in.onnx", "r.json"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (json.dumps(RECIPE | {"version": 3, "new": 1}), "version 3"),
        (json.dumps(RECIPE | {"to": "int8"}), "version 1"),
        (json.dumps(RECIPE | {"version": 2, "to": "int4", "rules": ["w"]}), "GLOB=TYPE"),
        (json.dumps(RECIPE | {"version": "1"}), "version"),
        (json.dumps(RECIPE | {"to": "fp8"}), "'to'"),
        (json.dumps(RECIPE | {"keep": "y"}), "'keep'"),
        (json.dumps(RECIPE | {"kepe": []}), "'kepe'"),
        (json.dumps(RECIPE)[:-1] + ', "keep_compute": []}', "'keep_compute' twice"),
        (json.dumps(RECIPE)[:-3], "not valid JSON"),
        ("[" * 100_000 + "]" * 100_000, "not a recipe"),
    ],
    ids=[
        "newer",
        "integers too soon",
        "rule",
        "version as text",
        "alias",
        "no list",
        "misspelt",
        "twice",
        "cut",
        "deep",
    ],
)
def test_a_bad_recipe_is_refused(text, words):
    [found] = follow(text, status=1)["findings"]
    assert words in found["message"]
    assert found["file"] == "r.json"
    assert files_in() == ["in.onnx", "r.json"]


def test_wrong_usage():
    assert "--to" in follow(json.dumps(RECIPE), "--to=bf16", status=2)["findings"][0]["message"]
    assert "--to" in fewbits("convert", "in.onnx", "out.onnx", status=2).stderr
    convert(LAYER, "fp16", "--keep-compute=y", status=2)
    fewbits("tune", "in.onnx", "out.onnx", "--to=fp16", "--save-recipe=out.onnx", status=2)
    assert files_in() == ["in.onnx", "r.json"]
