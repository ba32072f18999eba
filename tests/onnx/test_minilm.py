"""A published sentence encoder, straight from the Hugging Face cache. Downloads 90 MB."""

from pathlib import Path

import numpy as np
import pytest
from command import report
from support import check_fully, convert, lowest_cosine, run
from true_rounding import narrow_share, run_truly

pytestmark = pytest.mark.download

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The ferry leaves at noon unless the wind picks up.",
    "Rounding twice can give another answer than rounding once.",
    "She planted beans, leeks and a row of sunflowers along the fence behind the old barn.",
    "Why?",
    "Interest rates rose by a quarter of a point on Tuesday.",
    "def add(a, b): return a + b",
    "Der Zug nach Hamburg hat zwanzig Minuten Verspätung.",
    "A cat sleeps for most of the day and hunts at dusk. " * 8,
]


@pytest.fixture(scope="module")
def minilm():
    """The model's path in the cache, and the sentences as its inputs."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    encoded = tokenizer.encode_batch(SENTENCES)
    feeds = {
        "input_ids": np.array([sentence.ids for sentence in encoded]),
        "attention_mask": np.array([sentence.attention_mask for sentence in encoded]),
        "token_type_ids": np.array([sentence.type_ids for sentence in encoded]),
    }
    return Path(hf_hub_download(REPOSITORY, "onnx/model.onnx")), feeds


def embeddings(runner, path, feeds):
    """For each sentence, the sum of its tokens' vectors."""
    tokens = runner(path, feeds)[0].astype(np.float64)
    return (tokens * feeds["attention_mask"][..., None]).sum(1)


@pytest.mark.parametrize(
    ("to", "most", "cosine"),
    [
        ("float16", 0.52, 0.9999),
        ("bfloat16", 0.52, 0.999),
        ("float8_e4m3fn", 0.28, 0.99),
        # ONNX Runtime's quantiser, when it is symmetric too, gives 0.9978 and 0.87.
        ("int8", 0.29, 0.9975),
        ("int4", 0.23, 0.87),
    ],
)
def test_it_shrinks_and_keeps_its_embeddings(minilm, to, most, cosine):
    path, feeds = minilm
    convert(path, to)
    check_fully()
    share = Path("out.onnx").stat().st_size / path.stat().st_size
    lowest = lowest_cosine(embeddings(run, "out.onnx", feeds), embeddings(run, path, feeds))
    print(f"{to}: {share:.1%} of the size, lowest cosine {lowest:.7f}")
    assert share <= most
    assert lowest >= cosine


@pytest.mark.parametrize(("to", "cosine"), [("float16", 0.9999), ("bfloat16", 0.999)])
def test_it_keeps_its_embeddings_when_it_computes_in_16_bits(minilm, to, cosine):
    path, feeds = minilm
    convert(path, to, "--compute")
    check_fully()
    lowest = lowest_cosine(embeddings(run_truly, "out.onnx", feeds), embeddings(run, path, feeds))
    print(f"{to}: lowest cosine {lowest:.7f} under true rounding")
    assert lowest >= cosine
    assert narrow_share("out.onnx") == 1


@pytest.mark.parametrize(("to", "atol"), [("float16", 0.02), ("bfloat16", 0.2)])
def test_it_is_tuned_to_a_tolerance_on_every_token(minilm, to, atol):
    path, feeds = minilm
    np.savez("sentences.npz", **feeds)
    flags = [f"--to={to}", "--inputs=sentences.npz", f"--atol={atol}"]
    left = report("tune", path, "out.onnx", *flags)["left_nodes"]
    np.testing.assert_allclose(run_truly("out.onnx", feeds), run(path, feeds), 0.01, atol)
    # A few tokens are sensitive to any error early on, and that is where float32 is spent.
    layers = [node["name"].split("/")[2] for node in left if node["op_type"] == "MatMul"]
    assert layers.count("layer.0") > len(layers) / 2
    assert narrow_share("out.onnx") > 2 / 3
