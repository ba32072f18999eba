"""Small language models, and the same in NumPy."""

import subprocess

import numpy as np
import tokenizers
from checkpoints import BF16, BUILD, llama, normal, save_folder


def forward(tensors, tokens, cached=lambda x: x, windows=(None, None)):
    """All positions at once, with four heads."""
    w = {name.removesuffix(".weight"): np.float64(t) for name, t in tensors.items()}
    size = len(w["model.layers.0.self_attn.q_proj"]) // 4
    half = size // 2
    turns = np.exp(1j * np.outer(range(len(tokens)), 10000 ** -(np.arange(half) / half)))

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * w[name] if name in w else x

    def linear(x, name):
        return x @ w[name].T + w.get(f"{name}.bias", 0)

    def heads(x):
        x = x.reshape(len(tokens), -1, size).swapaxes(0, 1)
        return x.repeat(4 // len(x), 0)

    def turned(x):
        pairs = (x[..., :half] + 1j * x[..., half:]) * turns
        return np.concatenate([pairs.real, pairs.imag], -1)

    x = w["model.embed_tokens"][tokens]
    for layer, window in zip(["model.layers.0.", "model.layers.1."], windows, strict=True):
        h, attention = norm(x, f"{layer}input_layernorm"), f"{layer}self_attn."
        q, k, v = (
            norm(heads(linear(h, f"{attention}{p}_proj")), f"{attention}{p}_norm") for p in "qkv"
        )
        shares = np.tril(np.exp(turned(q) @ cached(turned(k)).swapaxes(1, 2) / np.sqrt(size)))
        shares = np.triu(shares, 1 - (window or len(tokens)))
        x = x + linear(
            np.hstack(shares / shares.sum(2, keepdims=True) @ cached(v)), f"{attention}o_proj"
        )
        h = norm(x, f"{layer}post_attention_layernorm")
        gate, up = (linear(h, f"{layer}mlp.{p}_proj") for p in ("gate", "up"))
        x = x + linear(gate / (1 + np.exp(-gate)) * up, f"{layer}mlp.down_proj")
    return norm(x, "model.norm") @ w.get("lm_head", w["model.embed_tokens"]).T


def divergence(expected, logits):
    p, q = (x - np.logaddexp.reduce(x, axis=1, keepdims=True) for x in (expected, logits))
    return (np.exp(p) * (p - q)).sum(1).mean()


def logits_of(path, tokens):
    command = [BUILD / "tests/safetensors/print_logits", path, *map(str, tokens)]
    return np.frombuffer(subprocess.check_output(command), "f4").reshape(len(tokens), -1)


def save_tokenizer(folder="in"):
    """Of 8 tokens."""
    vocabulary = {word: n for n, word in enumerate(["a", "b", "Ġ", "ab", "Ġab"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("a", "b"), ("Ġ", "ab")]))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_tokens(["<think>"])
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "<s> $A", special_tokens=[("<s>", 6)]
    )
    tokenizer.save(f"{folder}/tokenizer.json")


def uneven_model(family="llama", tied=False, dtype=BF16):
    """Heads share keys in pairs, and channels differ in size, as they do after training."""
    tensors, config = llama(tied=tied, dtype="f4")
    for seed, name in enumerate(list(tensors)):
        module = name.removesuffix(".weight")
        if name.endswith(("k_proj.weight", "v_proj.weight")):
            tensors[name] = normal(64, 128, seed=seed, dtype="f4")
        if name.endswith(("layernorm.weight", "v_proj.weight", "up_proj.weight")):
            sizes = np.exp(normal(len(tensors[name]), seed=seed, dtype="f4") * 16 - 0.6)
            tensors[name] = (tensors[name].T * sizes).T
        if family == "qwen2" and module.endswith(("q_proj", "k_proj", "v_proj")):
            tensors[f"{module}.bias"] = normal(len(tensors[name]), seed=seed, dtype="f4") * 4
        if family == "qwen3" and module.endswith(("q_proj", "k_proj")):
            tensors[name.replace("_proj", "_norm")] = normal(32, seed=seed, dtype="f4") * 4 + 1
    tensors["model.norm.weight"] *= 3
    config |= {"model_type": family, "architectures": [f"{family.title()}ForCausalLM"]}
    config |= {"num_key_value_heads": 2, "head_dim": 32, "max_position_embeddings": 64}
    config |= {"dtype": np.dtype(dtype).name, "eos_token_id": 7}
    return {name: values.astype(dtype) for name, values in tensors.items()}, config


def save_language_model(tensors, config, folder="in"):
    save_tokenizer(save_folder(tensors, config, folder))
    return tensors
