"""The command reads what people type, and notices when its result goes nowhere."""

import os
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import pytest
from command import FEWBITS, codes, fewbits, report
from support import convert, normal, parse, save


@pytest.fixture(autouse=True)
def model(in_scratch_folder):
    graph = "g (float[n, 64] x) => (float[n, 64] y) { h = MatMul(x, w0)  y = MatMul(h, w1) }"
    save(parse(graph, w0=normal(64, 64), w1=normal(64, 64, seed=1)))


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("half F16 fp16", "float16"),
        ("e4m3 fp8-e4m3 float8e4m3fn F8_E4M3 float8", "float8_e4m3fn"),
        ("e5m2 fp8_e5m2", "float8_e5m2"),
        ("e4m3fnuz", "float8_e4m3fnuz"),
        ("fp32 f32 float", "float32"),
    ],
)
def test_the_names_of_a_type(words, name):
    assert {convert("in.onnx", word)["to"] for word in words.split()} == {name}


@pytest.mark.parametrize("shape", ["x:3,64", "x=[3, 64]", "x=(3,64,)", "x:3x64", "n:3"])
def test_the_spellings_of_a_shape(shape):
    assert report("compare", "in.onnx", "in.onnx", "--shape", shape)["outputs"][0]["count"] == 192


@pytest.mark.parametrize(
    "words",
    [
        "compare --atol=0,001",
        "compare --rtol=1_0",
        "compare --atol=nan",
        "tune --to=fp16 --time-limit=1,5",
        "edit --opset=1,9",
    ],
)
def test_a_number_with_a_mark_in_it_is_refused(words):
    command, *flags = words.split()
    assert codes(report(command, "in.onnx", "in.onnx", *flags, status=2)) == ["usage"]


def test_a_glob_in_brackets_is_no_list():
    result = convert("in.onnx", "fp16", "--keep", "[vw][0,]")
    assert [weight["name"] for weight in result["left"]] == ["w0"]
    (finding,) = convert("in.onnx", "fp16", "--keep", "[z]", status=1)["findings"]
    assert "'[z]'" in finding["message"]


def test_a_sample_from_torch_is_called_that():
    with zipfile.ZipFile("x.pt", "w") as archive:
        archive.writestr("x/data.pkl", b"\x80\x02.")
    assert "PyTorch" in fewbits("compare", "in.onnx", "in.onnx", "--inputs=x.pt", status=1).stderr


def test_a_result_that_cannot_be_printed_is_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run([FEWBITS, "inspect", "in.onnx"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert b"stdout" in done.stderr


def test_a_page_is_written_though_the_reader_has_gone():
    weights = {f"w{number}": normal(4) for number in range(300)}
    save(parse(f"g () => (float[4] y) {{ y = Sum({', '.join(weights)}) }}", **weights))
    reader, writer = os.pipe()
    os.close(reader)
    command = [FEWBITS, "inspect", "in.onnx", "--weights", "--report=r.html"]
    assert subprocess.run(command, stdout=writer).returncode == -signal.SIGPIPE
    os.close(writer)
    assert Path("r.html").exists()


def test_a_second_ctrl_c_ends_a_load_that_cannot_be_stopped():
    # The runtime's loader waits for ever on a library that is a pipe.
    os.mkfifo("runtime.so")
    command = [FEWBITS, "compare", "in.onnx", "in.onnx", "--runtime=./runtime.so"]
    with subprocess.Popen(command) as process, open("runtime.so", "w"):
        for _ in range(2):
            assert process.poll() is None
            process.send_signal(signal.SIGINT)
            time.sleep(0.1)
        assert process.wait(60) == -signal.SIGINT
