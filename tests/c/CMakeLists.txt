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

# Sweeps are left out of `make test`; `make test-all` runs them.
set_tests_properties(test_gpu_kernels test_gpu_limits test_gpu_races test_integer_kernels
                     test_knobs test_random_graphs PROPERTIES LABELS sweep)

# These compile each case for each target. The first target is a test, and the others a sweep.
foreach(name IN ITEMS test_products test_balanced_products test_vector_kernels
                           test_typed_loops)
  add_test(NAME ${name}_other_targets COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT FERRULE_TEST_TARGETS=first)
  set_tests_properties(${name}_other_targets PROPERTIES ENVIRONMENT FERRULE_TEST_TARGETS=others
                                                        LABELS sweep)
endforeach()

# This one counts the library's calls of these functions.
foreach(function IN ITEMS malloc calloc realloc aligned_alloc mmap pthread_mutex_lock pthread_once)
  target_link_options(test_allocation PRIVATE LINKER:--wrap=${function})
endforeach()

# And this one makes each of them fail.
foreach(function IN ITEMS malloc calloc realloc aligned_alloc free mmap munmap)
  target_link_options(test_exhaustion PRIVATE LINKER:--wrap=${function})
endforeach()

# And this one holds them to a budget.
target_link_options(test_json PRIVATE LINKER:--wrap=malloc LINKER:--wrap=free)

target_link_options(test_cache_sync PRIVATE LINKER:--wrap=fsync)

target_link_options(test_denied_memfd PRIVATE LINKER:--wrap=memfd_create)

# These run on the plain POSIX layer too. Its objects come first, so Linux's stay in the library.
file(GLOB posix_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/*/os/posix/*.c")
add_library(posix_objects OBJECT ${posix_sources})
foreach(name IN ITEMS test_artifact test_base test_cache_sync test_pool)
  add_executable(${name}_posix ${name}.c)
  target_link_libraries(${name}_posix PRIVATE posix_objects test_support)
  target_compile_definitions(${name}_posix PRIVATE FR_PLAIN_POSIX)
  add_test(NAME ${name}_posix COMMAND ${name}_posix)
endforeach()
target_link_options(test_cache_sync_posix PRIVATE LINKER:--wrap=fsync)

# The tests of threads run under ThreadSanitizer too. Only the code that threads share is built
# again; the rest comes from the library. setarch, because the sanitizer needs a fixed address space.
if(NOT FERRULE_SANITIZE)
  file(GLOB session_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/session/*.c"
       "${PROJECT_SOURCE_DIR}/src/cache/*.c")
  add_library(race_objects OBJECT ${runtime_sources} ${session_sources})
  target_compile_options(race_objects PUBLIC -O1 -g -fsanitize=thread)
  target_link_options(race_objects PUBLIC -fsanitize=thread)
  foreach(name IN ITEMS test_pool test_threads)
    add_executable(${name}_races ${name}.c)
    target_link_libraries(${name}_races PRIVATE race_objects test_support)
    add_test(NAME ${name}_races COMMAND sh -c "setarch -R true && exec setarch -R $0; exec $0"
                                        $<TARGET_FILE:${name}_races>)
    set_tests_properties(${name}_races PROPERTIES ENVIRONMENT "TSAN_OPTIONS=halt_on_error=1")
  endforeach()
endif()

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

# A stand-in for CUDA's driver, in a folder of its own so that only the tests that ask find it.
add_library(mock_cuda SHARED mock_cuda/cublaslt.c mock_cuda/driver.c mock_cuda/grid.c)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                           LIBRARY_OUTPUT_DIRECTORY mock_cuda)
target_link_libraries(mock_cuda PRIVATE pthread ${CMAKE_DL_LIBS})
add_dependencies(test_device mock_cuda)
target_compile_definitions(test_device PRIVATE FR_MOCK_CUDA="$<TARGET_FILE:mock_cuda>")
