// All of fewbits::weights as one source, for a build without CMake. CMake compiles each line apart.
#include "../files/files.cpp"
#include "../files/mapping.cpp"
#include "../report/page.cpp"
#include "../support/support.cpp"
#include "../weights/driver.cpp"
#include "../weights/export.cpp"
#include "../weights/schemes.cpp"
#include "../weights/values.cpp"
