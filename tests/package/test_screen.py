"""What the command prints, and the page that it writes, start with the verdict and fit a screen."""

import re
from pathlib import Path

import pytest
from browser import browse
from command import fewbits
from gguf_files import save_gguf
from safetensors.numpy import save_file
from support import normal, parse, save

LINES, COLUMNS, PIXELS = 30, 120, 720
# Only the layers' numbers fold, so these are many kinds of tensor.
NAMES = [f"layers.{layer}.part_{part}_proj" for layer in range(3) for part in range(30)]
TENSORS = {f"model.{name}.weight": normal(32, 64, seed=seed) for seed, name in enumerate(NAMES)}
TENSORS |= {f"model.{name}.bias": normal(32) for name in NAMES}
ODD_ONE = TENSORS[f"model.{NAMES[7]}.weight"]
ODD_ONE *= abs(ODD_ONE) ** 1.25  # Its outliers make it stand out.


def write_model(container):
    if container == "in":
        Path("in").mkdir()
        Path("in/config.json").write_text('{"model_type": "llama"}')
        save_file(TENSORS, "in/model.safetensors")
    elif container == "in.gguf":
        settings = [f"llama.setting_{number}" for number in range(99)]
        save_gguf(container, TENSORS, keys=lambda w: [w.add_uint32(key, 1) for key in settings])
    else:
        numbers = range(len(NAMES))
        inputs = ", ".join(f"float[1, 32] x{n}" for n in numbers)
        outputs = ", ".join(f"float[1, 64] y{n}" for n in numbers)
        nodes = " ".join(f"y{n} = MatMul(x{n}, w{n})" for n in numbers)
        weights = {f"w{n}": TENSORS[f"model.{NAMES[n]}.weight"] for n in numbers}
        save(parse(f"g ({inputs}) => ({outputs}) {{ {nodes} }}", **weights))


def assert_fits(*arguments, printed, shown=None):
    done = fewbits(*arguments, *["--report=report.html"] * bool(shown))
    lines = (done.stdout + done.stderr).splitlines()
    assert re.match(printed, lines[0])
    assert len(lines) <= LINES and max(map(len, lines)) <= COLUMNS, lines
    if shown:
        first, height = browse(
            'return [texts("body > :first-child")[0], document.body.scrollHeight]'
        )
        assert re.match(shown, first) and height <= PIXELS


@pytest.mark.parametrize("container", ["in", "in.gguf", "in.onnx"])
def test_each_command(container):
    write_model(container)
    out = container.replace("in", "out")
    errors = r"Converted 90 of \d+ tensors, with a relative RMS error of 8\.\d+% at the median"
    assert_fits(
        "convert", container, out, "--to=int4", printed=rf"Wrote {out}\b.* -> ", shown=errors
    )
    assert len(browse('return texts(".ranking i")')) == 1
    values = r"\d+ parameters in \d+ tensors, at \d\.\d+ bits per weight"
    assert_fits("inspect", out, printed=f"{out}: {values}", shown=values)
    assert_fits("check", out, printed=f"{out}: OK")
    assert_fits("export", container, "out.hpp", printed="Wrote out.hpp")


def test_a_coarser_type_in_a_mix_does_not_stand_out():
    write_model("in.gguf")
    flags = [
        "--to=q8_0",
        "--rule=*.1.*.weight=q4_0",
        f"--keep=*{NAMES[7]}*",
        "--report=report.html",
    ]
    fewbits("convert", "in.gguf", "out.gguf", *flags)
    assert browse('return texts(".ranking")') == []
