// Hands a request to the search for its type.
#include "calibrate.hpp"
#include "floats.hpp"
#include "integers.hpp"

#include <vector>

namespace fewbits::rewriter {

tune_report tune(model& source, const std::vector<tensor_list>& samples, tune_options options) {
  using namespace detail;
  convert_options& asked = options.convert;
  const bool is_integer = asked.to.is_integer;
  if (!is_integer && !can_compute_in(asked.to)) {
    fail("usage", text("there is nothing to tune in ", asked.to.name),
         "Choose float16, bfloat16, int8 or int4.");
  }
  // A recipe has no place for these.
  if (asked.form != weight_form::cast || asked.scale != scaling::automatic || asked.rule) {
    fail("usage", "tuning chooses the form and the scales itself",
         "Leave those options as they are.");
  }
  asked.compute = !is_integer;
  asked.dynamic_activations = is_integer && asked.to.bits == 8;
  validate(asked);
  require_sensible(options.required);
  if (samples.empty()) fail("usage", "there is no sample to tune on", "Give at least one.");
  return is_integer ? tuning::tune_integers(source, samples, options)
                    : tuning::tune_16_bits(source, samples, options);
}

} // namespace fewbits::rewriter
