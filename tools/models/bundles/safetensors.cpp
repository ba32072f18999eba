// All of fewbits::safetensors as one source.
#include "../safetensors/safetensors.cpp"
#include "../gguf/gguf.cpp"
#include "../language/language.cpp"
