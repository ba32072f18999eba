"""What a checkpoint may replace, and what outlives that."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from checkpoints import assert_same, convert, files_in, llama, load, normal, save_file, save_folder
from command import FEWBITS, codes
from folders import MODEL, add_files, mode_of, save_variant
from interruption import paused, was_killed
from programs import need

SHARD = "model-00002-of-00002.safetensors"
MINE = ["notes.txt", ".git/HEAD", ".env", "train.py", "optimizer.pt", "runs/1/log"]


def assert_refused(source, output, flags="--to=fp16"):
    before = files_in()
    assert codes(convert(source, output, flags, status=1)) == ["output"]
    assert files_in() == before


def written(names):
    return {name: name.encode() for name in names}


# Lone files


def test_a_lone_file_replaces_itself_another_or_an_empty_one():
    tensors, _ = llama()
    save_file(llama(dtype="f2")[0], "old.safetensors")
    Path("empty").touch()
    save_file(tensors)
    for output in ("old.safetensors", "empty", "in.safetensors"):
        convert("in.safetensors", output, "--to=fp32")
        assert_same(load(output), {name: t.astype("f4") for name, t in tensors.items()})
    assert sorted(os.listdir()) == ["empty", "in.safetensors", "old.safetensors"]


@pytest.mark.parametrize(
    "output",
    [
        "text.safetensors",
        "single/config.json",
        "single/model.safetensors",
        "named/mine.safetensors",
        f"sharded/{SHARD}",
        f"loose/{SHARD}",
        # These are new, and would be loaded with the model or in its place.
        "sharded/model.safetensors",
        "sharded/model-00001-of-00002.safetensors",
        "single/consolidated.safetensors",
        "single/model.fp16.safetensors",
        "single/extra.safetensors",
        "single/tokenizer.json",
        "pickled/model.safetensors",
    ],
)
def test_a_lone_file_spares_other_kinds_and_other_models(output):
    save_file({"a.weight": normal(8, 32)})
    save_folder(*llama(), "single")
    os.rename(save_folder(*llama(), "named") / "model.safetensors", "named/mine.safetensors")
    (save_folder(*llama(), "sharded", 2) / "model-00001-of-00002.safetensors").unlink()
    add_files(".", ["text.safetensors", "pickled/config.json", "pickled/pytorch_model.bin"])
    os.mkdir("loose")
    shutil.copy(f"sharded/{SHARD}", "loose")
    assert_refused("in.safetensors", output)


def test_a_lone_file_may_lie_beside_a_model_under_a_name_of_its_own():
    save_folder(*llama())
    assert_refused("in/model.safetensors", "in/consolidated.safetensors")
    for name in ("model.fp16.safetensors", "small.safetensors", "small.safetensors"):
        convert("in/model.safetensors", f"in/{name}", "--to=fp16")
        assert {t.dtype for t in load(f"in/{name}").values()} == {np.dtype("f2")}


def test_a_file_that_an_onnx_model_reads_is_spared():
    save_file({"a.weight": normal(8, 32)})
    tensor = onnx.TensorProto(name="a", data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="in.safetensors")
    model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], [tensor]))
    Path("m.onnx").write_bytes(model.SerializeToString())
    assert_refused("in.safetensors", "in.safetensors")


def test_one_file_of_a_folder_changes_in_place_only_if_the_config_still_fits():
    path = save_folder(*llama()) / "model.safetensors"
    assert_refused(path, path, "--to=fp8 --layout=comfyui")
    convert(path, path, "--to=fp32")
    assert {t.dtype for t in load(path).values()} == {np.dtype("f4")}


# Folders


def test_another_model_is_replaced_only_on_request():
    save_folder(*llama())
    save_folder(*llama(experts=2), "out")
    assert_refused("in", "out")
    assert_refused("in", "out", "--to=fp8 --dry-run")


@pytest.mark.parametrize("old", [[], [".git/HEAD", ".gitattributes"]])
def test_an_empty_folder_or_a_new_repository_takes_a_model(old):
    save_folder(*llama())
    os.mkdir("out", 0o700)
    add_files("out", old)
    convert("in", "out", "--to=fp8 --overwrite" if old else "--to=fp8")
    assert (set(files_in("out")), mode_of("out")) == (MODEL | set(old), 0o700)


def test_the_old_model_goes_whole_and_the_users_files_stay():
    add_files(save_folder(*llama()), ["tokenizer.json", "2_Dense/pytorch_model.bin"])
    convert("in", "expected", "--to=int4")
    save_variant(save_folder(*llama(experts=2), "out", shards=3), "fp16")
    old = ["chat_template.jinja", "generation_config.json", "README.md", "modeling_old.py"]
    old += ["pytorch_model.bin", "consolidated.safetensors", "params.json", "recipe.yaml"]
    old += ["adapter_config.json", "1_Pooling/config.json", "2_Dense/model.safetensors"]
    add_files("out", old + MINE)
    modes = {"out": 0o750, "out/config.json": 0o600, "out/runs": 0o711, "out/.git/HEAD": 0o444}
    for path, mode in modes.items():
        os.chmod(path, mode)
    convert("in", "out", "--to=int4 --overwrite")
    assert files_in("out") == files_in("expected") | written(MINE)
    assert {path: mode_of(path) for path in modes} == modes
    assert not Path("out/1_Pooling").exists()
    assert sorted(os.listdir()) == ["expected", "in", "out"]


def test_in_place_only_the_weights_and_what_described_them_go():
    kept = [*MINE, "README.md", "tokenizer.json", "pytorch_model.bin"]
    convert(save_folder(*llama(), shards=2), "expected", "--to=int4")
    add_files("in", [*kept, "quantize_config.json", "recipe.yaml"])
    result = convert("in", "in", "--to=int4")
    assert files_in("in") == files_in("expected") | written(kept)
    assert result["not_copied"] == ["quantize_config.json", "recipe.yaml"]
    assert codes(result) == ["other-weights"]


def test_a_variant_changes_in_place_only_if_the_config_still_fits_the_others():
    index = save_variant(save_folder(*llama(), shards=2), "fp16")
    assert_refused(index, "in", "--to=fp8")
    assert_refused("in", "in", "--to=fp8")
    before = files_in("in")
    convert(index, "in", "--to=fp16")
    after = files_in("in")
    assert after.keys() == before.keys()
    changed = {name for name in before if before[name] != after[name]}
    assert changed == {"config.json"} | {name for name in before if "fp16" in name}


@pytest.mark.parametrize(
    "output",
    [
        *["mine", "app", "models", "pipeline", "mine/thesis.txt", "nowhere/out"],
        *["link", "link/", "link/.", "outer", "outer/in/speech_tokenizer"],
    ],
)
def test_folders_that_are_never_replaced(output):
    save_folder(*llama(), "outer")
    save_folder(*llama(), "outer/in")
    save_folder({"a": normal(2)}, {}, "outer/in/speech_tokenizer")
    save_folder(*llama(), "pipeline/unet")
    add_files(".", ["mine/thesis.txt", "app/config.json", "pipeline/model_index.json"])
    add_files("models", ["model.safetensors", "other.safetensors"])
    os.symlink("pipeline/unet", "link")
    assert_refused("outer/in", output, "--to=fp8 --overwrite")


@pytest.mark.parametrize("source", ["in", "in/model.safetensors"])
def test_a_link_that_leads_nowhere_is_left(source):
    save_folder(*llama())
    os.symlink("unmounted", "out")
    assert codes(convert(source, "out", "--to=fp16", status=1)) == ["output"]
    assert (os.readlink("out"), sorted(os.listdir())) == ("unmounted", ["in", "out"])


def test_a_folder_has_no_name_of_a_file_and_is_not_the_working_directory(monkeypatch):
    save_folder(*llama())
    assert codes(convert("in", "out.safetensors", "--to=fp8", status=2)) == ["usage"]
    monkeypatch.chdir("in")
    assert_refused(".", ".")


@pytest.mark.parametrize("name", [".", "config.json", SHARD, "recipe.yaml"])
@pytest.mark.parametrize("source", ["in", "out"])
def test_what_is_write_protected_is_not_replaced(source, name):
    save_folder(*llama())
    add_files(save_folder(*llama(), "out", shards=2), ["recipe.yaml"])
    Path("out", name).chmod(0o555)
    assert_refused(source, "out", "--to=fp8 --overwrite")


def test_nothing_is_written_in_the_hugging_face_cache():
    snapshot = save_folder(*llama(), "hub/models--a--b/snapshots/1")
    save_folder(*llama())
    blobs = [Path("hub/models--a--b/blobs/12"), Path("hub/blobs/34/56")]
    for blob in blobs:
        blob.parent.mkdir(parents=True)
        shutil.copy("in/model.safetensors", blob)
    os.symlink("hub/models--a--b", "short")
    for output in (snapshot, snapshot / "int4", "short/snapshots/1"):
        assert_refused(snapshot, output, "--to=fp8 --overwrite")
    for output in (*blobs, snapshot / "new.safetensors"):
        assert_refused("in/model.safetensors", output)


def test_the_output_may_lie_inside_the_input():
    save_folder(*llama())
    for output, others in [("fp8", []), ("fp8", []), ("again", ["fp8"])]:
        assert convert("in", f"in/{output}", "--to=fp8 --overwrite")["not_copied"] == others
        assert set(files_in(f"in/{output}")) == MODEL


# Other writers


@pytest.mark.parametrize("old_shards", [0, 3])
def test_of_two_writers_the_later_fails(old_shards):
    save_folder(*llama(), shards=2)
    convert(save_folder(*llama(experts=2), "other"), "expected", "--to=int8")
    if old_shards:
        save_folder(*llama(), "out", old_shards)
    with paused("convert", "in", "out", "--to=fp8", "--overwrite") as slow:
        staged = set(Path().glob(".fewbits-*"))
        convert("other", "out", "--to=int8 --overwrite")
        assert set(Path().glob(".fewbits-*")) == staged != set()
    assert (slow.returncode, "meanwhile" in slow.stderr) == (1, True)
    assert files_in("out") == files_in("expected")
    assert sorted(os.listdir()) == ["expected", "in", "other", "out"]


@pytest.mark.parametrize("moment", ["ftruncate", "linkat"])
@pytest.mark.parametrize("name", [SHARD, "config.json", "notes.txt", "model.safetensors", "a/new"])
def test_a_file_that_is_saved_meanwhile_stops_a_conversion_in_place(name, moment):
    add_files(save_folder(*llama(), shards=2), ["notes.txt", "a/old"])
    expected = files_in("in") | {name: b"newer"}
    with paused("convert", "in", "in", "--to=fp8", after=moment) as run:
        Path("newer").write_text("newer")
        os.rename("newer", Path("in", name))
    assert (run.returncode, f"in/{name}:" in run.stderr) == (1, True)
    assert (files_in("in"), os.listdir()) == (expected, ["in"])


def test_git_may_work_during_a_conversion_in_place():
    add_files(save_folder(*llama()), [".git/HEAD"])
    with paused("convert", "in", "in", "--to=fp8") as run:
        add_files("in", [".git/FETCH_HEAD"])
    assert run.returncode == 0, run.stderr
    assert set(files_in("in")) == MODEL | {".git/HEAD", ".git/FETCH_HEAD"}


@pytest.mark.parametrize("output", ["in.safetensors", "new.safetensors"])
def test_a_lone_file_that_is_saved_meanwhile_stays(output):
    save_file({"a.weight": normal(8, 32)})
    with paused("convert", "in.safetensors", output, "--to=fp16") as run:
        os.rename(save_file({"newer": normal(2)}, "newer"), output)
    assert (run.returncode, list(load(output))) == (1, ["newer"])


@pytest.mark.parametrize("call", ["flock", "pwrite64", "unlinkat"])
def test_the_next_run_clears_what_a_killed_one_left(call):
    save_folder(*llama())
    add_files(".", [".fewbits-notes.tmp"])
    assert was_killed("convert", "in", "in", "--to=fp16", at=call)
    left = set(os.listdir())
    assert left > {".fewbits-notes.tmp", "in"}
    convert("in", "out", "--to=fp8 --dry-run")
    assert set(os.listdir()) == left
    convert("in", "out", "--to=fp8")
    assert sorted(os.listdir()) == [".fewbits-notes.tmp", "in", "out"]


# Containers


def in_namespace(*words):
    return subprocess.run([need("unshare"), *words], capture_output=True, text=True)


def test_the_output_may_belong_to_a_user_that_a_container_lacks():
    if in_namespace("--user", "true").returncode != 0:
        pytest.skip("there are no user namespaces")
    save_folder(*llama())
    os.mkdir("out")
    done = in_namespace("--user", FEWBITS, "convert", "in", "out", "--to=fp8")
    assert (done.stderr, set(files_in("out"))) == ("", MODEL)


def test_a_folder_in_an_images_layer_is_refused_with_advice():
    save_folder(*llama(), "lower/in")
    for name in ("upper", "work", "merged"):
        os.mkdir(name)
    mount = (
        "mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=work,userxattr merged"
    )
    script = f'{mount} || exit 77; "$0" convert merged/in merged/in --to=fp8'
    done = in_namespace("--map-root-user", "--mount", "sh", "-c", script, FEWBITS)
    if done.returncode == 77 or done.stderr.startswith("unshare:"):
        pytest.skip("an overlay cannot be mounted")
    os.rmdir("work/work")  # it has no permissions
    assert (done.returncode, "Write to a new folder" in done.stderr) == (1, True)
    assert os.listdir("upper") == []


@pytest.mark.parametrize(
    "second",
    [
        {"text.0.b.weight": normal(8, 32)},
        {"unet.0.a.weight": normal(8, 32, seed=1)},
        {"unet.0.a.weight": normal(4, 32, dtype="f4")},
    ],
)
def test_a_glob_of_two_files_spares_the_second(second):
    save_file({"unet.0.a.weight": normal(8, 32)}, "a.safetensors")
    before = save_file(second, "b.safetensors").read_bytes()
    assert codes(convert("a.safetensors", "b.safetensors", "--to=fp16", status=1)) == ["output"]
    assert Path("b.safetensors").read_bytes() == before
    for flags in ("--to=int4 --layout=compressed-tensors", "--to=fp16"):
        convert("a.safetensors", "c.safetensors", flags)
