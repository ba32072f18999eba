"""Files that are not whole models get one diagnosis from every subcommand, and no output."""

import gzip
import io
import json
import os
import pickle
import struct
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import codes, fewbits, report
from onnx import TensorProto
from support import files_in, normal, passthrough, save

MODEL = passthrough(w=normal(32, 32)).SerializeToString()
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


def zipped(member):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(member, MODEL)
    return buffer.getvalue()


def tarred():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))
    return buffer.getvalue()


def safetensors():
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(4)


def with_tensor(change):
    model = onnx.ModelProto.FromString(MODEL)
    change(model.graph.initializer[0])
    return model.SerializeToString()


def as_short_float_data(tensor):
    tensor.ClearField("raw_data")
    tensor.float_data.extend([1.0] * 1000)


def diagnosis(path="in.onnx"):
    """The first finding, having made sure that every subcommand gives it and writes nothing."""
    before = files_in()
    findings = report("inspect", path, status=1)["findings"]
    # After a faulty tensor, `check` alone goes on to the graph.
    assert report("check", path, status=1)["findings"][: len(findings)] == findings
    assert report("convert", path, "out.onnx", "--to=fp16", status=1)["findings"] == findings
    assert report("edit", path, "out.onnx", status=1)["findings"] == findings
    assert report("compare", path, path, status=1)["findings"] == findings
    assert files_in() == before
    done = fewbits("convert", path, "out.onnx", "--to=fp16", status=1)
    assert done.stdout == ""
    assert str(path) in done.stderr
    assert findings[0]["advice"] in done.stderr
    return findings[0]["code"], findings[0]["message"]


FILES = {
    "empty": (b"", "empty", "empty"),
    "half": (MODEL[:2000], "truncated", "ends at byte 2000"),
    "no opsets": (MODEL[:-6], "truncated", f"byte {len(MODEL) - 6} with no opset"),
    "padded": (MODEL + bytes(100), "damaged", f"zeros at byte {len(MODEL)}"),
    "lfs": (LFS_POINTER, "lfs-pointer", "Git LFS pointer"),
    "lfs crlf": (LFS_POINTER.replace(b"\n", b"\r\n"), "lfs-pointer", "Git LFS pointer"),
    "html": (b"\xef\xbb\xbf\n\n<!DOCTYPE html><html></html>", "html", "HTML"),
    "reply": (b"Entry not found", "text", "'Entry not found'"),
    "zip": (zipped("model.onnx"), "zip", "zip archive"),
    "torch zip": (zipped("archive/data.pkl"), "pytorch", "PyTorch"),
    "torch pickle": (pickle.dumps({"w": 1}, 2), "pytorch", "PyTorch"),
    "safetensors": (safetensors(), "safetensors", "safetensors"),
    "gguf": (b"GGUF\x03\0\0\0" + bytes(64), "gguf", "GGUF"),
    "gzip": (gzip.compress(MODEL), "gzip", "gzip"),
    "tar": (tarred(), "tar", "tar"),
    "a graph": (passthrough(w=normal(2)).graph.SerializeToString(), "not-a-model", "not an ONNX"),
    "noise": (np.random.default_rng(0).bytes(4096), "damaged", "byte"),
    "long shape": (with_tensor(lambda t: t.dims.append(2)), "payload-size", "'w'"),
    "short field": (with_tensor(as_short_float_data), "payload-size", "4000 bytes"),
    "negative": (with_tensor(lambda t: t.dims.extend([-1, -1])), "tensor-shape", "negative"),
    "other type": (with_tensor(lambda t: setattr(t, "data_type", 99)), "tensor-type", "99"),
    "retyped": (
        with_tensor(lambda t: setattr(t, "data_type", TensorProto.FLOAT16)),
        "payload-size",
        "needs 2048",
    ),
}


@pytest.mark.parametrize("kind", FILES)
def test_each_kind_of_file_is_named(kind):
    contents, code, words = FILES[kind]
    Path("in.onnx").write_bytes(contents)
    found, message = diagnosis()
    assert found == code
    assert words in message


def test_a_model_cut_anywhere_is_called_truncated():
    whole = passthrough(w=normal(4)).SerializeToString()
    for size in range(1, len(whole)):
        Path("in.onnx").write_bytes(whole[:size])
        assert codes(report("check", "in.onnx", status=1)) == ["truncated"], size


def test_paths_that_are_not_files():
    Path("folder").mkdir()
    os.mkfifo("pipe")
    assert diagnosis("nothing.onnx")[0] == "missing"
    assert diagnosis("folder")[0] == "folder"
    assert diagnosis("pipe")[0] == "not-a-file"


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read any file")
def test_an_unreadable_file():
    save(passthrough(w=normal(4))).chmod(0)
    assert "Permission denied" in diagnosis()[1]


@pytest.mark.parametrize(("head", "code"), [(MODEL, "too-large"), (safetensors(), "safetensors")])
def test_a_file_over_2_gib(head, code):
    Path("in.onnx").write_bytes(head)
    os.truncate("in.onnx", 2**31)
    assert diagnosis()[0] == code


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "shrink in.onnx",
        "convert in.onnx",
        "convert in.onnx out.onnx",
        "convert in.onnx out.onnx --to int3",
        "convert in.onnx out.onnx --to fp16 --form dequantize",
        "convert in.onnx out.onnx --to fp8 --scale block:0",
        "convert in.onnx out.onnx --to fp8 --scale rows",
        "convert in.onnx out.onnx --to fp8 --min-elements -1",
        "convert in.onnx out.onnx --to fp8 --external-data 2",
        "check in.onnx --target openvino",
        "check in.onnx --target tensorrt:7",
        "check in.onnx --target onnxruntime:new",
    ],
)
def test_wrong_usage_exits_with_2(arguments):
    Path("in.onnx").write_bytes(MODEL)
    done = fewbits(*arguments.split(), status=2)
    assert (done.stdout, files_in()) == ("", ["in.onnx"])
    assert done.stderr


@pytest.mark.parametrize("output", ["folder", "nowhere/out.onnx", "pipe"])
def test_an_output_that_cannot_be_a_file(output):
    Path("in.onnx").write_bytes(MODEL)
    Path("folder").mkdir()
    os.mkfifo("pipe")
    assert output in fewbits("convert", "in.onnx", output, "--to=fp16", status=1).stderr
    assert files_in() == ["folder", "in.onnx", "pipe"]


def test_names_stay_text():
    name = "w\x1b[2J\n\x9b重み??"
    contents = passthrough(**{name: normal(32, 32)}).SerializeToString()
    Path("in.onnx").write_bytes(contents.replace("み??".encode(), "み".encode() + b"\xff\xfe"))
    for arguments in (["convert", "in.onnx", "out.onnx", "--to=fp16"], ["inspect", "in.onnx"]):
        assert "w\\x1b[2J\\x0a\\x9b重み\ufffd\ufffd" in fewbits(*arguments).stdout
    converted = report("convert", "in.onnx", "out.onnx", "--to=fp16")["converted"]
    assert converted[0]["name"] == name.replace("?", "\ufffd")


def test_quiet_prints_nothing():
    model = onnx.load_from_string(MODEL)
    model.graph.value_info.add(name="stale")  # This gets a warning.
    onnx.save(model, "in.onnx")
    for command in ("convert in.onnx out.onnx --to fp16", "inspect in.onnx", "check in.onnx"):
        done = fewbits(*command.split(), "--quiet")
        assert done.stdout + done.stderr == ""
