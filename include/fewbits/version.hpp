// The library's version. CMake and Meson read it from here.
#pragma once

#define FEWBITS_VERSION "0.2.0"
