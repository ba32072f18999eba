"""`--report`, as headless Chromium shows it."""

from pathlib import Path

import numpy as np
import pytest
from browser import browse
from command import fewbits, report
from support import convert, externalize, files_in, normal, parse, passthrough, save

HOSTILE = "<img src=x onerror=alert(1)></table></script><!--'\"&amp;重み"


def layer(first="w"):
    model = parse(
        """g (float[2, 64] x) => (float[2, 48] y) {
            [dense] h = MatMul(x, w)  [exp] e = Relu(h)  [last] y = MatMul(e, v) }""",
        v=normal(48, 48),
        w=normal(64, 48),
    )
    model.graph.initializer[1].name = model.graph.node[0].input[1] = first
    return model


def test_a_conversion_shows_sizes_errors_and_what_stayed():
    result = convert(layer(), "fp16", "--compute", "--keep=last", "--report=report.html")
    figures, tensors, nodes, bars = browse(
        'return [texts("dd"), rows("Tensor"), rows("Node"), texts(".ranking")]'
    )
    assert figures[0] == f"{result['input_bytes'] / 1000:.3g} kB"
    assert figures[1].startswith(f"{result['output_bytes'] / 1000:.3g} kB")
    error = f"{100 * result['converted'][0]['relative_error']:.3g}%"
    assert [(row[0], row[5]) for row in tensors] == [("dense w", error), ("last v", "")]
    assert "you asked" in tensors[1][7]
    assert [row[:3] for row in nodes if row[0] == "last"] == [["last", "MatMul", "kept"]]
    assert bars == []


def test_integer_weights_that_save_no_memory_are_marked():
    model = parse(
        """g (float[2, 64] x) => (float[48, 2] y) {
            [dense] h = MatMul(x, w)  turned = Transpose(h)  [last] y = MatMul(v, turned) }""",
        v=normal(48, 48),
        w=normal(64, 48),
    )
    convert(model, "int4", "--report=report.html")
    tensors = {row[0]: " ".join(row) for row in browse('return rows("Tensor")')}
    assert "int4" in tensors["dense w"] and "dequantised on loading" not in tensors["dense w"]
    assert "int8" in tensors["last v"] and "dequantised on loading" in tensors["last v"]


def test_the_worst_weight_comes_first_and_is_drawn_under_its_real_scales():
    # Each column of `even` has one size, which its scale takes away. The rows of `lossy` do not.
    sizes = np.float32(2.0 ** -np.arange(32))
    model = parse(
        """g (float[2, 32] x) => (float[2, 32] y) {
            [one] a = MatMul(x, even)  [two] b = MatMul(a, plain)
            turned = Transpose(lossy)  [three] y = MatMul(b, turned) }""",
        even=np.tile(sizes, (32, 1)),
        plain=np.float32(np.linspace(0.99, 1, 1024).reshape(32, 32)),
        lossy=normal(32, 32) * sizes,
    )
    convert(model, "fp8", "--report=report.html")
    names, ranked, widths = browse(
        """unfold();
        return [rows("Tensor").map(row => row[0]), texts(".ranking span:nth-child(odd)"),
            [...document.querySelectorAll(".magnitudes path")].map(bars => bars.getBBox().width)]"""
    )
    assert names == ["three lossy", "two plain", "one even"]
    assert [label.split(", whose type")[0] for label in ranked] == ["three (lossy)"]
    assert widths[0] > 60 and widths[2] == 3


def test_magnitudes_are_drawn_where_they_lie_in_the_types_range():
    powers = {"tiny": -30, "subnormal": -20, "plain": 0, "huge": 17}
    weights = {name: np.full((32, 32), 2.0**power, np.float32) for name, power in powers.items()}
    convert(passthrough(**weights), "fp16", "--report=report.html")
    places = browse(
        """unfold();
        return [...document.querySelectorAll(".magnitudes")].map(svg => {
            const x = 100 * (svg.firstChild.getBBox().x + 1) / svg.getBoundingClientRect().width;
            const edge = name => parseFloat(getComputedStyle(svg).getPropertyValue(name));
            return ["--least", "--first", "--most"].filter(name => edge(name) < x).length; })"""
    )
    assert places == [0, 3, 1, 2]  # the two that would be damaged come first


def test_5000_tensors_can_be_sorted_filtered_and_all_shown():
    weights = {f"w{number}": np.full(4, number + 1, np.float32) for number in range(5000)}
    fewbits("inspect", save(passthrough(**weights)), "--report=report.html")
    seen = browse(
        """unfold();
        const box = table("Tensor"), names = () => texts("td small");
        const seen = { first: names().length };
        sort("Tensor", 4);  seen.highest = names()[0];
        sort("Tensor", 4);  seen.lowest = names()[0];
        sort("Tensor", 0);  seen.byName = names().slice(9, 11);
        const filter = box.querySelector("input"), more = box.querySelector(".more");
        const type = words => { filter.value = words; filter.dispatchEvent(new Event("input")); };
        type("W4321");  seen.found = names();  type("");
        while (!more.hidden) more.click();
        seen.all = box.querySelectorAll("tbody tr:not([hidden])").length;
        const choice = document.querySelector("select"), most = () =>
            getComputedStyle(box).getPropertyValue("--most"), before = most();
        choice.selectedIndex = 2;  choice.dispatchEvent(new Event("change"));
        seen.narrower = parseFloat(most()) < parseFloat(before);
        return seen"""
    )
    assert seen == {
        "first": 200,
        "highest": "w4999",
        "lowest": "w0",
        "byName": ["w9", "w10"],
        "found": ["w4321"],
        "all": 5000,
        "narrower": True,
    }


def test_a_comparison_shows_where_the_error_starts_even_when_it_fails():
    convert(layer(), "fp8", "--keep=v")
    result = report("compare", "in.onnx", "out.onnx", "--report=report.html", status=1)
    outputs, bad, bars, steps = browse(
        'return [rows("Output"), texts("rect.bad"), texts("rect"), rows("Step")]'
    )
    assert outputs[0][3] == f"{result['outputs'][0]['lowest_cosine']:.7f}"
    assert [bar.split(":")[0] for bar in bars] == ["MatMul dense", "Relu exp", "MatMul last"]
    assert not any(entry["within"] for entry in result["inside"])
    assert (bad, steps[0][1]) == (bars[:1], "dense")


@pytest.mark.parametrize(
    "command",
    [
        "inspect",
        "convert out.onnx --to=fp16 --compute --keep-op=Relu --keep=<img*",
        "compare <i>.onnx",
    ],
)
def test_names_stay_text_and_nothing_is_loaded(command):
    model = layer(HOSTILE)
    model.graph.node[1].name = HOSTILE
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = HOSTILE
    name, *rest = command.split()
    fewbits(name, save(model, "<i>.onnx"), *rest, "--report=report.html")
    cells, strays, title = browse(
        'return [texts("td, small"), texts("img, b, i, [src], [href]"), texts("h1")[0]]'
    )
    assert HOSTILE in [cell.strip() for cell in cells]
    assert strays == []
    assert "<i>.onnx" in title


@pytest.mark.parametrize(
    ("page", "status"), [("in.onnx", 2), ("./out.onnx", 2), ("w.bin", 1), ("absent/r.html", 1)]
)
def test_a_page_that_cannot_be_written_stops_the_work_before_it_starts(page, status):
    model = layer()
    Path("w.bin").write_bytes(externalize(model.graph.initializer[0], "w.bin"))
    convert(model, "fp16", "--report", page, status=status)
    assert files_in() == ["in.onnx", "w.bin"]
