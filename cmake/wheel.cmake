# A wheel may count on the C library alone. auditwheel bundles what the extension module needs; but
# for the command it would add a launcher in Python, so that takes its libraries in static form.
foreach(name IN ITEMS jansson z)
  find_library(${name}_archive lib${name}.a)
  if(${name}_archive)
    list(TRANSFORM command_libraries REPLACE "^${name}$" "${${name}_archive}")
  endif()
endforeach()

foreach(package IN ITEMS libjansson-dev libxxhash-dev zlib1g-dev)
  install(FILES /usr/share/doc/${package}/copyright OPTIONAL
          DESTINATION "${SKBUILD_METADATA_DIR}/licenses/${package}")
endforeach()
