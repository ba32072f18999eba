"""Holds the table of architectures to transformers, on every model that it can build small."""

import collections
import fnmatch
import re
import shutil

import pytest
import transformers
from checkpoints import ROOT, config_of, convert
from command import codes, report
from in_transformers import distance, farthest, load
from tiny_models import CHANGES, tiny_model

pytestmark = pytest.mark.torch
NAMES = sorted({*transformers.CONFIG_MAPPING.keys(), *CHANGES})
# One for each way in which a checkpoint can go wrong: fused or renamed layers, experts, towers.
COMMON = ["llama", "qwen3_moe", "mixtral", "deepseek_v3", "gemma3", "phi3", "llava", "mamba"]
COMMON += ["gpt2", "bert", "t5", "whisper", "vit"]
TYPES = ["fp8", "int8", "int4", "nvfp4", "mxfp4"]
# Without `dequantize`, transformers must find the first layer's modules by their names.
MIXED = "int4 --rule=*.experts.*=int4 --rule=*.0.*=int8 --keep=*vis* --keep=*projector*"
FORMS = [*TYPES, "fp8 --layout=deepseek", "fp8 --activations=dynamic", "int4,zero_point", MIXED]
TABLE = (ROOT / "tools/models/safetensors/architectures.hpp").read_text()
BUILT, OUTCOMES = set(), collections.Counter()


def with_rules_that_match(form):
    if form != MIXED:
        return form
    names = [entry["name"] for entry in report("inspect", "in", status=None)["tensors"]]
    to, *rules = form.split()
    return " ".join([to, *(rule for rule in rules if fnmatch.filter(names, rule.split("=")[1]))])


def judge(original, output, form):
    """Converts the folder "in". If that is not refused, the result must load and be right."""
    shutil.rmtree("narrow", ignore_errors=True)
    result = convert("in", "narrow", f"--to={with_rules_that_match(form)}", status=None)
    if not result["ok"]:
        (code,) = codes(result)
        assert code in ("nothing-fits", "loader", "conv1d")
        return "nothing to narrow" if code == "nothing-fits" else "refused"
    assert "untested" not in codes(result)
    assert report("check", "narrow")["ok"]
    narrow = load(type(original.model), "narrow", as_on_a_gpu=True)
    assert narrow.strays <= original.strays
    stays_narrow = not config_of("narrow").get("quantization_config", {}).get("dequantize", True)
    if output is not None and stays_narrow and "deepseek" not in form:  # That one needs a GPU.
        assert distance(narrow.run(), output) < 0.5
    if form == MIXED and stays_narrow and hasattr(narrow.model, "ct_decompress_hook"):
        narrow.model.hf_quantizer.compressor.decompress_model(narrow.model)
    assert farthest(narrow, original)[0] < (0.2 if "4" in form else 0.05)
    if form == "int4":
        convert("narrow", "wide", "--to=bf16")
        wide = load(type(original.model), "wide")
        assert config_of("wide") == config_of("in") and wide.strays <= original.strays
        assert farthest(narrow, wide)[0] == 0
    wide_experts = any(entry["reason"] == "experts" for entry in result["left"])
    return "right, with wide experts" if wide_experts else "right"


def outcomes_of(model):
    model.save_pretrained("in")
    try:
        original = load(type(model), "in")
    except AttributeError:
        return None
    output = original.run() if original.runs_on_tokens() else None
    return {form: judge(original, output, form) for form in FORMS}


@pytest.mark.parametrize("name", COMMON)
def test_a_common_architecture(name):
    outcomes = outcomes_of(tiny_model(name))
    # transformers takes scales for Conv1D only in the deepseek format, which is float8's.
    refused = set(TYPES) - {"fp8"} if name == "gpt2" else set()
    assert {to: outcomes[to] for to in TYPES} == {
        to: "refused" if to in refused else "right" for to in TYPES
    }


@pytest.mark.parametrize("name", NAMES)
def test_what_is_written_loads_and_is_right(name):
    if (model := tiny_model(name)) is None:
        pytest.skip("transformers builds no small model of this type")
    if (outcomes := outcomes_of(model)) is None:
        pytest.skip("transformers does not load what it saved")
    BUILT.add(name.partition("/")[0])
    OUTCOMES.update(outcomes[to] for to in TYPES)


def test_the_sweep_covered_the_table_and_wrote_nine_in_ten():
    print(len(BUILT), "architectures:", dict(OUTCOMES))
    tried = OUTCOMES.total() - OUTCOMES["nothing to narrow"]
    assert OUTCOMES["refused"] < 0.1 * tried
    assert OUTCOMES["right"] >= 0.89 * tried  # The rest have stacks for which no form has scales.
    rows = re.findall(r'\{((?:\s*"[^"]*")+)', TABLE)
    listed = [name for row in rows for name in row.replace('"', " ").split()]
    assert sorted(listed) == sorted(BUILT - {"timm_wrapper"})
