"""Files that are past the rewriter's limits, or absurd. Each maker writes one to a path."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from onnx import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    TypeProto,
    ValueInfoProto,
    helper,
)

Maker = Callable[[Path], None]
MAKERS: dict[str, Maker] = {}
HEADER = ModelProto(ir_version=8, opset_import=[helper.make_opsetid("", 17)])


def hostile(make: Maker) -> Maker:
    """Registers a maker under its name."""
    MAKERS[make.__name__] = make
    return make


def varint(number: int) -> bytes:
    """A number as protobuf writes it."""
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field_start(message: Any, name: str, size: int) -> bytes:
    """The key and the length that come before the body of a delimited field."""
    number = message.DESCRIPTOR.fields_by_name[name].number
    return varint(number << 3 | 2) + varint(size)


def field(message: Any, name: str, body: bytes = b"") -> bytes:
    """A delimited field."""
    return field_start(message, name, len(body)) + body


def write_graph(path: Path, graph: bytes) -> None:
    """A model around a serialised graph."""
    path.write_bytes(HEADER.SerializeToString() + field(ModelProto, "graph", graph))


def write_tensor(path: Path, dims: list[int]) -> None:
    """A model with one tensor, which has no data."""
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=dims)
    write_graph(path, field(GraphProto, "initializer", tensor.SerializeToString()))


def write_calls(path: Path, depth: int, calls: int) -> None:
    """A model whose functions each call the next one several times."""
    model = ModelProto()
    model.CopyFrom(HEADER)
    model.opset_import.add(domain="f", version=1)
    model.graph.node.add(op_type="F0", domain="f")
    for level in range(depth):
        function = model.functions.add(name=f"F{level}", domain="f")
        for _ in range(calls):
            function.node.add(op_type=f"F{level + 1}", domain="f")
    path.write_bytes(model.SerializeToString())


@hostile
def nested_graphs(path: Path) -> None:
    graph = b""
    for _ in range(5000):
        node = field(NodeProto, "attribute", field(AttributeProto, "g", graph))
        graph = field(GraphProto, "node", node)
    write_graph(path, graph)


@hostile
def nested_types(path: Path) -> None:
    kind = b""
    for _ in range(5000):
        kind = field(TypeProto, "sequence_type", field(TypeProto.Sequence, "elem_type", kind))
    write_graph(path, field(GraphProto, "input", field(ValueInfoProto, "type", kind)))


@hostile
def many_nodes(path: Path) -> None:
    write_graph(path, field(GraphProto, "node") * 5_000_000)


@hostile
def many_tensors(path: Path) -> None:
    write_graph(path, field(GraphProto, "initializer") * 5_000_000)


@hostile
def many_attributes(path: Path) -> None:
    write_graph(path, field(GraphProto, "node", field(NodeProto, "attribute") * 11_000_000))


@hostile
def many_names(path: Path) -> None:
    write_graph(path, field(GraphProto, "node", field(NodeProto, "input") * 21_000_000))


@hostile
def large_skeleton(path: Path) -> None:
    size = 2**30
    path.write_bytes(HEADER.SerializeToString() + field_start(ModelProto, "doc_string", size))
    os.truncate(path, path.stat().st_size + size)


@hostile
def high_rank(path: Path) -> None:
    write_tensor(path, [1] * 65)


@hostile
def packed_rank(path: Path) -> None:
    tensor = field(TensorProto, "dims", b"\1" * 10_000_000)
    write_graph(path, field(GraphProto, "initializer", tensor))


@hostile
def absurd_dimensions(path: Path) -> None:
    write_tensor(path, [2**32, 2**32])


@hostile
def absurd_beside_zero(path: Path) -> None:
    write_tensor(path, [0, 2**62, 2**62])


@hostile
def inferred_rank(path: Path) -> None:
    shape = helper.make_tensor_value_info("shape", TensorProto.INT64, [2**31])
    node = helper.make_node("ConstantOfShape", ["shape"], ["y"])
    write_graph(path, helper.make_graph([node], "g", [shape], []).SerializeToString())


@hostile
def doubling_functions(path: Path) -> None:
    write_calls(path, depth=60, calls=2)


@hostile
def deep_functions(path: Path) -> None:
    write_calls(path, depth=20_000, calls=1)
