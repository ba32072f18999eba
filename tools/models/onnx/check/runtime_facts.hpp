// What ONNX Runtime and TensorRT accept, with the source of each fact.
#pragma once

#include "../../support/error.hpp"
#include "../base/operators.hpp"

#include <fewbits/onnx/check.hpp>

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

/// The first release that loads and runs a form. Source: doing so in each published release.
namespace first_with {
constexpr runtime_version float8{1, 16};
constexpr runtime_version dequantize_to_float16{1, 16};
/// On a CPU, earlier releases spell these operators out in float16, and get that wrong.
constexpr runtime_version float16_functions_at_opset_19{1, 16};
constexpr runtime_version float16_norms_at_opset_18{1, 17};
/// Earlier ones fuse it with the Cast before it, into a node for which a CPU has no kernel.
constexpr runtime_version float16_norms_spelt_out{1, 18};
constexpr runtime_version int4{1, 19};
constexpr runtime_version products_of_4_bits{1, 17};
constexpr runtime_version products_of_8_bits{1, 22};
/// 1.22 loads these, and fails when it runs them.
constexpr runtime_version unrounded_products_of_8_bits{1, 23};
constexpr runtime_version lookups_in_int4{1, 20};
constexpr runtime_version lookups_in_bytes{1, 23};
} // namespace first_with

// Source of the rest: trials on the CPU build of 1.26. base/kernel_table.hpp has the wide floats.

// clang-format off
constexpr std::string_view domains =
    "ai.onnx.ml ai.onnx.preview com.microsoft com.microsoft.nchwc com.ms.internal.nhwc";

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

constexpr int any_opset = 1000;

inline constexpr std::array<release, 7> releases{{
    {{8, 0}, 1, 13, 13},
    {{8, 4}, 1, 17, 17},
    {{9, 0}, 1, 19, 19},
    {{10, 0}, 9, 20, 20},
    {{10, 2}, 9, 20, 24},
    {{10, 15}, 9, 24, 24},
    {{11, 1}, 9, 24, any_opset},
}};

constexpr runtime_version newest{11, 0};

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

struct gained_operator {
  op which;
  runtime_version since;
  int opset = 1; // the first that this is about
};

inline constexpr std::array<gained_operator, 20> gained{{
    {op::GridSample, {8, 5}},
    {op::Mod, {8, 5}},
    {op::NonZero, {8, 5}},
    {op::RoiAlign, {8, 5}},
    {op::Trilu, {8, 5}},
    {op::GroupNormalization, {8, 6}},
    {op::IsInf, {8, 6}},
    {op::LayerNormalization, {8, 6}},
    {op::Hardmax, {9, 2}},
    {op::DeformConv, {10, 1}},
    {op::BlackmanWindow, {10, 4}},
    {op::HammingWindow, {10, 4}},
    {op::HannWindow, {10, 4}},
    {op::STFT, {10, 5}},
    {op::GroupNormalization, {10, 9}, 21},
    {op::Attention, {10, 14}},
    {op::RMSNormalization, {10, 15}},
    {op::RotaryEmbedding, {10, 15}},
    {op::TensorScatter, {10, 15}},
    {op::Swish, {11, 0}},
}};

/// uint8 is only for a model's inputs and outputs.
inline constexpr std::array with_uint8{op::Cast, op::CastLike, op::Constant, op::Identity};

constexpr int top_k_limit = 3840;

} // namespace detail::tensorrt_facts
} // namespace fewbits::rewriter
