# The Python package: a module for arrays, and the command for models.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind 3.1 CONFIG QUIET)
endif()
if(NOT nanobind_FOUND AND SKBUILD)
  message(FATAL_ERROR "fewbits: the package needs nanobind 3.1 and Python's headers (python3-dev)")
elseif(NOT nanobind_FOUND OR NOT TARGET fewbits::safetensors)
  message(STATUS "fewbits: the Python package needs nanobind 3.1, Python's headers and nlohmann/json, and is left out")
  return()
endif()

# Only with its backend in a package of its own can nanobind use the stable ABI of Python 3.11.
nanobind_add_module(_core core.cpp BACKEND_MODULE nanobind_backend STABLE_ABI_VERSION 3.11
                    NOMINSIZE NB_SUPPRESS_WARNINGS)
target_link_libraries(_core PRIVATE fewbits::arrays fewbits::safetensors)
fewbits_strict_warnings(_core)

if(SKBUILD)
  install(TARGETS _core DESTINATION fewbits)
  set_target_properties(fewbits_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS fewbits_cli DESTINATION fewbits/bin)
  return()
endif()

# This module goes into the portable wheel, whose users may have an older C++ library. libgcc stays
# shared, since exceptions pass through nanobind's backend, and two unwinders would abort.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
  file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: PyInit__core; local: *; };")
  target_link_options(_core PRIVATE -static-libstdc++ LINKER:--version-script=${exports})
endif()

# With build/python on PYTHONPATH, the package runs from the checkout.
set(package ${PROJECT_BINARY_DIR}/python/fewbits)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${CMAKE_BINARY_DIR}/bin ${package}/bin SYMBOLIC)
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/fewbits fewbits/*)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/fewbits/${source} ${package}/${source} SYMBOLIC)
endforeach()
