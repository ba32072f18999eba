"""The table of operators, against the schemas of onnx and ONNX Runtime."""

import re
from pathlib import Path

import onnx.defs
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

TABLE = (Path(__file__).parents[2] / "tools/models/onnx/base/operators.hpp").read_text()
STANDARD = onnx.defs.get_all_schemas_with_history()
RUNTIME = get_all_operator_schema()


def rows(macro):
    """The traits of each operator."""
    body = re.search(f"#define FEWBITS_{macro}_OPERATORS.*?\n(.*?[^\\\\])\n", TABLE, re.S)[1]
    found = re.findall(r"X\((\w+),([^)]*)\)", body)
    assert len(found) == body.count("X(") > 0
    return {name: set(re.findall(r"\w+", traits)) for name, traits in found}


def names(schemas, domain):
    return {schema.name for schema in schemas if schema.domain == domain}


def test_the_default_domain_has_the_standard_operators_and_those_that_the_runtime_adds():
    added = {name for name, traits in rows("DEFAULT").items() if "nonstandard" in traits}
    assert set(rows("DEFAULT")) == names(STANDARD, "") | added
    assert added <= names(RUNTIME, "")


@pytest.mark.parametrize(
    ("macro", "schemas", "domain"),
    [("MICROSOFT", RUNTIME, "com.microsoft"), ("ML", STANDARD, "ai.onnx.ml")],
    ids=["microsoft", "ml"],
)
def test_each_name_in_another_domain_is_an_operator(macro, schemas, domain):
    assert set(rows(macro)) - names(schemas, domain) == set()


def test_an_operator_that_moves_data_gives_the_type_of_an_input():
    movers = {n for n, traits in rows("DEFAULT").items() if "moves_data" in traits}
    packers = {n for n, traits in rows("DEFAULT").items() if "packs" in traits}
    assert len(movers - packers) > 10
    for name in movers - packers:
        schema = onnx.defs.get_schema(name)
        assert schema.outputs[0].type_str in [formal.type_str for formal in schema.inputs], name


def test_the_uniform_operators_take_float16():
    schemas = {schema.name: schema for schema in RUNTIME if schema.domain == "com.microsoft"}
    for name, traits in rows("MICROSOFT").items():
        if "uniform" in traits:
            allowed = {t for rule in schemas[name].type_constraints for t in rule.allowed_type_strs}
            assert "tensor(float16)" in allowed, name
