"""A name in a request that matches nothing is an error, and one that matches is not."""

import numpy as np
import pytest
from command import codes, report
from support import convert, files_in, normal, parse, save, wide_nodes

MODEL = parse(
    """g (float[1, 64] x, int64[1] ids) => (float[1, 64] y) {
        [first] h = MatMul(x, w)  [pick] r = Gather(h, ids)  [call] y = local.F(r, w) }
    <domain: "local", opset_import: ["": 17]> F (a, b) => (c) { [inner] c = MatMul(a, b) }""",
    domains=', "local": 1',
    w=normal(64, 64),
)


@pytest.mark.parametrize(
    "words",
    [
        "fp16 --keep=firs",
        "fp8 --keep=first --keep=absent*",
        "int8 --keep-op=matmul",
        "int4 --narrow=absent",
        "fp16 --convert-io=h",
        "fp16 --convert-io=ids",
        "fp16 --compute --convert-io=z",
        "fp16 --compute --narrow=w",
        "fp16 --compute --keep-compute=w",
        "fp16 --compute --keep-compute=call",
        "fp32 --keep=absent",
        "fp32 --convert-io=z",
        "fp32 --compute --narrow=first",
        "fp32 --compute --keep-compute=absent",
    ],
)
def test_convert_writes_nothing(words):
    [found] = convert(MODEL, *words.split(), status=1)["findings"]
    flag, name = words.split()[-1].split("=")
    assert found["code"] == "unmatched"
    assert found["message"].startswith(f"{flag} '{name}' matches no")
    assert files_in() == ["in.onnx"]


@pytest.mark.parametrize("flag", ["--keep=absent", "--keep-op=Conv", "--convert-io=ids"])
def test_tune_refuses_before_it_runs_anything(flag):
    words = ["tune", save(MODEL), "out.onnx", "--to=fp16", "--runtime=./absent.so", flag]
    assert codes(report(*words, status=1)) == ["unmatched"]


def test_a_node_of_a_function_goes_by_its_own_name_and_by_the_one_in_the_report():
    for flag in ("--keep=inner", "--keep=call/inner", "--keep-compute=call/inner", "--keep-op=F"):
        assert wide_nodes(convert(MODEL, "fp16", "--compute", flag))["call/inner"] == "kept"
    assert convert(MODEL, "int8", "--keep=call/inner")["converted"] == []


def test_convert_io_suits_ports_that_have_the_type_already_and_alone_names_nothing():
    assert convert(MODEL, "fp32", "--convert-io=x")["converted_io"] == []
    labels = parse("g (int64[2] x) => (int64[2] y) { y = Add(x, one) }", one=np.int64(1))
    assert codes(convert(labels, "fp16", "--compute", "--convert-io")) == []
