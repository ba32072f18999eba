"""Each command's files replace only their own kind, and nothing that has changed meanwhile."""

import itertools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import codes, fewbits, report
from interruption import paused, was_killed
from support import externalize, files_in, normal, parse, passthrough, run, save

VALUES = normal(64, 64)
IN_PLACE = ["convert", "m.onnx", "m.onnx", "--to=fp16"]
TUNE = ["tune", "in.onnx", "--to=fp16", "--min-cosine=0.9"]
# Each command, which its output's name completes, and a name that suits it.
WRITERS = {
    "convert": (["convert", "in.onnx", "--to=fp16"], "a.onnx"),
    "edit": (["edit", "in.onnx"], "a.onnx"),
    "tune": (TUNE, "a.onnx"),
    "recipe": ([*TUNE, "tuned.onnx", "--dry-run", "--save-recipe"], "a.json"),
    "page": (["inspect", "in.onnx", "--report"], "a.html"),
    "header": (["export", "in.onnx"], "a.hpp"),
    "outputs": (["run", "in.onnx", "--save"], "a.npz"),
}


@pytest.fixture(autouse=True)
def a_model(in_scratch_folder):
    save(parse("g (float[1, 64] x) => (float[1, 64] y) { y = MatMul(x, w) }", w=VALUES))


def contents():
    return {name: Path(name).read_bytes() for name in files_in() if Path(name).is_file()}


def assert_refused(*words):
    before = contents()
    assert codes(report(*words, status=1)) == ["output"]
    assert contents() == before


def save_with_data():
    model = passthrough(w=VALUES)
    Path("m.onnx.data").write_bytes(externalize(model.graph.initializer[0], "m.onnx.data"))
    save(model, "m.onnx")


@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_is_known_by_its_contents(writer):
    command, name = WRITERS[writer]
    np.savez("sample.npz", x=VALUES[:1])
    for others in (
        Path("sample.npz").read_bytes(),
        b"<!doctype html>\n<html lang=en>\n<title>Mine</title>",
        json.dumps({"model_type": "bert", "made_by": {"format": "fewbits-recipe"}}).encode(),
        b"#pragma once\n",
        onnx.numpy_helper.from_array(VALUES).SerializeToString(),
    ):
        Path(name).write_bytes(others)
        assert_refused(*command, name)
    Path("any").touch()
    for _ in range(2):
        before = os.stat("any").st_ino
        fewbits(*command, "any")
        assert os.stat("any").st_ino != before


@pytest.mark.parametrize("writer", WRITERS)
def test_a_new_file_is_kept_from_loaders(writer):
    command, name = WRITERS[writer]
    os.makedirs("hub/models--a--b/snapshots/1")
    os.mkdir("m")
    Path("m/config.json").write_text("{}")
    assert_refused(*command, f"hub/models--a--b/snapshots/1/{name}")
    assert_refused(*command, "m/generation_config.json")
    assert codes(report(*command, "m/model.safetensors", status=2)) == ["usage"]
    fewbits(*command, f"m/{name}")
    assert files_in("m") == [name, "config.json"]


def test_a_recipe_that_was_edited_and_a_model_that_was_cut_short_keep_their_kinds():
    recipe = {"convert_io": ['"}'], "format": "fewbits-recipe", "version": 1}
    Path("r.json").write_text(json.dumps(recipe, indent="\t"), "utf-8-sig")
    Path("out.onnx").write_bytes(Path("in.onnx").read_bytes()[:1000])
    fewbits(*TUNE, "out.onnx", "--save-recipe=r.json")
    assert json.loads(Path("r.json").read_text())["convert_io"] == []
    onnx.checker.check_model("out.onnx")


def test_a_forgotten_output_does_not_cost_the_last_sample():
    for name in "abc":
        np.savez(name, x=VALUES[:1])
    assert_refused(*TUNE, "--inputs", "a.npz", "b.npz", "c.npz")


@pytest.mark.parametrize("path", ["m/model.onnx", "m/onnx/model.onnx"])
def test_the_model_of_a_folder_is_replaced_only_by_itself(path):
    os.makedirs("m/onnx")
    Path("m/config.json").write_text("{}")
    shutil.copy("in.onnx", path)
    assert_refused("convert", "in.onnx", path, "--to=fp16")
    fewbits("convert", path, path, "--to=fp16")
    assert os.path.getsize(path) < 0.6 * os.path.getsize("in.onnx")


def test_the_data_of_another_model_is_spared():
    save_with_data()
    assert_refused("convert", "in.onnx", "m.onnx.data", "--to=fp16")


@pytest.mark.parametrize("private", ["m.onnx", "m.onnx.data", "out.onnx"])
def test_what_is_private_stays_so_from_the_start(private):
    save_with_data()
    save(passthrough(w=VALUES), "out.onnx")
    os.chmod(private, 0o600)
    with paused("convert", "m.onnx", "out.onnx", "--to=fp16", after="pwrite64") as process:
        assert {path.stat().st_mode & 0o777 for path in Path().glob(".fewbits-*")} == {0o600}
    assert process.returncode == 0, process.stderr
    assert [path.stat().st_mode & 0o777 for path in Path().glob("out.onnx*")] == [0o600] * 2


@pytest.mark.parametrize("private", [None, "a/m.onnx", "a/m.onnx.data", "a", "b/x.npy", "b"])
def test_pages_recipes_and_outputs_are_as_private_as_their_sources(private):
    Path("a").mkdir(), Path("b").mkdir()
    model = parse("g (float[1, 64] x) => (float[1, 64] y) { y = MatMul(x, w) }", w=normal(64, 64))
    onnx.save(model, "a/m.onnx", save_as_external_data=True, location="m.onnx.data")
    np.save("b/x.npy", normal(1, 64))
    for path in ["a", "b", *Path().glob("?/*")]:
        os.chmod(path, 0o700 if str(path) == private else 0o755)
    sample = ["--inputs=b/x.npy"]
    report("inspect", "a/m.onnx", "--report=model.html")
    report("run", "a/m.onnx", "--save=samples.npz", *sample)
    flags = ["--to=fp16", "--max-rms=0.1", "--save-recipe=model.json", "--report=samples.html"]
    report("tune", "a/m.onnx", "out.onnx", *flags, *sample)
    usual = Path("usual")
    usual.touch()
    for name in ("model.html", "model.json", "samples.npz", "samples.html"):
        is_private = private and (private.startswith("a") or name.startswith("samples"))
        assert os.stat(name).st_mode & 0o077 == (0 if is_private else usual.stat().st_mode & 0o077)


@pytest.mark.parametrize(
    ("name", "moment"),
    [("m.onnx", "ftruncate"), ("m.onnx.data", "ftruncate"), ("m.onnx", "renameat2")],
)
def test_a_file_that_is_saved_meanwhile_is_not_lost(name, moment):
    save_with_data()
    expected = contents() | {name: b"newer"}
    with paused(*IN_PLACE, after=moment) as process:
        Path("newer").write_text("newer")
        os.rename("newer", name)
    assert (process.returncode, "changed" in process.stderr) == (1, True)
    assert contents() == expected


@pytest.mark.parametrize(
    ("output", "producer", "factor"), [("other", "", 1), ("y", "onnx.quantize", 1), ("y", "", 2)]
)
def test_a_glob_of_two_models_spares_the_second(output, producer, factor):
    save(passthrough(y=VALUES), "a.onnx")
    second = passthrough(**{output: VALUES * factor})
    second.producer_name = producer or second.producer_name
    save(second, "b.onnx")
    assert codes(report("convert", "a.onnx", "b.onnx", "--to=fp16", status=1)) == ["output"]
    assert onnx.load("b.onnx") == second
    for name in ("z", "w"):
        fewbits("edit", "a.onnx", "c.onnx", f"--rename=y={name}")
    onnx.save(second, "c.onnx")
    fewbits("convert", "a.onnx", "c.onnx", "--to=fp16", status=1)


def test_a_change_that_keeps_the_size_and_the_time_is_noticed():
    save_with_data()
    before = os.stat("m.onnx.data")
    with paused(*IN_PLACE) as process, open("m.onnx.data", "r+b", buffering=0) as file:
        file.write(b"newer")
        os.utime("m.onnx.data", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (process.returncode, contents()["m.onnx.data"][:5]) == (1, b"newer")


@pytest.mark.parametrize(("mode", "is_private"), [(0o700, True), (0o711, False)])
def test_a_folder_that_others_cannot_enter_makes_its_model_private(mode, is_private):
    os.mkdir("mine")
    os.chmod("mine", mode)
    os.chmod(shutil.copy("in.onnx", "mine"), 0o644)
    fewbits("convert", "mine/in.onnx", "out.onnx", "--to=fp16", umask=0o022)
    assert os.stat("out.onnx").st_mode & 0o777 == (0o600 if is_private else 0o644)


@pytest.mark.parametrize("command", [["edit"], ["tune", "--to=fp16", "--min-cosine=0.9"]])
def test_a_model_that_is_saved_just_after_it_was_opened_is_not_lost(command):
    path = Path("in.onnx").absolute()
    with paused(*command, path, path, after="pread64", only=path) as process:
        os.rename(save(newer := passthrough(w=VALUES), "newer"), path)
    assert (process.returncode, onnx.load(path)) == (1, newer)


def test_of_two_writers_the_later_fails():
    save_with_data()
    with paused("convert", "m.onnx", "out.onnx", "--to=fp16") as slow:
        fewbits("convert", "m.onnx", "out.onnx", "--to=fp32")
    assert (slow.returncode, "meanwhile" in slow.stderr) == (1, True)
    np.testing.assert_array_equal(run("out.onnx")[0], VALUES)
    assert files_in() == ["in.onnx", "m.onnx", "m.onnx.data", "out.onnx", "out.onnx.data"]


@pytest.mark.parametrize("layout", ["single", "per-tensor"])
@pytest.mark.parametrize("call", ["pwrite64", "renameat2", "unlink,unlinkat"])
def test_the_next_run_clears_what_a_killed_one_left(call, layout):
    save_with_data()
    command = [*IN_PLACE, f"--external-data={layout}"]
    fewbits(*command)
    for number in itertools.count(1):
        if not was_killed(*command, at=call, number=number):
            break
        fewbits("convert", "in.onnx", "out.onnx", "--to=fp16")
        np.testing.assert_array_equal(run("m.onnx")[0], VALUES.astype(np.float16))
        assert len(os.listdir()) == len(["in.onnx", "out.onnx", "m.onnx", "its data"])
    assert number > 1


def test_a_temporary_folder_is_cleared_once_its_run_is_dead(monkeypatch):
    os.makedirs("tmp/fewbits-mine")
    command = ["run", "in.onnx", "--save"]
    monkeypatch.setenv("TMPDIR", "tmp")
    with paused(*command, "slow.npz") as slow:
        in_use = set(Path("tmp").glob("fewbits-*"))
        assert was_killed(*command, "killed.npz", at="ftruncate")
        assert set(Path("tmp").glob("fewbits-*")) > in_use
        fewbits(*command, "next.npz")
        assert set(Path("tmp").glob("fewbits-*")) == in_use
    assert slow.returncode == 0, slow.stderr
    assert [path.name for path in Path("tmp").glob("fewbits-*")] == ["fewbits-mine"]
