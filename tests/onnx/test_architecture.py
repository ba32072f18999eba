"""The graph on the architecture page fares as the page says."""

import re
from pathlib import Path

import numpy as np
from command import report
from support import convert, normal, operators_in, parse, save

PAGE = (Path(__file__).parents[2] / "docs/architecture.md").read_text()


def example():
    graph = re.search(r"```onnx\n(.*?)```", PAGE, re.S)[1]
    mask = np.float32([0, -1e9] * 32)
    return parse(graph, w1=normal(64, 64), w2=normal(64, 64, seed=1), mask=mask)


def test_through_compute():
    result = convert(example(), "fp16", "--compute")
    left = {node["op_type"]: node["reason"] for node in result["left_nodes"]}
    assert left == {"Add": "range", "Softmax": "range"}
    assert operators_in() == re.search(r"^x -> (.*) -> y$", PAGE, re.M)[1].split(" -> ")


def test_through_tune():
    np.savez("sample.npz", x=normal(32, 64, seed=2))
    flags = ["--to=fp16", "--inputs=sample.npz", "--rtol=0", "--atol=0.003"]
    result = report("tune", save(example()), "out.onnx", *flags)
    assert [node["name"] for node in result["converted_nodes"]] == ["y"]
    assert operators_in().count("Cast") == 2
