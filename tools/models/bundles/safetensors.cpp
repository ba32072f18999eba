// All of fewbits::safetensors as one source, for a build without CMake. CMake compiles each line
// apart.
#include "../safetensors/safetensors.cpp"
#include "../gguf/gguf.cpp"
#include "../language/language.cpp"
