"""Runs a 16-bit model on a CPU with the roundings that a GPU would make.

ONNX Runtime's CPU provider works in float32 between float16 operators, which hides overflow. Here
each operator is moved to float32 on purpose, and each 16-bit result is cast down and up again.
The types come from the model's own value_info. This shares nothing with the rewriter.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

NARROW = (TensorProto.FLOAT16, TensorProto.BFLOAT16)


def graphs_in(
    owner: onnx.GraphProto | onnx.FunctionProto,
) -> Iterator[onnx.GraphProto | onnx.FunctionProto]:
    """A graph or a function, and every graph within it."""
    yield owner
    for node in owner.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def tensor_types(graph: onnx.GraphProto) -> dict[str, int]:
    """The element type of each tensor that a graph defines."""
    infos = [*graph.input, *graph.value_info, *graph.output]
    declared = {info.name: info.type.tensor_type.elem_type for info in infos}
    return declared | {tensor.name: tensor.data_type for tensor in graph.initializer}


def widen_type(kind: onnx.TypeProto) -> None:
    if kind.HasField("sequence_type"):
        widen_type(kind.sequence_type.elem_type)
    elif kind.HasField("optional_type"):
        widen_type(kind.optional_type.elem_type)
    elif kind.tensor_type.elem_type in NARROW:
        kind.tensor_type.elem_type = TensorProto.FLOAT


def widen_tensor(tensor: TensorProto) -> None:
    if tensor.data_type in NARROW:
        values = numpy_helper.to_array(tensor).astype(np.float32)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def widen_graph(graph: onnx.GraphProto) -> None:
    types = tensor_types(graph)
    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                widen_graph(attribute.g)
            elif attribute.HasField("t"):
                widen_tensor(attribute.t)
            elif attribute.HasField("tp"):
                widen_type(attribute.tp)
            elif attribute.name in ("to", "dtype") and attribute.i in NARROW:
                attribute.i = TensorProto.FLOAT
        nodes.append(node)
        for slot, name in enumerate(node.output):
            if types.get(name) in NARROW:
                exact, narrow = f"{name}#exact", f"{name}#narrow"
                node.output[slot] = exact
                nodes.append(helper.make_node("Cast", [exact], [narrow], to=types[name]))
                nodes.append(helper.make_node("Cast", [narrow], [name], to=TensorProto.FLOAT))
    graph.ClearField("node")
    graph.node.extend(nodes)
    for tensor in graph.initializer:
        widen_tensor(tensor)
    for info in [*graph.input, *graph.value_info, *graph.output]:
        widen_type(info.type)


def run_truly(model: Path | str | onnx.ModelProto, feeds: dict[str, Any]) -> list[Any]:
    """The outputs, with 16-bit ones as float32. A feed is rounded if its input is narrow."""
    loaded = onnx.ModelProto()
    loaded.CopyFrom(model if isinstance(model, onnx.ModelProto) else onnx.load(model))
    types = tensor_types(loaded.graph)
    rounded = {
        name: values.astype(helper.tensor_dtype_to_np_dtype(types[name])).astype(np.float32)
        for name, values in feeds.items()
        if types[name] in NARROW
    }
    widen_graph(loaded.graph)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = ort.InferenceSession(loaded.SerializeToString(), options)
    return list(session.run(None, feeds | rounded))


def narrow_share(path: Path | str, op_types: tuple[str, ...] = ("MatMul", "Gemm", "Conv")) -> float:
    """The share of the nodes of these types whose result is 16 bits wide."""
    flags = []
    for graph in graphs_in(onnx.load(path, load_external_data=False).graph):
        types = tensor_types(graph)
        flags += [types[n.output[0]] in NARROW for n in graph.node if n.op_type in op_types]
    return sum(flags) / len(flags)
