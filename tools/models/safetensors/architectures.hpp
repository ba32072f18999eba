// What transformers and vLLM need of each architecture. tests/safetensors/test_architectures.py
// holds every row to them.
#pragma once

#include <array>
#include <string_view>

namespace fewbits::safetensors::detail {

/// How transformers wants the experts of a layer.
enum class experts_form {
  as_stored,
  joined,          ///< A gate_proj, up_proj and down_proj for each, or else stacked.
  joined_numbered, ///< The same, called w1, w3 and w2.
  stacked,         ///< Only as gate_up_proj and down_proj, which can have no scales.
  /// Under compressed-tensors, a linear layer for each projection. Otherwise stacked, with a row
  /// for each input.
  linear_or_turned,
};

enum trait : unsigned {
  /// It loads and runs with its layers still narrow, so the config need not say `dequantize`.
  runs_narrow = 1,
  /// The loader cuts up or joins some `wide` weights, which it does as it does for experts.
  rearranges = 2,
  /// The loader fails on any config that promises scales.
  takes_no_scales = 4,
  /// A loader misreads the deepseek layout, or its list of the modules that are wide.
  takes_no_deepseek = 8,
  /// vLLM runs the model, but none of its layers can be quantised there.
  is_wide_in_vllm = 16,
  /// These three come from the lists at the end.
  renames_layers = 32,
  renames_owners = 64,
  reads_weights = 128,
};

struct architecture {
  std::string_view model_types;
  unsigned traits = 0;
  experts_form experts = experts_form::as_stored;
  /// The endings of the modules that look like linear layers, but whose scales a loader would miss.
  std::string_view wide{};
};

inline constexpr architecture architectures[]{
    {"gpt-sw3 gpt2", is_wide_in_vllm},
    {"falcon_mamba mamba", is_wide_in_vllm | runs_narrow},
    {"aimv2 aimv2_vision_model altclip apertus apertus1p5_text arcee aria_text "
     "audio-spectrogram-transformer audioflamingo3 audioflamingo3_encoder autoformer aya_vision "
     "bamba bart beit bert-generation bigbird_pegasus bitnet blenderbot blenderbot-small "
     "blip_2_qformer bros camembert canine chameleon chinese_clip chinese_clip_vision_model "
     "chmv2 clap clip clip_text_model clip_vision_model clipseg codegen cohere cohere2 "
     "cohere2_vision cohere_asr_v2_encoder cohere_compass_vision colmodernvbert colpali colqwen2 "
     "convbert convnext convnextv2 cosmos3_edge_text cosmos3_edge_vision cosmos3_omni cpmant cvt "
     "cwm data2vec-audio data2vec-text data2vec-vision dbrx deepseek_vl deepseek_vl_hybrid deit "
     "dia diffllama dinov3_convnext dinov3_vit doge donut-swin dory dpr dpt edgetam "
     "edgetam_video efficientloftr electra embedding_gemma2 embedding_gemma2_text ernie4_5 esm "
     "esmc eurobert evolla exaone exaone4 exaone4_5 exaone4_5_vision fastspeech2_conformer flava "
     "florence2 focalnet fsmt fun_asr_nano fun_asr_nano_encoder funnel fuyu gemma gemma2 gemma3 "
     "gemma3_text gemma3n_audio gemma4 gemma4_audio gemma4_unified gemma4_unified_assistant "
     "gemma4_unified_text gemma4_vision git glm glm4 glm4v_moe_vision glm4v_text glm4v_vision "
     "glm5_next_vision glm_image glm_image_text glm_image_vision glm_ocr_text glm_ocr_vision "
     "glmasr glmasr_encoder glmga glpn got_ocr2 gpt_bigcode gpt_neo gpt_neox gpt_oss gptj "
     "granite granite_docling granite_docling_text granite_docling_vision "
     "granite_speech5_encoder granite_swa grounding-dino groupvit helium hgnet_v2 hiera "
     "higgs_audio_v2 hubert hunyuan_v1_dense hunyuan_vl hunyuan_vl_text hunyuan_vl_vision "
     "hy_v4_vl_vision hyperclovax idefics idefics2 idefics3 idefics3_vision ijepa informer "
     "inkling2_vision instructblip instructblipvideo internlm3 internvl internvl_vision "
     "iquestcoder jais2 jetmoe kimi_k25_vision kosmos-2 kosmos-2.5 lasr_ctc lasr_encoder "
     "layoutlmv3 led levit lfm2 lfm2_vl lfm3 lightglue lighton_ocr lilt liquid_codec_decoder "
     "liquid_codec_encoder llama llava llava_next llava_next_video llava_onevision longformer "
     "longt5 lw_detr lw_detr_vit lxmert m2m_100 mamba2 marian markuplm maskformer-swin mbart "
     "metaclip_2 mgp-str mimi_decoder mimi_encoder minicpm_ocr minicpm_ocr_vision minicpmv4_6 "
     "minicpmv4_7 minicpmv4_7_vision ministral ministral3 mistral mlcd mlcd_vision_model mllama "
     "mm-grounding-dino mobilevit modernvbert moonshine_streaming moshi moss_transcribe_diarize "
     "moss_transcribe_diarize_audio mpnet mpt muse_glimmer muse_glimmer_assistant "
     "muse_glimmer_text muse_glimmer_vision muse_spark_vision musicflamingo mvp nanochat "
     "nemotron nemotron3_5_asr nemotron3_5_transcribe_asr_audio nemotron3_5_transcribe_audio "
     "nemotron3_5_transcribe_word_timestamp nemotron3_diarization_audio nemotron_asr_streaming "
     "nemotron_asr_streaming_encoder nllb-moe olmo olmo2 olmo3 omdet-turbo omniasr omniasr_audio "
     "omniasr_ctc openai_privacy_filter opt ovis2 ovis2_5_vision owlv2 owlvit paligemma "
     "parakeet_ctc parakeet_encoder parakeet_rnnt parakeet_tdt patchtsmixer patchtst pegasus "
     "pegasus_x persimmon phi phi3 phi4_multimodal pi0 pi05 pix2struct pixio pixtral plbart "
     "pocket_tts pocket_tts_audio_tokenizer pocket_tts_audio_tokenizer_decoder "
     "pocket_tts_audio_tokenizer_encoder pp_chart2table pp_formulanet prophetnet pvt pvt_v2 "
     "qianfan_ocr_vision qwen2 qwen2_5_omni_thinker qwen2_5_vl qwen2_5_vl_text qwen2_5_vl_vision "
     "qwen2_audio qwen2_audio_encoder qwen2_vl qwen2_vl_text qwen3 qwen3_5 qwen3_5_moe_vision "
     "qwen3_5_text qwen3_5_vision qwen3_asr qwen3_asr_encoder qwen3_vl qwen3_vl_moe_vision "
     "qwen3_vl_text qwen3_vl_vision qwen4 qwen4_exp_vision qwen4_moe_vision qwen4_text "
     "qwen4_vision recurrent_gemma reformer rembert rf_detr_dinov2 roberta roberta-prelayernorm "
     "rwkv sam sam2 sam2_hiera_det_model sam2_video sam2_vision_model sam3 sam3_lite_text "
     "sam3_lite_text_text_model sam3_tracker sam3_vision_model sam3_vit_model sam_hq "
     "sam_hq_vision_model sam_vision_model seamless_m4t seamless_m4t_v2 seed_oss segformer "
     "seggpt sew sew-d siglip siglip2 siglip2_vision_model siglip_vision_model slanet slanext "
     "smollm3 smolvlm smolvlm_vision speech_to_text speecht5 splinter stablelm starcoder2 "
     "superglue swin swin2sr swinv2 t5gemma2 textnet time_series_transformer timesfm timesfm2_5 "
     "timesformer tvp ultravbert unispeech unispeech-sat vaultgemma video_llama_3 "
     "video_llama_3_vision video_llava videomae videoprism videoprism_vision_model vilt vipllava "
     "vision-text-dual-encoder visual_bert vit vit_mae vit_msn vitdet vitmatte vitpose "
     "vitpose_backbone vivit vjepa2 voxtral voxtral_encoder voxtral_realtime "
     "voxtral_realtime_encoder wav2vec2 wavlm weathernext2 xclip xglm xlm-roberta xlm-roberta-xl "
     "xlstm xmod yolos youtu zamba2 zoedepth",
     runs_narrow},
    {"aria falcon_h1 glm46v glm4v glm_ocr minicpm3 mistral3 paddleocr_vl",
     runs_narrow | takes_no_deepseek},
    {"blip-2 ergo granitemoehybrid sam3_tracker_video sam3_video", takes_no_deepseek},
    {"conditional_detr d_fine dab-detr deformable_detr deimv2 depth_anything depth_pro detr "
     "dinov2 dinov2_with_registers gradium_phonon_tts hrm_text molmo2 molmo2_text molmo3 "
     "molmo3_text nemo_speechlm pp_doclayout_v2 pp_doclayout_v3 pp_doclayout_v4 "
     "prompt_depth_anything qianfan_ocr rt_detr rt_detr_v2 sapiens2 table-transformer tipsv2 "
     "tipsv2_dpt tipsv2_vision_model unlimited_ocr",
     takes_no_scales},
    {"albert bark bert big_bird biogpt bit blip bridgetower canary cohere_asr cohere_asr_v2 "
     "cosmos3_edge ctrl deberta deberta-v2 decision_transformer distilbert edgetam_vision_model "
     "encodec encoder-decoder ernie falcon fastspeech2_conformer_with_hifigan flaubert fnet "
     "glm_image_vqmodel gpt_neox_japanese granite_speech5_ctc granitemoe granitemoeshared "
     "hyperclovax_vision_v2 imagegpt layoutlm lfm3_vl lfm3_vl_vision liquid_codec "
     "llava_onevision1_5 llava_onevision1_5_vision luke mask2former maskformer megatron-bert "
     "mobilebert mobilenet_v1 mobilenet_v2 mobilevitv2 modernbert modernbert-decoder moonshine "
     "mra mt5 muse_spark_audio nemotron3_diarization nemotron_h nemotron_h_omni neomme "
     "nystromformer oneformer openai-gpt poolformer pop2piano pp_lcnet pp_lcnet_v3 pp_lcnet_v4 "
     "pp_ocrv5_mobile_det pp_ocrv5_mobile_rec pp_ocrv5_server_rec pp_ocrv6_small_det "
     "pp_ocrv6_small_rec pp_ocrv6_tiny_rec regnet resnet rf_detr roc_bert roformer "
     "rt_detr_resnet shieldgemma2 speech-encoder-decoder squeezebert superpoint swiftformer "
     "switch_transformers t5 t5gemma tapas tipsv2_text_model trocr udop ultrabert umt5 univnet "
     "upernet uvdoc uvdoc_backbone vision-encoder-decoder vits wavtokenizer_encoder whisper xlm "
     "xlnet yoso zamba"},
    {"afmoe axk1 axk2 beam cohere2_moe deepseek_v2 deepseek_v3 deepseek_v32 dots1 "
     "dots3_note_text ernie4_5_moe exaone_moe flex_olmo flint glm4_moe glm4_moe_lite glm_moe_dsa "
     "hunyuan_v1_moe hy_v3 kolibri1 laguna longcat_flash mellum mimo_v2_flash minicpm5_moe olmoe "
     "qwen2_moe qwen3_5_moe qwen3_5_moe_text qwen3_moe qwen3_next qwen3_omni_moe "
     "qwen3_omni_moe_thinker qwen4_moe qwen4_moe_text sarvam_mla solar_open",
     runs_narrow, experts_form::joined},
    {"glm4v_moe", runs_narrow | takes_no_deepseek, experts_form::joined},
    {"deepseek_ocr2 kimi_k25", 0, experts_form::joined},
    {"deepseek_v4 minimax minimax_m2 mistral_large4_text mixtral", runs_narrow,
     experts_form::joined_numbered},
    {"lfm2_moe mistral_large4 phimoe", 0, experts_form::joined_numbered},
    {"llama4 llama4_text", runs_narrow, experts_form::linear_or_turned},
    {"gemma4_text glm4v_moe_text granitemoe_swa inkling_text minimax_m3_vl_text mistral4 "
     "muse_spark muse_spark_text qwen3_vl_moe qwen3_vl_moe_text zaya",
     runs_narrow, experts_form::stacked},
    {"hy_v4 hy_v4_vl hy_v4_vl_text", 0, experts_form::stacked},
    {"bailing_hybrid", rearranges | runs_narrow, experts_form::joined,
     "attention.k_conv1d attention.q_conv1d attention.v_conv1d"},
    {"bloom", runs_narrow | takes_no_deepseek, experts_form::as_stored, "query_key_value"},
    {"clvp", runs_narrow, experts_form::as_stored, "mlp.c_fc mlp.c_proj"},
    {"gemma3n_text", runs_narrow | takes_no_deepseek, experts_form::as_stored,
     "altup.correction_coefs altup.modality_router altup.prediction_coefs"},
    {"glm5_next glm5_next_text", rearranges | runs_narrow, experts_form::joined,
     "self_attn.k_conv1d self_attn.q_conv1d self_attn.v_conv1d"},
    {"granite_speech granite_speech_plus", runs_narrow, experts_form::as_stored,
     "attn.to_kv attn.to_out attn.to_q ff1.down_proj ff1.up_proj ff2.down_proj ff2.up_proj"},
    {"gte", 0, experts_form::as_stored, "attention.qkv_proj mlp.up_gate_proj"},
    {"ibert", 0, experts_form::as_stored,
     "intermediate.dense output.dense self.key self.query self.value"},
    {"inkling2 inkling2_loop inkling2_loop_text inkling2_text", rearranges, experts_form::as_stored,
     "llm.unembed"},
    {"jamba", runs_narrow, experts_form::joined,
     "mamba.dt_proj mamba.in_proj mamba.out_proj mamba.x_proj"},
    {"jina_embeddings_v3", 0, experts_form::as_stored, "mixer.Wqkv"},
    {"kimi_linear", rearranges | runs_narrow, experts_form::joined_numbered,
     "self_attn.k_conv1d self_attn.q_conv1d self_attn.v_conv1d"},
    {"lara_mini", 0, experts_form::stacked, "linear_attn.in_proj"},
    {"minimax_m3_vl", rearranges, experts_form::joined_numbered,
     "shared_experts.gate_proj shared_experts.up_proj"},
    {"nomic_bert", 0, experts_form::as_stored, "attn.Wqkv"},
    {"olmo_hybrid", rearranges | runs_narrow, experts_form::as_stored,
     "linear_attn.k_conv1d linear_attn.q_conv1d linear_attn.v_conv1d"},
    {"ovis2_5", rearranges, experts_form::as_stored, "vte"},
    {"param2moe sarvam_moe", 0, experts_form::joined, "attention.query_key_value"},
    {"radio", 0, experts_form::as_stored, "attn.qkv"},
    {"step3p7", rearranges, experts_form::as_stored, "moe.gate_proj moe.up_proj"},
    {"wavtokenizer", 0, experts_form::as_stored, "norm.scale norm.shift"},
};

/// Of those that run narrow, the ones whose linear layers have other names in transformers than in
/// their files, as "attention.attention.key" becomes "attention.k_proj".
inline constexpr std::string_view types_that_rename_layers =
    "audio-spectrogram-transformer axk2 bailing_hybrid beit cosmos3_omni deepseek_v4 deit dory "
    "exaone glm5_next glm5_next_text grounding-dino hunyuan_vl hy_v3 ijepa kimi_linear laguna "
    "lfm3 lw_detr minicpm5_moe mistral_large4_text mm-grounding-dino pixio segformer swin "
    "timesfm2_5 ultravbert vision-text-dual-encoder vit vit_mae vit_msn vivit zoedepth";

/// Those in which vLLM gives some layers no name, or another, and so cannot find their group.
inline constexpr std::string_view types_that_vllm_cannot_mix =
    "aria falcon_h1 gptj minicpm3 roberta stablelm";

/// Those in which only the parts outside the numbered layers get other names, as
/// "language_model.model.layers.0" becomes "model.language_model.layers.0".
inline constexpr std::string_view types_that_rename_owners =
    "altclip aria audioflamingo3 aya_vision chmv2 colpali dinov3_convnext dinov3_vit fuyu gemma3 "
    "glmasr got_ocr2 gpt_neox granite_speech granite_speech_plus internvl llava llava_next "
    "llava_next_video llava_onevision mistral3 mllama musicflamingo paddleocr_vl paligemma pi0 "
    "pi05 pp_chart2table qwen2_5_omni_thinker qwen2_5_vl qwen2_audio qwen2_vl qwen3_omni_moe "
    "qwen3_omni_moe_thinker sam3_tracker t5gemma2 video_llava vipllava voxtral voxtral_realtime";

/// Those that look at their layers' `weight` as they load, which a packed layer does not have.
inline constexpr std::string_view types_that_read_weights =
    "altclip chinese_clip chinese_clip_vision_model chmv2 clap clipseg clvp colmodernvbert "
    "cvt dinov3_vit falcon_mamba fastspeech2_conformer gpt_bigcode grounding-dino groupvit hiera "
    "ijepa kosmos-2 longcat_flash longt5 lw_detr lw_detr_vit mamba mamba2 mgp-str mlcd "
    "mlcd_vision_model mm-grounding-dino modernvbert nanochat omdet-turbo owlv2 owlvit "
    "phi4_multimodal pi05 pix2struct pvt pvt_v2 recurrent_gemma rf_detr_dinov2 rwkv seggpt "
    "siglip siglip2 siglip2_vision_model siglip_vision_model swin2sr timesformer videoprism "
    "videoprism_vision_model vitdet vitmatte vitpose vitpose_backbone vjepa2 xclip xlstm";

} // namespace fewbits::safetensors::detail
