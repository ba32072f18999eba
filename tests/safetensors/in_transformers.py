"""Loads a folder in transformers as a user would, and finds how it differs from another."""

import contextlib
import io
from dataclasses import dataclass
from unittest import mock

import torch
import transformers
from transformers.quantizers.base import HfQuantizer
from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

transformers.logging.set_verbosity(transformers.logging.CRITICAL)
transformers.logging.disable_progress_bar()
TOKENS = torch.arange(3, 11)[None]


@dataclass
class Loaded:
    model: torch.nn.Module
    strays: set[str]  # the tensors that the loader made up, or dropped

    def run(self):
        extra = {"decoder_input_ids": TOKENS} if self.model.config.is_encoder_decoder else {}
        with torch.no_grad(), contextlib.redirect_stderr(io.StringIO()):
            return self.model(input_ids=TOKENS, **extra)[0].float()

    def runs_on_tokens(self):
        try:
            first = self.run()
        except Exception:  # It needs other inputs, or its small sizes do not fit together.
            return False
        return bool(first.isfinite().all()) and torch.equal(first, self.run())


def load(model_class, folder, as_on_a_gpu=False, **options):
    """With no GPU, the deepseek layout is widened at once, unless the search for one is skipped."""
    search = mock.patch.object(FineGrainedFP8HfQuantizer, "validate_environment")
    with (
        search if as_on_a_gpu else contextlib.nullcontext(),
        contextlib.redirect_stderr(io.StringIO()),
        # These two would take most of the time. The quantiser is copied for each tensor.
        mock.patch("gc.collect"),
        mock.patch.object(HfQuantizer, "__deepcopy__", lambda self, _: self, create=True),
    ):
        model, found = model_class.from_pretrained(folder, output_loading_info=True, **options)
    return Loaded(model.eval(), {*found["missing_keys"], *found["unexpected_keys"]})


def distance(found, expected):
    if found.shape != expected.shape:
        return float("inf")
    found, expected = found.float().nan_to_num(1e9), expected.float().nan_to_num(1e9)
    return float((found - expected).norm() / expected.norm().clamp_min(1e-30))


def farthest(found, expected):
    """The distance and the name of the weight that differs most, of those that are wide in both."""
    weights = found.model.state_dict()
    return max(
        (distance(weights[name], values), name)
        for name, values in expected.model.state_dict().items()
        if name in weights and weights[name].element_size() > 1 and name not in expected.strays
    )
