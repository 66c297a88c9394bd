# ferrule_embed(<result> <file>...) makes a C file for each. A kernel template, kernels/<name>.c,
# becomes `const fr_template fr_template_<name>` (src/strategy/template.h). Any other file becomes
# its text, `const char fr_src_<name>[]`, where the name has the file's dot as an underscore.

if(CMAKE_SCRIPT_MODE_FILE)
  # A C list of the distinct names that group 1 of the pattern matches in the template.
  function(find_names result text pattern)
    string(REGEX MATCHALL "${pattern}" matches "${text}")
    list(TRANSFORM matches REPLACE "^${pattern}$" "\"\\1\", ")
    list(REMOVE_DUPLICATES matches)
    string(JOIN "" names ${matches})
    set(${result} "(const char *const[]){${names}0}" PARENT_SCOPE)
  endfunction()

  function(calls result text function)
    if(text MATCHES "${function}\\(")
      set(${result} true PARENT_SCOPE)
    else()
      set(${result} false PARENT_SCOPE)
    endif()
  endfunction()

  file(READ "${INPUT}" bytes HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
  if(NOT INPUT MATCHES "/kernels/([^/]*)\\.c$")
    file(WRITE "${OUTPUT}" "const char fr_src_${NAME}[] = {${bytes}0};\n")
    return()
  endif()
  set(template "fr_template_${CMAKE_MATCH_1}")

  file(READ "${INPUT}" text)
  string(REGEX REPLACE "[^A-Za-z0-9_#(]" " " text "${text}") # lists give ; and [ a meaning
  find_names(macros "${text}" "#define ([A-Za-z0-9_]+)")
  find_names(names "${text}" "[ (](k_[A-Za-z0-9_]+)")
  calls(uses_scratch "${text}" fr_parallel_with_scratch)
  calls(looks_up "${text}" fr_look_up)
  file(WRITE "${OUTPUT}" "#include \"strategy/template.h\"\n"
             "static const char text[] = {${bytes}0};\n"
             "const fr_template ${template} = {text, ${macros}, ${names}, "
             "${uses_scratch}, ${looks_up}};\n")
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
      DEPENDS "${input}" "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
      VERBATIM)
    list(APPEND outputs "${output}")
  endforeach()
  set(${result} "${outputs}" PARENT_SCOPE)
endfunction()
