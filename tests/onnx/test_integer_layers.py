"""The layers of integers that `export` writes, against ONNX Runtime on the model itself."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from command import codes, report
from headers import run_freestanding
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static
from support import layer_of, normal, parse, run, save

f32 = np.float32
PROGRAM = """#include "model.hpp"
void put(float value);
float get();
template <class Y> void apply(const fewbits::linalg::integer_layer<Y>& layer, std::size_t count) {
  for (std::size_t n = 0; n != count; ++n) {
    std::int8_t x[512];
    Y y[512];
    for (std::size_t i = 0; i != layer.columns(); ++i) {
      const long steps = __builtin_lrintf(get() / layer.input.scale) + layer.input.zero_point;
      x[i] = static_cast<std::int8_t>(steps < -128 ? -128 : steps > 127 ? 127 : steps);
    }
    fewbits::linalg::matvec(layer, x, y);
    for (std::size_t i = 0; i != layer.rows(); ++i) {
      put(float(y[i] - layer.output.zero_point) * layer.output.scale);
    }
  }
  put(layer.output.scale);
}
void apply_all() { apply(model::%s, %d); }
"""
START = """#include <cstdio>
static std::FILE* const inputs = std::fopen("x.bin", "rb");
void put(float value) { std::fwrite(&value, sizeof value, 1, stdout); }
float get() { float value; return std::fread(&value, sizeof value, 1, inputs) ? value : 0; }
void apply_all();
int main() { apply_all(); }
"""


def check(model, x, rows_of_x=None, rows_of_y=lambda y: y):
    """The model is one layer, and the header's results are its own to a step. Gives the step."""
    result = report("export", model, "model.hpp")
    assert "no-integer-layer" not in codes(result)
    (layer,) = result["layers"]
    rows = x if rows_of_x is None else rows_of_x
    f32(rows).tofile("x.bin")
    found = np.frombuffer(run_freestanding(PROGRAM % (layer["symbol"], len(rows)), START), f32)
    expected = rows_of_y(run(model, {"x": x}, optimise=False)[0]).ravel()
    steps = np.abs(found[:-1] - expected) / found[-1]
    assert len(np.unique(expected)) > 20
    assert steps.max() < 1.01
    if "<::std::int8_t> " + layer["symbol"] in Path("model.hpp").read_text():
        assert np.mean(steps > 0.01) < 0.01
    return found[-1]


def quantized(model, x, **settings):
    class Samples:
        batches = iter([{"x": x}])

        def get_next(self):
            return next(self.batches, None)

    quantize_static(save(model), "static.onnx", Samples(), **settings)
    return "static.onnx"


UNSIGNED = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
SETTINGS = [
    {},
    {"per_channel": True, "extra_options": {"ActivationSymmetric": True}},
    UNSIGNED | {"per_channel": True},
    UNSIGNED | {"quant_format": QuantFormat.QOperator},
    {"extra_options": {"AddQDQPairToWeight": True, "QuantizeBias": False}},
]


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize(
    "body",
    ["s = Gemm(x, w, b)  y = Relu(s)", "p = MatMul(x, w)  s = Add(b, p)  y = Clip(s, low, high)"],
)
def test_what_onnx_runtime_quantises(body, settings):
    constants = {"w": layer_of(41, 23) + f32(0.03), "b": normal(23), "low": f32(0), "high": f32(2)}
    model = parse(f"g (float[N, 41] x) => (float[N, 23] y) {{ {body} }}", 17, 8, **constants)
    x = normal(50, 41) + f32(0.5)
    check(quantized(model, x, **settings), x)


@pytest.mark.parametrize("settings", SETTINGS[1:4])
def test_a_convolution_takes_its_patches(settings):
    graph = "g (float[1, 3, 9, 9] x) => (float[1, 7, 7, 7] y) { c = Conv(x, w, b)  y = Relu(c) }"
    model = parse(graph, 17, 8, w=normal(7, 3, 3, 3), b=normal(7))
    x = normal(1, 3, 9, 9)
    patches = np.lib.stride_tricks.sliding_window_view(x[0], (3, 3, 3)).reshape(49, 27)
    check(quantized(model, x, **settings), x, patches, lambda y: y.reshape(7, 49).T)


def by_hand(body, **more):
    """`body` goes from the restored input a and weight v to y."""
    graph = f"""g (float[N, 40] x) => (float[?, ?] y) {{
        i = QuantizeLinear(x, step, zero)  a = DequantizeLinear(i, step, zero)
        v = DequantizeLinear<axis=1>(w, scales)  {body} }}"""
    constants = {"step": f32(0.03), "zero": np.uint8(100), "b": normal(24), "out": f32(0.04)}
    constants |= {"w": np.int8(normal(40, 24).clip(-3, 3) * 40)}
    constants |= {"scales": f32(np.linspace(0.002, 0.006, 24))}
    return save(parse(graph, 21, 10, **constants | more))


ROUNDED = "q = QuantizeLinear(s, out, zero)  y = DequantizeLinear(q, out, zero)"
X = normal(60, 40)


@pytest.mark.parametrize(
    "body",
    [
        f"s = Gemm<alpha=0.5, beta=-2.0>(a, v, b)  {ROUNDED}",
        f"p = MatMul(a, v)  n = BatchNormalization(p, b, b, b, sizes)  s = Relu(n)  {ROUNDED}",
        f"p = MatMul(a, v)  m = Mul(p, b)  n = Add(m, step)  s = Flatten(n)  {ROUNDED}",
        "y = Gemm(a, v, b)",
        "p = MatMul(a, v)  r = QuantizeLinear(p, out, zero)  d = DequantizeLinear(r, out, zero)"
        "y = Add(d, b)",
    ],
)
def test_arithmetic_after_the_product(body):
    assert check(by_hand(body, sizes=f32(np.linspace(0.5, 4, 24))), X) < 0.05


def test_as_pytorch_exports_it():
    body = f"""n = Constant<value_ints=[1]>()  o = ConstantOfShape<value=int32[1] {{0}}>(n)
        zeros = Cast<to=6>(o)  products = Constant<value=float[1] {{0.001}}>()
        c = DequantizeLinear(bias, products, zeros)  p = Gemm(a, v, c)
        r = QuantizeLinear(p, out, zero)  same = Cast<to=2>(r)
        d = DequantizeLinear(same, out, zero)  s = Relu(d)  {ROUNDED}"""
    check(by_hand(body, bias=np.int32(normal(24) * 900)), X)


@pytest.mark.parametrize("weights", ["k = Identity(w)", "k = QuantizeLinear<axis=1>(f, scales, o)"])
def test_fewer_bits_as_brevitas_spells_them(weights):
    body = f"""{weights}  c = Clip(k, low, high)  u = DequantizeLinear<axis=1>(c, scales)
        s = Gemm(a, u, b)  q = QuantizeLinear(s, out, zero)  e = Clip(q, least, most)
        y = DequantizeLinear(e, out, zero)"""
    limits = {
        "low": np.int8(-31),
        "high": np.int8(31),
        "least": np.uint8(90),
        "most": np.uint8(140),
    }
    model = onnx.load(by_hand(body, f=normal(40, 24) / 8, o=np.zeros(24, "i1"), **limits))
    del model.graph.node[2]
    check(save(model), X)


def test_channels_that_are_all_but_dead():
    scales, bias = f32(10 ** np.linspace(-30, -2, 24)), normal(24)
    bias[:2] = [1e6, -1e6]
    check(by_hand(f"s = Gemm(a, v, b)  {ROUNDED}", scales=scales, b=bias), X)


def test_each_reader_of_a_weight_gets_a_layer():
    body = f"p = MatMul(a, v)  s = Gemm(a, v, b)  {ROUNDED}"
    layers = report("export", by_hand(body), "model.hpp")["layers"]
    assert len({layer["symbol"] for layer in layers}) == 2


@pytest.mark.parametrize(
    ("constants", "flags"),
    [({"zero": np.int16(0)}, []), ({}, ["--to=int4"]), ({"b": normal(60, 24)}, [])],
)
def test_what_gets_no_layer_says_so(constants, flags):
    model = by_hand(f"s = Gemm(a, v, b)  {ROUNDED}", **constants)
    result = report("export", model, "model.hpp", *flags)
    assert (result["layers"], "no-integer-layer" in codes(result)) == ([], True)


def test_weights_alone_get_neither_a_layer_nor_a_warning():
    model = onnx.load(by_hand("y = MatMul(x, v)"))
    result = report("export", save(model), "model.hpp")
    assert (result["layers"], codes(result)) == ([], [])
