# Each test_*.c is a cmocka program. The other sources here are shared by all of them.
file(GLOB tests CONFIGURE_DEPENDS test_*.c)
file(GLOB support CONFIGURE_DEPENDS support/*.c)

add_library(test_support STATIC ${support})
target_link_libraries(test_support PUBLIC ferrule_static cmocka)
target_compile_definitions(test_support PUBLIC FR_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

foreach(source IN LISTS tests)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# This one counts the library's calls of these functions.
foreach(function IN ITEMS malloc calloc realloc aligned_alloc mmap pthread_mutex_lock pthread_once)
  target_link_options(test_allocation PRIVATE LINKER:--wrap=${function})
endforeach()
