// Reads a GGUF model, whole or split, as a checkpoint.
#pragma once

#include "../files/kinds.hpp"
#include "model.hpp"
#include "splits.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

inline gguf::file parse_gguf(const input_file& file) {
  refuse_lfs_pointer(file);
  const gguf::file read(file.size() != 0 ? file.mapped() : "", std::size_t(file.size()));
  if (!read) fail("gguf", read.error(), "If the file is cut short or damaged, download it again.");
  return read;
}

inline std::uint64_t count_in(const gguf::value& given) {
  return std::uint64_t(std::max<std::int64_t>(given.integer().value_or(0), 0));
}

class gguf_reader {
public:
  explicit gguf_reader(const fs::path& path) {
    const auto named = std::make_shared<const input_file>(path);
    const gguf::file own = about_file(path, [&] { return parse_gguf(*named); });
    const std::uint64_t count = count_in(own["split.count"]);
    model_.layout = "gguf";
    model_.origin.path = path;
    if (count > 1) {
      open_parts(path, count);
    } else {
      model_.origin.files.push_back(named);
      add_file(named, own, path);
    }
  }

  contents finish() {
    const gguf::value promised = source_.files.front()["split.tensors.count"];
    if (source_.files.size() > 1 && count_in(promised) != stored_.size()) {
      fail(
          "split",
          text("the parts have ", stored_.size(), " tensors, and should have ", count_in(promised)),
          "They are of different versions. Download them again.");
    }
    std::map<std::string_view, const stored*> by_name;
    for (const stored& next : stored_) {
      if (by_name.emplace(next.entry.name, &next).second) continue;
      fail("defined-twice", text("there are two tensors called ", quote(next.entry.name)),
           "Download the model again, into an empty folder.");
    }
    const auto partner = [&by_name](const stored& of, const char* own, const char* other) {
      const auto found = by_name.find(text(without(of.entry.name, own), other));
      return ends_with(of.entry.name, own) && found != by_name.end() ? found->second : nullptr;
    };
    const auto is_nvfp4 = [](const stored* next) {
      return next != nullptr && next->entry.type_number == std::uint32_t(block_type::nvfp4);
    };
    for (const stored& next : stored_) {
      if (is_nvfp4(partner(next, ".scale", ".weight"))) continue;
      add_tensor(next, is_nvfp4(&next) ? partner(next, ".weight", ".scale") : nullptr);
    }
    sort_by_name(model_.tensors);
    std::uint64_t total = 0;
    for (const shard_summary& part : source_.sizes) total += part.bytes;
    model_.shards.push_back({model_.origin.path.filename().string(), total, {}});
    model_.gguf = std::make_shared<const gguf_source>(std::move(source_));
    return std::move(model_);
  }

private:
  struct stored {
    gguf::tensor entry;
    file_span span;
  };

  void open_parts(const fs::path& path, std::uint64_t count) {
    const split_name name(path);
    if (name.count != count) {
      fail("split",
           text("this is one of ", count, " parts of a model, and its name does not say so"),
           text("Call them as in ", name.of_part(1, count), "."), path.string());
    }
    data_folder folder(model_.origin);
    for (std::size_t number = 1; number <= count; ++number) {
      const fs::path part = path.parent_path() / name.of_part(number, count);
      const auto file = folder.open(part.filename().string(), "the split model");
      about_file(part, [&] {
        const gguf::file read = parse_gguf(*file);
        if (count_in(read["split.count"]) != count || count_in(read["split.no"]) + 1 != number) {
          fail("split", text("this is not part ", number, " of ", count),
               "Download the parts again, under their own names.");
        }
        add_file(file, read, part);
      });
    }
  }

  /// A tensor of a type that is not known takes all the room up to the next.
  void add_file(const std::shared_ptr<const input_file>& file, const gguf::file& read,
                const fs::path& path) {
    source_.files.push_back(read);
    source_.sizes.push_back({path.filename().string(), file->size()});
    const std::size_t first = stored_.size();
    for (const gguf::tensor& next : read.tensors()) {
      const auto offset = std::uint64_t(static_cast<const char*>(read.data(next)) - file->mapped());
      stored_.push_back({next, {file, offset, next.bytes()}});
    }
    std::vector<stored*> in_order;
    for (std::size_t at = first; at < stored_.size(); ++at) {
      if (stored_[at].entry.value_count() != 0) in_order.push_back(&stored_[at]);
    }
    std::stable_sort(in_order.begin(), in_order.end(),
                     [](auto* a, auto* b) { return a->span.offset > b->span.offset; });
    std::uint64_t end = file->size();
    for (stored* next : in_order) {
      if (next->entry.type().values == 0) next->span.size = end - next->span.offset;
      if (next->span.offset + next->span.size > end) {
        fail_damaged("damaged", text("at byte ", end, ": tensor ", quote(next->entry.name),
                                     " overlaps another"));
      }
      end = next->span.offset;
    }
  }

  static const stored_type* type_in_checkpoint(const gguf::tensor_type& type) {
    if (type.held) return type.held->has_blocks() ? find_type("U8") : find_type(type.held->element);
    return type.values == 1 ? find_type(text("I", 8 * type.bytes)) : &opaque_type;
  }

  void add_tensor(const stored& next, const stored* scale) {
    const gguf::tensor& entry = next.entry;
    const gguf::tensor_type type = entry.type();
    gguf_tensor made{std::string(entry.name),
                     {std::string(entry.name), type.name,
                      integers(entry.shape, entry.shape + entry.rank),
                      next.span.size + (scale != nullptr ? scale->span.size : 0)},
                     entry.type_number};
    const integers& shape = made.source.shape;
    tensor_source source{type_in_checkpoint(type), next.span};
    if (type.held) made.source.format = format_of(*type.held, shape.empty() ? 0 : shape.size() - 1);
    if (type.held && type.held->has_blocks()) {
      stored_matrices found{stack_for(*type.held, shape), payload_in_file(next.span)};
      if (scale != nullptr) {
        const std::uint64_t count = scale->entry.value_count();
        if (scale->entry.type_number != 0 || (count != 1 && count != found.count)) {
          fail_damaged("scale-shape",
                       text(quote(scale->entry.name), " is not one float32 for each matrix"));
        }
        made.tensor_scales = values_from<float>(payload_in_file(scale->span).read_all());
        if (count == 1) found.view.tensor_scale = made.tensor_scales.front();
        if (count != 1) found.tensor_scales = made.tensor_scales;
      }
      source.scaled = std::make_shared<const stored_matrices>(std::move(found));
    }
    made.source.source = std::make_shared<const tensor_source>(std::move(source));
    model_.tensors.push_back(made.source);
    source_.tensors.push_back(std::move(made));
  }

  static matrix_stack stack_for(const scheme& held, const integers& shape) {
    const std::size_t count = shape.size() == 3 ? std::size_t(shape[0]) : 1;
    const integers rows(shape.begin() + (shape.size() == 3 ? 1 : 0), shape.end() - 1);
    return stack_of(held, element_count(rows), std::size_t(shape.back()), count);
  }

  contents model_;
  gguf_source source_;
  std::vector<stored> stored_;
};

/// A model to write that has all that was read, but for how it was split.
inline gguf_model model_in_gguf(const gguf_source& source) {
  const gguf::file& first = source.files.front();
  gguf_model model{{}, source.tensors, first.alignment(), {}};
  for (const gguf::key& next : first.keys()) {
    if (is_listed(next.name, "split.no split.count split.tensors.count")) continue;
    model.keys.set_bytes(next.name, next.value.type(), std::string(next.value.bytes()));
  }
  gguf_facts& facts = model.facts;
  const std::string_view architecture = first["general.architecture"].string().value_or("");
  // A count may be given for each layer.
  const auto count = [&](const char* key) {
    const gguf::value given = first[text(architecture, ".", key)];
    return count_in(given.items().size() != 0 ? *given.items().begin() : given);
  };
  facts.experts = count("expert_count");
  if (const std::uint64_t key_heads = count("attention.head_count_kv"); key_heads != 0) {
    facts.heads_per_key_head = count("attention.head_count") / key_heads;
  }
  return model;
}

bool has_gguf_name(const fs::path& path) {
  const fs::path plain = path.lexically_normal();
  return is_named((plain.has_filename() ? plain : plain.parent_path()).filename(),
                  file_kinds::gguf.model_names);
}

bool is_gguf_file(const fs::path& path) {
  const std::optional<file_stamp> found = stamp_behind(path);
  if (!found || !found->is_file()) return !(found && found->is_folder()) && has_gguf_name(path);
  const bool has_other_name = is_weights_file(path) || path.extension() == ".onnx";
  return has_gguf_name(path) || (!has_other_name && is_gguf(input_file(path)));
}

contents read_gguf(const fs::path& path) {
  return about_file(path, [&] { return gguf_reader(path).finish(); });
}

} // namespace fewbits::safetensors::detail
