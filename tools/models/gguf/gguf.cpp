// Defines what ../safetensors/gguf_files.hpp declares.
#include "convert.hpp"
#include "describe.hpp"
#include "read.hpp"
