"""GPTQ and AWQ are read as their loaders read them."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from checkpoints import BUILD, UP, config_of, convert, load, save_file, save_folder
from command import codes
from packed import AWQ, GPTQ, packed

MODULE = UP.removesuffix(".weight")
CONFIGS = {
    "gptq": GPTQ,
    "second format": GPTQ | {"checkpoint_format": "gptq_v2"},
    "gptqmodel": GPTQ | {"meta": {"quantizer": ["gptqmodel:4.2"]}},
    "8 bits": GPTQ | {"bits": 8, "group_size": 128},
    "a short last group": GPTQ | {"group_size": 256},
    "channels": GPTQ | {"group_size": -1, "sym": True},
    "reordered": GPTQ | {"desc_act": True},
    "awq": AWQ,
}


def folder_with(told, shape=(64, 384), shards=1, model_type="llama", **changes):
    tensors, values = packed(MODULE, *shape, told)
    tensors |= {f"{MODULE}.{name}": part for name, part in changes.items()}
    config = {"model_type": model_type, "quantization_config": told}
    save_folder({n: t for n, t in tensors.items() if t is not None}, config, shards=shards)
    return values


@pytest.mark.parametrize("shape", [(64, 384), (4104, 640)])
@pytest.mark.parametrize("name", CONFIGS)
def test_it_is_widened_and_viewed_exactly(name, shape):
    values = folder_with(CONFIGS[name], shape, shards=2)
    convert("in", "out", "--to=fp32")
    assert load("out").keys() == {UP}
    assert np.array_equal(load("out")[UP], values)
    assert "quantization_config" not in config_of("out")
    if shape[0] < 100:
        subprocess.check_output([BUILD / "tests/safetensors/print_views", "in"])
        assert np.array_equal(np.fromfile("views.bin", "f4"), values.ravel())


@pytest.mark.parametrize(
    ("file", "told", "own"),
    [
        ("quantize_config.json", GPTQ, {"bits": 4, "group_size": 32, "desc_act": False}),
        ("quant_config.json", AWQ, {"w_bit": 4, "q_group_size": 32, "version": "GEMM"}),
    ],
)
def test_an_older_folder_has_a_file_of_its_own(file, told, own):
    values = folder_with(told)
    Path("in/config.json").write_text('{"model_type": "llama"}')
    Path("in", file).write_text(json.dumps(own))
    convert("in", "out", "--to=fp32")
    assert np.array_equal(load("out")[UP], values)
    assert not Path("out", file).exists()


def test_gpt2_gets_its_weights_back_with_a_row_for_each_input():
    values = folder_with(GPTQ | {"desc_act": True}, (128, 128), model_type="gpt2")
    convert("in", "out", "--to=fp32")
    assert np.array_equal(load("out")[UP], values.T)


@pytest.mark.parametrize(
    ("told", "changes", "code"),
    [
        (GPTQ | {"bits": 2}, {}, "unsupported"),
        (GPTQ | {"checkpoint_format": "marlin"}, {}, "unsupported"),
        (GPTQ | {"rotation": "hadamard"}, {}, "unsupported"),
        (AWQ | {"version": "gemv"}, {}, "unsupported"),
        (AWQ, {"act.scales": np.ones(64, "f2")}, "unsupported"),
        (GPTQ, {"qzeros": None}, "scale-missing"),
        (GPTQ | {"desc_act": True}, {"g_idx": None}, "scale-missing"),
        (GPTQ, {"g_idx": np.full(384, -1, "i4")}, "damaged"),
        (GPTQ, {"scales": np.ones((6, 64), "f2")}, "scale-shape"),
    ],
)
def test_what_is_not_understood_is_refused(told, changes, code):
    folder_with(told, **changes)
    assert codes(convert("in", "out", "--to=bf16", status=1)) == [code]


def test_without_a_config_the_zero_points_have_no_meaning():
    save_file(packed(MODULE, 64, 64, GPTQ)[0])
    result = convert("in.safetensors", "out.safetensors", "--to=bf16", status=1)
    assert "no config says" in result["findings"][0]["message"]
