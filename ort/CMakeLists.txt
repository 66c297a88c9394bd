# libonnxruntime.so.1, in onnxruntime/ under the build folder: docs/onnxruntime-library.md.

# The releases 1.OLDEST to 1.NEWEST get symbol versions. A release's API version is its minor number.
set(OLDEST 17)
set(NEWEST 32)

set(header "${FERRULE_ONNXRUNTIME_HEADERS}/onnxruntime_c_api.h")
add_custom_command(
  OUTPUT slots.def
  COMMAND "${CMAKE_COMMAND}" "-DCC=${CMAKE_C_COMPILER}" "-DHEADER=${header}" -DOUTPUT=slots.def
          -P "${CMAKE_CURRENT_SOURCE_DIR}/slots.cmake"
  DEPENDS "${header}" slots.cmake
  VERBATIM)

# A linked program asks for the symbol version of its exact release. The loader checks that the
# library defines that version, and then accepts a symbol that has none; so the versions are empty.
set(versions "")
foreach(minor RANGE ${OLDEST} ${NEWEST})
  foreach(patch RANGE 9)
    string(APPEND versions "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
set(version_script "${CMAKE_CURRENT_BINARY_DIR}/versions.map")
file(GENERATE OUTPUT "${version_script}" CONTENT "${versions}")

# Ferrule is linked in and hidden, so that this one file can replace the one that a program ships.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(onnxruntime SHARED ${sources} slots.def)
target_compile_definitions(onnxruntime PRIVATE NEWEST_API=${NEWEST} RELEASE="1.${NEWEST}.0")
target_include_directories(onnxruntime SYSTEM PRIVATE "${FERRULE_ONNXRUNTIME_HEADERS}"
                                                      "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(onnxruntime PRIVATE ferrule_static)
target_link_options(onnxruntime PRIVATE ${shared_link_options} LINKER:--exclude-libs,ALL
                                        "LINKER:--version-script,${version_script}")
set_target_properties(onnxruntime PROPERTIES SOVERSION 1 LINK_DEPENDS "${version_script}"
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/onnxruntime")
