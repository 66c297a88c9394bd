# What `cmake --install` gives. Each file finds the others by a relative path, so the whole may move.
include(CMakePackageConfigHelpers)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/ferrule")
install(TARGETS ferrule)
install(DIRECTORY include/ferrule TYPE INCLUDE)
install(FILES docs/ferrule.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
install(TARGETS ferrule_shared ferrule_static ferrule_runtime_shared ferrule_runtime_static
        EXPORT ferrule INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT ferrule NAMESPACE ferrule:: FILE ferrule-config.cmake DESTINATION "${package_folder}")

# A program for one release works with all later ones.
write_basic_package_version_file(ferrule-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/ferrule-config-version.cmake" DESTINATION "${package_folder}")

file(RELATIVE_PATH headers "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
foreach(name IN ITEMS ferrule ferrule_runtime)
  set(needed ${${name}_libraries})
  list(TRANSFORM needed PREPEND -l REGEX "^[^/]")
  list(JOIN needed " " needed)
  configure_file(cmake/ferrule.pc.in ${name}.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/${name}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endforeach()
