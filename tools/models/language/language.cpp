// Running language models: to compare them, and to calibrate their conversion.
#include "compare.hpp"
#include "convert.hpp"
