"""A model that draws noise, and whose output's length depends on it, is compared and tuned."""

from pathlib import Path

import numpy as np
import pytest
from command import fewbits, report
from piper import voice_and_samples
from support import run

pytestmark = pytest.mark.download


def test_piper_is_compared_tuned_replayed_and_heard():
    voice, samples = voice_and_samples()
    Path("phrases").mkdir()
    for number, sample in enumerate(samples):
        np.savez(f"phrases/{number}.npz", **sample)
    fewbits("compare", voice, voice, "--inputs=phrases", "--rtol=0", "--atol=0")

    flags = ["--to=fp16", "--inputs=phrases", "--min-cosine=0.9999", "--save-recipe=recipe.json"]
    result = report("tune", voice, "out.onnx", *flags)
    print(result["notes"][0], Path("recipe.json").stat().st_size, "bytes of recipe")
    assert [node["op_type"] for node in result["converted_nodes"]].count("Conv") > 129 / 2
    assert Path("recipe.json").stat().st_size < 15_000
    fewbits("convert", voice, "again.onnx", "--recipe=recipe.json")
    assert Path("again.onnx").read_bytes() == Path("out.onnx").read_bytes()
    assert np.isfinite(run("out.onnx", dict(np.load("phrases/0.npz")))[0]).all()

    for name, model in {"full": voice, "half": "out.onnx"}.items():
        fewbits("run", model, "--inputs=phrases", f"--save={name}.npz")
    for key, expected in np.load("full.npz").items():
        assert np.corrcoef(expected.ravel(), np.load("half.npz")[key].ravel())[0, 1] > 0.9999
