# cmake -DCC=... -DHEADER=... -DOUTPUT=... -P slots.cmake
#
# Lists the members of `struct OrtApi` for missing.c, by what each returns, and then numbers the
# slots that are left for releases newer than the header.
set(capacity 1024)

execute_process(COMMAND "${CC}" -E -P -w -x c "${HEADER}" OUTPUT_VARIABLE text
                COMMAND_ERROR_IS_FATAL ANY)
if(NOT text MATCHES "struct OrtApi {([^}]*);[ \n]*}")
  message(FATAL_ERROR "${HEADER} does not define struct OrtApi")
endif()

# The semicolons between the members make them a list.
set(members "${CMAKE_MATCH_1}")
set(rows "")
foreach(member IN LISTS members)
  string(REGEX REPLACE "[ \n]" "" member "${member}")
  if(NOT member MATCHES "^([^(]+)\\(\\*([A-Za-z0-9_]+)\\)")
    message(FATAL_ERROR "a member of OrtApi is not a pointer to a function: ${member}")
  endif()
  set(result "${CMAKE_MATCH_1}")
  set(name "${CMAKE_MATCH_2}")
  if(result MATCHES "^OrtStatus(Ptr|\\*)$")
    string(APPEND rows "RETURNS_STATUS(${name})\n")
  elseif(result MATCHES "Api\\*$")
    string(APPEND rows "RETURNS_TABLE(${name})\n")
  else()
    string(APPEND rows "RETURNS_OTHER(${name})\n")
  endif()
endforeach()

list(LENGTH members count)
math(EXPR last "${capacity} - 1")
foreach(index RANGE ${count} ${last})
  string(APPEND rows "NEWER(${index})\n")
endforeach()
file(WRITE "${OUTPUT}" "${rows}")
