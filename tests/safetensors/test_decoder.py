"""examples/decoder against the same model in NumPy."""

import json
import subprocess

import language_models
import numpy as np
import pytest
from checkpoints import BUILD, convert, dequantize, llama, load, normal, relative_error, save_folder

TOKENS = [5, 90, 17, 17, 3, 44]


def decode(folder, tokens=TOKENS, count=0, threads=1):
    command = [BUILD / "examples/decoder", folder, threads, count, "logits", *tokens]
    result = json.loads(subprocess.check_output(list(map(str, command))))
    return np.fromfile("logits", "f4").reshape(len(tokens), -1), result


def in_int8(x):
    step = np.abs(x).max(-1, keepdims=True) / 127
    return np.round(x / step) * step


def forward(tensors, tokens):
    return language_models.forward(tensors, tokens, cached=in_int8)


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
    "flags",
    [
        *["fp32", "bf16", "fp16", "mxfp8", "fp8", "fp8 --scale=tensor", "int8 --scale=channel"],
        *["int8", "int4", "int4 --scale=block:128", "nvfp4", "mxfp4"],
    ],
)
def test_it_runs_on_the_folder_that_convert_wrote(tensors, flags):
    convert("in", "out", "--to=" + flags)
    expected = forward(dequantize(load("out")), TOKENS)
    rounds_x = flags.startswith(("int", "nvfp4", "mxfp4"))
    assert relative_error(expected, decode("out")[0]) < (0.03 if rounds_x else 1e-5)


def test_a_long_prompt_on_any_number_of_threads(tensors):
    convert("in", "out", "--to=fp8")
    text = [n * n % 91 for n in range(230)]
    alone = decode("out", text)[0]
    # Among so many keys and values, a few lie on a tie and round the other way.
    assert relative_error(forward(dequantize(load("out")), text), alone) < 2e-4
    np.testing.assert_array_equal(decode("out", text, threads=3)[0], alone)


def test_it_continues_with_the_likeliest_tokens(tensors):
    convert("in", "out", "--to=fp8")
    text = TOKENS + decode("out", count=5)[1]["tokens"]
    assert text[-5:] == list(forward(dequantize(load("out")), text).argmax(1)[-6:-1])


@pytest.mark.parametrize("setting", [{"hidden_act": "gelu"}, {"mlp_bias": True}])
def test_it_refuses_what_it_would_get_wrong(setting):
    tensors, config = llama()
    command = [
        BUILD / "examples/decoder",
        save_folder(tensors, config | setting),
        "1",
        "0",
        "-",
        "1",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "only Llama with SiLU" in done.stderr) == (1, True)
