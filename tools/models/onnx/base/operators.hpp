// Every operator that the rewriter knows by name, and its traits.
//
// Code asks for a trait, or names an `op`, so a misspelt operator does not compile. A test holds
// the names here to the schemas of onnx and ONNX Runtime.
#pragma once

#include <fewbits/onnx_tensor/protos.hpp>

#include <onnx/onnx_pb.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>

// clang-format off
#define FEWBITS_DEFAULT_OPERATORS(X)                                                               \
  X(Abs, elementwise | rounds_nothing)                                                             \
  X(Acos, bounded)                                                                                 \
  X(Add, elementwise | adds | guards | passes_error)                                               \
  X(Affine, nonstandard)                                                                           \
  X(AffineGrid, sensitive | shaped_by_input | sized_by_settings)                                   \
  X(Asin, bounded)                                                                                 \
  X(Atan, bounded)                                                                                 \
  X(Attention, heavy | bounded)                                                                    \
  X(AveragePool, sums)                                                                             \
  X(BatchNormalization, bounded)                                                                   \
  X(Bernoulli, sensitive)                                                                          \
  X(BitCast, float32_only)                                                                         \
  X(BlackmanWindow, sized_by_inputs)                                                               \
  X(Cast, rearranges | elementwise | typed_by_attribute)                                           \
  X(CastLike, rearranges | elementwise)                                                            \
  X(Ceil, elementwise)                                                                             \
  X(CenterCropPad, sized_by_settings)                                                              \
  X(Clip, elementwise | clamps | guards)                                                           \
  X(Col2Im, shaped_by_input | sized_by_settings)                                                   \
  X(Compress, moves_data)                                                                          \
  X(Concat, moves_data | rounds_nothing)                                                           \
  X(ConcatFromSequence, moves_data | packs)                                                        \
  X(Constant, rounds_nothing)                                                                      \
  X(ConstantOfShape, rounds_nothing | typed_by_attribute | shaped_by_input | sized_by_inputs)      \
  X(Conv, heavy | convolution | adds_bias)                                                         \
  X(ConvTranspose, heavy | adds_bias)                                                              \
  X(Cos, bounded | periodic | passes_error)                                                        \
  X(Cosh, grows | sensitive)                                                                       \
  X(Crop, nonstandard)                                                                             \
  X(CumProd, grows | sensitive)                                                                    \
  X(CumSum, grows | sums | sensitive)                                                              \
  X(DeformConv, heavy | convolution)                                                               \
  X(DepthToSpace, moves_data)                                                                      \
  X(DequantizeLinear, quantized)                                                                   \
  X(Det, grows | sensitive)                                                                        \
  X(DFT, sensitive | sized_by_settings)                                                            \
  X(Div, elementwise)                                                                              \
  X(Dropout, moves_data | exact_settings | typed_settings)                                         \
  X(DynamicSlice, nonstandard)                                                                     \
  X(Einsum, heavy)                                                                                 \
  X(Equal, exact_inputs)                                                                           \
  X(Erf, bounded)                                                                                  \
  X(Exp, elementwise | grows)                                                                      \
  X(Expand, moves_data | rounds_nothing | shaped_by_input | sized_by_settings)                     \
  X(EyeLike, ignores_values | typed_like_input)                                                    \
  X(Flatten, rearranges | moves_data | rounds_nothing)                                             \
  X(Floor, elementwise)                                                                            \
  X(Gather, moves_data | rounds_nothing)                                                           \
  X(GatherElements, moves_data | rounds_nothing)                                                   \
  X(GatherND, moves_data | rounds_nothing)                                                         \
  X(Gemm, heavy | matrix_product | adds_bias)                                                      \
  X(GivenTensorFill, nonstandard)                                                                  \
  X(GlobalAveragePool, sums)                                                                       \
  X(GlobalLpPool, sensitive)                                                                       \
  X(GlobalMaxPool, picks_extreme)                                                                  \
  X(GridSample, sensitive)                                                                         \
  X(GroupNormalization, bounded)                                                                   \
  X(GRU, heavy | recurrent | bounded)                                                              \
  X(GRUUnit, nonstandard)                                                                          \
  X(HammingWindow, sized_by_inputs)                                                                \
  X(HannWindow, sized_by_inputs)                                                                   \
  X(Hardmax, bounded)                                                                              \
  X(HardSigmoid, bounded)                                                                          \
  X(Identity, rearranges | moves_data | rounds_nothing)                                            \
  X(If, rounds_nothing)                                                                            \
  X(ImageScaler, nonstandard)                                                                      \
  X(InstanceNormalization, bounded)                                                                \
  X(LayerNormalization, adds_bias | bounded | nonstandard | uniform | gives_statistics)            \
  X(Log, elementwise | bounded)                                                                    \
  X(LogSoftmax, passes_error)                                                                      \
  X(Loop, rounds_nothing)                                                                          \
  X(LpNormalization, bounded | sensitive)                                                          \
  X(LpPool, sensitive)                                                                             \
  X(LSTM, heavy | recurrent | bounded)                                                             \
  X(MatMul, heavy | matrix_product)                                                                \
  X(Max, elementwise | rounds_nothing | clamps | guards)                                           \
  X(MaxPool, rounds_nothing | picks_extreme)                                                       \
  X(MaxRoiPool, exact_settings)                                                                    \
  X(Mean, elementwise | adds)                                                                      \
  X(MeanVarianceNormalization, bounded | float32_only | nonstandard)                               \
  X(MelWeightMatrix, exact_inputs | sized_by_inputs)                                               \
  X(MemcpyFromHost, nonstandard)                                                                   \
  X(MemcpyToHost, nonstandard)                                                                     \
  X(Min, elementwise | rounds_nothing | clamps)                                                    \
  X(Mod, elementwise | exact_inputs)                                                               \
  X(Mul, elementwise)                                                                              \
  X(Multinomial, sensitive)                                                                        \
  X(Neg, elementwise | rounds_nothing)                                                             \
  X(NegativeLogLikelihoodLoss, sensitive)                                                          \
  X(OneHot, typed_settings)                                                                        \
  X(Optional, moves_data | packs)                                                                  \
  X(OptionalGetElement, moves_data | packs)                                                        \
  X(OptionalHasElement, ignores_values)                                                            \
  X(Pad, moves_data)                                                                               \
  X(ParametricSoftplus, nonstandard)                                                               \
  X(Pow, elementwise | grows | exact_settings)                                                     \
  X(QLinearConv, quantized)                                                                        \
  X(QLinearMatMul, quantized)                                                                      \
  X(QuantizeLinear, quantized)                                                                     \
  X(RandomNormal, random)                                                                          \
  X(RandomNormalLike, ignores_values | random | typed_like_input)                                  \
  X(RandomUniform, random)                                                                         \
  X(RandomUniformLike, ignores_values | random | typed_like_input)                                 \
  X(Range, grows | exact_inputs | sized_by_inputs)                                                 \
  X(Reciprocal, elementwise)                                                                       \
  X(ReduceL1, grows | sums | sensitive | sized_by_settings)                                        \
  X(ReduceL2, sized_by_settings)                                                                   \
  X(ReduceLogSum, sums | sensitive | sized_by_settings)                                            \
  X(ReduceLogSumExp, sensitive | sized_by_settings)                                                \
  X(ReduceMax, picks_extreme | sized_by_settings)                                                  \
  X(ReduceMean, sums | sized_by_settings)                                                          \
  X(ReduceMin, picks_extreme | sized_by_settings)                                                  \
  X(ReduceProd, grows | sensitive | sized_by_settings)                                             \
  X(ReduceSum, grows | sums | sized_by_settings)                                                   \
  X(ReduceSumSquare, grows | sized_by_settings)                                                    \
  X(Relu, rounds_nothing)                                                                          \
  X(Reshape, rearranges | moves_data | rounds_nothing | shaped_by_input | sized_by_settings)       \
  X(Resize, exact_settings | typed_settings | shaped_by_input | sized_by_settings)                 \
  X(RMSNormalization, bounded)                                                                     \
  X(RNN, heavy | recurrent | bounded)                                                              \
  X(RoiAlign, exact_settings)                                                                      \
  X(Round, elementwise)                                                                            \
  X(Scale, nonstandard)                                                                            \
  X(ScaledTanh, nonstandard)                                                                       \
  X(Scan, rounds_nothing)                                                                          \
  X(ScatterElements, moves_data)                                                                   \
  X(ScatterND, moves_data)                                                                         \
  X(SequenceAt, moves_data | packs | rounds_nothing)                                               \
  X(SequenceConstruct, moves_data | packs)                                                         \
  X(SequenceEmpty, typed_by_attribute)                                                             \
  X(SequenceErase, packs)                                                                          \
  X(SequenceInsert, moves_data | packs)                                                            \
  X(SequenceLength, ignores_values)                                                                \
  X(Shape, reads_shape | ignores_values)                                                           \
  X(Sigmoid, bounded)                                                                              \
  X(Sign, elementwise | bounded)                                                                   \
  X(SimplifiedLayerNormalization, bounded | nonstandard | uniform | gives_statistics)              \
  X(Sin, bounded | periodic | passes_error)                                                        \
  X(Sinh, grows | sensitive)                                                                       \
  X(Size, reads_shape | ignores_values)                                                            \
  X(Slice, rearranges | moves_data | rounds_nothing | sized_by_settings)                           \
  X(Softmax, bounded)                                                                              \
  X(SoftmaxCrossEntropyLoss, sensitive)                                                            \
  X(Softsign, bounded)                                                                             \
  X(SpaceToDepth, moves_data)                                                                      \
  X(Split, rearranges | moves_data | rounds_nothing | sized_by_settings)                           \
  X(SplitToSequence, moves_data | packs | sized_by_settings)                                       \
  X(Sqrt, elementwise)                                                                             \
  X(Squeeze, rearranges | moves_data | rounds_nothing | sized_by_settings)                         \
  X(STFT, sensitive)                                                                               \
  X(Sub, elementwise | adds | passes_error)                                                        \
  X(Sum, elementwise | adds | guards | passes_error)                                               \
  X(Tan, grows | periodic | sensitive)                                                             \
  X(Tanh, bounded)                                                                                 \
  X(ThresholdedRelu, nonstandard)                                                                  \
  X(Tile, moves_data | rounds_nothing | sized_by_settings)                                         \
  X(TopK, sized_by_settings)                                                                       \
  X(Transpose, rearranges | moves_data | rounds_nothing)                                           \
  X(Trilu, moves_data)                                                                             \
  X(Unsqueeze, rearranges | moves_data | rounds_nothing | sized_by_settings)                       \
  X(Upsample, exact_settings | typed_settings | sized_by_settings)                                 \
  X(Where, moves_data | rounds_nothing | guards | passes_error)                                    \
  X(Acosh, none) X(And, none) X(ArgMax, none) X(ArgMin, none) X(Asinh, none) X(Atanh, none)        \
  X(BitShift, none) X(BitwiseAnd, none) X(BitwiseNot, none) X(BitwiseOr, none) X(BitwiseXor, none) \
  X(CausalConvWithState, none) X(Celu, none) X(ConvInteger, none) X(DynamicQuantizeLinear, none)   \
  X(Elu, none) X(Gelu, none) X(Greater, none) X(GreaterOrEqual, none) X(HardSwish, none)           \
  X(ImageDecoder, none) X(IsInf, none) X(IsNaN, none) X(LeakyRelu, none) X(Less, none)             \
  X(LessOrEqual, none) X(LinearAttention, none) X(LRN, none) X(MatMulInteger, none)                \
  X(MaxUnpool, none) X(Mish, none) X(NonMaxSuppression, none) X(NonZero, none) X(Not, none)        \
  X(Or, none) X(PRelu, none) X(RegexFullMatch, none) X(ReverseSequence, none)                      \
  X(RotaryEmbedding, none) X(Scatter, none) X(Selu, none) X(SequenceMap, none) X(Shrink, none)     \
  X(Softplus, none) X(StringConcat, none) X(StringNormalizer, none) X(StringSplit, none)           \
  X(Swish, none) X(TensorScatter, none) X(TfIdfVectorizer, none) X(Unique, none) X(Xor, none)

#define FEWBITS_MICROSOFT_OPERATORS(X)                                                             \
  X(Attention, heavy | matrix_product | bounded | uniform)                                         \
  X(BiasAdd, uniform)                                                                              \
  X(BiasGelu, uniform)                                                                             \
  X(BiasSoftmax, bounded | uniform)                                                                \
  X(BiasSplitGelu, uniform)                                                                        \
  X(DequantizeLinear, quantized)                                                                   \
  X(DynamicQuantizeLSTM, quantized)                                                                \
  X(DynamicQuantizeMatMul, quantized)                                                              \
  X(EmbedLayerNormalization, bounded | uniform)                                                    \
  X(FastGelu, uniform)                                                                             \
  X(FusedConv, heavy | convolution | uniform)                                                      \
  X(FusedGemm, heavy | matrix_product | uniform)                                                   \
  X(FusedMatMul, heavy | matrix_product | uniform)                                                 \
  X(GatherBlockQuantized, quantized | uniform)                                                     \
  X(Gelu, uniform)                                                                                 \
  X(GroupQueryAttention, heavy | bounded | uniform)                                                \
  X(MatMulBnb4, quantized)                                                                         \
  X(MatMulIntegerToFloat, quantized)                                                               \
  X(MatMulNBits, quantized | uniform | heavy)                                                      \
  X(MultiHeadAttention, heavy | bounded | uniform)                                                 \
  X(NhwcConv, heavy | uniform)                                                                     \
  X(QAttention, quantized)                                                                         \
  X(QEmbedLayerNormalization, quantized)                                                           \
  X(QGemm, quantized)                                                                              \
  X(QMoE, quantized)                                                                               \
  X(QuantizeLinear, quantized)                                                                     \
  X(QuickGelu, uniform)                                                                            \
  X(RotaryEmbedding, uniform)                                                                      \
  X(SkipLayerNormalization, uniform | gives_statistics)                                            \
  X(SkipSimplifiedLayerNormalization, uniform | gives_statistics)

#define FEWBITS_ML_OPERATORS(X)                                                                    \
  X(ArrayFeatureExtractor, none)                                                                   \
  X(CategoryMapper, exact_inputs)                                                                  \
  X(FeatureVectorizer, none)                                                                       \
  X(Imputer, none)                                                                                 \
  X(LabelEncoder, exact_inputs)                                                                    \
  X(OneHotEncoder, exact_inputs)                                                                   \
  X(Scaler, none)
// clang-format on

namespace fewbits::rewriter::detail {

namespace trait {

// clang-format off
enum flag : std::uint64_t {
  none = 0,

  // What becomes of the values
  rearranges = 1ULL << 0, // gives the elements of its first input, in a shape or type of its own
  moves_data = 1ULL << 1, // gives only elements of its inputs
  elementwise = 1ULL << 2, // does plain arithmetic, element by element
  packs = 1ULL << 3, // puts tensors in a sequence or an optional, or takes them out
  reads_shape = 1ULL << 4, // reads only the shape of its input
  ignores_values = 1ULL << 5, // gives the same whatever values its input holds
  rounds_nothing = 1ULL << 6, // gives what is among its operands, or was rounded in its subgraphs
  random = 1ULL << 7, // draws random floats

  // Layers
  heavy = 1ULL << 8, // multiplies matrices, where nearly all of a network's time goes
  matrix_product = 1ULL << 9, // multiplies its first two inputs as matrices
  convolution = 1ULL << 10, // has weights of [outputs, inputs, ...]
  recurrent = 1ULL << 11, // has weights of [directions, outputs, inputs]
  adds_bias = 1ULL << 12, // adds its third input
  quantized = 1ULL << 13, // works on integers or float8 with scales

  // The size of the result
  bounded = 1ULL << 14, // gives a modest result, however large or small its input
  grows = 1ULL << 15, // may give far more than any input, as every heavy operator may too
  sums = 1ULL << 16, // adds up elements of one tensor
  adds = 1ULL << 17, // adds or subtracts its inputs
  clamps = 1ULL << 18, // bounds one input by the others
  guards = 1ULL << 19, // can keep a divisor off zero with a tiny constant
  picks_extreme = 1ULL << 20, // picks the largest or the least element

  // Exactness
  exact_inputs = 1ULL << 21, // decides on the exact value of every input
  exact_settings = 1ULL << 22, // does so for every input but the first
  periodic = 1ULL << 23, // takes an angle
  passes_error = 1ULL << 24, // passes on the absolute error of an input, not the relative one
  sensitive = 1ULL << 25, // needs more range or more digits than 16 bits have

  // Types and shapes
  typed_settings = 1ULL << 26, // has settings whose types are their own
  typed_by_attribute = 1ULL << 27, // gives the type that an attribute names
  typed_like_input = 1ULL << 28, // gives its input's type unless an attribute names another
  shaped_by_input = 1ULL << 29, // gives as many axes as one of its inputs has elements
  float32_only = 1ULL << 30, // looks at bits, or has float32 constants in its definition
  sized_by_inputs = 1ULL << 31, // gives a shape that follows from the values of its inputs
  sized_by_settings = 1ULL << 32, // does so for every input but the first

  // In ONNX Runtime
  nonstandard = 1ULL << 33, // is there at opsets where the standard has dropped it or not yet adopted it
  uniform = 1ULL << 34, // has one type, which may be 16 bits, for all its floats
  gives_statistics = 1ULL << 35, // gives a float32 mean and inverse deviation as its second and third outputs
};
// clang-format on

struct operator_facts {
  std::string_view domain, name;
  std::uint64_t traits;
};

#define FEWBITS_DEFAULT(name, traits) operator_facts{"", #name, traits},
#define FEWBITS_MICROSOFT(name, traits) operator_facts{"com.microsoft", #name, traits},
#define FEWBITS_ML(name, traits) operator_facts{"ai.onnx.ml", #name, traits},
/// Indexed by `op`.
inline constexpr operator_facts table[] = {
    // clang-format off
    FEWBITS_DEFAULT_OPERATORS(FEWBITS_DEFAULT)
    FEWBITS_MICROSOFT_OPERATORS(FEWBITS_MICROSOFT)
    FEWBITS_ML_OPERATORS(FEWBITS_ML)
    // clang-format on
};
#undef FEWBITS_DEFAULT
#undef FEWBITS_MICROSOFT
#undef FEWBITS_ML

} // namespace trait

#define FEWBITS_DEFAULT(name, traits) name,
#define FEWBITS_MICROSOFT(name, traits) ms_##name,
#define FEWBITS_ML(name, traits) ml_##name,
enum class op {
  // clang-format off
    FEWBITS_DEFAULT_OPERATORS(FEWBITS_DEFAULT)
    FEWBITS_MICROSOFT_OPERATORS(FEWBITS_MICROSOFT)
    FEWBITS_ML_OPERATORS(FEWBITS_ML)
  // clang-format on
};
#undef FEWBITS_DEFAULT
#undef FEWBITS_MICROSOFT
#undef FEWBITS_ML

inline bool is_op(const onnx::NodeProto& node, op which) {
  const trait::operator_facts& facts = trait::table[static_cast<std::size_t>(which)];
  return node.op_type() == facts.name && plain_domain(node.domain()) == facts.domain;
}

inline std::optional<op> find_op(const onnx::NodeProto& node) {
  static const auto by_name = [] {
    std::unordered_multimap<std::string_view, std::size_t> all;
    for (const trait::operator_facts& facts : trait::table) all.emplace(facts.name, all.size());
    return all;
  }();
  for (auto [next, end] = by_name.equal_range(node.op_type()); next != end; ++next) {
    if (trait::table[next->second].domain == plain_domain(node.domain())) {
      return static_cast<op>(next->second);
    }
  }
  return std::nullopt;
}

/// An operator that is not in the table has no traits.
inline bool has_trait(const onnx::NodeProto& node, trait::flag wanted) {
  const std::optional<op> which = find_op(node);
  return which && (trait::table[static_cast<std::size_t>(*which)].traits & wanted) != 0;
}

} // namespace fewbits::rewriter::detail

#undef FEWBITS_DEFAULT_OPERATORS
#undef FEWBITS_MICROSOFT_OPERATORS
#undef FEWBITS_ML_OPERATORS
