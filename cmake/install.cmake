include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/weir)
install(TARGETS weir EXPORT weir-targets)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/weir TYPE INCLUDE)
install(EXPORT weir-targets NAMESPACE weir:: DESTINATION ${package_dir})
write_basic_package_version_file(weir-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/weir-config.cmake.in weir-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/weir-config.cmake
              ${PROJECT_SOURCE_DIR}/cmake/weir-kernels.cmake
              ${PROJECT_BINARY_DIR}/weir-config-version.cmake
        DESTINATION ${package_dir})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)
if(WEIR_BUILD_CLI)
  install(TARGETS weir_cli)
endif()
