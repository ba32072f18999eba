"""examples/decoder against the same model in NumPy."""

import json
import subprocess

import numpy as np
import pytest
from checkpoints import BUILD, convert, dequantize, llama, load, normal, relative_error, save_folder

TOKENS = [5, 90, 17, 17, 3, 44]


def decode(folder, scheme, tokens=TOKENS, count=0):
    command = [BUILD / "examples/decoder", folder, scheme, count, "logits", *tokens]
    result = json.loads(subprocess.check_output(list(map(str, command))))
    return np.fromfile("logits", "f4").reshape(len(tokens), -1), result


def forward(tensors, tokens):
    """All positions at once, with heads of 32."""
    w = {name.removesuffix(".weight"): np.float64(t) for name, t in tensors.items()}
    turns = np.exp(1j * np.outer(range(len(tokens)), 10000 ** -(np.arange(16) / 16)))

    def norm(x, name):
        return x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * w[name]

    def heads(x):
        x = x.reshape(len(tokens), -1, 32).swapaxes(0, 1)
        return x.repeat(4 // len(x), 0)

    x = w["model.embed_tokens"][tokens]
    for layer in ("model.layers.0.", "model.layers.1."):
        h = norm(x, f"{layer}input_layernorm")
        q, k, v = (heads(h @ w[f"{layer}self_attn.{p}_proj"].T) for p in "qkv")
        q, k = ((t[..., :16] + 1j * t[..., 16:]) * turns for t in (q, k))
        shares = np.tril(np.exp((q @ k.conj().swapaxes(1, 2)).real / np.sqrt(32)))
        mixed = np.hstack(shares / shares.sum(2, keepdims=True) @ v)
        x = x + mixed @ w[f"{layer}self_attn.o_proj"].T
        h = norm(x, f"{layer}post_attention_layernorm")
        gate, up = (h @ w[f"{layer}mlp.{p}_proj"].T for p in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ w[f"{layer}mlp.down_proj"].T
    return norm(x, "model.norm") @ w.get("lm_head", w["model.embed_tokens"]).T


@pytest.fixture
def tensors():
    """Those of the model in the folder "in", whose heads share keys and values in pairs."""
    tensors, config = llama(tied=True)
    for seed, name in enumerate(tensors):
        if "k_proj" in name or "v_proj" in name:
            tensors[name] = normal(64, 128, seed=seed)
    save_folder(tensors, config | {"num_key_value_heads": 2})
    return tensors


@pytest.mark.parametrize(
    ("scheme", "error"),
    [
        ("float32", 1e-5),
        ("bfloat16", 1e-5),
        ("float16", 1e-4),
        ("int8", 0.03),
        ("float8_e4m3fn", 0.08),
        ("mxfp8", 0.08),
        ("int4", 0.25),
        ("nvfp4", 0.25),
        ("mxfp4", 0.3),
    ],
)
def test_each_scheme(tensors, scheme, error):
    assert relative_error(forward(tensors, TOKENS), decode("in", scheme)[0]) < error


def test_it_continues_with_the_likeliest_tokens_of_a_quantised_checkpoint(tensors):
    convert("in", "out", "--to=nvfp4")
    text = TOKENS + decode("out", "float32", count=5)[1]["tokens"]
    expected = forward(dequantize(load("out")), text)
    assert text[-5:] == list(expected.argmax(1)[-6:-1])
    assert relative_error(expected, decode("out", "float32", text)[0]) < 1e-5
