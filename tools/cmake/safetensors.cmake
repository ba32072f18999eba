# Defines fewbits::safetensors, if nlohmann/json is found. A build and an installed package both use
# this file.
if(UNIX AND NOT TARGET fewbits::safetensors)
  if(NOT TARGET nlohmann_json::nlohmann_json)
    find_package(nlohmann_json 3.11 CONFIG QUIET GLOBAL)
  endif()
  if(TARGET nlohmann_json::nlohmann_json)
    find_package(Threads REQUIRED GLOBAL)
    add_library(fewbits::safetensors INTERFACE IMPORTED GLOBAL)
    set_target_properties(fewbits::safetensors PROPERTIES SYSTEM OFF)
    target_link_libraries(fewbits::safetensors INTERFACE fewbits::fewbits nlohmann_json::nlohmann_json
                                                         Threads::Threads)
  endif()
endif()
