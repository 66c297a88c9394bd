# ferrule_embed(<result> <file>...) makes a C file for each, which defines its text as
# `const char fr_src_<name>[]`. The name is the file's, with its dot as an underscore.

if(CMAKE_SCRIPT_MODE_FILE)
  file(READ "${INPUT}" bytes HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
  file(WRITE "${OUTPUT}" "const char fr_src_${NAME}[] = {${bytes}0};\n")
  return()
endif()

function(ferrule_embed result)
  set(outputs)
  foreach(input IN LISTS ARGN)
    get_filename_component(input "${input}" ABSOLUTE)
    get_filename_component(name "${input}" NAME)
    string(MAKE_C_IDENTIFIER "${name}" name)
    set(output "${CMAKE_CURRENT_BINARY_DIR}/embedded/${name}.c")
    add_custom_command(
      OUTPUT "${output}"
      COMMAND "${CMAKE_COMMAND}" "-DINPUT=${input}" "-DOUTPUT=${output}" "-DNAME=${name}"
              -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
      DEPENDS "${input}"
      VERBATIM)
    list(APPEND outputs "${output}")
  endforeach()
  set(${result} "${outputs}" PARENT_SCOPE)
endfunction()
