# Defines fewbits::safetensors, if nlohmann/json is found. It comes after weights.cmake.
if(TARGET fewbits::weights AND TARGET nlohmann_json::nlohmann_json AND NOT TARGET fewbits::safetensors)
  fewbits_add_library(safetensors fewbits::weights nlohmann_json::nlohmann_json)
endif()
