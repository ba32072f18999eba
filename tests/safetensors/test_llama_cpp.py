"""Each family gives transformers' logits and tokens in llama.cpp, and its logits in fewbits."""

import json
import os
import subprocess
from pathlib import Path
from pydoc_data.topics import topics

import language_models
import numpy as np
import pytest
from checkpoints import BUILD, ROOT, convert, relative_error
from command import codes, report
from language_models import divergence

pytestmark = pytest.mark.torch
LLAMA = Path(os.environ.get("FEWBITS_LLAMA", ROOT / ".conda-llama"))
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = "It's 12345 o'clock:  the Header-only library\n\n\tconverts naïve weights → 8 bits/値!"
PROGRAM = r"""
#include <llama.h>
#include <cstdio>
#include <cstring>
#include <vector>
int main(int, char** words) {
  ggml_backend_load_all();
  llama_model* model = llama_model_load_from_file(words[1], llama_model_default_params());
  if (!model) return 1;
  const llama_vocab* vocab = llama_model_get_vocab(model);
  std::vector<llama_token> ids(512);
  ids.resize(llama_tokenize(vocab, words[2], std::strlen(words[2]), ids.data(), 512, true, true));
  llama_context_params options = llama_context_default_params();
  options.n_ctx = 256, options.n_threads = options.n_threads_batch = 1;
  options.type_k = options.type_v = GGML_TYPE_F32;
  options.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
  llama_context* context = llama_init_from_model(model, options);
  std::vector<int8_t> all(ids.size(), 1);
  llama_batch batch = llama_batch_get_one(ids.data(), ids.size());
  batch.logits = all.data();
  if (llama_decode(context, batch) != 0) return 1;
  for (const llama_token id : ids) std::printf("%d ", id);
  std::FILE* const file = std::fopen("logits", "wb");
  std::fwrite(llama_get_logits(context), 4 * llama_vocab_n_tokens(vocab), ids.size(), file);
}
"""
SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "vocab_size": 700}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 256}
SIZES |= {"pad_token_id": None, "bos_token_id": 1, "eos_token_id": 2}
STRETCH = {"rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 64}
LONG = {"rope_type": "longrope", "rope_theta": 1e4, "partial_rotary_factor": 0.5}
LONG |= {f"{kind}_factor": [1.0, 1.5, 2.0, 4.0] for kind in ("short", "long")}
GEMMA = {"head_dim": 32, "num_hidden_layers": 7, "sliding_window": 8, "query_pre_attn_scalar": 20}
GEMMA |= {"final_logit_softcapping": 5.0, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
CASES = rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
PATTERNS = {
    "llama-bpe": WORDS + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES,
    "qwen2": WORDS + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES,
    "tekken": CASES + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES,
}
FAMILIES = [
    ("Llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 32}, "tokenizer.model"),
    (
        "Llama",
        {
            "rope_parameters": STRETCH
            | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
        },
        "llama-bpe",
    ),
    ("Mistral", {"sliding_window": None, "tie_word_embeddings": True}, "tekken"),
    ("Mistral", {}, "tokenizer.json"),
    ("Qwen2", {"rope_parameters": STRETCH | {"rope_type": "yarn"}}, "qwen2"),
    ("Qwen3", {"head_dim": 32}, "qwen2"),
    ("Gemma3Text", GEMMA, "tokenizer.model"),
    ("Phi3", {"rope_parameters": LONG, "original_max_position_embeddings": 128}, "tokenizer.json"),
]


@pytest.fixture(scope="module")
def in_llama_cpp(tmp_path_factory):
    program = tmp_path_factory.mktemp("llama") / "logits"
    flags = [f"-I{LLAMA}/include", f"-L{LLAMA}/lib", f"-Wl,-rpath,{LLAMA}/lib", "-lllama", "-lggml"]
    subprocess.run(
        [ROOT / ".conda/bin/c++", "-xc++", "-", "-o", program, *flags],
        input=PROGRAM.encode(),
        check=True,
    )

    def run(path, text=TEXT):
        ids = [int(word) for word in subprocess.check_output([program, path, text]).split()]
        return ids, np.fromfile("logits", "f4").reshape(len(ids), -1)

    return run


def save_byte_level(pattern):
    """Returns what tokenises a text."""
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE(ignore_merges=pattern != "qwen2"))
    steps = [
        pre_tokenizers.Split(Regex(PATTERNS[pattern]), "isolated"),
        pre_tokenizers.ByteLevel(False, use_regex=False),
    ]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    trainer = trainers.BpeTrainer(
        vocab_size=690,
        special_tokens=["<unk>", "<s>", "</s>"],
        initial_alphabet=steps[1].alphabet(),
    )
    tokenizer.train([str(ROOT / "README.md")], trainer)
    tokenizer.save("in/tokenizer.json")
    return lambda text: tokenizer.encode(text).ids


def save_sentencepiece(file):
    import sentencepiece
    from tokenizers import Tokenizer, models, normalizers, processors

    plain = {
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "minloglevel": 2,
    }
    sentencepiece.SentencePieceTrainer.train(
        input=ROOT / "README.md",
        model_prefix="in/tokenizer",
        model_type="bpe",
        vocab_size=690,
        byte_fallback=True,
        **plain,
    )
    pieces = sentencepiece.SentencePieceProcessor("in/tokenizer.model")
    if file == "tokenizer.model":
        return lambda text: pieces.encode(text, add_bos=True)
    ids = {pieces.id_to_piece(i): i for i in range(len(pieces))}
    halves = [(word[:i], word[i:]) for word in ids for i in range(1, len(word))]
    merges = [pair for pair in halves if all(half in ids for half in pair)]
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.save("in/tokenizer.json")
    Path("in/tokenizer.model").unlink()
    return lambda text: tokenizer.encode(text).ids


def logits_of(model, ids):
    import torch

    with torch.no_grad():
        return model.eval()(torch.tensor([ids])).logits[0].numpy()


@pytest.mark.parametrize(("family", "changes", "tokens"), FAMILIES)
def test_a_family_gives_its_logits_and_tokens(in_llama_cpp, family, changes, tokens):
    import torch
    import transformers

    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(**json.loads(json.dumps(SIZES | changes)))
    model = transformers.AutoModelForCausalLM.from_config(config)
    for values in model.parameters():
        values.data += 0.1 * torch.randn_like(values)
    model.save_pretrained("in")
    encode = save_byte_level(tokens) if tokens in PATTERNS else save_sentencepiece(tokens)
    assert codes(convert("in", "out.gguf", "--to=f32")) == []
    ids, logits = in_llama_cpp("out.gguf")
    assert ids == encode(TEXT)
    # llama.cpp takes GELU from a table of float16.
    assert relative_error(logits_of(model, ids), logits) < (2e-3 if "Gemma" in family else 2e-5)
    for path in ["in", "out.gguf"] * (family not in ("Gemma3Text", "Phi3")):
        assert relative_error(logits_of(model, ids), language_models.logits_of(path, ids)) < 2e-5
    parts = convert("in", "split.gguf", "--to=q8_0 --split=100K")["files"]
    assert relative_error(logits, in_llama_cpp(parts[0])[1]) < 0.1


def test_smollm_is_as_good_and_as_small_as_from_llama_quantize(in_llama_cpp):
    import transformers
    from huggingface_hub import snapshot_download

    folder = snapshot_download(SMOLLM, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    text = (ROOT / "LICENSE").read_text()[:900]
    convert(folder, "wide.gguf", "--to=f32")
    ids, expected = in_llama_cpp("wide.gguf", text)
    assert ids == transformers.AutoTokenizer.from_pretrained(folder).encode(text)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    assert relative_error(logits_of(model, ids), expected) < 1e-4

    convert("wide.gguf", "ours.gguf", "--to=q4_k_m")
    subprocess.run([LLAMA / "bin/llama-quantize", "wide.gguf", "theirs.gguf", "Q4_K_M"], check=True)
    assert Path("ours.gguf").stat().st_size <= Path("theirs.gguf").stat().st_size
    ours, theirs = (in_llama_cpp(f"{whose}.gguf", text)[1] for whose in ("ours", "theirs"))
    assert divergence(expected, ours) < 1.2 * divergence(expected, theirs)
    subprocess.check_output(
        [BUILD / "examples/decoder", "theirs.gguf", "1", "0", "decoded", *map(str, ids)]
    )
    assert divergence(theirs, np.fromfile("decoded", "f4").reshape(theirs.shape)) < 0.01


@pytest.mark.parametrize(("flags", "most"), [("--to=iq4_nl", 0.08), ("--max-size=105500000", 0.03)])
def test_smollm_gains_by_calibration_in_llama_cpp_too(in_llama_cpp, flags, most):
    from huggingface_hub import snapshot_download

    folder = snapshot_download(SMOLLM, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    convert(folder, "out.gguf", flags, "--calibrate")
    ids, logits = in_llama_cpp("out.gguf", " ".join(topics["objects"].split())[:1000])
    found = divergence(language_models.logits_of(folder, ids), logits)
    np.save("ids.npy", ids)
    assert found < most
    # llama.cpp may round the activations too.
    assert report("compare", folder, "out.gguf", "--inputs=ids.npy")["kl"] == pytest.approx(
        found, 0.3
    )
