// Defines what <fewbits/onnx/session.hpp> and <fewbits/onnx/compare.hpp> declare.
#include "compare.hpp"
#include "outputs.hpp"
#include "random.hpp"
#include "samples.hpp"
#include "sections.hpp"
#include "session.hpp"
#include "token_files.hpp"
