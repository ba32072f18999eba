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

// clang-format off
constexpr std::string_view domains =
    "ai.onnx.ml ai.onnx.preview com.microsoft com.microsoft.nchwc com.ms.internal.nhwc";

inline constexpr std::array without_kernel{op::ImageDecoder};

inline constexpr std::array without_kernel_from_opset_22{
    op::GlobalLpPool, op::MaxRoiPool, op::Multinomial, op::RandomNormal, op::RandomNormalLike,
    op::RandomUniform, op::RandomUniformLike, op::RoiAlign};

inline constexpr std::array without_float64{
    op::Acos, op::Acosh, op::Asin, op::Asinh, op::Atan, op::Atanh, op::AveragePool, op::Col2Im,
    op::Conv, op::ConvTranspose, op::Cosh, op::Det, op::Erf, op::GlobalAveragePool,
    op::GlobalLpPool, op::GlobalMaxPool, op::Hardmax, op::InstanceNormalization, op::LRN,
    op::LpPool, op::MaxRoiPool, op::MaxUnpool, op::Mean, op::NonZero, op::RNN, op::Resize, op::Sinh,
    op::Tan, op::Upsample};

inline constexpr std::array with_bfloat16{
    op::BitCast, op::Cast, op::CastLike, op::Compress, op::Concat, op::ConcatFromSequence,
    op::Constant, op::ConstantOfShape, op::Flatten, op::Gather, op::GatherElements, op::GatherND,
    op::Identity, op::If, op::IsInf, op::IsNaN, op::Loop, op::Optional, op::OptionalGetElement,
    op::OptionalHasElement, op::RandomNormalLike, op::RandomUniformLike, op::Reshape,
    op::ReverseSequence, op::Scan, op::ScatterElements, op::ScatterND, op::SequenceAt,
    op::SequenceConstruct, op::SequenceEmpty, op::SequenceErase, op::SequenceInsert,
    op::SequenceLength, op::Shape, op::Shrink, op::Sign, op::Slice, op::Split, op::SplitToSequence,
    op::Squeeze, op::TensorScatter, op::Transpose, op::Unsqueeze};

inline constexpr std::array with_float8{
    op::Cast, op::CastLike, op::Constant, op::ConstantOfShape, op::DequantizeLinear, op::Identity,
    op::If, op::IsInf, op::IsNaN, op::Loop, op::QuantizeLinear, op::Reshape, op::Scan, op::Shape,
    op::Transpose};

inline constexpr std::array<int, 2> types_without_kernel{
    onnx::TensorProto::FLOAT4E2M1, onnx::TensorProto::FLOAT8E8M0};

/// The optimiser moves a DequantizeLinear past these, and spoils it if it is float8.
inline constexpr std::array moved_past{
    op::Reshape, op::Slice, op::Squeeze, op::Transpose, op::Unsqueeze};
// clang-format on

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
  int code;
  runtime_version since;
};

/// Any other type is unsupported. int64 is clamped to int32 before 9.0, and float64 to float32.
inline constexpr std::array<supported_type, 13> types{{
    {onnx::TensorProto::BOOL, {8, 0}},
    {onnx::TensorProto::FLOAT16, {8, 0}},
    {onnx::TensorProto::FLOAT, {8, 0}},
    {onnx::TensorProto::DOUBLE, {8, 0}},
    {onnx::TensorProto::INT8, {8, 0}},
    {onnx::TensorProto::INT32, {8, 0}},
    {onnx::TensorProto::INT64, {8, 0}},
    {onnx::TensorProto::UINT8, {8, 5}},
    {onnx::TensorProto::BFLOAT16, {9, 0}},
    {onnx::TensorProto::FLOAT8E4M3FN, {9, 0}},
    {onnx::TensorProto::INT4, {10, 0}},
    {onnx::TensorProto::FLOAT4E2M1, {10, 8}},
    {onnx::TensorProto::FLOAT8E8M0, {10, 12}},
}};

// clang-format off
inline constexpr std::array unsupported{
    op::AffineGrid, op::Bernoulli, op::BitShift, op::BitwiseAnd, op::BitwiseNot, op::BitwiseOr,
    op::BitwiseXor, op::CenterCropPad, op::Col2Im, op::Compress, op::ConcatFromSequence,
    op::ConvInteger, op::DFT, op::Det, op::DynamicQuantizeLinear, op::ImageDecoder,
    op::MatMulInteger, op::MaxRoiPool, op::MaxUnpool, op::MelWeightMatrix, op::Multinomial,
    op::NegativeLogLikelihoodLoss, op::Optional, op::OptionalGetElement, op::OptionalHasElement,
    op::QLinearConv, op::QLinearMatMul, op::RegexFullMatch, op::SequenceAt, op::SequenceConstruct,
    op::SequenceEmpty, op::SequenceErase, op::SequenceInsert, op::SequenceLength, op::SequenceMap,
    op::SoftmaxCrossEntropyLoss, op::SplitToSequence, op::StringConcat, op::StringNormalizer,
    op::StringSplit, op::TfIdfVectorizer, op::Unique};
// clang-format on

inline constexpr std::array unsupported_up_to_10_1{op::BlackmanWindow, op::HammingWindow,
                                                   op::HannWindow, op::STFT};

constexpr int top_k_limit = 3840;

} // namespace detail::tensorrt_facts
} // namespace fewbits::rewriter
