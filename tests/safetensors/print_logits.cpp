// Writes to stdout, as floats, the logits that a language model gives after each of some tokens.
#include <fewbits/safetensors/language.hpp>

#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

int main(int count, char** arguments) {
  namespace st = fewbits::safetensors;
  std::vector<std::int64_t> tokens;
  for (int at = 2; at < count; ++at) tokens.push_back(std::stoll(arguments[at]));
  const std::vector<float> logits = st::logits_after(st::checkpoint(arguments[1]), tokens);
  return std::fwrite(logits.data(), sizeof(float), logits.size(), stdout) == logits.size() ? 0 : 1;
}
