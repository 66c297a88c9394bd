# Each source here is a target. `run` builds them with libFuzzer; any other build replays files.
file(GLOB targets CONFIGURE_DEPENDS *.c)

add_library(fuzz_support STATIC support/compile.c support/driver.c ../../cli/npy.c ../../cli/npz.c)
target_link_libraries(fuzz_support PUBLIC ferrule_static z)
if(FERRULE_SANITIZE MATCHES fuzzer)
  target_link_options(fuzz_support INTERFACE -fsanitize=fuzzer)
else()
  target_sources(fuzz_support PRIVATE support/replay.c)
endif()

foreach(source IN LISTS targets)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(fuzz_${name} "${source}")
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
endforeach()
