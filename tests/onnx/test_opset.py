"""Raising the opset changes no result. ONNX Runtime on the original is the judge."""

import numpy as np
import onnx
import pytest
from command import codes
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from support import check_fully, convert, files_in, normal, parse, passes_checker, run

# Storing an extra weight in these ways needs opsets 13, 19 and 21.
TARGETS = {13: ["bf16"], 19: ["fp8"], 21: ["fp8", "--form=dequantize", "--scale=block:16"]}
IMAGE = normal(2, 4, 5, 6)


def floats(*values):
    return np.array(values, np.float32)


def case(opset, body, x=IMAGE, expected=None, functions="", **initializers):
    name = f"{opset}: {' '.join(body.split())[:70]}"
    return pytest.param(opset, body, x, expected, functions, initializers, id=name)


def statistics(*shape):
    return {name: np.abs(normal(*shape, seed=seed)) + 1 for seed, name in enumerate("sbmv")}


def function(opset, text):
    return f'<domain: "local", opset_import: ["": {opset}, "local": 1]> {text}\n'


REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
BATCH_NORM = "BatchNormalization{}(x, s, b, m, v)"
OLD_MODE = 'coordinate_transformation_mode = "tf_half_pixel_for_nn"'
CASES = [
    *[
        case(opset, f"y = {op}{axis}(x)")
        for op in ("Softmax", "LogSoftmax", "Hardmax")
        for opset, axis in [(7, ""), (11, "<axis = 0>"), (11, "<axis = -2>"), (12, "<axis = 3>")]
    ],
    *[
        case(11, f"y = Reduce{op}{axes}(x)", np.abs(IMAGE))
        for op in REDUCTIONS.split()
        for axes in ("<axes = [1, -1], keepdims = 0>", "")
    ],
    *[
        case(opset, f'y = {op}<mode = "{mode}">(x, scales)', scales=floats(1, 1, *scales))
        for mode in ("nearest", "linear")
        for opset, op, scales in [
            (9, "Upsample", (1.7, 2.6)),
            (10, "Resize", (1.7, 2.6)),
            (10, "Resize", (0.6, 0.7)),
            (10, "Resize", (0.6, 2.6)),
        ]
    ],
    case(10, "s = Abs(scales)  y = Resize(x, s)", scales=floats(1, 1, 2.6, 0.7)),
    case(7, 'y = Upsample<mode = "linear", scales = [1.0, 1.0, 1.5, 2.0]>(x)'),
    case(11, "y = Resize(x, e, e, sizes)", e=floats(), sizes=np.array([2, 4, 7, 9])),
    case(11, "n = Identity(e)  y = Resize(x, e, n, s)", e=floats(), s=np.array([2, 4, 7, 9])),
    *[
        case(11, f"y = Resize<{OLD_MODE}{rounding}>(x, e, s)", e=floats(), s=floats(1, 1, *scales))
        for rounding in ("", ', nearest_mode = "floor"')
        for scales in [(1.5, 2), (0.5, 0.7)]
    ],
    case(7, "y = Clip<min = 0.0>(x)", np.float16([np.inf, -np.inf, 1])),
    case(7, "y = Clip<min = -0.5>(x)"),
    case(7, "y = Clip<max = 0.25>(x)", IMAGE.astype(np.float16)),
    case(7, "y = Pad<pads = [0, 0, 1, 2, 0, 0, 2, 1], value = 1.5>(x)"),
    case(7, 'y = Pad<pads = [0, 0, 1, 2, 0, 0, 2, 1], mode = "reflect">(x)'),
    case(9, "y = Slice<starts = [1, -3], ends = [99, -1], axes = [1, 3]>(x)"),
    case(9, "y = Slice<starts = [1], ends = [2]>(x)"),
    case(9, "y, i = TopK<k = 2, axis = 1>(x)"),
    case(11, "a, y = Split<axis = 1, split = [1, 3]>(x)"),
    case(11, "a, y, b = Split<axis = 3>(x)"),
    case(13, "a, y = Split<axis = 1>(x)"),
    case(11, "u = Unsqueeze<axes = [0, -1]>(x)  y = Squeeze<axes = [0]>(u)"),
    case(11, "u = Unsqueeze<axes = [2]>(x)  y = Squeeze(u)"),
    case(7, "y, mask = Dropout<ratio = 0.3>(x)"),
    case(9, "y = Scatter<axis = 1>(x, i, u)", normal(1, 4), i=np.array([[3, 0]]), u=normal(1, 2)),
    case(7, "y = " + BATCH_NORM.format("<spatial = 1>"), **statistics(4)),
    case(7, "y = " + BATCH_NORM.format("<spatial = 0>"), **statistics(4, 5, 6)),
    case(9, "y, rm, rv, sm, sv = " + BATCH_NORM.format(""), **statistics(4)),
    case(9, "y = MeanVarianceNormalization(x)"),
    case(7, "y = MeanVarianceNormalization<across_channels = 1>(x)"),
    case(7, "y = MeanVarianceNormalization<normalize_variance = 0>(x)"),
    case(
        10,
        "y = RoiAlign<output_height = 2, output_width = 3>(x, r, i)",
        r=floats([0.5, 1, 4, 3.5]),
        i=np.array([1]),
    ),
    *[
        case(16, f'y = GridSample<mode = "{mode}">(x, grid)', grid=normal(2, 3, 3, 2) / 2)
        for mode in ("bilinear", "bicubic", "nearest")
    ],
    case(17, "y = DFT(x)", normal(2, 8, 4, 1)),
    case(17, "y = DFT<axis = 2>(x)", normal(2, 8, 4, 1)),
    case(18, "y = GroupNormalization<num_groups = 2>(x, s, b)", s=floats(2, 3), b=floats(1, -1)),
    case(14, "y = LayerNormalization<axis = -1>(x, s, b)", s=normal(6), b=normal(6, seed=1)),
    *[
        case(11, f"y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], {more}>(x)")
        for more in (
            "ceil_mode = 1",
            "pads = [1, 1, 1, 1], count_include_pad = 1",
            'auto_pad = "SAME_LOWER"',
        )
    ],
    case(10, "y = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(x)"),
    case(7, "y = LpPool<kernel_shape = [2, 2], p = 3>(x)"),
    case(
        7,
        'y = ConvTranspose<strides = [2, 2], auto_pad = "SAME_UPPER">(x, k)',
        k=normal(4, 2, 3, 3),
    ),
    case(7, "y = Affine<alpha = 2.0, beta = 3.0>(x)"),
    case(7, "y = Scale<scale = 2.5>(x)"),
    case(7, "y = ScaledTanh<alpha = 2.0, beta = 3.0>(x)"),
    case(7, "y = ParametricSoftplus<alpha = 2.0, beta = 3.0>(x)"),
    case(7, "y = ImageScaler<scale = 0.5, bias = [1.0, 2.0, 3.0, 4.0]>(x)"),
    case(7, "y = Crop<border = [1, 2, 0, 1]>(x)"),
    case(7, "y = Crop<border = [1, 2, 0, 0], scale = [2, 3]>(x)"),
    case(7, "y = ThresholdedRelu<alpha = 0.5>(x)"),
    case(9, "y = DynamicSlice(x, a, b)", a=np.array([1]), b=np.array([2])),
    case(
        8,
        """last, y = Scan<num_scan_inputs = 1, directions = [1],
             body = b (float[6] sum, float[6] next) => (float[6] total, float[6] out) {
               total = Add(sum, next)  out = Clip<max = 0.5>(total) }>("", start, x)""",
        normal(2, 5, 6),
        start=normal(2, 6, seed=1),
    ),
    case(
        11,
        """y = Loop<body = b (int64 i, bool c, float[2, 4, 5, 6] s) => (bool d, float[2, 4, 5, 6] t)
             { d = Identity(c)  m = ReduceMax<axes = [1]>(x)  a = Add(s, m)  t = Softmax(a) }>
             (n, , x)""",
        n=np.array(2),
    ),
    case(
        12,
        "y = local.F(x)",
        functions=function(12, "F (v) => (r) { r = ReduceMean<axes = [1]>(v) }"),
    ),
    case(
        12,
        "a = local.Outer<axes = [1]>(x)  b = local.Outer(x)  y = Add(a, b)",
        functions=function(12, "Outer <axes> (v) => (r) { r = local.F<along: ints = @axes>(v) }")
        + function(
            12, "F <along> (v) => (r) { s = Softmax(v)  r = ReduceMax<axes: ints = @along>(s) }"
        ),
    ),
    # ONNX Runtime does not run these, so NumPy gives the values.
    case(
        6,
        "y = Add<broadcast = 1, axis = 1>(x, b)",
        expected=IMAGE + normal(4, 5, 1),
        b=normal(4, 5),
    ),
    case(
        6,
        "y = PRelu(x, s)",
        expected=np.where(IMAGE < 0, IMAGE * normal(4, 1, 1), IMAGE),
        s=normal(4),
    ),
    case(1, "y = Concat(x, x)", expected=np.concatenate([IMAGE, IMAGE], 1)),
    case(1, "y = Reshape<shape = [0, -1]>(x)", expected=IMAGE.reshape(2, -1)),
    case(1, "y = Relu<consumed_inputs = [0]>(x)", expected=np.maximum(IMAGE, 0)),
    case(1, 'd = Cast<to = "DOUBLE">(x)  y = Cast<to = "FLOAT">(d)', expected=IMAGE),
    case(1, "y = Tile(x, n, a)", expected=np.tile(IMAGE, (1, 3, 1, 1)), n=floats(3), a=floats(1)),
    case(
        1,
        "y = Pad<paddings = [1, 0, 0, 2]>(x)",
        normal(2, 2),
        np.pad(normal(2, 2), [(1, 0), (0, 2)]),
    ),
    case(
        1,
        "y = Upsample<height_scale = 2.0, width_scale = 3.0>(x)",
        expected=IMAGE.repeat(2, 2).repeat(3, 3),
    ),
]


def build(opset, body, x, functions="", **initializers):
    """A model from x to y, with a weight beside it that gives a reason to raise the opset."""
    model = parse(
        f"g () => () {{ {body}  spare = Identity(weight) }}\n{functions}",
        opset,
        domains=', "local": 1' if functions else "",
        weight=normal(32, 32),
        **initializers,
    )
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    model.graph.input.append(helper.make_tensor_value_info("x", kind, x.shape))
    model.graph.output.append(helper.make_tensor_value_info("y", kind, None))
    model.graph.output.append(
        helper.make_tensor_value_info("spare", onnx.TensorProto.FLOAT, (32, 32))
    )
    return model


@pytest.mark.parametrize(("opset", "body", "x", "expected", "functions", "initializers"), CASES)
def test_results_do_not_change(opset, body, x, expected, functions, initializers):
    model = build(opset, body, x, functions, **initializers)
    if expected is None:
        expected = run(model, {"x": x}, optimise=False)[0]
    model.graph.output[0].CopyFrom(
        helper.make_tensor_value_info("y", numpy_helper.from_array(x).data_type, expected.shape)
    )
    for target, flags in TARGETS.items():
        if target <= opset:
            continue
        assert convert(model, *flags, "--narrow=weight")["opset"] == {
            "before": opset,
            "after": target,
        }
        # onnx's checker knows LayerNormalization from opset 17, and refuses GroupNormalization
        # before 21 as deprecated.
        is_foreign = ("LayerNorm" in body and target < 17) or ("GroupNorm" in body and target < 21)
        # For old pools, onnx counts a last window that is all padding, and runtimes do not.
        is_miscounted = "ceil_mode" in body and target < 19 and not passes_checker("in.onnx")
        if not is_foreign and not is_miscounted:
            check_fully()
        for optimise in (True, False):
            got = run("out.onnx", {"x": x}, optimise)[0]
            np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6, strict=True)


def test_average_pool_keeps_the_standards_result_and_the_runtimes_change_is_warned_of():
    pool = "kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], count_include_pad = 1"
    model = build(17, f"y = AveragePool<{pool}, ceil_mode = 1>(x)", IMAGE)
    assert "runtime-result" in codes(convert(model, "fp8"))
    expected = ReferenceEvaluator(model).run(["y"], {"x": IMAGE})[0]
    np.testing.assert_allclose(run("out.onnx", {"x": IMAGE})[0], expected, atol=1e-6)


def test_a_resize_whose_mode_has_no_successor_is_refused():
    body = f'y = Resize<{OLD_MODE}, mode = "linear">(x, e, s)'
    model = build(11, body, IMAGE, e=floats(), s=floats(1, 1, 2, 2))
    assert codes(convert(model, "bf16", status=1)) == ["opset"]


def test_functions_are_inlined_only_when_a_rewrite_depends_on_the_call():
    plain = function(12, "F (v) => (r) { r = ReduceMean<axes = [1]>(v) }")
    assert not convert(build(12, "y = local.F(x)", IMAGE, plain), "fp8")["inlined_functions"]
    assert len(onnx.load("out.onnx").functions) == 1
    by_call = function(12, "F <a: ints = [1]> (v) => (r) { r = ReduceMean<axes: ints = @a>(v) }")
    assert convert(build(12, "y = local.F(x)", IMAGE, by_call), "fp8")["inlined_functions"]
    np.testing.assert_allclose(run("out.onnx", {"x": IMAGE})[0], IMAGE.mean(1, keepdims=True), 1e-5)


def test_a_node_with_no_equivalent_is_refused_by_name():
    body = "[norm] a, rm, rv, y, sv = " + BATCH_NORM.format("")
    result = convert(build(9, body, IMAGE, **statistics(4)), "fp8", status=1)
    assert "BatchNormalization node 'norm' to opset 19" in result["findings"][0]["message"]
    assert files_in() == ["in.onnx"]
