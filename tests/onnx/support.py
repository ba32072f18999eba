"""Builds small models, converts them, and runs them in ONNX Runtime."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
from command import report
from onnx import TensorProto, helper, numpy_helper
from true_rounding import graphs_in

FLOAT8 = ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"]
TYPES = ["float16", "bfloat16", *FLOAT8]

ort.set_default_logger_severity(4)


def numpy_type(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def onnx_type(name):
    return helper.np_dtype_to_tensor_dtype(numpy_type(name))


def epsilon(name):
    return float(ml_dtypes.finfo(numpy_type(name)).eps)


def convert(model, to, *flags, status=0):
    """Converts a model or a path to out.onnx, and returns the report."""
    path = save(model) if isinstance(model, onnx.ModelProto) else model
    return report("convert", path, "out.onnx", "--to", to, *flags, status=status)


def wide_nodes(result):
    """The nodes that stayed in float32, each with its reason."""
    return {node["name"]: node["reason"] for node in result["left_nodes"]}


def wide_inside(result):
    """The same, but for those that come before the first layer or after the last."""
    return {name: why for name, why in wide_nodes(result).items() if why != "outside"}


def save(model, path="in.onnx"):
    Path(path).write_bytes(model.SerializeToString())
    return Path(path)


def session(model, optimise=True):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def run(model, feeds=None, optimise=True):
    return session(model, optimise).run(None, feeds or {})


def interface(model):
    loaded = session(model, optimise=False)
    return [
        [(port.name, port.type) for port in ports]
        for ports in (loaded.get_inputs(), loaded.get_outputs())
    ]


def check_fully(path="out.onnx"):
    onnx.checker.check_model(str(path), full_check=True)


def passes_checker(path):
    try:
        check_fully(path)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def assert_close(outputs, expected, share, least=0):
    """Each output may be off by a share of its largest magnitude, or of `least` if that is more."""
    for got, want in zip(outputs, expected, strict=True):
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, rtol=0, atol=share * np.abs(want).max(initial=least))


def lowest_cosine(a, b):
    """Of the pairs of vectors along the last axis."""
    a, b = np.float64(a), np.float64(b)
    lengths = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
    return ((a * b).sum(-1) / lengths).min()


def error_by_spread(found, expected):
    """The RMS error, as a share of how much the expected values vary. NaN passes no limit."""
    expected = np.float64(expected)
    return np.sqrt(np.mean((found - expected) ** 2)) / expected.std()


def layer_of(inputs, outputs, seed=0, gain=1.0):
    """Weights that multiply the size of their input by `gain`."""
    return normal(inputs, outputs, seed=seed, scale=gain * inputs**-0.5)


def normal(*shape, seed=0, scale=1.0, dtype=np.float32):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(dtype)


def parse(graph, opset=17, ir=8, domains="", **initializers):
    """A model from ONNX's text syntax, with arrays for initializers."""
    model = onnx.parser.parse_model(
        f'<ir_version: {ir}, opset_import: ["": {opset}{domains}]>\n{graph}'
    )
    for name, values in initializers.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
    return model


def passthrough(**weights):
    """A model whose outputs are its weights as operators see them."""
    tensors = [numpy_helper.from_array(values, name) for name, values in weights.items()]
    nodes = [helper.make_node("Identity", [t.name], [t.name + "_seen"]) for t in tensors]
    outputs = [
        helper.make_tensor_value_info(t.name + "_seen", t.data_type, t.dims) for t in tensors
    ]
    graph = helper.make_graph(nodes, "passthrough", [], outputs, tensors)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def nodes_in(model):
    owners = [model.graph, *model.functions]
    return [node for owner in owners for graph in graphs_in(owner) for node in graph.node]


def operators_in(path="out.onnx"):
    return [node.op_type for node in nodes_in(onnx.load(path))]


def tensors_in(model):
    graphs = [g for owner in [model.graph, *model.functions] for g in graphs_in(owner)]
    stored = [tensor for graph in graphs for tensor in getattr(graph, "initializer", [])]
    held = [a.t for node in nodes_in(model) for a in node.attribute if a.HasField("t")]
    return stored + held


def arrays_in(path="out.onnx"):
    return {t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}


def externalize(tensor, location, **keys):
    """Makes a tensor refer to a file, and returns the bytes that belong there."""
    data = tensor.raw_data
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **keys}.items():
        tensor.external_data.add(key=key, value=str(value))
    return data


def files_in(folder="."):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*"))
