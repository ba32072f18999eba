"""Small ONNX models, each with a feature that is known to break low-precision converters.

Usage: python tests/onnx/tricky_models.py OUTDIR

Writes OUTDIR/<case>/model.onnx, any external data, and OUTDIR/<case>/inputs.npz. Find the cases
with the pattern */model.onnx: OUTDIR/.blobs is not a case, it holds the targets of symbolic links.
Every model is deterministic, runs in ONNX Runtime on the CPU, has outputs of order one and has a
float weight of at least 2048 elements that the outputs depend on.
"""

from __future__ import annotations

import argparse
import hashlib
import itertools
import math
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import TensorProto, helper, numpy_helper

Array = npt.NDArray[Any]
Shape = Sequence[int | str]

FLOAT = TensorProto.FLOAT
ROWS = 4
WIDTH = 64
MATRIX = (ROWS, WIDTH)
LOWEST = float(np.finfo(np.float32).min)


class Graph:
    """Builds one graph or function body. Methods that add a value return its name."""

    def __init__(self, name: str, rng: np.random.Generator, ids: Iterator[int]) -> None:
        self.proto = onnx.GraphProto(name=name)
        self.rng = rng
        self.ids = ids

    def subgraph(self, name: str) -> Graph:
        """Starts a graph whose generated names differ from all others in the model."""
        return Graph(name, self.rng, self.ids)

    def normal(self, *shape: int, scale: float = 1.0) -> Array:
        """Draws float32 values around zero."""
        return (self.rng.standard_normal(shape) * scale).astype(np.float32)

    def matrix(self) -> Array:
        """Draws a square weight that keeps activations of order one."""
        return self.normal(WIDTH, WIDTH, scale=WIDTH**-0.5)

    def declare(self, name: str, shape: Shape = MATRIX, elem_type: int = FLOAT) -> str:
        """Declares an input without supplying a value for it."""
        self.proto.input.append(helper.make_tensor_value_info(name, elem_type, shape))
        return name

    def output(self, name: str, shape: Shape = MATRIX, elem_type: int = FLOAT) -> None:
        """Declares an output."""
        self.proto.output.append(helper.make_tensor_value_info(name, elem_type, shape))

    def init(self, value: npt.ArrayLike, dtype: npt.DTypeLike = np.float32, name: str = "") -> str:
        """Adds an initializer."""
        name = name or f"init_{next(self.ids)}"
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def ints(self, value: npt.ArrayLike) -> str:
        """Adds an int64 initializer."""
        return self.init(value, np.int64)

    def node(self, op_type: str, inputs: Sequence[str], outputs: Sequence[str], **kw: Any) -> None:
        """Adds a node. Keywords are its attributes, name and domain."""
        kw.setdefault("name", f"{op_type}_{next(self.ids)}")
        self.proto.node.append(helper.make_node(op_type, inputs, outputs, **kw))

    def op(self, op_type: str, *inputs: str, out: str = "", **kw: Any) -> str:
        """Adds a node that has one output."""
        out = out or f"{op_type.lower()}_{next(self.ids)}"
        self.node(op_type, inputs, [out], **kw)
        return out

    def constant(self, value: npt.ArrayLike) -> str:
        """Adds a Constant node that holds a float32 tensor."""
        return self.op("Constant", value=numpy_helper.from_array(np.asarray(value, np.float32)))

    def dense(self, x: str, out: str = "") -> str:
        """Multiplies by a new square weight."""
        return self.op("MatMul", x, self.init(self.matrix()), out=out)

    def conv(self, x: str, out: str = "") -> str:
        """Applies a new 3x3 convolution from 16 channels to 16."""
        kernel = self.init(self.normal(16, 16, 3, 3, scale=1 / 12))
        return self.op("Conv", x, kernel, out=out, kernel_shape=[3, 3], pads=[1, 1, 1, 1])


class Model(Graph):
    """Builds a main graph, with the model's inputs and the files that lie beside it."""

    def __init__(self, name: str) -> None:
        super().__init__(name, np.random.default_rng(zlib.crc32(name.encode())), itertools.count())
        self.ir_version = 8
        self.opsets = {"": 17}
        self.functions: list[onnx.FunctionProto] = []
        self.feeds: dict[str, Array] = {}
        self.files: dict[str, bytes] = {}
        self.symlinked = False

    def input(self, name: str, value: Array) -> str:
        """Declares an input and records the value to run it with."""
        self.feeds[name] = value
        return self.declare(name, value.shape, helper.np_dtype_to_tensor_dtype(value.dtype))

    def x(self, *shape: int) -> str:
        """Adds the usual random input, named x."""
        return self.input("x", self.normal(*(shape or MATRIX)))

    def function(self, body: Graph, inputs: Sequence[str], output: str, **kw: Any) -> None:
        """Defines a function in the domain "local", named after its body."""
        self.opsets["local"] = 1
        name, nodes = body.proto.name, body.proto.node
        self.functions.append(
            helper.make_function("local", name, inputs, [output], nodes, self.imports(), **kw)
        )

    def imports(self) -> list[onnx.OperatorSetIdProto]:
        """Lists the operator sets in use."""
        return [helper.make_opsetid(domain, version) for domain, version in self.opsets.items()]

    def list_initializers_as_inputs(self) -> None:
        """Declares every initializer as an input, as IR version 3 demands."""
        for tensor in self.proto.initializer:
            self.declare(tensor.name, tensor.dims, tensor.data_type)

    def externalize(
        self, tensor: TensorProto, location: str, gap: int = 0, length: bool = True
    ) -> None:
        """Moves a tensor's bytes to the end of a file, after `gap` bytes of filler."""
        before = self.files.get(location, b"") + b"\xff" * gap
        self.files[location] = before + tensor.raw_data
        tensor.external_data.add(key="location", value=location)
        if before:
            tensor.external_data.add(key="offset", value=str(len(before)))
        if length:
            tensor.external_data.add(key="length", value=str(len(tensor.raw_data)))
        tensor.data_location = TensorProto.EXTERNAL
        tensor.ClearField("raw_data")

    def write(self, folder: Path) -> None:
        """Writes the model, its external data and its inputs."""
        model = helper.make_model(
            self.proto,
            ir_version=self.ir_version,
            opset_imports=self.imports(),
            functions=self.functions,
        )
        for location, data in {"model.onnx": model.SerializeToString(), **self.files}.items():
            path = folder / location
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if self.symlinked:
                blob = folder.parent / ".blobs" / hashlib.sha256(data).hexdigest()
                blob.parent.mkdir(exist_ok=True)
                path.symlink_to(os.path.relpath(blob, path.parent))
            path.write_bytes(data)
        np.savez(folder / "inputs.npz", **self.feeds)


Case = Callable[[Model], None]
CASES: list[Case] = []


def case(build: Case) -> Case:
    """Registers a builder under its function name."""
    CASES.append(build)
    return build


@case
def existing_casts(m: Model) -> None:
    """The `to` attribute of an existing Cast must agree with its output's new type."""
    keep = m.input("keep", m.rng.integers(0, 2, MATRIX, dtype=np.int64))
    hidden = m.op("Cast", m.dense(m.x()), to=FLOAT)
    m.output(m.dense(m.op("Mul", hidden, m.op("Cast", keep, to=FLOAT)), out="y"))


@case
def resize_scales(m: Model) -> None:
    """Resize scales must stay exact float32: 4/3 rounded to fp16 loses a row and a column."""
    scales = m.init([1, 1, 4 / 3, 4 / 3])
    resized = m.op("Resize", m.conv(m.x(1, 16, 6, 6)), "", scales, mode="linear")
    m.output(m.conv(resized, out="y"), (1, 16, 8, 8))


@case
def range_positions(m: Model) -> None:
    """Range has no fp16 form, and its positions above 2048 must reach Sin unrounded."""
    start = m.input("start", np.array(5001, np.float32))
    positions = m.op("Range", start, m.op("Add", start, m.init(WIDTH)), m.init(1))
    m.output(m.op("Add", m.dense(m.x()), m.op("Sin", positions), out="y"))


@case
def nms_and_topk(m: Model) -> None:
    """NonMaxSuppression takes only float32, and TopK has one float and one integer output."""
    corners = [[0, 0, 1, 1], [0, 0, 1, 0.95], [2, 2, 3, 3], [0, 2, 1, 3]]
    boxes = m.op("Mul", m.input("boxes", np.array([corners], np.float32)), m.init(0.5))
    scores = m.op("Sigmoid", m.input("logits", np.array([[[2, 1, -1, 0]]], np.float32)))
    kept = m.op("NonMaxSuppression", boxes, scores, m.ints([4]), m.init([0.5]), m.init([0.1]))
    rows = m.op("Gather", kept, m.ints(2), axis=1)
    m.output(m.op("Gather", m.dense(m.x()), rows, out="y"), ("kept", WIDTH))
    m.node("TopK", [scores, m.ints([2])], ["best", "best_index"])
    m.output("best", (1, 1, 2))
    m.output("best_index", (1, 1, 2), TensorProto.INT64)


@case
def implicit_float_generators(m: Model) -> None:
    """Generators whose type comes from an attribute, or its default, must match their users."""
    hidden = m.dense(m.x())
    uniform = m.op("RandomUniform", shape=MATRIX, seed=1.0)
    gaussian = m.op("RandomNormalLike", hidden, dtype=FLOAT, seed=2.0)
    silence = m.op("Mul", m.op("Add", uniform, gaussian), m.init(0))
    zeros = m.op("ConstantOfShape", m.op("Shape", hidden))
    m.output(m.op("Sum", hidden, silence, zeros, m.op("EyeLike", hidden), out="y"))


@case
def if_outer_scope(m: Model) -> None:
    """Branches that read an outer input, activation and weight must see matching types."""
    x = m.x()
    hidden, weight = m.dense(x), m.init(m.matrix())
    then, other = m.subgraph("then"), m.subgraph("else")
    then.output(then.op("Add", then.op("MatMul", hidden, weight), x))
    other.output(other.op("Sub", other.dense(hidden), x))
    flag = m.input("flag", np.array(True))
    m.output(m.op("If", flag, out="y", then_branch=then.proto, else_branch=other.proto))


@case
def loop_carried_state(m: Model) -> None:
    """A Loop's state must have one type at entry, in the body and at exit."""
    weight = m.init(m.matrix())
    body = m.subgraph("body")
    body.declare("step", (), TensorProto.INT64)
    body.output(body.op("Identity", body.declare("go", (), TensorProto.BOOL)), (), TensorProto.BOOL)
    state = body.op("Tanh", body.op("MatMul", body.declare("state"), weight))
    body.output(state)
    body.output(body.op("Neg", state))
    m.node("Loop", [m.ints(3), "", m.x()], ["y", "history"], body=body.proto)
    m.output("y")
    m.output("history", (3, *MATRIX))


@case
def local_function(m: Model) -> None:
    """Float constants inside a model-local function must match the types it is called with."""
    body = m.subgraph("ScaledLayer")
    product = body.op("MatMul", "a", "w")
    m.function(body, ["a", "w"], body.op("Mul", product, body.constant(0.75)))
    first = m.op("ScaledLayer", m.x(), m.init(m.matrix()), domain="local")
    m.output(m.op("ScaledLayer", first, m.init(m.matrix()), out="y", domain="local"))


@case
def sequence_values(m: Model) -> None:
    """Cast cannot take a sequence, so its element type must match what goes in and comes out."""
    rows = m.op("SplitToSequence", m.dense(m.x()), axis=0)
    longer = m.op("SequenceInsert", rows, m.op("Tanh", m.op("SequenceAt", rows, m.ints(0))))
    m.output(m.dense(m.op("ConcatFromSequence", longer, axis=0), out="y"), (ROWS + 1, WIDTH))


@case
def optional_values(m: Model) -> None:
    """An optional float input must keep its type, and its element must match its users."""
    element = helper.make_tensor_type_proto(FLOAT, MATRIX)
    m.proto.input.append(helper.make_value_info("bias", helper.make_optional_type_proto(element)))
    m.feeds["bias"] = m.normal(*MATRIX)
    hidden = m.op("OptionalGetElement", m.op("Optional", m.dense(m.x())))
    m.output(m.op("Add", hidden, m.op("OptionalGetElement", "bias"), out="y"))


@case
def nameless_nodes(m: Model) -> None:
    """Nodes need not have names, so new names and look-ups cannot be based on them."""
    hidden = m.op("Max", m.dense(m.x()), m.init(-1))
    hidden = m.op("Min", m.dense(hidden), m.init(1))
    m.output(m.dense(m.op("Max", m.dense(hidden), m.init(-0.5)), out="y"))
    for node in m.proto.node:
        node.ClearField("name")


@case
def name_collisions(m: Model) -> None:
    """New names must avoid every existing name, even those that look generated."""
    hidden = m.op("MatMul", m.x(), m.init(m.matrix(), name="w"), name="graph_input_cast0")
    taken = ["graph_input_cast_0", "graph_output_cast_0"]
    for stem, suffix in itertools.product("wxy", ["_fp16", "_fp32", "_cast", "_scale", "_0", "_1"]):
        taken.append(stem + suffix)
    for name in taken:
        hidden = m.op("Neg", hidden, out=name, name=name)
    m.output(m.op("Tanh", hidden, out="y", name="graph_output_cast0"))


@case
def output_feeds_node(m: Model) -> None:
    """A graph output that other nodes also read must stay float32 without breaking them."""
    features = m.dense(m.x(), out="features")
    m.output(features)
    m.output(m.op("Add", m.dense(m.op("Relu", features)), features, out="y"))


@case
def passthrough_outputs(m: Model) -> None:
    """An output that is itself an input or an initializer must keep its name and type."""
    x, weight = m.x(), m.init(m.matrix(), name="w")
    m.output(m.op("MatMul", x, weight, out="y"))
    m.output(x)
    m.output(weight, (WIDTH, WIDTH))


@case
def ir3_initializers_as_inputs(m: Model) -> None:
    """In IR 3 every initializer, old or new, must also be an input of the same type."""
    m.ir_version, m.opsets = 3, {"": 7}
    hidden = m.op("Gemm", m.x(), m.init(m.matrix()), m.init(m.normal(WIDTH)), transB=1)
    m.output(m.dense(m.op("Clip", hidden, min=-2.0, max=2.0), out="y"))
    m.list_initializers_as_inputs()


@case
def shared_initializer(m: Model) -> None:
    """An initializer read by a float32-only operator and a convertible one must serve both."""
    factors = m.init([1, 1, 2, 2])
    scaled = m.op("Mul", m.conv(m.x(1, 16, 4, 4)), factors)
    m.output(m.op("Resize", scaled, "", factors, out="y", mode="nearest"), (1, 16, 8, 8))


@case
def constant_encodings(m: Model) -> None:
    """Weights must be found in Constant nodes, value_float, value_floats and float_data."""
    values = m.matrix()
    m.proto.initializer.append(helper.make_tensor("typed", FLOAT, values.shape, values.ravel()))
    flat = m.op("Constant", value_floats=m.matrix().ravel().tolist())
    hidden = m.op("MatMul", m.op("MatMul", m.x(), "typed"), m.constant(m.matrix()))
    hidden = m.op("MatMul", hidden, m.op("Reshape", flat, m.ints([WIDTH, WIDTH])))
    m.output(m.op("Mul", hidden, m.op("Constant", value_float=0.5), out="y"))


@case
def sparse_initializer(m: Model) -> None:
    """A sparse initializer must survive and match the type of the node that reads it."""
    where = np.sort(m.rng.choice(WIDTH * WIDTH, 256, replace=False)).astype(np.int64)
    values = numpy_helper.from_array(m.normal(256, scale=0.5), "sparse")
    m.proto.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(where), (WIDTH, WIDTH))
    )
    m.output(m.op("MatMul", m.dense(m.x()), "sparse", out="y"))


@case
def empty_and_scalar_tensors(m: Model) -> None:
    """Empty tensors, scalars and omitted optional inputs must all keep their meaning."""
    past = m.input("past", np.zeros((0, WIDTH), np.float32))
    joined = m.op("Concat", past, m.init(np.zeros((0, WIDTH))), m.dense(m.x()), axis=0)
    scaled = m.op("Mul", joined, m.input("gain", np.array(0.5, np.float32)))
    m.output(m.op("Clip", scaled, "", m.init(0.75), out="y"))
    m.output(m.op("Relu", past, out="still_empty"), (0, WIDTH))


@case
def lowest_float_mask(m: Model) -> None:
    """A mask constant of -3.4e38 must not become infinite, because it is multiplied by zero."""
    x, visible = m.x(), m.input("visible", np.tril(np.ones((ROWS, ROWS), np.float32)))
    scores = m.op("Gemm", m.dense(x), x, transB=1, alpha=1 / math.sqrt(WIDTH))
    penalty = m.op("Mul", m.op("Sub", m.init(1), visible), m.init(LOWEST))
    attention = m.op("Softmax", m.op("Add", scores, penalty))
    m.output(m.op("MatMul", attention, m.dense(x), out="y"))


@case
def tiny_epsilon(m: Model) -> None:
    """An epsilon of 1e-12 must neither vanish (a zero row) nor grow (a faint row)."""
    loudness = np.array([[1], [0], [2e-4], [1]], np.float32)
    hidden = m.dense(m.input("x", m.normal(*MATRIX) * loudness))
    power = m.op("ReduceMean", m.op("Mul", hidden, hidden), axes=[1])
    m.output(m.op("Div", hidden, m.op("Sqrt", m.op("Add", power, m.init(1e-12))), out="y"))


@case
def layer_norm_statistics(m: Model) -> None:
    """The Mean and InvStdDev of LayerNormalization follow stash_type, not the input's type."""
    inputs = [m.dense(m.x()), m.init(1 + m.normal(WIDTH, scale=0.1)), m.init(m.normal(WIDTH))]
    m.node("LayerNormalization", inputs, ["norm", "mean", "inv_std"], epsilon=1e-12, stash_type=1)
    m.output(m.op("Add", m.op("Mul", "norm", "inv_std"), "mean", out="y"))


@case
def qdq_scales(m: Model) -> None:
    """Before opset 19, QuantizeLinear and DequantizeLinear take only float32 values and scales."""
    m.opsets = {"": 13}
    scale, zero = m.init(1 / 32), m.init(128, np.uint8)
    quantized = m.op("QuantizeLinear", m.op("Tanh", m.dense(m.x())), scale, zero)
    activation = m.op("DequantizeLinear", quantized, scale, zero)
    codes = m.init(m.rng.integers(-63, 64, (WIDTH, WIDTH)), np.int8)
    per_column = m.init(m.rng.uniform(0.003, 0.004, WIDTH))
    weight = m.op("DequantizeLinear", codes, per_column, m.init(np.zeros(WIDTH), np.int8), axis=1)
    m.output(m.op("Add", m.op("MatMul", activation, weight), "x", out="y"))


@case
def contrib_ops(m: Model) -> None:
    """Values around com.microsoft operators must be typed although ONNX has no schema for them."""
    domain = "com.microsoft"
    m.opsets[domain] = 1
    x = m.x(1, *MATRIX)
    hidden = m.op("FusedMatMul", x, m.init(m.matrix()), domain=domain, transB=1)
    hidden = m.op("BiasGelu", hidden, m.init(m.normal(WIDTH)), domain=domain)
    gain, shift = m.init(np.ones(WIDTH)), m.init(m.normal(WIDTH, scale=0.1))
    hidden = m.op("SkipLayerNormalization", hidden, x, gain, shift, domain=domain)
    m.output(m.dense(m.op("Max", hidden, m.init(-1)), out="y"), (1, *MATRIX))


@case
def ml_ops(m: Model) -> None:
    """Operators of ai.onnx.ml take no fp16 and always return float32."""
    domain = "ai.onnx.ml"
    m.opsets[domain] = 2
    scaled = m.op("Scaler", m.x(), domain=domain, offset=[0.25], scale=[0.8])
    unit = m.op("Normalizer", m.dense(scaled), domain=domain, norm="L2")
    slopes = m.normal(8 * WIDTH).tolist()
    fit = m.op("LinearRegressor", unit, domain=domain, coefficients=slopes, targets=8)
    m.output(m.op("Tanh", fit, out="y"), (ROWS, 8))


@case
def stale_value_info(m: Model) -> None:
    """Outdated shapes, and entries for values that no longer exist, must not be trusted."""
    hidden = m.op("Relu", m.dense(m.x(), out="hidden"))
    m.output(m.dense(hidden, out="y"))
    for name, elem_type in [("hidden", FLOAT), ("removed", FLOAT), ("x_fp16", TensorProto.INT64)]:
        m.proto.value_info.append(helper.make_tensor_value_info(name, elem_type, (1, WIDTH)))


@case
def unsorted_nodes(m: Model) -> None:
    """Nodes listed out of order, which ONNX Runtime accepts, must still be typed correctly."""
    hidden = m.op("Max", m.dense(m.x()), m.constant(-0.5))
    m.output(m.op("Add", m.dense(m.op("Tanh", hidden)), hidden, out="y"))
    m.proto.node.reverse()


@case
def external_file_per_tensor(m: Model) -> None:
    """Data files may lie in subfolders, have non-ASCII names and give no offset or length."""
    hidden = m.op("MatMul", m.x(), m.init(m.matrix(), name="/encoder/größe:0"))
    m.output(m.op("MatMul", hidden, m.init(m.matrix(), name="重み"), out="y"))
    for tensor, location in zip(m.proto.initializer, ["weights/größe 0.bin", "重み"], strict=True):
        m.externalize(tensor, location, length=False)


@case
def external_shared_file(m: Model) -> None:
    """Tensors in one data file may be out of order, unaligned and separated by filler."""
    hidden = m.op("Add", m.dense(m.x()), m.init(m.normal(WIDTH)))
    m.output(m.dense(hidden, out="y"))
    for tensor in reversed(m.proto.initializer):
        m.externalize(tensor, "model.onnx.data", gap=100)


@case
def external_symlinked_cache(m: Model) -> None:
    """The model and its data may both be links into a blob folder, as in a download cache."""
    m.output(m.dense(m.op("Relu", m.dense(m.x())), out="y"))
    for tensor in m.proto.initializer:
        m.externalize(tensor, "model.onnx_data")
    m.symlinked = True


NAMES = [build.__name__ for build in CASES]


def write_all(outdir: Path) -> None:
    """Writes every case under a folder."""
    for build in CASES:
        model = Model(build.__name__)
        build(model)
        model.write(outdir / build.__name__)


def model_and_feeds(folder: Path) -> tuple[Path, dict[str, Array]]:
    """The path of the model in a case's folder, and the inputs to run it with."""
    return folder / "model.onnx", dict(np.load(folder / "inputs.npz"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write the tricky models.")
    parser.add_argument("outdir", type=Path)
    write_all(parser.parse_args().outdir)
