"""In place of `onnxconverter_common.float16` and `onnxruntime.transformers.float16`."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence

import onnx
from onnx import ModelProto, NodeProto, TensorProto

from .._core import glob_for
from .._flags import Path
from .._models import convert_model, inspect
from .._reports import ModelWarning, Report, describe
from .._scratch import Model

DEFAULT_OP_BLOCK_LIST = [
    # ai.onnx.ml
    "ArrayFeatureExtractor", "Binarizer", "CastMap", "CategoryMapper", "DictVectorizer",
    "FeatureVectorizer", "Imputer", "LabelEncoder", "LinearClassifier", "LinearRegressor",
    "Normalizer", "OneHotEncoder", "SVMClassifier", "SVMRegressor", "Scaler",
    "TreeEnsembleClassifier", "TreeEnsembleRegressor", "ZipMap",
    # ai.onnx
    "CumSum", "Max", "Min", "NonMaxSuppression", "RandomUniformLike", "Range", "Resize",
    "RoiAlign", "TopK", "Upsample",
]  # fmt: skip

# The types of inputs and outputs that `convert_io` can name, as `inspect` spells them.
CONVERTIBLE = re.compile(r"float32|b?float16|((seq|optional)\()+tensor\((float|b?float16)\)+")


def convert_float_to_float16(
    model: Model,
    min_positive_val: float = 1e-7,
    max_finite_val: float = 1e4,
    keep_io_types: bool | Sequence[str] = False,
    disable_shape_infer: bool = False,
    op_block_list: Iterable[str] | None = None,
    node_block_list: Iterable[str] | None = None,
    check_fp16_ready: bool = True,
    force_fp16_initializers: bool = False,
    force_fp16_inputs: Mapping[str, Sequence[int]] | None = None,
    use_bfloat16_as_blocked_nodes_dtype: bool = False,
) -> ModelProto:
    """Returns a copy of a model that computes in float16 wherever that is safe.

    No value is clamped: a constant that float16 cannot hold stays in float32, with its readers. So
    `min_positive_val` and `max_finite_val` have no effect. Nor have `disable_shape_infer`,
    `force_fp16_inputs` and `use_bfloat16_as_blocked_nodes_dtype`.

    Args:
        keep_io_types: Whether inputs and outputs stay in float32, or the names of those that do.
        op_block_list: Operator types to leave in float32, in place of `DEFAULT_OP_BLOCK_LIST`.
        node_block_list: The exact names of nodes to leave in float32.
        check_fp16_ready: Whether to raise ValueError for a model that is converted already.
        force_fp16_initializers: Whether small weights, and those of the nodes in `node_block_list`,
            are stored in float16 too.
    """
    # Block lists name much that a model does not have, which `convert` would refuse.
    summary = inspect(model, quiet=True)
    present = {operator.rpartition(".")[2] for operator in summary.get("operators", ())}
    operators = DEFAULT_OP_BLOCK_LIST if op_block_list is None else op_block_list
    blocked = nodes_among(model, set(node_block_list or ()), not force_fp16_initializers)
    converted, report = convert_model(
        model,
        to="float16",
        compute=True,
        convert_io=ports_to_convert(summary, keep_io_types),
        keep_op=[operator for operator in operators if operator in present],
        keep=None if force_fp16_initializers else blocked,
        keep_compute=blocked if force_fp16_initializers else None,
        min_elements=1 if force_fp16_initializers else None,
        quiet=True,
    )
    has_changed = report.converted or report.converted_nodes or report.converted_io
    if check_fp16_ready and not has_changed and has_float16(converted):
        raise ValueError("the model is in float16 already; check_fp16_ready=False allows that")
    for finding in report.findings:
        warnings.warn(describe(finding), ModelWarning, stacklevel=2)
    return converted


def convert_float_to_float16_model_path(
    model_path: Path,
    min_positive_val: float = 1e-7,
    max_finite_val: float = 1e4,
    keep_io_types: bool | Sequence[str] = False,
) -> ModelProto:
    """The same for a model of any size in a file. It saves nothing."""
    return convert_float_to_float16(model_path, min_positive_val, max_finite_val, keep_io_types)


def ports_to_convert(summary: Report, kept: bool | Sequence[str]) -> bool | list[str]:
    if not isinstance(kept, Iterable):
        return not kept
    fixed = {*kept, *(port.name for port in summary.inputs if port.has_default)}
    return [
        glob_for(port.name)
        for port in (*summary.inputs, *summary.outputs)
        if port.name not in fixed and CONVERTIBLE.fullmatch(port.type)
    ]


def nodes_among(model: Model, names: set[str], with_functions: bool) -> list[str]:
    """A glob for each name that is a node's. `keep_compute` reaches no function, nor its calls."""
    if not names:
        return []
    if not isinstance(model, ModelProto):
        model = onnx.load(model, load_external_data=False)
    nodes = list(nodes_in(model.graph.node))
    if with_functions:
        nodes += [node for function in model.functions for node in nodes_in(function.node)]
    else:
        functions = {(function.domain, function.name) for function in model.functions}
        nodes = [node for node in nodes if (node.domain, node.op_type) not in functions]
    labels = {node.name or next(filter(None, node.output), "") for node in nodes}
    return [glob_for(name) for name in sorted(names & labels) if name]


def nodes_in(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from nodes_in(graph.node)


def has_float16(model: ModelProto) -> bool:
    graph = model.graph
    types = [
        value.type.tensor_type.elem_type
        for value in (*graph.input, *graph.output, *graph.value_info)
    ]
    return TensorProto.FLOAT16 in types + [tensor.data_type for tensor in graph.initializer]
