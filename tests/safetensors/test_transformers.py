"""transformers and compressed-tensors as the judges. tools/dev gives these an environment."""

import numpy as np
import pytest
from checkpoints import SCHEMES, config_of, convert, load, relative_error, save_folder
from command import codes, report
from huggingface_hub import snapshot_download
from test_decoder import TOKENS, decode

pytestmark = pytest.mark.torch
SIZES = {"vocab_size": 96, "hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 4, "initializer_range": 0.05}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 256}
MODELS = {
    "llama": ("llama", {"tie_word_embeddings": False}),
    "tied": ("llama", {"tie_word_embeddings": True}),
    "experts": ("qwen3_moe", EXPERTS),
    "stacked": ("qwen3_moe", EXPERTS),
    "mixtral": ("mixtral", {"num_local_experts": 4}),
    "shared": ("qwen2_moe", EXPERTS | {"shared_expert_intermediate_size": 128}),
    "llama4": ("llama4_text", {"num_local_experts": 4, "intermediate_size_mlp": 256}),
}


def generate(name, dtype="bfloat16"):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    kind, settings = MODELS[name]
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(kind, **SIZES, **settings), dtype=dtype
    )
    model.save_pretrained("in", max_shard_size="300KB", save_original_format=name != "stacked")


def logits(folder, tokens=TOKENS, **options):
    import torch
    from transformers import AutoModelForCausalLM

    model, found = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True, **options)
    assert not found["missing_keys"]
    with torch.no_grad():
        return model(torch.tensor([tokens], device=model.device)).logits[0].float().cpu().numpy()


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("model", ["llama", "tied", "experts", "stacked", "mixtral"])
def test_logits_equal_those_of_our_own_dequantised_weights(model, scheme):
    generate(model)
    if (scheme == "mxfp8" or "shifted" in scheme) and model not in ("llama", "tied"):
        assert codes(convert("in", "narrow", SCHEMES[scheme][0], status=1)) == ["loader"]
        return
    assert codes(convert("in", "narrow", SCHEMES[scheme][0])) == []
    convert("narrow", "back", "--to=bf16")
    expected = logits("back")
    assert 0 < relative_error(logits("in"), expected) < 0.5
    np.testing.assert_array_equal(logits("narrow"), expected)


@pytest.mark.parametrize("scheme", ["fp8", "deepseek", "int4", "nvfp4"])
@pytest.mark.parametrize("model", ["experts", "stacked"])
def test_experts_that_are_kept(model, scheme):
    generate(model)
    convert("in", "narrow", SCHEMES[scheme][0], "--keep=*.experts.*")
    convert("narrow", "back", "--to=bf16")
    np.testing.assert_array_equal(logits("narrow"), logits("back"))


MIXTURES = [
    "--to=int4 --rule=*.self_attn.o_proj=int8 --rule=lm_head=int8,channel,zero_point",
    "--to=int8 --rule=*.0.self_attn.k_proj=nvfp4 --rule=*.1.self_attn.*=mxfp8 --keep=*.0.*.o_proj",
    "--to=int4,zero_point --rule=*.layers.*.[mb]*=int4",
    "--to=bf16 --rule=*.layers.*.[mb]*=int4",
    "--to=mxfp4 --rule=*.q_proj=float32",
]


@pytest.mark.parametrize("flags", MIXTURES)
@pytest.mark.parametrize("model", ["llama", "stacked", "mixtral", "shared"])
def test_mixtures(model, flags):
    generate(model)
    assert codes(convert("in", "narrow", flags)) == codes(report("check", "narrow")) == []
    convert("narrow", "back", "--to=bf16")
    np.testing.assert_array_equal(logits("narrow"), logits("back"))


@pytest.mark.parametrize(
    ("dtype", "flags"),
    [
        ("bfloat16", "--to=int4 --rule=*.experts.*=fp8"),
        ("bfloat16", "--to=fp8 --rule=*.experts.*=int4 --rule=*.shared_expert.*=int8"),
        ("bfloat16", "--to=int4 --rule=*.shared_expert.*=int8 --keep=*.experts.*"),
        ("float16", "--to=int4 --rule=*.experts.*=mxfp4 --rule=*.o_proj=int8"),
        ("float32", "--to=int4 --rule=*.experts.*=mxfp4 --rule=*.o_proj=int8"),
    ],
)
def test_experts_beside_other_schemes(dtype, flags):
    generate("shared", dtype)
    assert codes(convert("in", "narrow", flags)) == codes(report("check", "narrow")) == []
    convert("narrow", "back", f"--to={dtype}")
    # transformers leaves MXFP4 experts in bfloat16, and computes in that.
    assert relative_error(logits("back"), logits("narrow")) <= (0.01 if "mxfp4" in flags else 0)


@pytest.mark.parametrize("scheme", ["fp8", "int8", "nvfp4"])
def test_llama_4s_experts(scheme):
    generate("llama4")
    result = convert("in", "narrow", f"--to={scheme}")
    assert sum(".experts." in entry["name"] for entry in result["converted"]) == 24
    convert("narrow", "back", "--to=bf16")
    assert relative_error(logits("back"), logits("narrow")) < 0.1


def test_a_weight_that_float16_cannot_hold():
    generate("llama")
    tensors = {name: values.copy() for name, values in load("in").items()}
    tensors["model.layers.0.self_attn.o_proj.weight"][0, 0] = 1e5
    convert(save_folder(tensors, config_of("in"), "large"), "out", "--to=fp16")
    assert relative_error(logits("large"), logits("out")) < 0.01


@pytest.mark.parametrize("flags", ["--to=fp8", "--to=int4"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_models_of_other_types(dtype, flags):
    generate("tied", dtype)
    assert codes(convert("in", "narrow", flags, "--keep=*.0.self_attn.q_proj")) == []
    convert("narrow", "back", f"--to={dtype}")
    np.testing.assert_array_equal(logits("narrow"), logits("back"))


@pytest.mark.parametrize("scheme", ["mxfp8", "mxfp4", "nvfp4"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_block_formats_in_models_of_other_types(dtype, scheme):
    generate("tied", dtype)
    assert codes(convert("in", "narrow", f"--to={scheme}")) == []
    convert("narrow", "back", f"--to={dtype}")
    # transformers widens these to bfloat16 first, which NVFP4's values need not fit.
    assert relative_error(logits("back"), logits("narrow")) <= (0.02 if scheme == "nvfp4" else 0)


@pytest.mark.parametrize("scale", ["channel", "tensor", "tile"])
def test_activations_are_rounded_on_request(scale):
    generate("llama")
    convert("in", "weights", f"--to=fp8 --scale={scale}")
    convert("in", "both", f"--to=fp8 --scale={scale} --activations=dynamic")
    assert 0 < relative_error(logits("weights"), logits("both")) < 0.15


@pytest.mark.parametrize(
    "preset",
    [
        "FP8_DYNAMIC",
        "FP8_BLOCK",
        "W8A8",
        "W8A16",
        "W4A16",
        "W4A16_ASYM",
        "NVFP4A16",
        "MXFP4A16",
        "MXFP8A16",
    ],
)
def test_we_read_what_llm_compressor_writes(preset):
    import torch
    from llmcompressor import model_free_ptq
    from transformers import AutoModelForCausalLM, CompressedTensorsConfig

    generate("llama")
    model_free_ptq("in", "theirs", preset, ignore=["lm_head", "re:.*embed_tokens"], device="cpu")
    convert("theirs", "back", "--to=bf16")
    widen = CompressedTensorsConfig(dequantize=True)
    expected = AutoModelForCausalLM.from_pretrained(
        "theirs", quantization_config=widen
    ).state_dict()
    assert load("back").keys() == load("in").keys()
    for name, values in load("back").items():
        np.testing.assert_array_equal(values.astype("f4"), expected[name].to(torch.float32), name)


def test_smollm2_from_the_cache():
    from tokenizers import Tokenizer

    wanted = ["*.json", "model.safetensors"]
    folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=wanted)
    assert codes(convert(folder, "narrow", "--to=nvfp4")) == []
    tokens = Tokenizer.from_file("narrow/tokenizer.json").encode("The capital of France is").ids
    convert("narrow", "back", "--to=bf16")
    np.testing.assert_array_equal(logits("narrow", tokens), logits("back", tokens))
    # The decoder has bfloat16 weights and computes in float32.
    expected = logits(folder, tokens, dtype="float32")
    np.testing.assert_allclose(decode(folder, tokens)[0], expected, atol=1e-3)
