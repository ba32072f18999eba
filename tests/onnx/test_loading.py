"""What fewbits writes loads as users load it, and what runtimes load is not refused."""

import numpy as np
import onnx
import pytest
from command import codes, report
from onnx import helper, numpy_helper
from support import arrays_in, check_fully, convert, normal, parse, run, save
from true_rounding import graphs_in


def layer_norm(x, y):
    """The nodes that normalise x into y. The names of their other values start with y's."""
    return f"""{y}m = ReduceMean<axes = [-1]>({x})  {y}d = Sub({x}, {y}m)  {y}p = Pow({y}d, two)
        {y}v = ReduceMean<axes = [-1]>({y}p)  {y}e = Add({y}v, eps)  {y}s = Sqrt({y}e)
        {y}n = Div({y}d, {y}s)  {y}g = Mul({y}n, gain)  {y} = Add({y}g, gain)"""


@pytest.mark.parametrize("opset", [11, 14, 17])
@pytest.mark.parametrize(
    "flags",
    ["--convert-io", "--compute", "--compute --narrow=*", "--compute --narrow=?g --narrow=?"],
)
def test_normalisations_survive_the_optimiser(flags, opset):
    model = parse(
        f"""g (float[4, 32] x) => (float[4, 32] y) {{
            i = Identity(x)  {layer_norm("i", "a")}  h = MatMul(a, w)  {layer_norm("h", "y")} }}""",
        opset,
        w=normal(32, 32, scale=0.2),
        two=np.float32(2),
        eps=np.float32(0.5),
        gain=1 + normal(32, scale=0.1),
    )
    x = normal(4, 32, dtype=np.float16 if "--convert-io" in flags else np.float32)
    convert(model, "fp16", *flags.split())
    (got,), (want,) = run("out.onnx", {"x": x}), run(model, {"x": np.float32(x)})
    np.testing.assert_allclose(got, want, atol=0.02)


def test_subgraphs_keep_their_names_and_values_their_declared_shapes():
    model = parse(
        """g (float[4, 4] x) => (float[4, 4] a, float[4, 4] y) {
           a = Loop(two, , x) <body = b (int64 i, bool c, float[4, 4] s) => (bool go, float[4, 4] t)
                               { go = Identity(c)  m = MatMul(s, w)  t = CumSum(m, first) }>
           y = Scan(a, w) <num_scan_inputs = 1, body = b (float[] u, float[4] e) => (float[] v)
                           { p = MatMul(u, w)  q = Add(p, e)  v = MatMul(q, w) }> }""",
        two=np.int64(2),
        first=np.int64(0),
        w=normal(4, 4, scale=0.5),
    )

    def ports(model):
        return [[port.name for port in [*g.input, *g.output]] for g in graphs_in(model.graph)]

    for flags in ([], ["--keep=t"], ["--narrow=a"]):
        convert(model, "fp16", "--compute", *flags)
        assert ports(onnx.load("out.onnx")) == ports(model)
        feeds = {"x": normal(4, 4)}
        np.testing.assert_allclose(run("out.onnx", feeds)[0], run(model, feeds)[0], atol=0.02)


@pytest.mark.parametrize("layout", ["single", "per-tensor"])
def test_the_sizes_of_a_split_stay_in_the_model_file(layout):
    pieces = ", ".join(f"p{number}" for number in range(200))
    model = parse(
        f"""g (float[2, 32] x) => (float[2, 1] y) {{
            h = MatMul(x, w)  {pieces} = Split<axis = 1>(h, sizes)  y = Sum({pieces}) }}""",
        w=normal(32, 200),
        sizes=np.ones(200, np.int64),
    )
    assert convert(model, "fp16", f"--external-data={layout}")["data"]
    check_fully()
    assert run("out.onnx", {"x": normal(2, 32)})[0].shape == (2, 1)


def test_a_shape_in_a_data_file_is_found_by_check_and_compare_and_mended_by_edit():
    graph = "g (float[2, 32] x) => (float[4, 16] y) { y = Reshape(x, shape) }"
    model = parse(graph, shape=np.int64([4, 16]))
    onnx.save(model, "in.onnx", save_as_external_data=True, size_threshold=0)
    assert codes(report("check", "in.onnx", "--target=ort", status=1)) == ["external-shape"]
    report("edit", "in.onnx", "out.onnx")
    (finding,) = report("compare", "out.onnx", "in.onnx")["findings"]
    assert (finding["code"], finding["file"]) == ("does-not-load", "in.onnx")


def test_a_classifier_that_ends_in_a_map():
    model = parse(
        """g (float[n, 512] x) => (seq(map(int64, float)) y) {
           l = MatMul(x, w)  y = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1, 2]>(l) }""",
        domains=', "ai.onnx.ml": 1',
        w=normal(512, 3, scale=0.05),
    )
    assert codes(report("check", save(model), "--target=ort")) == []
    for flags in ([], ["--compute"]):
        assert convert(model, "fp16", *flags)["converted"]
        got, want = (run(m, {"x": normal(1, 512)})[0][0] for m in ("out.onnx", model))
        assert got == pytest.approx(want, abs=0.01)


def test_of_a_repeated_initializer_the_last_counts():
    model = parse("g (float[2] x) => (float[2] y) { y = Add(x, w) }", w=np.float32([1, 2]))
    model.graph.initializer.append(numpy_helper.from_array(np.float32([3, 4]), "w"))
    assert codes(report("edit", save(model), "out.onnx")) == ["repeated-initializer"]
    check_fully()
    assert arrays_in()["w"].tolist() == run(model, {"x": np.float32([0, 0])})[0].tolist()


def between_convolutions(middle, opset=17):
    graph = f"""g (float[1, 4, 8, 8] x) => (float[n, c, h, v] y) {{
        a = Conv(x, w)  {middle}  y = Conv(b, w) }}"""
    return parse(graph, opset, w=normal(4, 4, 1, 1), zero=np.float32(0))


@pytest.mark.parametrize(
    ("to", "opset", "middle"),
    [("bf16", 17, "b = GlobalAveragePool(a)"), ("fp16", 11, "b = Clip(a, zero)")],
)
def test_an_operator_with_no_kernel_stays_in_float32(to, opset, middle):
    result = convert(between_convolutions(middle, opset), to, "--compute", "--narrow=*")
    assert [(node["name"], node["reason"]) for node in result["left_nodes"]] == [
        ("b", "unsupported")
    ]
    assert report("check", "out.onnx", "--target=cuda")["ok"]


def test_a_raise_that_loses_a_kernel_names_the_operator():
    pooled = between_convolutions("b = MaxPool<kernel_shape = [2, 2]>(a)")
    (finding,) = convert(pooled, "bf16", "--compute")["findings"]
    assert finding["code"] == "lost-kernel"
    assert "MaxPool" in finding["message"]
    assert codes(report("check", "out.onnx", "--target=cuda")) == ["cpu-fallback"]
    assert codes(report("edit", "in.onnx", "out.onnx", "--opset=22")) == ["lost-kernel"]
    assert codes(report("edit", "in.onnx", "out.onnx", "--opset=21")) == []


@pytest.mark.parametrize(
    ("middle", "flags"),
    [("b = Relu(a)", ["--keep-op=Conv"]), ("r = RandomNormalLike(a)  b = Add(a, r)", [])],
)
def test_the_opset_stays_where_a_raise_gains_nothing_or_would_not_load(middle, flags):
    result = convert(between_convolutions(middle), "bf16", "--compute", *flags)
    assert result["opset"]["after"] == 17


def test_check_knows_the_kernels_of_each_provider_and_release():
    graph = "g (bfloat16[4] x) => (bfloat16[4] y) {{ y = {}(x) }}"
    for operator, target, ok in [
        ("Relu", "onnxruntime", False),
        ("Relu", "cuda", True),
        ("Softplus", "onnxruntime-cuda:1.26", False),
        ("Softplus", "ort-cuda-1.32", True),
    ]:
        model = parse(graph.format(operator), 22, 10)
        report("check", save(model), f"--target={target}", status=0 if ok else 1)


@pytest.mark.parametrize(
    ("opset", "call", "lacks", "has"),
    [
        (17, "LayerNormalization(x, gain)", "8.5", "8.6"),
        (17, "Hardmax(x)", "9.1", "9.2"),
        (23, "RMSNormalization(x, gain)", "10.14", "10.15"),
        (24, "Swish(x)", "10.15", "11.0"),
    ],
)
def test_tensorrt_gains_operators_by_version(opset, call, lacks, has):
    graph = f"g (float[2, 4] x) => (float[2, 4] y) {{ y = {call} }}"
    save(parse(graph, opset, gain=normal(4)))
    assert "unsupported-operator" in codes(
        report("check", "in.onnx", f"--target=trt:{lacks}", status=1)
    )
    assert codes(report("check", "in.onnx", f"--target=trt:{has}")) == []


@pytest.mark.parametrize(
    ("nodes", "code"),
    [
        ("q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z)", "quantization-rule"),
        ("b = Cast<to = 2>(x)  c = Add(b, b)  y = Cast<to = 1>(c)", "unsupported-type"),
        ("y = MaxPool<kernel_shape = [1], dilations = [2]>(x)", "unsupported-operator"),
    ],
)
def test_what_tensorrt_refuses_in_any_version(nodes, code):
    graph = f"g (float[1, 1, 4] x) => (float[1, 1, 4] y) {{ {nodes} }}"
    model = parse(graph, s=np.float32(1), z=np.uint8(0))
    assert set(codes(report("check", save(model), "--target=trt", status=1))) == {code}


def test_dequantize_puts_its_scales_where_tensorrt_takes_them():
    graph = "g (float[1, 64, 3, 3] x) => (float[1, 64, 1, 1] y) { y = Conv(x, w) }"
    model = parse(graph, w=normal(64, 64, 3, 3))
    assert codes(convert(model, "fp8", "--form=dequantize", "--scale=block:32")) == ["float8-rule"]
    assert codes(convert(model, "fp8", "--form=dequantize", "--scale=tensor")) == []
    assert codes(report("check", "out.onnx", "--target=trt")) == []
    moved = onnx.load("out.onnx")
    assert moved.graph.node[0].attribute[0] == helper.make_attribute("axis", 0)
    moved.graph.node[0].attribute[0].i = 1
    assert codes(report("check", save(moved), "--target=trt", status=1)) == ["float8-rule"]
