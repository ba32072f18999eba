"""Quantised checkpoints load on a real GPU, in transformers, as the model that we decode."""

import pytest
import torch
from checkpoints import SCHEMES, convert, relative_error
from test_transformers import MIXTURES, generate, logits

pytestmark = pytest.mark.gpu
FORMS = [*(flags for flags, _ in SCHEMES.values()), "--to=fp8 --activations=dynamic", *MIXTURES]


@pytest.mark.parametrize("flags", FORMS)
@pytest.mark.parametrize("model", ["llama", "tied", "stacked", "mixtral"])
def test_logits_equal_those_of_our_own_dequantised_weights(model, flags):
    assert torch.cuda.is_available()
    generate(model)
    has_experts = model in ("stacked", "mixtral")
    if has_experts and flags in [SCHEMES[s][0] for s in ("mxfp8", "int4-shifted", "int8-shifted")]:
        pytest.skip("refused, as test_transformers.py shows")
    result = convert("in", "narrow", flags)
    convert("narrow", "back", "--to=bf16")
    found, expected = (logits(folder, device_map="cuda") for folder in ("narrow", "back"))
    assert relative_error(expected, found) <= (0.15 if result["activations"] else 0)
