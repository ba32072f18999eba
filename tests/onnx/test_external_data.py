"""Reading and writing external data, and replacing models that have it."""

import os
import resource
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import codes, fewbits, report
from support import check_fully, convert, externalize, files_in, normal, passthrough, run, save

VALUES = normal(64, 64)
HALVED = VALUES.astype(np.float16).astype(np.float32)


def external_model(location, path="m/in.onnx", stored_at=None, before=b"", after=b"", **keys):
    model = passthrough(w=VALUES)
    data = externalize(model.graph.initializer[0], location, **keys)
    file = Path(stored_at or Path(path).parent / location)
    for needed in (file, Path(path)):
        needed.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(before + data + after)
    return save(model, path)


def assert_converts(path):
    result = convert(path, "fp16")
    check_fully()
    np.testing.assert_array_equal(run("out.onnx")[0], HALVED)
    return result


def references(path="out.onnx"):
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    return [
        {entry.key: entry.value for entry in t.external_data} for t in tensors if t.external_data
    ]


@pytest.mark.parametrize(
    ("location", "details"),
    [
        ("s/w.bin", {}),
        ("s/../w.bin", {}),
        ("./a..b", {}),
        ("#payload:0", {}),
        ("w.bin", {"offset": 3, "before": b"abc", "length": VALUES.nbytes}),
        ("w.bin", {"after": b"longer than the tensor"}),
        ("w.bin", {"checksum": "0" * 40}),
    ],
)
def test_layouts_that_onnx_runtime_reads(location, details):
    assert codes(assert_converts(external_model(location, **details))) == []


def test_an_unknown_key_is_dropped_with_a_warning():
    path = external_model("w.bin", basepath="/elsewhere")
    assert codes(assert_converts(path)) == ["data-key"]
    assert codes(report("check", path, "--target=onnxruntime", status=1)) == ["data-key"]


def test_links_within_the_folder():
    path = external_model("w.bin", stored_at="m/real.bin")
    os.symlink("real.bin", "m/w.bin")
    os.link("m/real.bin", "m/second.bin")
    os.symlink("m", "alias")
    assert_converts(path)
    assert_converts("alias/in.onnx")


def download_cache(data="blobs/22"):
    external_model("w.bin", "blobs/11", stored_at=data)
    Path("snapshots/main").mkdir(parents=True)
    os.symlink("../../blobs/11", "snapshots/main/model.onnx")
    os.symlink(f"../../{data}", "snapshots/main/w.bin")
    return "snapshots/main/model.onnx"


def test_a_download_cache():
    assert_converts(download_cache())


def test_converting_a_link_in_place_replaces_the_link_alone():
    path = download_cache()
    blobs = {blob: blob.read_bytes() for blob in Path("blobs").iterdir()}
    result = report("convert", path, path, "--to=fp16")
    assert not Path(path).is_symlink()
    assert {blob: blob.read_bytes() for blob in Path("blobs").iterdir()} == blobs
    assert result["left_behind"] == ["snapshots/main/w.bin"]
    np.testing.assert_array_equal(run(path)[0], HALVED)


@pytest.mark.parametrize(
    "way", ["climbing", "absolute", "link", "linked folder", "beside blobs", "below blobs"]
)
def test_data_outside_the_models_folder_is_refused(way):
    if way.endswith("blobs"):
        path = download_cache("private/22" if way == "beside blobs" else "blobs/private/22")
    else:
        location = {
            "climbing": "s/../../private/w.bin",
            "absolute": Path("private/w.bin").absolute(),
            "link": "w.bin",
            "linked folder": "sub/w.bin",
        }[way]
        path = external_model(location, stored_at="private/w.bin")
        os.symlink("../private/w.bin", "m/w.bin")
        os.symlink("../private", "m/sub")
    (finding,) = convert(path, "fp16", status=1)["findings"]
    assert "outside the model's folder" in finding["message"]
    assert not Path("out.onnx").exists()


@pytest.mark.parametrize(
    ("details", "code"),
    [
        ({"stored_at": "m/other.bin"}, "data-missing"),
        ({"offset": 1}, "data-short"),
        ({"offset": 2**64 - 1}, "data-short"),
        ({"offset": -1}, "data-reference"),
        ({"length": "many"}, "data-reference"),
        ({"length": 100}, "payload-size"),
    ],
)
def test_unusable_data_is_reported_with_its_tensor(details, code):
    (finding,) = convert(external_model("w.bin", **details), "fp16", status=1)["findings"]
    assert finding["code"] == code
    assert "'w'" in finding["message"]


@pytest.mark.parametrize("layout", ["single", "per-tensor"])
def test_written_data_is_aligned_and_safely_named(layout):
    names = ["../up", "/root", "a/b", "a_b", "A_B", "CON", ".", "重み", "x" * 500, "x" * 501]
    weights = {name: normal(1025 + n, seed=n) for n, name in enumerate(names)}
    Path("out").mkdir()
    save(passthrough(**weights))
    fewbits("convert", "in.onnx", "out/m.onnx", "--to=fp16", f"--external-data={layout}")

    check_fully("out/m.onnx")
    for got, want in zip(run("out/m.onnx"), weights.values(), strict=True):
        np.testing.assert_array_equal(got, want.astype(np.float16))
    written = references("out/m.onnx")
    assert [int(entry["length"]) for entry in written] == [2 * w.size for w in weights.values()]
    assert all(int(entry["offset"]) % 4096 == 0 for entry in written)
    locations = {entry["location"].lower() for entry in written}
    assert len(locations) == (1 if layout == "single" else len(names))
    assert sorted(os.listdir()) == ["in.onnx", "out"]


def test_auto_keeps_one_file_single_and_external_data_external():
    assert convert(passthrough(w=VALUES), "fp16")["data"] is None
    assert convert(external_model("w.bin"), "fp16")["data"] == "out.onnx.data"
    assert convert("m/in.onnx", "fp16", "--external-data=none")["data"] is None
    assert not Path("out.onnx.data").exists()


@pytest.mark.parametrize("layout", ["single", "per-tensor"])
@pytest.mark.parametrize("source", ["m/in.onnx", "out/m.onnx"])
def test_converting_again_to_one_path_does_not_grow_it(source, layout):
    Path("out").mkdir()
    flags = ["--to=fp16", f"--external-data={layout}"]
    fewbits("convert", external_model("w.bin"), "out/m.onnx", *flags)
    first = files_in("out")
    for _ in range(4):
        assert report("convert", source, "out/m.onnx", *flags)["left_behind"] == []
        assert len(files_in("out")) == len(first)
        np.testing.assert_array_equal(run("out/m.onnx")[0], HALVED)
    assert files_in("out") == first


def test_data_under_another_name_may_be_shared_so_it_is_left():
    path = external_model("weights.bin")
    assert "m/weights.bin" in fewbits("convert", path, path, "--to=fp16").stdout
    assert files_in("m") == ["in.onnx", "in.onnx.data", "weights.bin"]


@pytest.mark.parametrize("old_output_shares_it", [False, True])
def test_the_inputs_data_survives_even_under_the_outputs_name(old_output_shares_it):
    path = external_model("out.onnx.data", "in.onnx")
    if old_output_shares_it:
        Path("out.onnx").write_bytes(path.read_bytes())
    assert assert_converts(path)["data"] == "out.onnx.1.data"
    np.testing.assert_array_equal(run(path)[0], VALUES)


def test_the_output_may_not_be_the_inputs_data():
    path = external_model("out.onnx", "in.onnx")
    assert codes(convert(path, "fp16", status=1)) == ["output"]
    np.testing.assert_array_equal(run(path)[0], VALUES)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_model_that_the_output_links_to_stays_whole(link):
    kept = external_model("out.onnx.data", "kept.onnx")
    link(kept, "out.onnx")
    assert_converts(external_model("w.bin"))
    np.testing.assert_array_equal(run(kept)[0], VALUES)


def test_a_replaced_model_keeps_its_permissions():
    save(passthrough(w=VALUES), "out.onnx").chmod(0o640)
    assert_converts("out.onnx")
    assert Path("out.onnx").stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_replaced_model_keeps_its_owner():
    os.chown(save(passthrough(w=VALUES), "out.onnx"), 1234, 4321)
    data = convert("out.onnx", "fp16", "--external-data=single")["data"]
    assert {(s.st_uid, s.st_gid) for s in map(os.stat, ["out.onnx", data])} == {(1234, 4321)}


def test_a_write_protected_model_is_not_replaced():
    model = passthrough(w=VALUES)
    save(model, "out.onnx").chmod(0o444)
    assert codes(convert("out.onnx", "fp16", status=1)) == ["output"]
    assert onnx.load("out.onnx") == model


@pytest.mark.parametrize("copy", [None, "backup.onnx", "out.onnx~"])
def test_data_is_deleted_only_if_no_model_in_the_folder_needs_it(copy):
    path = external_model("out.onnx.data", "out.onnx")
    if copy:
        Path(copy).write_bytes(path.read_bytes())
    result = convert(path, "fp16")
    assert result["left_behind" if copy else "deleted"] == ["./out.onnx.data"]
    assert Path("out.onnx.data").exists() == bool(copy)
    assert "Deleted" in fewbits("convert", path, path, "--to=fp8").stdout


def test_data_that_a_model_in_a_folder_above_needs_is_kept():
    above = external_model("a/b/m.onnx.data", "above.onnx")
    path = external_model("m.onnx.data", "a/b/m.onnx")
    assert report("convert", path, path, "--to=fp16")["left_behind"] == ["a/b/m.onnx.data"]
    np.testing.assert_array_equal(run(above)[0], VALUES)


def test_a_page_does_not_take_the_place_of_a_model():
    other = save(passthrough(w=VALUES), "other.onnx")
    result = report("inspect", external_model("w.bin"), "--report", other, status=1)
    assert codes(result) == ["output"]
    np.testing.assert_array_equal(run(other)[0], VALUES)


def test_the_name_of_the_data_has_no_two_dots_in_a_row():
    fewbits("convert", external_model("w.bin"), "a..onnx", "--to=fp16")
    check_fully("a..onnx")


def test_a_file_per_tensor_needs_few_descriptors():
    weights = {f"w{n}": normal(1024, seed=n) for n in range(200)}
    onnx.save(
        passthrough(**weights), "in.onnx", save_as_external_data=True, all_tensors_to_one_file=False
    )
    fewbits(
        *["convert", "in.onnx", "out.onnx", "--to=fp16", "--external-data=per-tensor"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24)),
    )
    np.testing.assert_array_equal(run("out.onnx"), np.float16(list(weights.values())))
