"""Published models are tuned as their owners would judge them. Exporting them needs torch."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from command import codes, fewbits, report
from piper import RATE, voice_and_samples
from support import convert, lowest_cosine, run
from true_rounding import narrow_share, run_truly

pytestmark = pytest.mark.torch

ROOT = Path(__file__).parents[2]
# In T5, the first two overflow only near the end of the encoder, and most others much earlier.
SENTENCES = [
    "Translate English to German: How old are you?",
    "Why?",
    "The ferry leaves at noon unless the wind picks up.",
    "She planted beans, leeks and a row of sunflowers along the fence behind the old barn.",
    "Interest rates rose by a quarter of a point on Tuesday.",
    "def add(a, b): return a + b",
    "Der Zug nach Hamburg hat zwanzig Minuten Verspätung.",
    "A cat sleeps for most of the day and hunts at dusk. " * 8,
    "What is 12 + 7?",
    "Answer yes or no. Can you write a whole haiku in a single tweet?",
    "I like tea.",
]


def pretrained(name):
    """The exported model, and the repository that it came from."""
    sys.path.insert(0, str(ROOT / "bench/models"))
    from pretrained_models import REPOSITORIES, pretrained_path

    folder = Path(os.environ.get("FEWBITS_MODELS", ROOT / "build/models"))
    return pretrained_path(name, folder), REPOSITORIES[name]


def tokens(repository):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    encoded = [np.array([tokenizer.encode(sentence).ids]) for sentence in SENTENCES]
    return [{"input_ids": ids, "attention_mask": np.ones_like(ids)} for ids in encoded]


def tune(model, samples, *flags):
    paths = [f"{number}.npz" for number in range(len(samples))]
    for path, sample in zip(paths, samples, strict=True):
        np.savez(path, **sample)
    return report("tune", model, "out.onnx", "--to=fp16", "--inputs", *paths, *flags)


def cosine_with_tuned(model, sample):
    return lowest_cosine(run(model, sample)[0], run_truly("out.onnx", sample)[0])


def test_t5_tuned_on_two_sentences_holds_on_others():
    model, repository = pretrained("t5")
    samples = tokens(repository)
    result = tune(model, samples[:2], "--min-cosine=0.9999")
    lowest = np.min([cosine_with_tuned(model, sample) for sample in samples[2:]])
    print(result["notes"][0], f"The lowest cosine on new sentences is {lowest:.7f}.")
    assert lowest >= 0.999
    assert narrow_share("out.onnx") >= 0.75


def test_t5_computes_in_float16_with_no_data():
    model, repository = pretrained("t5")
    convert(model, "fp16", "--compute")
    lowest = min(cosine_with_tuned(model, sample) for sample in tokens(repository))
    print(f"By the rules alone, the lowest cosine is {lowest:.7f}.")
    assert lowest >= 0.995
    assert narrow_share("out.onnx") == 1


def test_t5_bears_dynamic_activations_with_no_data():
    model, repository = pretrained("t5")
    convert(model, "int8", "--activations=dynamic")
    for sample in tokens(repository):
        assert lowest_cosine(run(model, sample)[0], run("out.onnx", sample)[0]) >= 0.98


def test_whisper_is_nearly_all_narrow_by_its_cosine():
    from transformers import WhisperFeatureExtractor

    model, repository = pretrained("whisper")
    voice, phrases = voice_and_samples()
    np.savez("phrase.npz", **phrases[1])
    fewbits("run", voice, "--inputs=phrase.npz", "--save=speech.npz")
    speech = np.load("speech.npz")["output"].ravel()
    audio = np.interp(np.arange(0, speech.size, RATE / 16000), np.arange(speech.size), speech)
    extract = WhisperFeatureExtractor.from_pretrained(repository)
    sample = dict(extract(audio, sampling_rate=16000, return_tensors="np"))
    result = tune(model, [sample], "--min-cosine=0.998")
    lowest = cosine_with_tuned(model, sample)
    print(result["notes"][0], f"The lowest cosine is {lowest:.7f}.")
    assert lowest >= 0.998
    assert narrow_share("out.onnx", ("MatMul",)) >= 0.95
    assert codes(result) == []


def test_a_language_model_with_a_cache_is_judged_on_one_screen():
    model, repository = pretrained("smol")
    sample = tokens(repository)[2]
    sample["position_ids"] = np.arange(sample["input_ids"].size)[None]
    for name in (f"{layer}.{part}" for layer in range(30) for part in ("key", "value")):
        sample[f"past_key_values.{name}"] = np.zeros((1, 3, 0, 64), np.float32)
    np.savez("x.npz", **sample)
    convert(model, "fp16", "--compute")
    command = ["compare", model, "out.onnx", "--inputs=x.npz"]
    done = fewbits(*command, status=1)
    assert len((done.stdout + done.stderr).splitlines()) <= 15
    fewbits(*command, "--output=logits", "--min-top1=0.9", "--max-kl=0.001")
