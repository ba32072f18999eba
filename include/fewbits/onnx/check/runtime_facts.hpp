// What ONNX Runtime and TensorRT accept, with the source of each fact.
#pragma once

#include <fewbits/onnx/interface/check.hpp>

#include <array>
#include <string_view>

namespace fewbits::rewriter {

namespace detail::onnxruntime_facts {

struct release {
  runtime_version version;
  int opset, ml_opset, ir_version; // the newest that it loads
};

/// Source: loading one-node models of every version in each published release. A release that is
/// not listed is like the one before it.
inline constexpr std::array<release, 8> releases{{
    {{1, 15}, 19, 3, 9},
    {{1, 17}, 20, 4, 9},
    {{1, 18}, 21, 5, 10},
    {{1, 21}, 22, 5, 10},
    {{1, 23}, 23, 5, 11},
    {{1, 24}, 25, 5, 13},
    {{1, 25}, 26, 5, 13},
    {{1, 26}, 26, 5, 13},
}};

/// Source: ONNX Runtime's compatibility page, which promises opset 7 and up.
constexpr int oldest_opset = 7;

// Source of the rest: the kernels that the CPU build of 1.26 registers (get_all_opkernel_def), less
// the operators that it can expand from a function body, and trials on that build.

constexpr std::string_view domains =
    "ai.onnx.ml ai.onnx.preview com.microsoft com.microsoft.nchwc com.ms.internal.nhwc";

constexpr std::string_view without_kernel = "ImageDecoder";

constexpr std::string_view without_kernel_from_opset_22 =
    "GlobalLpPool MaxRoiPool Multinomial RandomNormal RandomNormalLike RandomUniform "
    "RandomUniformLike RoiAlign";

constexpr std::string_view without_float64 =
    "Acos Acosh Asin Asinh Atan Atanh AveragePool Col2Im Conv ConvTranspose Cosh Det Erf "
    "GlobalAveragePool GlobalLpPool GlobalMaxPool Hardmax InstanceNormalization LRN LpPool "
    "MaxRoiPool MaxUnpool Mean NonZero RNN Resize Sinh Tan Upsample";

constexpr std::string_view with_bfloat16 =
    "BitCast Cast CastLike Compress Concat ConcatFromSequence Constant ConstantOfShape Flatten "
    "Gather GatherElements GatherND Identity If IsInf IsNaN Loop Optional OptionalGetElement "
    "OptionalHasElement RandomNormalLike RandomUniformLike Reshape ReverseSequence Scan "
    "ScatterElements ScatterND SequenceAt SequenceConstruct SequenceEmpty SequenceErase "
    "SequenceInsert SequenceLength Shape Shrink Sign Slice Split SplitToSequence Squeeze "
    "TensorScatter Transpose Unsqueeze";

constexpr std::string_view with_float8 =
    "Cast CastLike Constant ConstantOfShape DequantizeLinear Identity If IsInf IsNaN Loop "
    "QuantizeLinear Reshape Scan Shape Transpose";

constexpr std::string_view types_without_kernel = "float4_e2m1fn float8_e8m0fnu";

/// The optimiser moves a DequantizeLinear past these, and spoils it if it is float8.
constexpr std::string_view moved_past = "Reshape Slice Squeeze Transpose Unsqueeze";

} // namespace detail::onnxruntime_facts

// Source: docs/operators.md and docs/Changelog.md of onnx-tensorrt, and the parser's code for 10.1.
// None of it was tried on TensorRT itself.
namespace detail::tensorrt_facts {

struct release {
  runtime_version version;
  int oldest_opset;
  int opset;          // the newest that it is known to take
  int possible_opset; // the newest that it may take, where the documents were not read
};

inline constexpr std::array<release, 7> releases{{
    {{8, 0}, 1, 13, 13},
    {{8, 4}, 1, 17, 17},
    {{9, 0}, 1, 19, 19},
    {{10, 0}, 9, 20, 20},
    {{10, 2}, 9, 20, 24},
    {{10, 15}, 9, 24, 24},
    {{10, 16}, 9, 24, 1000},
}};

constexpr runtime_version newest{10, 15};

struct supported_type {
  std::string_view name;
  runtime_version since;
};

/// Any other type is unsupported. int64 is clamped to int32 before 9.0, and float64 to float32.
inline constexpr std::array<supported_type, 13> types{{
    {"bool", {8, 0}},
    {"float16", {8, 0}},
    {"float32", {8, 0}},
    {"float64", {8, 0}},
    {"int8", {8, 0}},
    {"int32", {8, 0}},
    {"int64", {8, 0}},
    {"uint8", {8, 5}},
    {"bfloat16", {9, 0}},
    {"float8_e4m3fn", {9, 0}},
    {"int4", {10, 0}},
    {"float4_e2m1fn", {10, 8}},
    {"float8_e8m0fnu", {10, 12}},
}};

constexpr std::string_view unsupported =
    "AffineGrid Bernoulli BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im "
    "Compress ConcatFromSequence ConvInteger DFT Det DynamicQuantizeLinear ImageDecoder "
    "MatMulInteger MaxRoiPool MaxUnpool MelWeightMatrix Multinomial NegativeLogLikelihoodLoss "
    "Optional OptionalGetElement OptionalHasElement QLinearConv QLinearMatMul RegexFullMatch "
    "SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength "
    "SequenceMap SoftmaxCrossEntropyLoss SplitToSequence StringConcat StringNormalizer StringSplit "
    "TfIdfVectorizer Unique";

constexpr std::string_view unsupported_up_to_10_1 = "BlackmanWindow HammingWindow HannWindow STFT";

constexpr int top_k_limit = 3840;

} // namespace detail::tensorrt_facts
} // namespace fewbits::rewriter
