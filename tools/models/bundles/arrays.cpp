// All of fewbits::arrays as one source, for a build without CMake. CMake compiles each line apart.
#include "../weights/arrays/arrays.cpp"
#include "../weights/arrays/layout.cpp"
#include "../weights/arrays/product.cpp"
