"""What vLLM's loader makes of each architecture that it shares with transformers."""

import pytest
import vllm_loader
from checkpoints import config_of, convert
from command import codes
from in_transformers import distance
from test_architectures import MIXED, NAMES, TYPES, with_rules_that_match
from tiny_models import class_of, tiny_model

pytestmark = pytest.mark.torch
FORMS = [*TYPES, "fp8 --layout=deepseek", MIXED]
# vLLM has defaults for these.
OPTIONAL = ("q_scale", "k_scale", "v_scale", "prob_scale", "_zero_point", "input_global_scale")
LOADED = []


def is_known(name):
    model_class = class_of(name.partition("/")[0])
    return model_class is not None and vllm_loader.knows(model_class.__name__)


def faults_in(folder, expected, unfilled, bound):
    found, empty = vllm_loader.parameters(folder)
    faults = [name for name in empty - unfilled if not name.endswith(OPTIONAL)]
    return faults or [
        name
        for name, values in expected.items()
        if not distance(vllm_loader.widened(found, name, values.shape), values) < bound
    ]


@pytest.mark.parametrize("name", list(filter(is_known, NAMES)))
def test_each_parameter_gets_its_values(name):
    if (model := tiny_model(name)) is None:
        pytest.skip("transformers builds no small model of this type")
    model.save_pretrained("in")
    try:
        expected, unfilled = vllm_loader.parameters("in")
    except (
        Exception
    ) as problem:  # Each model objects in its own way. The last test counts the rest.
        pytest.skip(f"vLLM does not load the original here: {type(problem).__name__}")
    for form in FORMS:
        result = convert(
            "in", "narrow", f"--to={with_rules_that_match(form)} --overwrite", status=None
        )
        if "kernel" in codes(result):
            with pytest.raises((ValueError, AssertionError, AttributeError, RuntimeError)):
                vllm_loader.parameters("narrow")
        elif result["ok"]:
            assert faults_in("narrow", expected, unfilled, 0.2 if "4" in form else 0.05) == [], form
        else:
            assert codes(result)[0] in ("nothing-fits", "loader", "conv1d")
    LOADED.append(config_of("in")["model_type"])


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("llama", "--to=int4 --zero-point --rule=*.down_proj=int8"),
        ("llama", "--to=int4 --rule=lm_head=int4"),
        ("llama", "--to=nvfp4 --rule=lm_head=int8 --rule=*.1.self_attn.k_proj=fp8"),
        ("qwen2_moe", "--to=int4 --rule=*.experts.*=fp8 --rule=*.shared_expert.*=int8"),
        ("qwen2_moe", "--to=bf16 --rule=*mlp*=int8"),
    ],
)
def test_mixtures(name, flags):
    tiny_model(name).save_pretrained("in")
    assert codes(convert("in", "narrow", flags)) == []
    assert faults_in("narrow", *vllm_loader.parameters("in"), 0.12) == []


def test_enough_were_loaded():
    print(len(LOADED), "architectures:", *LOADED)
    assert len(LOADED) >= 80
    assert {"llama", "mixtral", "qwen3_moe", "gpt_oss", "deepseek_v3"} <= set(LOADED)
