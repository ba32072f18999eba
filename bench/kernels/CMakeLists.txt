option(FEWBITS_BENCH_PEERS "Also measure the libraries in ../peers/environment.yml" OFF)
set(FEWBITS_BENCH_PEER_FLAGS -O3 -march=native CACHE STRING "How the peers are built")

fewbits_find_benchmark()

add_executable(fewbits_bench main.cpp fewbits_cases.cpp)
target_link_libraries(fewbits_bench PRIVATE fewbits::fewbits benchmark::benchmark fewbits_rivals)
target_compile_definitions(fewbits_bench PRIVATE BENCH_PEERS=$<BOOL:${FEWBITS_BENCH_PEERS}>
                           BENCH_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
fewbits_strict_warnings(fewbits_bench)

add_library(fewbits_rivals OBJECT move_only.cpp)
target_compile_options(fewbits_rivals PRIVATE ${FEWBITS_BENCH_PEER_FLAGS})

if(FEWBITS_BENCH_PEERS)
  find_package(Eigen3 CONFIG REQUIRED)
  find_package(hwy CONFIG REQUIRED)
  find_path(torch_headers ATen/cpu/vec/vec.h REQUIRED)
  find_library(c10_library c10 REQUIRED)
  target_sources(fewbits_rivals PRIVATE peers/eigen.cpp peers/highway.cpp peers/torch.cpp
                                        peers/one_value.cpp)
  target_include_directories(fewbits_rivals SYSTEM PRIVATE ${torch_headers})
  target_compile_features(fewbits_rivals PRIVATE cxx_std_20)
  target_link_libraries(fewbits_rivals PRIVATE fewbits::fewbits Eigen3::Eigen hwy::hwy ${c10_library})
  target_compile_definitions(fewbits_rivals PRIVATE BENCH_IS_TUNED=true)

  target_sources(fewbits_bench PRIVATE peers/one_value.cpp)
  target_link_libraries(fewbits_bench PRIVATE Eigen3::Eigen)
  target_compile_definitions(fewbits_bench PRIVATE BENCH_IS_TUNED=false)
  # A loop of one cycle takes two if it happens to cross a cache line.
  set_source_files_properties(peers/one_value.cpp PROPERTIES COMPILE_OPTIONS -falign-loops=64)

  add_subdirectory(products)
endif()
