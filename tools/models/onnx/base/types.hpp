// The tensors within a type, be it a tensor, a sequence or an optional.
#pragma once

#include <onnx/onnx_pb.h>

#include <type_traits>

namespace fewbits::rewriter::detail {

/// What is left of a type without the sequences and optionals around it.
template <class Type>
Type& innermost(Type& type) {
  if constexpr (std::is_const_v<Type>) {
    if (type.has_sequence_type()) return innermost(type.sequence_type().elem_type());
    if (type.has_optional_type()) return innermost(type.optional_type().elem_type());
  } else {
    if (type.has_sequence_type()) {
      return innermost(*type.mutable_sequence_type()->mutable_elem_type());
    }
    if (type.has_optional_type()) {
      return innermost(*type.mutable_optional_type()->mutable_elem_type());
    }
  }
  return type; // NOLINT(bugprone-return-const-ref-from-parameter): Type& binds no temporary
}

inline const onnx::TypeProto::Tensor& tensors_of(const onnx::TypeProto& type) {
  return innermost(type).tensor_type();
}

/// The element type of the tensors, or UNDEFINED.
inline int element_in(const onnx::TypeProto& type) { return tensors_of(type).elem_type(); }

/// Changes the element type, if there is one, and leaves the rest of a type as it is.
inline void set_element_in(onnx::TypeProto& type, int code) {
  onnx::TypeProto& inner = innermost(type);
  if (inner.has_tensor_type()) inner.mutable_tensor_type()->set_elem_type(code);
}

inline onnx::TypeProto without_shape(onnx::TypeProto type) {
  onnx::TypeProto& inner = innermost(type);
  if (inner.has_tensor_type()) inner.mutable_tensor_type()->clear_shape();
  return type;
}

/// Whether a type is a sequence, or an optional one.
inline bool is_sequence(const onnx::TypeProto& type) {
  return type.has_sequence_type() || type.optional_type().elem_type().has_sequence_type();
}

} // namespace fewbits::rewriter::detail
