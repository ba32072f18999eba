// Defines what <fewbits/safetensors.hpp> declares. It is one source because its parts use the same
// kernels and the same JSON parser, which each source would compile again.
#include "checkpoint.hpp"
#include "convert.hpp"
#include "export.hpp"
#include "inspect.hpp"
#include "reports.hpp"
