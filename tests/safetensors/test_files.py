"""Bad files get a clear error, and a folder appears whole or not at all."""

import json
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors
from checkpoints import (
    assert_same,
    config_of,
    convert,
    files_in,
    llama,
    load,
    normal,
    raw_file,
    save_folder,
)
from command import FEWBITS, codes, report
from folders import add_files
from programs import need


def entry(shape=(1,), offsets=(0, 4), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


GOOD = raw_file({"a": entry()}, bytes(4))
ENTRY = json.dumps(entry()).encode()
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
INDEX = "model.safetensors.index.json"
BAD = {
    "empty": (b"", "empty"),
    "cut in the length": (GOOD[:5], "truncated"),
    "cut in the header": (GOOD[:20], "truncated"),
    "cut in the data": (GOOD[:-1], "truncated"),
    "trailing bytes": (GOOD + b"\0", "damaged"),
    "huge header": (struct.pack("<Q", 2**63) + GOOD[8:], "too-large"),
    "lfs": (LFS, "lfs-pointer"),
    "page": (b"<!doctype html><title>Sign in</title>", "html"),
    "zip": (b"PK\x03\x04" + bytes(40), "pytorch"),
    "not json": (raw_file(b'{"a": '), "damaged"),
    "not utf-8": (raw_file(b'{"\xff": %s}' % ENTRY, bytes(4)), "damaged"),
    "nul padding": (raw_file(b'{"a": %s}\0' % ENTRY, bytes(4)), "damaged"),
    "overlap": (raw_file({"a": entry(), "b": entry(offsets=(2, 6))}, bytes(6)), "overlap"),
    "gap": (raw_file({"a": entry(offsets=(4, 8))}, bytes(8)), "damaged"),
    "backwards": (raw_file({"a": entry(offsets=(4, 0))}, bytes(4)), "damaged"),
    "wrong size": (raw_file({"a": entry([2])}, bytes(4)), "payload-size"),
    "half a byte": (raw_file({"a": entry([9], dtype="F4")}, bytes(4)), "payload-size"),
    "negative": (raw_file({"a": entry([-1])}, bytes(4)), "tensor-shape"),
    "overflow": (raw_file({"a": entry([2**62 + 1, 4, 1])}, bytes(4)), "tensor-shape"),
    "dtype": (raw_file({"a": entry(dtype="F33")}, bytes(4)), "tensor-type"),
    "metadata": (raw_file({"__metadata__": {"a": 1}}), "damaged"),
    "no object": (raw_file({"a": 1}), "damaged"),
    "deep": (raw_file(b'{"a": {"b": ' + b"[" * 10**6), "limit"),
}


@pytest.mark.parametrize("case", BAD)
def test_what_the_reference_reader_refuses(case):
    contents, code = BAD[case]
    with pytest.raises(safetensors.SafetensorError):
        safetensors.deserialize(contents)
    Path("in.safetensors").write_bytes(contents)
    (finding,) = convert("in.safetensors", "out.safetensors", "--to=bf16", status=1)["findings"]
    assert (finding["code"], finding["file"]) == (code, "in.safetensors")
    assert codes(report("check", "in.safetensors", status=1)) == [code]
    assert os.listdir() == ["in.safetensors"]


def test_a_name_that_comes_twice():
    second = json.dumps(entry(offsets=(4, 8))).encode()
    Path("in.safetensors").write_bytes(raw_file(b'{"a": %s, "a": %s}' % (ENTRY, second), bytes(8)))
    assert codes(report("check", "in.safetensors", status=1)) == ["defined-twice"]


@pytest.mark.parametrize(
    "contents",
    [
        raw_file({}),
        raw_file(b' {"__metadata__": null, "a": %s}' % ENTRY, b"\0\0\x80?"),
        raw_file({"b": entry([], (1, 5)) | {"more": {}}, "a": entry([1], (0, 1), "U8")}, b"12345"),
    ],
)
def test_what_the_reference_reader_accepts(contents):
    Path("in.safetensors").write_bytes(contents)
    convert("in.safetensors", "out.safetensors", "--to=fp32")
    assert_same(load("out.safetensors"), load("in.safetensors"))


def test_every_tensor_is_aligned():
    tensors = {"a.weight": normal(3, 8), "b": np.ones(3, "u1"), "c": normal(3), "d": np.arange(3)}
    convert(save_folder(tensors, {}), "out", "--to=int8")
    contents = Path("out/model.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", contents)[0]
    header = json.loads(contents[8:start])
    assert header["__metadata__"] == {"format": "pt"}
    assert all(
        (start + header[n]["data_offsets"][0]) % t.itemsize == 0 for n, t in load("out").items()
    )


def test_faults_of_a_folder():
    folder = save_folder(*llama(), shards=2)
    shard = folder / "model-00002-of-00002.safetensors"
    index = (folder / INDEX).read_text()

    def faults():
        return codes(convert("in", "out", "--to=fp8", status=1))

    (folder / "config.json").write_text('{"a": 1,}')
    assert faults() == ["json"]
    (folder / "config.json").write_text('{"a":' * 10**5)
    assert faults() == ["limit"]
    (folder / "config.json").unlink()
    assert faults() == ["data-missing"]
    (folder / INDEX).write_text(index.replace("lm_head", "other"))
    assert faults() == ["index"]
    outside = shard.rename("outside.safetensors").absolute()
    assert faults() == ["data-missing"]
    shard.write_bytes(LFS)
    assert faults() == ["lfs-pointer"]
    shard.unlink()
    shard.symlink_to(outside)
    assert faults() == ["data-outside"]
    for name in ("../outside.safetensors", str(outside)):
        (folder / INDEX).write_text(index.replace(shard.name, name))
        assert faults() == ["data-outside"]
    (folder / INDEX).unlink()
    assert faults() == ["data-missing"]
    assert not Path("out").exists()


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_hugging_face_cache(is_shared):
    convert(save_folder(*llama(), shards=2), "expected", "--to=fp8")
    snapshot, blobs = Path("hub/models--a--b/snapshots/1"), Path("hub/models--a--b/blobs")
    snapshot.mkdir(parents=True)
    blobs.mkdir()
    for n, file in enumerate(Path("in").iterdir()):
        (snapshot / file.name).symlink_to(f"../../blobs/{n}")
        if is_shared and file.suffix == ".safetensors":
            Path(f"hub/blobs/{n}").mkdir(parents=True)
            shutil.copy(file, f"hub/blobs/{n}/hash")
            (blobs / str(n)).symlink_to(f"../../blobs/{n}/hash")
        else:
            shutil.copy(file, blobs / str(n))
    convert(snapshot, "out", "--to=fp8")
    assert files_in("out") == files_in("expected")


def test_a_config_as_people_and_python_save_it():
    tensors, config = llama()
    config |= {"mine": {"é": ["NaN", 2**63, 1e-5, None]}, "time_step_limit": [0.0, float("inf")]}
    convert(save_folder(tensors, config, shards=2), "expected", "--to=fp8")
    assert config_of("expected").items() > config.items()
    for file in Path("in").glob("*.json"):
        text = json.dumps(json.loads(file.read_text()), indent="\t", ensure_ascii=False)
        file.write_text(text, "utf-8-sig", newline="\r\n")
    convert("in", "out/", "--to=fp8")
    assert files_in("out") == files_in("expected")


@pytest.mark.parametrize("fault", ["signal=KILL", "error=EIO"])
def test_a_kill_or_a_failure_at_any_step_leaves_one_model_or_the_other(fault):
    tensors = {f"layers.{n}.a.weight": normal(8, 32) for n in range(2)}
    add_files(save_folder(tensors, {}, shards=2), ["1_Pooling/config.json"])
    convert("in", "new", "--to=nvfp4")
    seen = []
    for call in ("mkdir", "ftruncate", "pwrite64", "fsync", "linkat", "renameat2", "unlinkat"):
        for number in range(1, 100):
            shutil.copytree("in", model := Path(f"{call}-{number}/model"))
            injection = f"inject={call}:{fault}:when={number}"
            strace = [need("strace"), "-o", "trace", "-e", call, "-e", injection]
            done = subprocess.run(
                [*strace, FEWBITS, "convert", model, model, "--to=nvfp4"], capture_output=True
            )
            is_new = files_in(model) == files_in("new")
            assert is_new or files_in(model) == files_in("in")
            seen.append("new" if is_new else "old")
            if fault == "error=EIO":
                assert (done.returncode == 0) == is_new
                assert is_new or os.listdir(model.parent) == ["model"]
            if done.returncode == 0 and "INJECTED" not in Path("trace").read_text():
                break
    assert seen.count("old") > 15 and seen.count("new") > 7


@pytest.mark.parametrize(("scheme", "most_reads"), [("fp8", 1), ("nvfp4", 2)])
def test_what_is_read_again_is_still_in_the_systems_cache(scheme, most_reads):
    size, count = 2**24, 16
    header = {
        f"layers.{n}.a.weight": entry([2048, 4096], (n * size, n * size + size), "BF16")
        for n in range(count)
    }
    path = save_folder({}, {}) / "model.safetensors"
    os.truncate(path, path.write_bytes(raw_file(header)) + count * size)
    strace = [need("strace"), "-o", "trace", "-s0", "-e", "pread64", "-P", path.absolute()]
    subprocess.run(
        [*strace, FEWBITS, "convert", "in", "out", f"--to={scheme}", "--threads=1", "--dry-run"],
        check=True,
    )
    furthest = total = 0
    for length, offset in re.findall(r"(\d+), (\d+)\) +=", Path("trace").read_text()):
        furthest, total = max(furthest, int(offset)), total + int(length)
        assert furthest - int(offset) <= 2**26
    assert total / (count * size) == pytest.approx(most_reads, rel=0.001)


def test_rows_that_end_inside_a_byte_are_refused():
    save_folder({}, {"quantization_config": {"quant_method": "fp8", "weight_block_size": [1, 32]}})
    header = {
        "a.weight": {"dtype": "F4", "shape": [2, 33], "data_offsets": [0, 33]},
        "a.weight_scale_inv": {"dtype": "U8", "shape": [2, 2], "data_offsets": [33, 37]},
    }
    Path("in/model.safetensors").write_bytes(raw_file(header, bytes(37)))
    assert codes(convert("in", "out", "--to=fp32", status=1)) == ["unsupported"]
