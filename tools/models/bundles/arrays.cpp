// All of fewbits::arrays as one source.
#include "../weights/arrays/arrays.cpp"
#include "../weights/arrays/layout.cpp"
#include "../weights/arrays/product.cpp"
