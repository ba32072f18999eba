# A module for ../products.py. ../run.py fetches ggml's source, since packaged builds of it are
# not made for the CPU.
set(FEWBITS_BENCH_GGML "" CACHE PATH "The folder of ggml's source")

block()
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_C_FLAGS_RELEASE "-O3 -DNDEBUG")
  set(CMAKE_CXX_FLAGS_RELEASE "-O3 -DNDEBUG")
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  set(BUILD_SHARED_LIBS OFF)
  set(GGML_OPENMP OFF)
  set(GGML_LLAMAFILE ON)
  add_subdirectory(${FEWBITS_BENCH_GGML} ggml EXCLUDE_FROM_ALL SYSTEM)
endblock()
find_library(openblas_library openblas REQUIRED)

add_library(fewbits_products MODULE module.cpp fewbits_products.cpp peers/floats.cpp peers/ggml.cpp)
target_link_libraries(fewbits_products PRIVATE fewbits::fewbits ggml ${openblas_library})
option(FEWBITS_BENCH_AVX2 "Leave out AVX-VNNI, as the peers do when they are built for AVX2" OFF)
if(FEWBITS_BENCH_AVX2)
  target_compile_definitions(fewbits_products PRIVATE FEWBITS_AVX_VNNI=0)
endif()
fewbits_strict_warnings(fewbits_products)
