// Continues a list of tokens with a Llama-style model, always taking the likeliest next one.
//
//     decoder MODEL THREADS COUNT LOGITS_FILE TOKEN...
//
// MODEL is a folder or a GGUF file. It prints the COUNT new tokens as JSON, with the seconds for
// starting, for the prompt and for them. Unless LOGITS_FILE is "-", it writes the logits that
// followed each given token there, as floats. run.py turns text into tokens and back.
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
  if (arguments.size() < 5)
    throw std::runtime_error("give MODEL THREADS COUNT LOGITS_FILE TOKEN...");
  const std::size_t threads = std::stoul(arguments[1]), count = std::stoul(arguments[2]);
  if (threads == 0 || threads > 1024) throw std::runtime_error("THREADS must be from 1 to 1024");
  std::vector<std::size_t> prompt, tokens;
  for (auto token = arguments.begin() + 4; token != arguments.end(); ++token)
    prompt.push_back(std::stoul(*token));
  nlohmann::json report;

  auto start = timer::now();
  llama model{fewbits::safetensors::checkpoint(arguments[0]), threads};
  report["starting"] = seconds_since(start);

  const bool saves = arguments[3] != "-";
  start = timer::now();
  floats logits = model.next(prompt, saves);
  report["prompt"] = seconds_since(start);
  if (saves) {
    std::ofstream file(arguments[3], std::ios::binary);
    file.write(reinterpret_cast<const char*>(logits.data()),
               std::streamsize(logits.size() * sizeof(float)));
    if (!file.flush()) throw std::runtime_error("cannot write " + arguments[3]);
  }

  start = timer::now();
  while (tokens.size() != count) {
    const auto last = logits.end() - std::ptrdiff_t(model.vocabulary());
    tokens.push_back(std::size_t(std::max_element(last, logits.end()) - last));
    logits = model.next({tokens.back()});
  }
  report["seconds"] = seconds_since(start);
  report["tokens"] = tokens;
  std::cout << report << '\n';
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
