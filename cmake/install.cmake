# What `cmake --install` and CPack deliver.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The installed tree can be moved, and finds the libraries that it was built with.
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(fisherflow fisherflow_library PROPERTIES
  INSTALL_RPATH "$ORIGIN/${to_libraries}" INSTALL_RPATH_USE_LINK_PATH ON)

set_target_properties(fisherflow_library PROPERTIES EXPORT_NAME fisherflow)
target_compile_features(fisherflow_library INTERFACE cxx_std_20)
# Public headers include no library's but these.
target_link_libraries(fisherflow_library INTERFACE
  $<INSTALL_INTERFACE:MPI::MPI_CXX> $<INSTALL_INTERFACE:PkgConfig::PETSC>)

install(TARGETS fisherflow)
install(TARGETS fisherflow_library EXPORT fisherflow INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/fisherflow TYPE INCLUDE)
install(DIRECTORY inputs jobs docs examples DESTINATION ${CMAKE_INSTALL_DATADIR}/fisherflow
  USE_SOURCE_PERMISSIONS PATTERN *.h5 EXCLUDE)
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DATADIR}/fisherflow)
install(DIRECTORY postprocess/src DESTINATION ${CMAKE_INSTALL_DATADIR}/fisherflow/postprocess
  PATTERN __pycache__ EXCLUDE)
install(FILES postprocess/pyproject.toml DESTINATION ${CMAKE_INSTALL_DATADIR}/fisherflow/postprocess)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/fisherflow)
write_basic_package_version_file(fisherflow-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT fisherflow NAMESPACE fisherflow:: FILE fisherflow-targets.cmake
  DESTINATION ${package_folder})
install(FILES cmake/fisherflow-config.cmake ${PROJECT_BINARY_DIR}/fisherflow-config-version.cmake
  DESTINATION ${package_folder})

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY
  "Fokker-Planck and filtering equations, projected in the Fisher-Rao geometry")
set(CPACK_PACKAGE_CONTACT "The fisherflow developers")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS openmpi-bin)
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
