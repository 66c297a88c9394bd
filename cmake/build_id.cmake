# ferrule_build_id(<result> <file>...) makes a C file that defines `const char fr_build_id[]`, a
# digest of the files. The cache is keyed on it, so a changed compiler never reuses old artifacts.

if(CMAKE_SCRIPT_MODE_FILE)
  file(READ "${LIST}" inputs)
  string(STRIP "${inputs}" inputs)
  set(digests)
  foreach(input IN LISTS inputs)
    file(SHA256 "${input}" digest)
    string(APPEND digests "${digest}")
  endforeach()
  string(SHA256 id "${digests}")
  string(SUBSTRING "${id}" 0 16 id)
  file(WRITE "${OUTPUT}" "const char fr_build_id[] = \"${id}\";\n")
  return()
endif()

function(ferrule_build_id result)
  set(list "${CMAKE_CURRENT_BINARY_DIR}/build_id.list")
  set(output "${CMAKE_CURRENT_BINARY_DIR}/build_id.c")
  file(CONFIGURE OUTPUT "${list}" CONTENT "${ARGN}" @ONLY)
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-DLIST=${list}" "-DOUTPUT=${output}"
            -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    DEPENDS "${list}" ${ARGN}
    VERBATIM)
  set(${result} "${output}" PARENT_SCOPE)
endfunction()
