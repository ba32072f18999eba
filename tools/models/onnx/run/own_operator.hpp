// An operator of our own in ONNX Runtime, with one input and one float32 output. Its nodes are told
// apart by a number, and share one object, which the caller may change between runs.
#pragma once

#include "../graph/builder.hpp"
#include "library.hpp"

#include <cstddef>
#include <cstdint>
#include <string>

namespace fewbits::rewriter::detail {

class own_operator : OrtCustomOp {
public:
  own_operator(const own_operator&) = delete;
  own_operator& operator=(const own_operator&) = delete;
  own_operator(own_operator&&) = delete;
  own_operator& operator=(own_operator&&) = delete;
  virtual ~own_operator() = default;

  [[nodiscard]] OrtCustomOpDomain* domain() const { return domain_.get(); }

  /// Adds a node, and returns its output. The model must then `import_domain`.
  graph_value* emit(builder& build, graph_value* input, std::size_t number) const {
    graph_value* const result =
        build.emit(name_, {input}, {attribute("number", static_cast<std::int64_t>(number))});
    result->producer->proto->set_domain(domain_name_);
    return result;
  }

  void import_domain(onnx::ModelProto& proto) const { set_opset(proto, domain_name_, 1); }

protected:
  /// One run of one node.
  class call {
  public:
    call(const ort_library& ort, OrtKernelContext* context)
        : ort_(ort), context_(context),
          input_(ort.get<const OrtValue*>(ort.api().KernelContext_GetInput, context, first)) {}

    [[nodiscard]] integers input_shape() const {
      const OrtApi& api = ort_.api();
      const auto info =
          ort_.make(api.ReleaseTensorTypeAndShapeInfo, api.GetTensorTypeAndShape, input_);
      integers dims(ort_.get<std::size_t>(api.GetDimensionsCount, info.get()));
      ort_.check(api.GetDimensions(info.get(), dims.data(), dims.size()));
      return dims;
    }

    template <class Element>
    [[nodiscard]] const Element* input() const {
      return static_cast<const Element*>(data_of(const_cast<OrtValue*>(input_)));
    }

    [[nodiscard]] float* output(const integers& dims) const {
      return static_cast<float*>(data_of(ort_.get<OrtValue*>(
          ort_.api().KernelContext_GetOutput, context_, first, dims.data(), dims.size())));
    }

  private:
    static constexpr std::size_t first = 0;

    void* data_of(OrtValue* value) const {
      return ort_.get<void*>(ort_.api().GetTensorMutableData, value);
    }

    const ort_library& ort_;
    OrtKernelContext* context_;
    const OrtValue* input_;
  };

  own_operator(const ort_library& ort, const char* name, ONNXTensorElementDataType input_type)
      : OrtCustomOp{}, ort_(ort), name_(name), domain_name_(text("fewbits.", name)),
        input_type_(input_type),
        domain_(ort.make(ort.api().ReleaseCustomOpDomain, ort.api().CreateCustomOpDomain,
                         domain_name_.c_str())) {
    version = ort_library::api_version;
    GetName = [](const OrtCustomOp* self) { return owner_of(self).name_; };
    GetExecutionProviderType = [](const OrtCustomOp*) -> const char* { return nullptr; };
    GetInputTypeCount = GetOutputTypeCount = [](const OrtCustomOp*) { return std::size_t{1}; };
    GetInputType = [](const OrtCustomOp* self, std::size_t) { return owner_of(self).input_type_; };
    GetOutputType = [](const OrtCustomOp*, std::size_t) {
      return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
    };
    GetInputCharacteristic = GetOutputCharacteristic = [](const OrtCustomOp*, std::size_t) {
      return INPUT_OUTPUT_REQUIRED;
    };
    GetInputMemoryType = [](const OrtCustomOp*, std::size_t) { return OrtMemTypeDefault; };
    CreateKernel = [](const OrtCustomOp* self, const OrtApi* api,
                      const OrtKernelInfo* info) -> void* {
      own_operator& owner = owner_of(self);
      const auto number =
          owner.ort_.get<std::int64_t>(api->KernelInfoGetAttribute_int64, info, "number");
      return new kernel{owner, static_cast<std::size_t>(number)};
    };
    KernelCompute = [](void* made, OrtKernelContext* context) {
      const kernel& node = *static_cast<kernel*>(made);
      node.owner.compute(node.number, call(node.owner.ort_, context));
    };
    KernelDestroy = [](void* made) { delete static_cast<kernel*>(made); };
    ort.check(ort.api().CustomOpDomain_Add(domain_.get(), this));
  }

  virtual void compute(std::size_t number, const call& now) = 0;

private:
  struct kernel {
    own_operator& owner;
    std::size_t number;
  };

  static own_operator& owner_of(const OrtCustomOp* self) {
    return *static_cast<const own_operator*>(self)->self_;
  }

  own_operator* self_ = this; // the runtime hands the operator back as const
  const ort_library& ort_;
  const char* name_;
  std::string domain_name_;
  ONNXTensorElementDataType input_type_;
  ort_owned<OrtCustomOpDomain> domain_;
};

} // namespace fewbits::rewriter::detail
