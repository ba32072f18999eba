"""Beside a converted model is what a loader needs, and nobody new can read it."""

import json
import os
from pathlib import Path

import pytest
from checkpoints import convert, files_in, llama, load, normal, save_file, save_folder
from command import codes, report
from folders import MODEL, add_files, mode_of, save_variant
from interruption import paused


@pytest.fixture(autouse=True)
def usual_umask():
    old = os.umask(0o022)
    yield
    os.umask(old)


def copied(source="in"):
    """The side files of the result, and the list of what was not copied."""
    result = convert(source, "out", "--to=fp8")
    found = {name: data for name, data in files_in("out").items() if name not in MODEL}
    assert found.items() <= files_in("in").items()
    return set(found), result["not_copied"]


def test_what_loaders_read_is_copied_and_the_rest_is_listed():
    needed = ["tokenizer.model", "merges.txt", "generation_config.json", "chat_template.jinja"]
    needed += ["additional_chat_templates/tools.jinja", "preprocessor_config.json", "tekken.json"]
    needed += ["README.md", "LICENSE", "1_Pooling/config.json", "2_Dense/pytorch_model.bin"]
    others = [".env", "token", "hf_token.txt", "LICENSE_KEY", "optimizer.pt", "training_args.bin"]
    others += ["optimizer.safetensors", "trainer_state.json", "train.py", "pytorch_model.bin"]
    others += ["quantize_config.json", "recipe.yaml", "params.json", "2_Dense/optimizer.pt"]
    add_files(save_folder(*llama()), [*needed, *others, "onnx/model.onnx", ".git/HEAD"])
    assert copied() == (set(needed), sorted([*others, "onnx", ".git"]))


def test_code_is_copied_if_the_model_runs_it():
    tensors, config = llama()
    save_folder(tensors, config | {"auto_map": {"AutoModel": "someone/else--net.Net"}})
    sources = {
        "net.py": "import secret\nfrom .blocks import Block\nfrom . import rope, norm  # train",
        "blocks.py": "try:\n    from .kernels.fast import run",
        "kernels/fast.py": "from ..shared import a",
        "modules.json": json.dumps([{"type": "pooler.Pool", "path": "last"}]),
    }
    needed = [*sources, "rope.py", "norm.py", "shared.py", "pooler.py", "last/config.json"]
    needed += ["kernels/__init__.py", "modeling_mine.py"]
    others = ["kernels/bench.py", "secret.py", "train.py"]
    add_files("in", needed + others)
    for name, source in sources.items():
        Path("in", name).write_text(source)
    assert copied() == (set(needed), others)


def test_a_second_model_is_copied_and_another_copy_of_the_first_is_not():
    save_folder(*llama())
    save_folder({"a": normal(2)}, {}, "in/speech_tokenizer")
    save_folder({"a": normal(2)}, {"model_type": "mimi"}, "in/mimi")
    add_files("in/mimi", ["hf_quant_config.json", "pytorch_model.bin"])
    save_folder(*llama(), "in/checkpoint-500")
    needed = {f"{part}/{name}" for part in ("speech_tokenizer", "mimi") for name in MODEL}
    assert copied() == (
        needed | {"mimi/hf_quant_config.json"},
        ["checkpoint-500", "mimi/pytorch_model.bin"],
    )
    (warning,) = convert("in", "again", "--to=fp8")["findings"]
    assert warning["code"] == "other-model" and "'mimi'" in warning["message"]


@pytest.mark.parametrize("weights", [[], ["adapter_model.safetensors"], ["adapter_model.bin"]])
def test_an_adapter_is_copied_whole_or_not_at_all(weights):
    add_files(save_folder(*llama()), adapter := ["adapter_config.json", *weights])
    assert copied() == ((set(adapter), []) if weights else (set(), adapter))


def test_a_link_out_of_the_folder_is_not_followed():
    save_folder(*llama())
    Path("private").write_text("private")
    Path("in/README.md").symlink_to("../private")
    result = convert("in", "out", "--to=fp8")
    assert (codes(result), result["not_copied"]) == (["data-outside"], ["README.md"])
    assert set(files_in("out")) == MODEL


def test_mistrals_config_goes_with_mistrals_weights():
    add_files("in", ["tekken.json"])
    Path("in/params.json").write_text('{"dim": 8}')
    save_file({"layers.0.attention.wq.weight": normal(8, 8)}, "in/consolidated.safetensors")
    convert("in", "out", "--to=fp16")
    assert files_in("out").keys() == files_in("in").keys()
    assert json.loads(Path("out/params.json").read_text())["dim"] == 8


def test_the_shards_of_a_variant_keep_its_name():
    index = save_variant(save_folder(*llama(), shards=2), "fp16")
    convert(index, "out", "--to=fp32")
    assert set(files_in("out")) == {"config.json"} | {n for n in files_in("in") if "fp16" in n}
    assert load("out").keys() == llama()[0].keys()


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_each_file_and_folder_is_as_private_as_its_source(flags):
    add_files(save_folder(*llama(), shards=2), ["tokenizer.json", "1_Pooling/config.json"])
    add_files("in", ["README.md", "modeling_mine.py"])
    if flags:
        convert("in", "out", "--to=int8")
    modes = {".": 0o750, "1_Pooling": 0o700, "config.json": 0o640, "tokenizer.json": 0o600}
    modes |= {"README.md": 0o444, "modeling_mine.py": 0o755, "model.safetensors.index.json": 0o644}
    modes |= {f"model-0000{n}-of-00002.safetensors": 0o600 for n in (1, 2)}
    for name, mode in modes.items():
        Path("in", name).chmod(mode)
    with paused("convert", "in", "out", "--to=fp8", *flags, after="pwrite64") as run:
        (staged,) = Path().glob(".fewbits-*.tmp")
        assert (mode_of(staged), mode_of(staged / "config.json")) == (0o750, 0o640)
    assert run.returncode == 0, run.stderr
    assert {name: mode_of(Path("out", name)) for name in modes} == modes


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_a_lone_file_and_a_header_are_as_private_as_their_source(mode):
    save_file({"a.weight": normal(8, 32)}).chmod(mode)
    convert("in.safetensors", "out.safetensors", "--to=fp16")
    report("export", "in.safetensors", "out.hpp")
    assert (mode_of("out.safetensors"), mode_of("out.hpp")) == (mode, mode)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to any group")
def test_what_one_group_may_read_is_not_opened_to_another():
    save_file({"a.weight": normal(8, 32)}).chmod(0o640)
    os.chown("in.safetensors", -1, 4321)
    convert("in.safetensors", "out.safetensors", "--to=fp16")
    assert mode_of("out.safetensors") == 0o600
    convert("in.safetensors", "in.safetensors", "--to=fp16")
    assert (mode_of("in.safetensors"), os.stat("in.safetensors").st_gid) == (0o640, 4321)
