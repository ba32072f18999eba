"""The stand-ins for the float16 converters."""

import inspect

import fewbits
import numpy as np
import onnx
import pytest
from fewbits import compat
from fewbits.compat import auto_mixed_precision, auto_mixed_precision_model_path, float16
from onnx import TensorProto
from support import (
    arrays_in,
    assert_close,
    check_fully,
    normal,
    parse,
    passes_checker,
    run,
    save,
    session,
)
from tricky_models import NAMES, model_and_feeds

HALF, FULL = TensorProto.FLOAT16, TensorProto.FLOAT
X = {"x": normal(4, 64)}


def layers():
    return parse(
        """g (float[4, 64] x) => (float[4, 64] y, float[4, 64] z) {
          ["first[0]"] a = MatMul(x, v)  ["first0"] y = MatMul(a, w)  z = Max(a, y) }""",
        v=normal(64, 64, scale=0.1),
        w=normal(64, 64, seed=1, scale=0.1),
    )


def port_types(model):
    return [port.type.tensor_type.elem_type for port in (*model.graph.input, *model.graph.output)]


def node_types(model):
    """The type that each node, other than a Cast, works in."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {v.name: v.type.tensor_type.elem_type for v in (*graph.value_info, *graph.output)}
    return [types[node.output[0]] for node in graph.node if node.op_type != "Cast"]


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return ", ".join(str(p.replace(annotation=p.empty)) for p in parameters)


def test_the_signatures_are_those_of_the_originals():
    from onnxruntime.transformers.float16 import convert_float_to_float16 as theirs

    limits = "min_positive_val=1e-07, max_finite_val=10000.0, keep_io_types=False"
    assert signature(compat.convert_float_to_float16).startswith(
        f"model, {limits}, disable_shape_infer=False, op_block_list=None, node_block_list=None, "
        "check_fp16_ready=True, "
    )
    assert signature(compat.convert_float_to_float16).endswith(
        signature(theirs).split("node_block_list=None")[1]
    )
    assert signature(compat.convert_float_to_float16_model_path) == f"model_path, {limits}"
    assert signature(compat.auto_convert_mixed_precision) == (
        "model, feed_dict, validate_fn=None, rtol=None, atol=None, keep_io_types=False"
    )
    assert signature(compat.auto_convert_mixed_precision_model_path) == (
        "source_model_path, input_feed, target_model_path, provider, location=None, "
        "customized_validate_func=None, rtol=None, atol=None, keep_io_types=True, verbose=False"
    )


@pytest.mark.filterwarnings("ignore::fewbits.ModelWarning")
@pytest.mark.parametrize("keep_io_types", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_every_tricky_model(tricky, name, keep_io_types):
    original, feeds = model_and_feeds(tricky / name)
    # onnx.load refuses the links of a cache.
    model = original if "symlinked" in name else onnx.load(original)
    converted = float16.convert_float_to_float16(model, keep_io_types=keep_io_types)
    save(converted, "out.onnx")
    if passes_checker(original):
        check_fully()
    halves = {port.name for port in session(converted).get_inputs() if "float16" in port.type}
    narrowed = {name: x.astype(np.float16) if name in halves else x for name, x in feeds.items()}
    rounded = {name: x.astype(feeds[name].dtype) for name, x in narrowed.items()}
    outputs, expected = run(converted, narrowed), run(original, rounded)
    assert_close(outputs, expected, 0.02)
    if keep_io_types:
        assert [y.dtype for y in outputs] == [y.dtype for y in expected]


def test_inputs_and_outputs():
    convert = float16.convert_float_to_float16
    assert port_types(convert(layers())) == [HALF] * 3
    assert port_types(convert(layers(), keep_io_types=True)) == [FULL] * 3
    assert port_types(convert(layers(), keep_io_types=["y"])) == [HALF, FULL, HALF]
    assert float16.convert_float_to_float16_model_path(save(layers())) == convert(layers())


@pytest.mark.filterwarnings("error")
def test_block_lists():
    def types(**options):
        return node_types(float16.convert_float_to_float16(layers(), **options))

    assert types() == [HALF, HALF, FULL]
    assert types(op_block_list=[]) == [HALF, HALF, HALF]
    assert types(node_block_list=["first[0]"]) == [FULL, HALF, FULL]
    for forced, stored in ((False, FULL), (True, HALF)):
        model = float16.convert_float_to_float16(
            layers(), node_block_list=["first[0]"], force_fp16_initializers=forced
        )
        assert model.graph.initializer[0].data_type == stored


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("forced", [False, True])
def test_lists_may_name_what_the_model_lacks(forced):
    model = layers()
    model.graph.input.append(onnx.helper.make_tensor_value_info("ids", TensorProto.INT64, [1]))
    converted = float16.convert_float_to_float16(
        save(model),
        keep_io_types=["y", "absent"],
        op_block_list=["Conv", "Max"],
        node_block_list=["absent", "first[0]"],
        force_fp16_initializers=forced,
    )
    assert node_types(converted) == [FULL, HALF, FULL]
    assert port_types(converted) == [HALF, TensorProto.INT64, FULL, HALF]


def test_nothing_is_clamped():
    model = layers()
    model.graph.initializer[0].CopyFrom(
        onnx.numpy_helper.from_array(np.full((64, 64), 2e4, np.float32), "v")
    )
    weights = arrays_in(save(float16.convert_float_to_float16(model)))
    assert max(array.max() for array in weights.values()) == 2e4


def test_a_converted_model_is_refused_unless_that_is_allowed():
    converted = float16.convert_float_to_float16(layers())
    with pytest.raises(ValueError, match="already"):
        float16.convert_float_to_float16(converted)
    again = float16.convert_float_to_float16(converted, check_fp16_ready=False)
    assert node_types(again) == node_types(converted)


def test_in_memory_the_function_and_the_tolerance_must_both_pass():
    def tune(**options):
        return auto_mixed_precision.auto_convert_mixed_precision(layers(), X, **options)

    def accept(expected, outputs):
        return isinstance(expected, list) and len(outputs) == 2

    assert port_types(tune(validate_fn=accept)) == port_types(tune(atol=0.1)) == [HALF] * 3
    with pytest.raises(ValueError, match="validate_fn, rtol or atol"):
        tune()
    with pytest.raises(ValueError, match=r"16 bits|float16"):
        tune(validate_fn=lambda *_: False, atol=0.1)
    with pytest.warns(fewbits.ModelWarning, match="stays in float32"):
        assert node_types(tune(validate_fn=accept, atol=1e-9, keep_io_types=True)) == [FULL] * 3


def test_by_path_the_function_replaces_the_tolerance(tmp_path):
    (tmp_path / "out").mkdir()
    auto_mixed_precision_model_path.auto_convert_mixed_precision_model_path(
        save(layers()),
        X,
        "out/half.onnx",
        [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"],
        customized_validate_func=lambda *_: True,
        atol=0,
    )
    assert (tmp_path / "out/fp16_tensor.data").stat().st_size == 2 * 64 * 64 * 2
    np.testing.assert_allclose(run("out/half.onnx", X), run(layers(), X), atol=0.01)
