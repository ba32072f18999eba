// All of fewbits::weights as one source, for a build without CMake. CMake compiles each line apart.
#include "../files/files.cpp"
#include "../report/page.cpp"
#include "../support/support.cpp"
#include "../weights/arrays/arrays.cpp"
#include "../weights/export.cpp"
#include "../weights/options.cpp"
