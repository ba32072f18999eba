# find_package(fewbits) gives fewbits::fewbits, with xsimd if it is found and FEWBITS_USE_XSIMD is
# not off. The components `weights`, `safetensors`, `onnx` and `onnx_run` give the targets of those
# names.
if(NOT TARGET fewbits::fewbits)
  include(${CMAKE_CURRENT_LIST_DIR}/fewbits-targets.cmake)
  if(FEWBITS_USE_XSIMD OR NOT DEFINED FEWBITS_USE_XSIMD)
    find_package(xsimd 14 CONFIG QUIET)
    if(xsimd_FOUND)
      target_link_libraries(fewbits::fewbits INTERFACE xsimd)
      target_compile_definitions(fewbits::fewbits INTERFACE FEWBITS_USE_XSIMD)
    endif()
  endif()
endif()

set(fewbits_models ${CMAKE_CURRENT_LIST_DIR}/../../fewbits/models)
cmake_path(NORMAL_PATH fewbits_models)
foreach(fewbits_component IN LISTS fewbits_FIND_COMPONENTS)
  include(${CMAKE_CURRENT_LIST_DIR}/weights.cmake)
  if(fewbits_component STREQUAL "safetensors")
    include(${CMAKE_CURRENT_LIST_DIR}/safetensors.cmake)
  elseif(fewbits_component MATCHES "^onnx")
    include(${CMAKE_CURRENT_LIST_DIR}/rewriter.cmake)
  endif()
  if(TARGET fewbits::${fewbits_component})
    set(fewbits_${fewbits_component}_FOUND ON)
  elseif(fewbits_FIND_REQUIRED_${fewbits_component})
    set(fewbits_FOUND OFF)
    set(fewbits_NOT_FOUND_MESSAGE "The component ${fewbits_component} is unknown, or what it needs \
was not found. onnx needs the CMake packages Protobuf and ONNX 1.22 or later. \
onnx_run also needs libzip and ONNX Runtime's headers. safetensors needs nlohmann_json 3.11.")
  endif()
endforeach()
