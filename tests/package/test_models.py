"""The functions on models do what the command does."""

import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import fewbits
import ml_dtypes
import numpy as np
import onnx
import onnxruntime as ort
import pytest
from command import fewbits as run_command
from command import report as json_of
from fewbits._flags import KEYWORDS
from safetensors.numpy import load_file, save_file
from support import normal, parse, run

pytestmark = pytest.mark.filterwarnings("ignore::fewbits.ModelWarning")


@pytest.fixture(autouse=True)
def nothing_is_left_behind(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("scratch-é")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield
    assert list(folder.iterdir()) == []
    with pytest.raises(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)


@pytest.mark.parametrize("command", KEYWORDS)
def test_the_keywords_are_the_flags(command):
    help_text = run_command(command, "--help").stdout
    flags = re.findall(r"^ {1,10}(?:-\w, *)?--([a-z0-9-]+)", help_text, re.M)
    keywords = {flag.replace("-", "_") for flag in flags} - {"help", "json", "inputs"}
    assert keywords == set(KEYWORDS[command]) - {"progress"}


def test_convert_gives_the_commands_file_json_and_text(digits):
    flags = ["--to=fp16", "--compute", "--convert-io", "--keep=*2*", "--keep=*3*"]
    expected = json_of("convert", digits, "out.onnx", *flags)
    text = run_command("convert", digits, "out.onnx", *flags).stdout
    written = Path("out.onnx").read_bytes()
    options = {"to": np.float16, "compute": True, "convert_io": True, "keep": ["*2*", "*3*"]}

    report = fewbits.convert(digits, Path("out.onnx"), **options)
    assert report == expected
    assert report.converted[0].name == expected["converted"][0]["name"]
    assert str(report) == text.strip()
    assert pickle.loads(pickle.dumps(report)) == report
    assert Path("out.onnx").read_bytes() == written

    original = onnx.load(digits)
    model, report = fewbits.convert_model(original, **options)
    assert model == onnx.load("out.onnx")
    assert original == onnx.load(digits)
    assert tempfile.gettempdir() not in f"{report} {report!r}"


def test_findings_speak_of_keywords_and_point_to_the_caller(digits, feeds):
    with pytest.raises(fewbits.Error, match="`keep` '-x' matches no"):
        fewbits.convert(digits, "out.onnx", to="fp16", keep="-x")
    with pytest.warns(fewbits.ModelWarning, match="no input 'label'") as caught:
        fewbits.compare(digits, digits, {**feeds, "label": np.int64(3)})
    assert caught[0].filename == __file__


def test_a_checkpoint():
    w = normal(64, 128)
    save_file({"layer.weight": w}, "-in.safetensors")
    fewbits.convert("-in.safetensors", "small.safetensors", to="nvfp4", layout="compressed-tensors")
    assert fewbits.check("small.safetensors")
    fewbits.convert("small.safetensors", "back.safetensors", to="fp32")
    error = np.linalg.norm(load_file("back.safetensors")["layer.weight"] - w) / np.linalg.norm(w)
    assert 0.05 < error < 0.1


def test_inspect_export_edit_and_recipes(digits, feeds):
    summary = fewbits.inspect(digits, weights=True, to=["fp16", ml_dtypes.float8_e5m2])
    assert list(summary.weights[0].effects) == ["float16", "float8_e5m2"]
    fewbits.export(onnx.load(digits), "w.hpp", to="int4", namespace="mine")
    assert "namespace mine" in Path("w.hpp").read_text()
    model, _ = fewbits.edit_model(digits, rename={summary.inputs[0].name: "x y"}, batch=5)
    assert fewbits.inspect(model).inputs[0].name == "x y"
    assert fewbits.inspect(model).inputs[0].shape[0] == 5
    tuned, _ = fewbits.tune_model(digits, feeds, to="fp16", min_top1=1, save_recipe="r.json")
    assert fewbits.convert_model(digits, recipe="r.json")[0] == tuned


def test_faults_raise_but_verdicts_are_returned(digits, feeds):
    Path("cut\x1b.onnx").write_bytes(digits.read_bytes()[:1000])
    with pytest.raises(fewbits.Error, match=r"^cut\\x1b.onnx: ") as caught:
        fewbits.convert("cut\x1b.onnx", "out.onnx", to="fp16")
    assert pickle.loads(pickle.dumps(caught.value)).findings[0].code == "truncated"
    verdict = fewbits.check("cut\x1b.onnx")
    assert not verdict and verdict.findings[0].code == "truncated"
    small, _ = fewbits.convert_model(digits, to="int4")
    assert not fewbits.compare(digits, small, feeds)
    assert fewbits.compare(digits, small, [feeds, feeds], min_top1=0.9).outputs[0].top1 >= 0.9
    with pytest.raises(fewbits.Error) as caught:
        fewbits.tune(digits, "out.onnx", feeds, to="fp16", rtol=0, atol=0)
    assert caught.value.findings[0].code == "tolerance"
    assert not Path("out.onnx").exists()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({}, ValueError, "`to` is required"),
        ({"to": "fp7"}, ValueError, "fp7 is not one of"),
        ({"to": "W4A16"}, ValueError, "W4A16 is int4"),
        ({"to": "fp8", "min_elements": -1}, ValueError, "`min_elements`"),
        ({"to": "fp8", "keep_ops": "Add"}, TypeError, "no keyword 'keep_ops'.*keep_op,"),
        ({"to": "fp8", "keep": True}, TypeError, "keep takes a value"),
        ({"to": "fp8", "dry_run": True}, ValueError, "no model"),
        ({"model": b"bytes", "to": "fp8"}, TypeError, "not bytes"),
    ],
)
def test_wrong_usage(digits, options, error, words):
    with pytest.raises(error, match=words):
        fewbits.convert_model(**{"model": digits} | options)


def test_run_takes_samples_in_every_form():
    model = parse("g (float[n] file) => (float[n] y, float[n] z) { y = Neg(file) z = Abs(file) }")
    x = np.float32([1, -2, 3])
    np.save("saved.npy", x)
    for inputs in ({"file": x}, x, "saved.npy", [{"file": x.astype(ml_dtypes.bfloat16)}]):
        outputs = fewbits.run(model, inputs)
        assert {name: list(y) for name, y in outputs.items()} == {"y": [-1, 2, -3], "z": [1, 2, 3]}
    assert outputs[1] is outputs["z"]
    assert outputs.report.runtime == ort.__version__
    outputs = fewbits.run(model, ({"file": x * n} for n in (1, 2)), output="z", save="z.npz")
    assert list(outputs) == np.load("z.npz").files == ["0/z", "1/z"]
    assert fewbits.run(model, shape={"n": 7})["y"].shape == (7,)
    with pytest.raises(fewbits.Error, match=r"^0\.npz: .*'file'"):
        fewbits.run(model, {"x": x, "w": x})
    with pytest.raises(ValueError, match="no sample"):
        fewbits.run(model, [])


def test_text_inputs():
    model = parse("g (string[2] s) => (float[2] y) { y = Cast<to = 1>(s) }")
    assert list(fewbits.run(model, {"s": np.array(["1.5", "2"], object)})["y"]) == [1.5, 2]


def test_validate_decides(digits, feeds):
    (original,) = run(digits, feeds)

    def within(limit):
        def validate(expected, outputs):
            np.testing.assert_allclose(expected[0], original, atol=1e-5)
            return all(abs(outputs[name] - expected[name]).max() < limit for name in expected)

        return fewbits.tune_model(digits, feeds, validate, to="bf16")

    loose, everything = within(1)
    error = abs(fewbits.run(loose, feeds)[0] - original).max()
    tight, some = within(0.7 * error)
    assert len(some.converted_nodes) < len(everything.converted_nodes)
    assert abs(fewbits.run(tight, feeds)[0] - original).max() < 0.7 * error


def test_criteria_hold_beside_a_validation(digits, feeds):
    def accept(*_):
        return True

    loose, _ = fewbits.tune_model(digits, feeds, accept, to="bf16")
    limit = 0.8 * fewbits.compare(digits, loose, feeds).outputs[0].relative_error
    tight, report = fewbits.tune_model(digits, feeds, accept, to="bf16", max_rms=limit)
    assert fewbits.compare(digits, tight, feeds, max_rms=limit)
    assert "The validation holds too." in report.notes
    with pytest.raises(fewbits.Error, match="pass the validation and meet"):
        fewbits.tune_model(digits, feeds, lambda *_: False, to="bf16", max_rms=1)


def test_a_validation_is_not_asked_about_nothing_but_nan(digits, feeds):
    broken = {name: x * np.nan for name, x in feeds.items()}
    with pytest.raises(fewbits.Error, match="not tested"):
        fewbits.tune_model(digits, broken, lambda *_: pytest.fail("asked"), to="fp16")


@pytest.mark.parametrize("callback", ["validate", "progress"])
@pytest.mark.parametrize("raised", [ZeroDivisionError("mine"), KeyboardInterrupt()])
def test_an_exception_in_a_callback_comes_out_as_itself(digits, feeds, callback, raised):
    def fail(*_):
        raise raised

    with pytest.raises(type(raised)) as caught:
        fewbits.tune(digits, "out.onnx", feeds, to="fp16", **{callback: fail})
    assert caught.value is raised
    assert os.listdir() == []


def test_progress_is_reported(digits):
    seen = []
    fewbits.convert(digits, "out.onnx", to="fp8", progress=seen.append)
    assert str(seen[-1]) == "writing 100%"


ENDLESS = """g (float[1] x) => (float[1] y) {
  count = Constant<value = int64 {1000000000000}>()  go = Constant<value = bool {1}>()
  y = Loop(count, go, x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) {
    d = Identity(c)  w = Sin(v) }> }"""


def test_ctrl_c_stops_a_run_that_would_not_end():
    def interrupt(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    with pytest.raises(KeyboardInterrupt):
        fewbits.run(parse(ENDLESS), save="out.npz")
    signal.signal(signal.SIGALRM, previous)
    assert os.listdir() == []


def test_a_list_may_be_longer_than_a_command_line(digits, feeds):
    np.savez("sample.npz", pixels=feeds["pixels"][:1])
    Path("d").mkdir()
    path = "d/../" * 750 + "sample.npz"
    count = min(os.sysconf("SC_ARG_MAX"), 6 << 20) // len(path) + 1
    assert len(fewbits.compare(digits, digits, [path] * count).samples) == count


def test_a_name_reaches_the_command_whole(digits):
    name = "line\n" + "é" * 100_000  # Linux takes no argument above 128 KiB.
    output = onnx.load(digits).graph.output[0].name
    model, _ = fewbits.edit_model(digits, rename={output: name})
    assert model.graph.output[0].name == name
    with pytest.raises(ValueError, match="null"):
        fewbits.edit_model(digits, rename={output: "a\0--prune"})


def test_a_missing_runtime_is_explained(digits):
    with pytest.raises(fewbits.Error, match="onnxruntime package"):
        fewbits.run(digits, runtime="absent.so")


def test_the_package_is_the_command_too(digits):
    command = [sys.executable, "-m", "fewbits", "run", digits, "--save=out.npz", "--json"]
    assert f'"runtime": "{ort.__version__}"' in subprocess.check_output(command, text=True)
