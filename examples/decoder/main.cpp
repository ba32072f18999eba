// Continues a list of tokens with a Llama-style model, always taking the likeliest next one.
//
//     decoder FOLDER COUNT LOGITS_FILE TOKEN...
//
// It prints the COUNT new tokens, and the seconds for them and for starting, as JSON, and writes
// the logits that followed each given token to the file, as floats. run.py turns text into tokens
// and back.
#include "llama.hpp"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using timer = std::chrono::steady_clock;

double seconds_since(timer::time_point start) {
  return std::chrono::duration<double>(timer::now() - start).count();
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 4) {
    throw std::runtime_error("give FOLDER COUNT LOGITS_FILE TOKEN...");
  }
  const auto opened = timer::now();
  llama model{fewbits::safetensors::checkpoint(arguments[0])};
  const double starting = seconds_since(opened);
  const std::size_t count = std::stoul(arguments[1]);
  std::ofstream file(arguments[2], std::ios::binary);
  floats logits;
  for (auto token = arguments.begin() + 3; token != arguments.end(); ++token) {
    logits = model.next(std::stoul(*token));
    file.write(reinterpret_cast<const char*>(logits.data()),
               std::streamsize(logits.size() * sizeof(float)));
  }
  if (!file.flush()) throw std::runtime_error("cannot write " + arguments[2]);

  std::vector<std::size_t> tokens;
  const auto start = timer::now();
  while (tokens.size() != count) {
    tokens.push_back(std::size_t(std::max_element(logits.begin(), logits.end()) - logits.begin()));
    logits = model.next(tokens.back());
  }
  std::cout << nlohmann::json{{"tokens", tokens},
                              {"seconds", seconds_since(start)},
                              {"starting", starting}}
            << '\n';
}

} // namespace

int main(int argc, char** argv) {
  try {
    run({argv + 1, argv + argc});
  } catch (const std::exception& failure) {
    std::cerr << "decoder: " << failure.what() << '\n';
    return 1;
  }
}
