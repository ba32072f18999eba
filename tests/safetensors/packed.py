"""GPTQ's and AWQ's tensors, in NumPy."""

import numpy as np

GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 32, "sym": False, "desc_act": False}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 32, "zero_point": True, "version": "GEMM"}


def in_words(codes, bits, order=None):
    """Along the last axis, with the first of `order` lowest."""
    runs = codes.reshape(len(codes), -1, 32 // bits).astype("u4")[..., order or slice(None)]
    return (runs << np.arange(0, 32, bits, dtype="u4")).sum(-1, dtype="u4")


def packed(module, outputs, inputs, told, seed=0):
    """The tensors of a weight under a quantization_config, and its values."""
    random, bits = np.random.default_rng(seed), told["bits"]
    size = inputs if told["group_size"] == -1 else told["group_size"]
    groups = np.arange(inputs) // size
    groups = random.permutation(groups) if told.get("desc_act") else groups
    codes = random.integers(0, 1 << bits, (inputs, outputs))
    zeros = random.integers(0, 1 << bits, (groups.max() + 1, outputs))
    zeros = np.full_like(zeros, 1 << bits - 1) if told.get("sym") else zeros
    scales = (random.uniform(0.02, 0.2, zeros.shape) / (1 << bits)).astype("f2")
    if told["quant_method"] == "awq":
        order = [0, 2, 4, 6, 1, 3, 5, 7]
        parts = {"qweight": in_words(codes, 4, order), "qzeros": in_words(zeros, 4, order)}
    else:
        stored = in_words(zeros, bits)
        if "meta" in told:
            stored -= in_words(np.ones_like(zeros), bits)
        elif told.get("checkpoint_format") != "gptq_v2":
            stored = in_words((zeros - 1) % (1 << bits), bits)
        parts = {
            "qweight": in_words(codes.T, bits).T,
            "qzeros": stored,
            "g_idx": groups.astype("u4"),
        }
    parts = {f"{module}.{name}": words.view("i4") for name, words in parts.items()}
    values = (codes - zeros[groups]).astype("f4") * scales[groups]
    return parts | {f"{module}.scales": scales}, values.T
