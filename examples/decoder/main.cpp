// Continues a list of tokens with a Llama-style model, always taking the likeliest next one.
//
//     decoder FOLDER SCHEME COUNT LOGITS_FILE TOKEN...
//
// It prints the COUNT new tokens, the speed and the memory as JSON, and writes the logits that
// followed each given token to the file, as floats. run.py turns text into tokens and back.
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

fewbits::scheme scheme_named(const std::string& name) {
  using fewbits::dtype, fewbits::scheme;
  for (const scheme& known :
       {scheme::plain(dtype::float32), scheme::plain(dtype::float16),
        scheme::plain(dtype::bfloat16), scheme::scaled(dtype::float8_e4m3fn), scheme::int8(),
        scheme::int4(), scheme::mxfp8(), scheme::mxfp4(), scheme::nvfp4()}) {
    if (name == known.name) return known;
  }
  throw std::runtime_error("there is no scheme called " + name);
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 5) {
    throw std::runtime_error("give FOLDER SCHEME COUNT LOGITS_FILE TOKEN...");
  }
  const fewbits::safetensors::checkpoint folder(arguments[0]);
  llama model(folder, scheme_named(arguments[1]));
  const std::size_t count = std::stoul(arguments[2]);
  std::ofstream file(arguments[3], std::ios::binary);
  floats logits;
  for (auto token = arguments.begin() + 4; token != arguments.end(); ++token) {
    logits = model.next(std::stoul(*token));
    file.write(reinterpret_cast<const char*>(logits.data()),
               std::streamsize(logits.size() * sizeof(float)));
  }
  if (!file.flush()) throw std::runtime_error("cannot write " + arguments[3]);

  std::vector<std::size_t> tokens;
  const auto start = std::chrono::steady_clock::now();
  while (tokens.size() != count) {
    tokens.push_back(std::size_t(std::max_element(logits.begin(), logits.end()) - logits.begin()));
    logits = model.next(tokens.back());
  }
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  std::cout << nlohmann::json{{"tokens", tokens},
                              {"seconds", seconds.count()},
                              {"bytes", model.bytes()}}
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
