"""A build without ONNX does all that the whole one does for checkpoints, and says what it lacks."""

import os
from pathlib import Path

import command
import pytest
from checkpoints import DIGITS, files_in, llama, save_folder
from command import codes, fewbits, report

WITHOUT_ONNX = Path(os.environ["FEWBITS_BUILD"], "tests/safetensors/cli_without_onnx")


@pytest.mark.parametrize(
    "words",
    [
        "convert in out --to int4 --overwrite",
        "inspect in --weights",
        "check in",
        "export in w.hpp",
        "convert in out --to int4 --calibrate --overwrite",
        "compare in in --max-kl 0",
    ],
)
def test_a_checkpoint_fares_as_in_the_whole_command(monkeypatch, words):
    def result():
        printed = report(*words.split())
        return printed, {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    save_folder(*llama())
    with monkeypatch.context() as patch:
        patch.setattr(command, "FEWBITS", WITHOUT_ONNX)
        found = result()
    assert found == result()


@pytest.mark.parametrize(
    "words",
    [
        "convert {} out.onnx --to fp16",
        "inspect {}",
        "check {} --target onnxruntime",
        "export {} w.hpp",
        "edit {} out.onnx --prune",
        "run {} --save out.npz",
        "compare {0} {0}",
        "tune {} out.onnx --to fp16",
    ],
)
def test_an_onnx_model_is_refused_with_the_remedy(monkeypatch, words):
    monkeypatch.setattr(command, "FEWBITS", WITHOUT_ONNX)
    arguments = [word.format(DIGITS) for word in words.split()]
    assert codes(report(*arguments, status=1)) == ["no-onnx"]
    assert "-DFEWBITS_ONNX=ON" in fewbits(*arguments, status=1).stderr
    assert not files_in()
