cmake_minimum_required(VERSION 3.25)
project(user CXX)

find_package(fewbits CONFIG REQUIRED)
add_executable(user main.cpp)
target_link_libraries(user PRIVATE fewbits::fewbits)
target_compile_features(user PRIVATE cxx_std_17)
