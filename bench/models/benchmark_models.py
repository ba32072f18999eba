"""Exports the seeded, randomly initialised models that the benchmarks convert.

Usage: python bench/models/benchmark_models.py [--folder DIR] [MODEL ...]

Writes MODEL.onnx and its sample inputs, MODEL.npz. A model that is already there is left alone.
All but `big`, whose 2.5 GiB of weights are in big.onnx.data, need torch and torchvision.
"""

import argparse
import math
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from command_line import parse_with_names

OPSET = 16
WIDTH, HEADS, TOKENS = 512, 8, 64
HEAD_WIDTH = WIDTH // HEADS

Feeds = dict[str, Any]
Exporter = Callable[[Path], Feeds]


def export(
    path: Path, forward: Callable[..., Any], layers: Any, feeds: Feeds, axes: list[str]
) -> Feeds:
    """Traces `forward`, whose parameters are those of `layers`. Returns the feeds as arrays."""
    import torch

    module = torch.nn.Module()
    module.layers, module.forward = layers, forward
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(feeds.values()),
            path,
            input_names=list(feeds),
            output_names=["output"],
            opset_version=OPSET,
            dynamic_axes={name: dict(enumerate(axes)) for name in [*feeds, "output"]},
            dynamo=False,
        )
    return {name: tensor.numpy() for name, tensor in feeds.items()}


def vision(path: Path) -> Feeds:
    """The torchvision model that the file is named after."""
    import torch
    import torchvision

    torch.manual_seed(0)
    options = {"layer_scale": 0.5} if path.stem.startswith("convnext") else {}
    net = getattr(torchvision.models, path.stem)(weights=None, **options)
    norms = [layer for layer in net.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    # Without true statistics and damped residual branches, activations explode or vanish.
    for norm in norms:
        norm.momentum = None
    for block in net.modules():
        if hasattr(block, "bn3"):
            torch.nn.init.constant_(block.bn3.weight, 0.2)
    if norms:
        with torch.no_grad():
            net.train()(torch.randn(4, 3, 224, 224))
    return export(path, net.forward, net, {"image": torch.randn(1, 3, 224, 224)}, ["batch"])


def attention(layer: Any, x: Any, mask: Any, rotate: Callable[[Any], Any] = lambda x: x) -> Any:
    batch, tokens, _ = x.shape
    q, k, v = (
        layer[name](x).view(batch, tokens, HEADS, HEAD_WIDTH).transpose(1, 2) for name in "qkv"
    )
    shares = (rotate(q) @ rotate(k).transpose(-1, -2) / math.sqrt(HEAD_WIDTH) + mask).softmax(-1)
    return layer.o((shares @ v).transpose(1, 2).reshape(batch, tokens, WIDTH))


def bert(path: Path, depth: int = 6, vocabulary: int = 8192) -> Feeds:
    """A post-norm encoder whose mask is float32's lowest value. The second row is padded."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    norm = partial(nn.LayerNorm, WIDTH, eps=1e-12)
    net = nn.ModuleDict({"tok": nn.Embedding(vocabulary, WIDTH), "pos": nn.Embedding(512, WIDTH)})
    net.norm, net.stack = norm(), nn.ModuleList()
    for _ in range(depth):
        layer = nn.ModuleDict({name: nn.Linear(WIDTH, WIDTH) for name in "qkvo"})
        layer.up, layer.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        layer.n1, layer.n2 = norm(), norm()
        net.stack.append(layer)
    for parameter in net.parameters():
        if parameter.dim() == 2:
            nn.init.normal_(parameter, std=0.02)
    for module in net.modules():
        if isinstance(module, nn.LayerNorm):
            nn.init.normal_(module.weight, 1, 0.05)
            nn.init.normal_(module.bias, 0, 0.02)

    def forward(input_ids: Any, visible: Any) -> Any:
        mask = (1.0 - visible[:, None, None, :].float()) * torch.finfo(torch.float32).min
        x = net.norm(net.tok(input_ids) + net.pos(torch.arange(input_ids.shape[1])))
        for layer in net.stack:
            x = layer.n1(x + attention(layer, x, mask))
            x = layer.n2(x + layer.down(nn.functional.gelu(layer.up(x))))
        return x

    visible = torch.ones(2, TOKENS, dtype=torch.int64)
    visible[1, TOKENS // 2 :] = 0
    feeds = {"input_ids": torch.randint(vocabulary, (2, TOKENS)), "attention_mask": visible}
    return export(path, forward, net, feeds, ["batch", "seq"])


def llama(path: Path, depth: int = 4, vocabulary: int = 4096, casts: bool = False) -> Feeds:
    """A pre-norm decoder with rotary positions and SwiGLU.

    Three residual channels hold 300 to 500: those values fit float16, and their squares do not.
    `casts` adds the cast to float32 that Hugging Face puts at the start of each normalisation.
    """
    import torch
    from torch import nn

    torch.manual_seed(0)
    hot, inner, half = [7, 130, 401], 1376, HEAD_WIDTH // 2
    linear = partial(nn.Linear, bias=False)

    def gain() -> Any:
        values = 30 * (1 + 0.05 * torch.randn(WIDTH))  # undoes the hot channels' share of the RMS
        values[hot] = 0.05
        return nn.Parameter(values)

    net = nn.ModuleDict({"tok": nn.Embedding(vocabulary, WIDTH)})
    net.gain, net.head, net.stack = gain(), linear(WIDTH, vocabulary), nn.ModuleList()
    for _ in range(depth):
        layer = nn.ModuleDict({name: linear(WIDTH, WIDTH) for name in "qkvo"})
        layer.gate, layer.up = linear(WIDTH, inner), linear(WIDTH, inner)
        layer.down, layer.gain1, layer.gain2 = linear(inner, WIDTH), gain(), gain()
        net.stack.append(layer)
    net.register_buffer("frequencies", 10000.0 ** (-torch.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH))
    levels = torch.tensor([300.0, -400.0, 500.0])
    net.tok.weight.data[:, hot] = levels + 10 * torch.randn(vocabulary, len(hot))

    def rms_norm(x: Any, gain: Any) -> Any:
        x = x.to(torch.float32) if casts else x
        return gain * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))

    def forward(input_ids: Any) -> Any:
        positions = torch.arange(input_ids.shape[1])
        angles = positions[:, None].float() * net.frequencies[None]
        angles = torch.cat((angles, angles), -1)
        cos, sin = angles.cos(), angles.sin()
        mask = (positions[None] > positions[:, None]).float() * torch.finfo(torch.float32).min

        def rotate(x: Any) -> Any:
            return x * cos + torch.cat((-x[..., half:], x[..., :half]), -1) * sin

        x = net.tok(input_ids)
        for layer in net.stack:
            x = x + attention(layer, rms_norm(x, layer.gain1), mask, rotate)
            normal = rms_norm(x, layer.gain2)
            x = x + layer.down(nn.functional.silu(layer.gate(normal)) * layer.up(normal))
        return net.head(rms_norm(x, net.gain))

    feeds = {"input_ids": torch.randint(vocabulary, (1, TOKENS))}
    return export(path, forward, net, feeds, ["batch", "seq"])


def big(path: Path, depth: int = 40, width: int = 4096, rows: int = 256) -> Feeds:
    """A chain of MatMuls whose weights are in one data file, written a few rows at a time."""
    import onnx
    from onnx import TensorProto, helper

    random = np.random.default_rng(0)
    names = ["input", *(f"h{number}" for number in range(depth - 1)), "output"]
    ports = [helper.make_tensor_value_info(n, TensorProto.FLOAT, ["batch", width]) for n in names]
    graph = helper.make_graph([], "big", ports[:1], ports[-1:])
    spread = np.float32(math.sqrt(12 / width))  # a variance of 1 / width keeps activations near 1
    with path.with_name("big.onnx.data").open("wb") as data:
        for number in range(depth):
            weight = graph.initializer.add(name=f"w{number}", dims=[width, width])
            weight.data_type, weight.data_location = TensorProto.FLOAT, TensorProto.EXTERNAL
            place = {"location": "big.onnx.data", "offset": data.tell(), "length": 4 * width**2}
            for key, value in place.items():
                weight.external_data.add(key=key, value=str(value))
            for _ in range(width // rows):
                data.write(((random.random((rows, width), np.float32) - 0.5) * spread).data)
            operands, result = [names[number], weight.name], [names[number + 1]]
            graph.node.append(helper.make_node("MatMul", operands, result, f"mm{number}"))
    opsets = [helper.make_opsetid("", OPSET)]
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), path)
    return {"input": random.standard_normal((1, width), np.float32)}


EXPORTERS: dict[str, Exporter] = {
    "convnext_small": vision,
    "resnet50": vision,
    "mobilenet_v3_small": vision,
    "bert": bert,
    "llama": llama,
    "llama_hfcast": partial(llama, casts=True),
    "big": big,
}


def model_path(name: str, folder: Path) -> Path:
    """The path of a model, which is exported first if need be. Its inputs lie beside it."""
    path = folder / f"{name}.onnx"
    inputs = path.with_suffix(".npz")  # written last, so it shows that the model is whole
    if not (path.exists() and inputs.exists()):
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(inputs, **EXPORTERS[name](path))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description="Export the benchmark models.")
    arguments = parse_with_names(parser, EXPORTERS)
    for name in arguments.names:
        print(model_path(name, arguments.folder), flush=True)


if __name__ == "__main__":
    main()
