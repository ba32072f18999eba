// The libFuzzer target. Most changes to bytes stop at the loader, so most mutations here change
// one field of the parsed model instead, or start afresh from a single node.
#include "exercise.hpp"
#include "single_node.hpp"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

enum class list_edit { remove, replace, add };

class field_mutator : fewbits::test::chooser {
public:
  field_mutator(Message& model, unsigned seed) : chooser(seed) { gather(model); }

  void mutate() {
    Message& message = *pick(messages_);
    const auto& reflection = *message.GetReflection();
    std::vector<const FieldDescriptor*> fields;
    reflection.ListFields(message, &fields);
    const auto& kind = *message.GetDescriptor();
    const bool is_new = fields.empty() || below(4) == 0;
    const FieldDescriptor* field = is_new ? kind.field(below(kind.field_count())) : pick(fields);
    // Taken first, since what follows may destroy messages.
    donor_ = bytes_of_one_like(field->message_type());
    if (field->is_repeated() && reflection.FieldSize(message, field) != 0) {
      const int last = reflection.FieldSize(message, field) - 1;
      const int chosen = below(last + 1);
      const auto action = static_cast<list_edit>(below(3));
      reflection.SwapElements(&message, field, chosen, last);
      if (action != list_edit::add) reflection.RemoveLast(&message, field);
      if (action == list_edit::remove) return;
      set(message, field);
      reflection.SwapElements(&message, field, chosen,
                              action == list_edit::replace ? last : last + 1);
    } else if (below(6) == 0) {
      reflection.ClearField(&message, field);
    } else {
      set(message, field);
    }
  }

private:
  void gather(Message& message) {
    messages_.push_back(&message);
    const auto& reflection = *message.GetReflection();
    std::vector<const FieldDescriptor*> fields;
    reflection.ListFields(message, &fields);
    for (const FieldDescriptor* field : fields) {
      const bool is_list = field->is_repeated();
      for (int at = 0; at < (is_list ? reflection.FieldSize(message, field) : 1); ++at) {
        if (field->type() == FieldDescriptor::TYPE_MESSAGE) {
          gather(is_list ? *reflection.MutableRepeatedMessage(&message, field, at)
                         : *reflection.MutableMessage(&message, field));
        } else if (field->type() == FieldDescriptor::TYPE_STRING) {
          words_.push_back(is_list ? reflection.GetRepeatedString(message, field, at)
                                   : reflection.GetString(message, field));
        }
      }
    }
  }

  std::string word(const FieldDescriptor* field) {
    static const auto schemas = onnx::OpSchemaRegistry::get_all_schemas();
    if (field->name() == "op_type") return pick(schemas).Name();
    return pick(words_);
  }

  /// Sets a field, or adds an entry to it.
  void set(Message& message, const FieldDescriptor* field) {
    using reflection = google::protobuf::Reflection;
    const reflection& access = *message.GetReflection();
    const bool is_list = field->is_repeated();
    switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT64:
      return (access.*(is_list ? &reflection::AddInt64 : &reflection::SetInt64))(&message, field,
                                                                                 number());
    case FieldDescriptor::CPPTYPE_INT32:
      return (access.*(is_list ? &reflection::AddInt32 : &reflection::SetInt32))(
          &message, field, static_cast<std::int32_t>(number()));
    case FieldDescriptor::CPPTYPE_FLOAT:
      return (access.*(is_list ? &reflection::AddFloat : &reflection::SetFloat))(
          &message, field, static_cast<float>(number()) / static_cast<float>(below(3)));
    case FieldDescriptor::CPPTYPE_ENUM:
      return access.SetEnum(&message, field,
                            field->enum_type()->value(below(field->enum_type()->value_count())));
    case FieldDescriptor::CPPTYPE_STRING:
      return is_list ? access.AddString(&message, field, word(field))
                     : access.SetString(&message, field, word(field));
    case FieldDescriptor::CPPTYPE_MESSAGE: {
      Message* inner =
          is_list ? access.AddMessage(&message, field) : access.MutableMessage(&message, field);
      static_cast<void>(inner->ParseFromString(donor_));
      return;
    }
    default: return;
    }
  }

  std::string bytes_of_one_like(const google::protobuf::Descriptor* kind) {
    std::vector<Message*> alike;
    for (Message* message : messages_) {
      if (message->GetDescriptor() == kind) alike.push_back(message);
    }
    return alike.empty() ? "" : pick(alike)->SerializeAsString();
  }

  std::vector<Message*> messages_;
  std::string donor_;
  std::vector<std::string> words_{"", "w.bin", "location", "offset", "axis", "com.microsoft"};
};

} // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  onnx::ModelProto model;
  if (seed % 4 != 0 && model.ParseFromArray(data, static_cast<int>(size))) {
    field_mutator(model, seed).mutate();
    if (seed % 4 == 1) model = fewbits::test::single_node(seed).make();
    if (model.SerializeToArray(data, static_cast<int>(room))) return model.ByteSizeLong();
  }
  return LLVMFuzzerMutate(data, size, room);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const fewbits::test::scratch_folder folder;
  fewbits::test::exercise({data, data + size}, folder);
  return 0;
}
