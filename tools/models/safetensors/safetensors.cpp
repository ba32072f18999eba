// Defines what <fewbits/safetensors.hpp> declares. It is one source because its parts use the same
// kernels and the same JSON parser, which each source would compile again.
#include "checkpoint.hpp"
#include "convert.hpp"
#include "inspect.hpp"
#include "reports.hpp"

#include <fewbits/export.hpp>

namespace fewbits::rewriter {

export_report export_header(const safetensors::checkpoint& subject,
                            const std::filesystem::path& path, const export_options& options) {
  return detail::write_header(safetensors::detail::weights_of(subject), subject.contents().origin,
                              path, options);
}

} // namespace fewbits::rewriter
