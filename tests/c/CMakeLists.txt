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

# The kernel tests run the NEON code under an emulator, through a program built for it.
set(arm_cc aarch64-linux-gnu-gcc)
set(arm_runner "${CMAKE_CURRENT_BINARY_DIR}/run_artifact_arm")
add_custom_command(
  OUTPUT "${arm_runner}"
  COMMAND ${arm_cc} -O1 -D_GNU_SOURCE "-DFR_VERSION=\"${PROJECT_VERSION}\"" -Iinclude -Isrc
          tests/c/emulated/run_artifact.c ${runtime_sources} -lm -o "${arm_runner}"
  DEPENDS emulated/run_artifact.c ${runtime_sources}
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  VERBATIM)
add_custom_target(arm_runner DEPENDS "${arm_runner}")
add_dependencies(test_support arm_runner)
target_compile_definitions(test_support PRIVATE FR_ARM_CC="${arm_cc}"
                           FR_ARM_RUN="qemu-aarch64 -L /usr/aarch64-linux-gnu ${arm_runner}")
