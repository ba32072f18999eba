"""Folders become GGUF files. test_llama_cpp.py runs every family; this holds the rest in place."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from checkpoints import BUILD, convert, dequantize, llama, load, normal, relative_error, save_folder
from command import codes
from gguf_files import keys_in, types_in, values_in
from language_models import save_tokenizer
from packed import AWQ, GPTQ, packed

QUERIES = "model.layers.1.self_attn.q_proj.weight"


def save_model(tensors=None, folder="in", **changes):
    """A Llama with 96 rows for its tokens, of which the tokenizer has 8."""
    own, config = llama()
    save_folder(tensors or own, config | {"eos_token_id": [7, 3]} | changes, folder)
    save_tokenizer(folder)
    return own


def edit(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def as_in_folder(queries):
    """llama.cpp has the two halves of each head interleaved."""
    return queries.reshape(4, 16, 2, -1).swapaxes(1, 2).reshape(queries.shape)


def test_a_llama_gets_its_names_keys_and_tokens():
    tensors = save_model()
    templates = [{"name": "default", "template": "old"}, {"name": "tool_use", "template": "tools"}]
    Path("in/tokenizer_config.json").write_text(json.dumps({"chat_template": templates}))
    Path("in/chat_template.jinja").write_bytes(b"\xef\xbb\xbf{{ x }}\r\n")
    convert("in", "out.gguf", "--to=bf16")
    found = values_in("out.gguf")
    assert len(found) == len(tensors)
    assert np.array_equal(as_in_folder(found["blk.1.attn_q.weight"]), tensors[QUERIES])
    assert np.array_equal(found["output.weight"], tensors["lm_head.weight"])
    assert types_in("out.gguf")["blk.0.ffn_norm.weight"] == "f32"
    keys = {
        name.removeprefix("tokenizer.").removeprefix("ggml."): value
        for name, value in keys_in("out.gguf").items()
    }
    assert keys["tokens"][3:9] == ["ab", "Ġab", "<think>", "<s>", "</s>", "[PAD8]"]
    assert (keys["token_type"][4:9], len(keys["tokens"])) == ([1, 4, 3, 3, 5], 96)
    expected = {
        "pre": "gpt-2",
        "merges": ["a b", "Ġ ab"],
        "add_bos_token": True,
        "add_eos_token": False,
    }
    expected |= {"bos_token_id": 6, "eos_token_id": 7, "eot_token_id": 3, "llama.block_count": 2}
    expected |= {
        "chat_template": "{{ x }}\n",
        "chat_template.tool_use": "tools",
        "chat_templates": ["tool_use"],
    }
    assert {name: keys[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("Tiny-1B", "Tiny-1B"),
        ("hub/models--some--Tiny-1B/snapshots/0a1b", "Tiny-1B"),
        ("Dolphi3-PHI-3", "Dolphi 3-PHI 3"),  # Or llama.cpp would strip spaces.
    ],
)
def test_a_model_is_named_after_its_folder(folder, name):
    Path(folder).parent.mkdir(parents=True, exist_ok=True)
    save_model(folder=folder)
    convert(folder + "/", "out.gguf", "--to=bf16")
    assert keys_in("out.gguf")["general.name"] == name


@pytest.mark.parametrize(("to", "bound"), [("f32", 1e-5), ("q8_0", 0.03), ("q4_k_m", 0.15)])
def test_the_decoder_runs_it_as_it_does_the_folder(to, bound):
    save_model()
    convert("in", "out.gguf", f"--to={to}")
    for model in ("in", "out.gguf"):
        subprocess.check_output(
            [BUILD / "examples/decoder", model, "2", "0", f"{model}.logits", "5", "90", "17"]
        )
    assert (
        relative_error(np.fromfile("in.logits", "f4"), np.fromfile("out.gguf.logits", "f4")) < bound
    )


@pytest.mark.parametrize(
    ("own", "to"),
    [
        ("int4 --scale=block:64", "q4_0"),
        ("int8 --scale=channel", "q8_0"),
        ("mxfp4", "mxfp4"),
        ("nvfp4", "nvfp4"),
    ],
)
def test_a_quantised_folder_is_repacked_without_loss(own, to):
    save_model()
    convert("in", "narrow", f"--to={own}")
    assert codes(convert("narrow", "out.gguf", f"--to={to}")) == []
    found = values_in("out.gguf")
    queries = as_in_folder(found["blk.1.attn_q.weight"]) * found.get("blk.1.attn_q.scale", 1)
    assert types_in("out.gguf")["blk.1.attn_q.weight"] == to
    np.testing.assert_allclose(
        queries, dequantize(load("narrow"))[QUERIES], rtol=3e-7 if to == "nvfp4" else 0
    )


@pytest.mark.parametrize(
    ("told", "to", "bound", "warnings"),
    [
        (GPTQ | {"sym": True}, "q4_0", 0, []),
        (AWQ, "q4_1", 1e-3, []),
        (AWQ, "q4_0", 0.1, ["requantized"]),
        (GPTQ | {"desc_act": True}, "q8_0", 0.01, ["requantized"]),
    ],
)
def test_gptq_and_awq_keep_their_integers_where_they_can(told, to, bound, warnings):
    tensors, _ = llama()
    del tensors[QUERIES]
    parts, values = packed(QUERIES.removesuffix(".weight"), 128, 128, told)
    save_model(
        tensors | parts | {QUERIES.replace("weight", "bias"): np.zeros(128, "f2")},
        quantization_config=told,
    )
    assert codes(convert("in", "out.gguf", f"--to={to}")) == warnings
    assert (
        relative_error(values, as_in_folder(values_in("out.gguf")["blk.1.attn_q.weight"])) <= bound
    )


@pytest.mark.parametrize(
    ("config", "tokenizer", "words"),
    [
        ({"model_type": "mixtral"}, {}, "'mixtral'"),
        (
            {"architectures": ["LlamaForSequenceClassification"]},
            {},
            "LlamaForSequenceClassification",
        ),
        ({"model_type": "mistral", "num_key_value_heads": 4}, {}, "'sliding_window'"),
        ({"hidden_act": "gelu"}, {}, "'hidden_act'"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, {}, "dynamic"),
        (
            {"rope_parameters": {"rope_type": "yarn", "factor": 2, "beta_fast": 8}},
            {},
            "'beta_fast'",
        ),
        ({"num_hidden_layers": 1}, {}, "no place for tensor 'model.layers.1."),
        ({"intermediate_size": 512}, {}, "[512, 128]"),
        ({}, {"pre_tokenizer": {"type": "Whitespace"}}, "Whitespace"),
        ({}, {"normalizer": {"type": "Lowercase"}}, "Lowercase"),
        ({}, {"added_tokens": [{"id": 2**40, "content": "x"}]}, "2^22"),
    ],
)
def test_what_llama_cpp_would_get_wrong_is_refused_by_name(config, tokenizer, words):
    save_model(**config)
    edit("in/tokenizer.json", **tokenizer)
    assert words in convert("in", "out.gguf", "--to=q8_0", status=1)["findings"][0]["message"]
    assert not Path("out.gguf").exists()


def test_a_head_is_written_unless_it_is_the_embedding():
    tensors, _ = llama()
    for folder, head in (
        ("same", tensors["model.embed_tokens.weight"]),
        ("other", normal(96, 128, seed=99)),
    ):
        save_model(tensors | {"lm_head.weight": head}, folder, tie_word_embeddings=True)
        convert(folder, f"{folder}.gguf", "--to=f16")
        assert ("output.weight" in types_in(f"{folder}.gguf")) == (folder == "other")
