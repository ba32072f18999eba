"""Exports published models from Hugging Face, at opset 17.

Usage: python bench/models/pretrained_models.py [--folder DIR] [MODEL ...]

Writes MODEL.onnx, unless it is already there. Needs torch and transformers 5.
  smol     SmolLM2-135M-Instruct, with a key-value cache whose names are Optimum's
  t5       the encoder of flan-t5-small, whose residual stream overflows float16
  whisper  the encoder of whisper-tiny
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from command_line import parse_with_names

REPOSITORIES = {
    "smol": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "t5": "google/flan-t5-small",
    "whisper": "openai/whisper-tiny",
}


@dataclass(frozen=True)
class Trace:
    """A function to export, with example inputs and the names of the axes that vary."""

    layers: Any
    forward: Callable[..., Any]
    inputs: dict[str, Any]
    outputs: list[str]
    axes: dict[str, dict[int, str]]


def smol(repository: str) -> Trace:
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    net = AutoModelForCausalLM.from_pretrained(
        repository, dtype=torch.float32, attn_implementation="eager"
    )
    layers = range(net.config.num_hidden_layers)

    def forward(ids: Any, mask: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
        cache = DynamicCache()
        for layer, keys, values in zip(layers, past[::2], past[1::2], strict=True):
            cache.update(keys, values, layer)
        is_earlier = torch.arange(mask.shape[1]) <= positions[:, None, :, None]
        is_visible = is_earlier & (mask[:, None, None, :] > 0)
        bias = torch.where(is_visible, 0.0, torch.finfo(torch.float32).min)
        result = net(ids, attention_mask=bias, position_ids=positions, past_key_values=cache)
        present = [(held.keys, held.values) for held in result.past_key_values.layers]
        return result.logits, *sum(present, ())

    slots = [f"{layer}.{part}" for layer in layers for part in ("key", "value")]
    inputs = {
        "input_ids": torch.tensor([[1, 2, 3]]),
        "attention_mask": torch.ones(1, 5, dtype=torch.long),
        "position_ids": torch.tensor([[2, 3, 4]]),
    }
    axes = {name: {0: "batch", 1: "new"} for name in ("input_ids", "position_ids", "logits")}
    axes["attention_mask"] = {0: "batch", 1: "total"}
    for slot in slots:
        shape = (1, net.config.num_key_value_heads, 2, net.config.head_dim)
        inputs[f"past_key_values.{slot}"] = torch.zeros(shape)
        axes[f"past_key_values.{slot}"] = {0: "batch", 2: "past"}
        axes[f"present.{slot}"] = {0: "batch", 2: "total"}
    return Trace(net, forward, inputs, ["logits", *(f"present.{slot}" for slot in slots)], axes)


def encoder(net: Any, inputs: dict[str, Any], axes: dict[str, dict[int, str]]) -> Trace:
    return Trace(net, lambda *given: net(*given).last_hidden_state, inputs, ["hidden"], axes)


def t5(repository: str) -> Trace:
    import torch
    from transformers import T5EncoderModel

    inputs = {
        "input_ids": torch.tensor([[5, 6, 7, 1]]),
        "attention_mask": torch.tensor([[1, 1, 1, 0]]),
    }
    net = T5EncoderModel.from_pretrained(repository)
    return encoder(net, inputs, {name: {1: "length"} for name in inputs})


def whisper(repository: str) -> Trace:
    import torch
    from transformers import WhisperModel

    net = WhisperModel.from_pretrained(repository).encoder
    return encoder(net, {"input_features": torch.zeros(1, 80, 3000)}, {})


TRACERS = {"smol": smol, "t5": t5, "whisper": whisper}


def pretrained_path(name: str, folder: Path) -> Path:
    """The path of a model, which is downloaded and exported first if need be."""
    path = folder / f"{name}.onnx"
    if path.exists():
        return path
    import torch

    trace = TRACERS[name](REPOSITORIES[name])
    module = torch.nn.Module()
    module.model, module.forward = trace.layers, trace.forward
    folder.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".part")
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(trace.inputs.values()),
            unfinished,
            input_names=list(trace.inputs),
            output_names=trace.outputs,
            dynamic_axes=trace.axes,
            opset_version=17,
            dynamo=False,
        )
    return unfinished.rename(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Export the pretrained models.")
    arguments = parse_with_names(parser, TRACERS)
    for name in arguments.names:
        print(pretrained_path(name, arguments.folder), flush=True)


if __name__ == "__main__":
    main()
