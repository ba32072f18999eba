# Installs the headers, the sources for models, the CMake package, the pkg-config file and the command.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_DATADIR}/cmake/fewbits)
set(pkg_config_folder ${CMAKE_INSTALL_DATADIR}/pkgconfig)

install(DIRECTORY include/fewbits tools/models/include/fewbits TYPE INCLUDE)
install(DIRECTORY tools/models DESTINATION ${CMAKE_INSTALL_DATADIR}/fewbits
        REGEX "/tools/models/include$" EXCLUDE)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
if(TARGET fewbits_cli)
  set_target_properties(fewbits_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS fewbits_cli)
endif()

# What the targets depend on is looked for on the user's machine, by the code that this build uses.
install(TARGETS fewbits EXPORT fewbits-targets)
install(EXPORT fewbits-targets NAMESPACE fewbits:: DESTINATION ${package_folder})
write_basic_package_version_file(fewbits-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES tools/cmake/fewbits-config.cmake tools/cmake/rewriter.cmake tools/cmake/safetensors.cmake
              tools/cmake/onnx_tensor.cmake tools/cmake/weights.cmake
              ${PROJECT_BINARY_DIR}/fewbits-config-version.cmake
        DESTINATION ${package_folder})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR
           BASE_DIRECTORY ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig OUTPUT_VARIABLE to_headers)
file(CONFIGURE OUTPUT fewbits.pc @ONLY CONTENT [[
Name: fewbits
Description: @PROJECT_DESCRIPTION@
Version: @PROJECT_VERSION@
Cflags: -I${pcfiledir}/@to_headers@
]])
install(FILES ${PROJECT_BINARY_DIR}/fewbits.pc DESTINATION ${pkg_config_folder})
