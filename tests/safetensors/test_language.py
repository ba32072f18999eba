"""Running language models, and `compare` on them, against NumPy."""

from pathlib import Path

import numpy as np
import pytest
from checkpoints import DIGITS, convert, dequantize, load, normal, relative_error, save_file
from command import codes, fewbits, report
from language_models import divergence, forward, logits_of, save_language_model, uneven_model

TEXTS = np.random.default_rng(0).integers(0, 96, (3, 40))


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen2", "qwen3"])
def test_a_folder_and_its_gguf_file_give_the_logits(family):
    tensors, config = uneven_model(family, tied=family == "qwen3")
    save_language_model(tensors, config | {"max_position_embeddings": 256})
    text = np.arange(150) ** 2 % 91
    convert("in", "out.gguf", "--to=f32")
    for model in ("in", "out.gguf"):
        assert relative_error(forward(tensors, text), logits_of(model, text)) < 2e-5


@pytest.mark.parametrize(
    ("family", "settings", "windows"),
    [
        ("mistral", {}, (9, 9)),
        ("llama", {}, (None, None)),
        ("qwen2", {"max_window_layers": 0}, (None, None)),
        ("qwen2", {"use_sliding_window": True, "max_window_layers": 1}, (None, 9)),
        (
            "qwen3",
            {"use_sliding_window": True, "layer_types": ["sliding_attention", "full_attention"]},
            (9, None),
        ),
    ],
)
def test_a_sliding_window(family, settings, windows):
    tensors, config = uneven_model(family)
    save_language_model(tensors, config | settings | {"sliding_window": 9})
    assert (
        relative_error(forward(tensors, TEXTS[0], windows=windows), logits_of("in", TEXTS[0]))
        < 2e-5
    )


@pytest.mark.parametrize("to", ["int4", "nvfp4", "fp16"])
def test_compare_gives_kl_top1_and_perplexity(to):
    tensors = save_language_model(*uneven_model())
    convert("in", "out", f"--to={to}")
    np.save("ids.npy", TEXTS)
    found = report("compare", "in", "out", "--inputs", "ids.npy")
    first, second = (
        np.stack([forward(w, text) for text in TEXTS]) for w in (tensors, dequantize(load("out")))
    )
    assert found["kl"] == pytest.approx(divergence(np.vstack(first), np.vstack(second)), 1e-3, 1e-7)
    assert (found["tokens"], found["top1"]) == (120, (first.argmax(2) == second.argmax(2)).mean())
    surprise = (
        np.logaddexp.reduce(second, 2)[:, :-1]
        - np.take_along_axis(second[:, :-1], TEXTS[:, 1:, None], 2)[..., 0]
    )
    assert found["second_perplexity"] == pytest.approx(np.exp(surprise.mean()), 1e-4)


def test_a_models_own_text_is_drawn_from_its_predictions():
    tensors = save_language_model(*uneven_model())
    found = report("compare", "in", "in")
    assert (found["tokens"], found["kl"], found["top1"]) == (1024, 0, 1)
    logits = np.vstack([forward(tensors, text) for text in TEXTS])
    logs = logits - np.logaddexp.reduce(logits, 1, keepdims=True)
    assert np.log(found["first_perplexity"]) == pytest.approx(
        -(np.exp(logs) * logs).sum(1).mean(), abs=0.2
    )


def test_the_criteria_give_a_verdict():
    save_language_model(*uneven_model())
    convert("in", "out.gguf", "--to=q4_0")
    found = report("compare", "in", "out.gguf")
    assert fewbits("compare", "in", "out.gguf", f"--max-kl={found['kl'] * 1.01}").stdout.startswith(
        "Passed"
    )
    for flag in (f"--max-kl={found['kl'] * 0.99}", f"--min-top1={found['top1'] + 0.01}"):
        assert codes(report("compare", "in", "out.gguf", flag, "--report=page.html", status=1)) == [
            "tolerance"
        ]
        assert "Failed" in Path("page.html").read_text()
    for words in (["in", "out.gguf", "--atol=1"], ["in", DIGITS], ["in", "in", "--min-top1=90"]):
        assert codes(report("compare", *words, status=2)) == ["usage"]


def test_an_adapter_is_never_dropped_unseen():
    save_language_model(*uneven_model())
    convert("in", "base", "--to=int8")
    Path("in/adapter_config.json").write_text("{}")
    save_file({"lora_A.weight": normal(2, 8)}, "in/adapter_model.safetensors")
    for words in (
        "convert in out.gguf --to=q8_0",
        "convert in out.gguf --to=q4_0 --calibrate",
        "export in out.hpp",
        "compare in base",
        "compare base in",
    ):
        assert codes(report(*words.split(), status=1)) == ["adapter"]
    assert not list(Path().glob("out.*"))
    convert("in", "out", "--to=int8")
    done = fewbits("compare", "in", "out", "--max-kl=0.1")
    assert done.stdout.startswith("Passed") and "only the base models" in done.stderr
    report("export", "in/adapter_model.safetensors", "out.hpp")


def test_ids_as_people_save_them():
    save_language_model(*uneven_model())
    convert("in", "out", "--to=int4")
    np.save("plain.npy", TEXTS)
    padded = np.pad(TEXTS, [(0, 0), (3, 2)], constant_values=-100)
    np.savez_compressed("padded.npz", input_ids=padded, attention_mask=padded >= 0, labels=padded)
    np.savez("rows.npz", *np.uint16(TEXTS))
    np.save("odd.npy", np.asfortranarray(TEXTS.astype(">i4")[:, None]))
    Path("folder").mkdir()
    for number, text in enumerate(TEXTS):
        np.save(f"folder/{number}.npy", text)
    forms = [
        ["plain.npy"],
        ["padded.npz"],
        ["rows.npz"],
        ["odd.npy"],
        ["folder"],
        sorted(Path("folder").iterdir()),
    ]
    assert len({report("compare", "in", "out", "--inputs", *files)["kl"] for files in forms}) == 1
    np.save("long.npy", np.tile(TEXTS.ravel(), 2))
    assert report("compare", "in", "out", "--inputs", "long.npy")["tokens"] == 240


@pytest.mark.parametrize(
    ("ids", "code"),
    [
        ([1, 96], "token"),
        ([-1], "token"),
        ([0.5], "input-file"),
        ([np.nan], "input-file"),
        (3, "input-file"),
        (np.zeros((0, 4), int), "input-file"),
    ],
)
def test_bad_ids(ids, code):
    save_language_model(*uneven_model())
    np.save("ids.npy", ids)
    assert codes(report("compare", "in", "in", "--inputs=ids.npy", status=1)) == [code]
    assert codes(convert("in", "out", "--to=int4 --calibrate --inputs=ids.npy", status=1)) == [code]
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("settings", "more", "words"),
    [
        ({"model_type": "gemma2"}, {}, "'gemma2'"),
        ({"hidden_act": "gelu"}, {}, "'hidden_act'"),
        ({"rope_scaling": {"rope_type": "dynamic"}}, {}, "'rope_type'"),
        ({"num_hidden_layers": 3}, {}, "no tensor 'model.layers.2"),
        ({}, {"model.layers.0.extra.weight": normal(4)}, "extra"),
    ],
)
def test_what_it_would_get_wrong_is_refused_with_the_other_ways(settings, more, words):
    tensors, config = uneven_model()
    save_language_model(tensors | more, config | settings)
    (found,) = convert("in", "out", "--to=int4 --calibrate", status=1)["findings"]
    assert (found["code"], words in found["message"], "--imatrix" in found["advice"]) == (
        "architecture",
        True,
        True,
    )


def test_a_model_that_gives_nan_is_named():
    tensors, config = uneven_model()
    save_language_model(tensors, config)
    tensors["model.layers.1.mlp.up_proj.weight"][3, 3] = np.nan
    save_language_model(tensors, config, "bad")
    for pair in (["in", "bad"], ["bad", "in"]):
        (found,) = report("compare", *pair, status=1)["findings"]
        assert (found["code"], found["file"].startswith("bad")) == ("not-finite", True)
    assert codes(convert("bad", "out", "--to=int4 --calibrate", status=1)) == ["not-finite"]
