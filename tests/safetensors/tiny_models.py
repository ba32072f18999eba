"""A tiny model with random weights for any model_type of transformers."""

import copy
import re
import tempfile

import torch
import transformers
from huggingface_hub.errors import StrictDataclassError
from transformers.models.auto import modeling_auto

# The first pattern that matches a whole key of a config gives that key's value.
SIZES = {
    r".*(moe|expert|shared).*(intermediate|ffn|hidden|inter)_(size|dim)|.*d_ff_expert": 128,
    r".*(intermediate|ffn|ff|mlp|feedforward|inner)_(hidden_)?(size|dim)(_mlp)?|d_ff|n_inner": 256,
    r"qk_(nope|rope)_head_dim|rotary_dim": 16,
    r".*head_(dim|size)|d_kv|d_head|kv_channels": 32,
    r".*lora_rank|.*time_step_rank|.*dt_rank": 128,
    r".*(hidden|embed|embedding|projection|proj|model|output)_(size|dim|dims)|.*d_model": 128,
    r"n_embd|n_embed|d_embed|dim|emb_dim|lru_width|.*_width|width": 128,
    r".*(num|n)_.*heads?|.*attention_heads|.*query_groups": 4,
    r".*experts_per_tok(en)?|moe_(top_?)?k|top_k_experts": 2,
    r".*(num|n)_(local_|routed_)?experts": 4,
    r"n_group|topk_group|first_k_dense_replace|num_dense_layers": 1,
    r".*vocab_size.*": 320,
    r".*max_.*position.*|n_positions": 64,
}
LAYERS = r"(.*_)?(num|n)_(hidden_|encoder_|decoder_)?layers?|depth|(en|de)coder_layers"
PREFERRED = """IMAGE_TEXT_TO_TEXT SEQ_TO_SEQ_CAUSAL_LM SPEECH_SEQ_2_SEQ MASKED_LM CAUSAL_LM
    IMAGE_CLASSIFICATION CTC OBJECT_DETECTION"""
MOST_PARAMETERS = 45e6

BERT = {"model_type": "bert", "hidden_size": 128, "intermediate_size": 256, "vocab_size": 320}
BERT |= {"num_hidden_layers": 2, "num_attention_heads": 4}
VIT = BERT | {"model_type": "vit"}
DECODER = BERT | {"is_decoder": True, "add_cross_attention": True}
HEADS = {"head_dim": 32, "num_key_value_heads": 4}
EXPERTS = {"num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 128}
# What a model_type needs besides its defaults. A word after a slash names a variant.
CHANGES = {
    **{name: HEADS for name in ("hunyuan_v1_dense", "hunyuan_v1_moe", "hunyuan_vl_text")},
    **{name: HEADS for name in ("ministral", "moonshine_streaming", "nemotron")},
    **{name: {"prediction_length": 4} for name in ("autoformer", "informer")},
    "chameleon": {"vocabulary_map": {"<image>": 1}},
    "dbrx": {"attn_config": {"rope_theta": 1e4}, "ffn_config": {"hidden_size": 128}},
    "deepseek_ocr2": {"text_config": {"mlp_layer_types": ["dense", "sparse"]}},
    "deepseek_v3": {"topk_method": "noaux_tc"},
    "dinov2/gated": {"use_swiglu_ffn": True},
    "dinov2_with_registers/gated": {"use_swiglu_ffn": True},
    "dots1": {"n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "encoder-decoder": {"encoder": BERT, "decoder": DECODER},
    "esm": {"vocab_size": 320, "pad_token_id": 1},
    "gemma3n_text": {"num_kv_shared_layers": 0},
    "gemma4_text/experts": EXPERTS | {"enable_moe_block": True},
    "glm4_moe": HEADS,
    "glm4_moe_lite": {"first_k_dense_replace": 1, "topk_method": "noaux_tc"},
    "hunyuan_vl": {"text_config": HEADS},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    "llava/experts": {"text_config": BERT | EXPERTS | HEADS | {"model_type": "qwen3_moe"}},
    "llama4": {"vision_config": {"projector_input_dim": 128, "projector_output_dim": 128}},
    "mamba2": {"num_heads": 8},
    "minimax_m2": {"rotary_dim": 16, "scoring_func": "sigmoid", "use_routing_bias": True},
    "qwen3_omni_moe": {"enable_audio_output": False},
    "speech-encoder-decoder": {"encoder": BERT | {"model_type": "wav2vec2"}, "decoder": DECODER},
    "time_series_transformer": {"prediction_length": 4},
    "vision-encoder-decoder": {"encoder": VIT, "decoder": DECODER},
    "vision-text-dual-encoder": {"vision_config": VIT, "text_config": BERT},
}


def class_of(model_type):
    """The class that people would load it with, or None for a part of another model."""
    tables = [f"MODEL_FOR_{task}_MAPPING_NAMES" for task in PREFERRED.split()]
    tables += ["MODEL_MAPPING_NAMES"]
    tables += [name for name in vars(modeling_auto) if re.fullmatch("MODEL_FOR.*_NAMES", name)]
    for table in tables:
        if name := getattr(modeling_auto, table).get(model_type):
            return getattr(transformers, name if isinstance(name, str) else name[0], None)
    return None


def shrunk(settings, layers, keys):
    """Settings with small sizes for these keys and, unless `layers` is None, with fewer layers."""
    counts = {v for k, v in settings.items() if re.fullmatch(LAYERS, k) and type(v) is int}
    result = {}
    for key, value in settings.items():
        size = next((n for words, n in SIZES.items() if re.fullmatch(words, key)), None)
        if isinstance(value, dict) and all(isinstance(inner, str) for inner in value):
            value = shrunk(value, layers, keys)
        elif type(value) is int and size and value > 0 and re.fullmatch(keys, key):
            value = min(size, value) if "head" in key or "expert" in key else size
        elif type(value) is int and layers and re.fullmatch(LAYERS, key):
            value = min(value, layers)
        elif type(value) is int and re.search("token_(id|index)$", key) and value >= 320:
            value = 1
        elif isinstance(value, list) and layers and len(value) in counts and len(value) > layers:
            kinds = [kind for at, kind in enumerate(value) if kind not in value[:at]]
            value = (kinds[:layers] + value[-1:] * layers)[:layers]
        elif key == "depths" and isinstance(value, list | tuple) and layers:
            value = [1] * len(value)
        result[key] = value
    return result


def changed(settings, changes):
    result = dict(settings)
    for key, value in changes.items():
        is_part = isinstance(value, dict) and "model_type" not in value and result.get(key)
        result[key] = changed(result[key], value) if is_part else value
    return result


def candidates(name):
    """Settings from the smallest on, since a model may object to any change."""
    kind = transformers.CONFIG_MAPPING[name.partition("/")[0]]
    is_pair = name.endswith(("encoder-decoder", "dual-encoder"))  # of any two models
    settings = {} if is_pair else kind().to_dict()
    derived = ["out_features", "out_indices", "stage_names", "qk_head_dim", "per_layer_config"]
    for keys in (".*", "(?!.*head).*", ".*(vocab|intermediate|expert).*", ".*vocab.*"):
        for layers in (2, 4, None):
            small = changed(shrunk(settings, layers, keys), CHANGES.get(name, {}))
            yield kind, small
            yield kind, without(small, derived)


def without(settings, keys):
    kept = {key: value for key, value in settings.items() if key not in keys}
    return {k: without(v, keys) if isinstance(v, dict) else v for k, v in kept.items()}


def tiny_model(name):
    """In bfloat16. None if transformers cannot build a small one from its defaults."""
    try:
        model_class = class_of(name.partition("/")[0])
        tries = list(candidates(name)) if model_class else []
    except (ValueError, TypeError, ImportError, OSError, StrictDataclassError):
        return None  # It needs parts or other packages, or its own defaults are not valid.
    for kind, settings in tries:
        try:
            config = kind.from_dict(copy.deepcopy(settings))
            with torch.device("meta"):
                empty = model_class._from_config(copy.deepcopy(config))
            if sum(t.numel() for t in empty.state_dict().values()) > MOST_PARAMETERS:
                continue
            torch.manual_seed(0)
            model = model_class._from_config(config)
            with tempfile.TemporaryDirectory() as folder:
                model.config.save_pretrained(folder)  # which validates it
        except Exception:  # Each model objects in its own way. The sweep counts those that pass.
            continue
        with torch.no_grad():
            for weight in model.parameters():  # Equal values would hide a misplaced scale.
                if weight.ndim >= 2 and weight.is_floating_point():
                    weight.normal_(std=0.03).mul_(0.5 + 2 * torch.rand_like(weight[..., :1]))
        return model.to(torch.bfloat16).eval()
    return None
