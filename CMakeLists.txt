cmake_minimum_required(VERSION 3.20)
project(ferrule VERSION 0.1.0 LANGUAGES C)

option(FERRULE_TESTS "Build the C tests (needs cmocka)" OFF)
option(FERRULE_PYTHON "Build the Python package, in python/ under the build folder" OFF)
option(FERRULE_WERROR "Treat warnings as errors" OFF)
set(FERRULE_ONNXRUNTIME_HEADERS "" CACHE PATH "The folder of onnxruntime_c_api.h, for the target onnxruntime")
set(FERRULE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE FR_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-unused-parameter -Wno-missing-field-initializers -ffp-contract=off)
include(CheckCCompilerFlag)
check_c_compiler_flag(-Wunterminated-string-initialization warns_of_full_strings)
if(warns_of_full_strings) # magic numbers are strings that fill their arrays
  add_compile_options(-Wno-unterminated-string-initialization)
endif()
if(FERRULE_WERROR)
  add_compile_options(-Werror)
endif()
if(FERRULE_SANITIZE)
  add_compile_options(-g -fsanitize=${FERRULE_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${FERRULE_SANITIZE})
endif()
include_directories(include src)

include(GNUInstallDirs)
include(cmake/system.cmake)
include(cmake/dependencies.cmake)
include(cmake/embed.cmake)
include(cmake/build_id.cmake)

# Kernel templates are data to this build: the user's compiler builds them, model by model.
file(GLOB_RECURSE all_sources CONFIGURE_DEPENDS include/*.h src/*.c src/*.h src/*.def src/*.in)
set(kernel_sources ${all_sources})
list(FILTER kernel_sources INCLUDE REGEX "/src/target/.*/kernels/[^/]*$")
file(GLOB templates CONFIGURE_DEPENDS src/driver/standalone/templates/*.in src/toolchain/*.in)
ferrule_embed(embedded_sources src/runtime/abi.h src/runtime/float_mode.h src/runtime/message.h
              LICENSE ${kernel_sources} ${templates})
ferrule_build_id(build_id_source ${all_sources})

file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS src/runtime/*.c)
file(GLOB_RECURSE compiler_sources CONFIGURE_DEPENDS src/*.c)
list(REMOVE_ITEM compiler_sources ${runtime_sources} ${kernel_sources})
ferrule_keep_this_system(runtime_sources)
ferrule_keep_this_system(compiler_sources)

# The driver's own time dwarfs that of this code, and the runtime must stay small.
file(GLOB device_sources src/runtime/device/*.c)
set_source_files_properties(${device_sources} PROPERTIES COMPILE_OPTIONS -Os)

# These go over every weight of a model, and at -O2 gcc leaves their loops scalar.
set_source_files_properties(src/ops/elementwise.c src/ops/eval/number.c
                            src/target/cpu/balance.c PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

# Each source is compiled once, and every library and program is made of the same objects.
add_library(runtime_objects OBJECT ${runtime_sources})
add_library(compiler_objects OBJECT ${compiler_sources} ${embedded_sources} ${build_id_source})
set(ferrule_runtime_objects $<TARGET_OBJECTS:runtime_objects>)
set(ferrule_runtime_libraries ${system_libraries})
set(ferrule_objects ${ferrule_runtime_objects} $<TARGET_OBJECTS:compiler_objects>)
set(ferrule_libraries "${JANSSON_LIBRARY}" ${ferrule_runtime_libraries})

foreach(name IN ITEMS ferrule ferrule_runtime)
  add_library(${name}_static STATIC ${${name}_objects})
  add_library(${name}_shared SHARED ${${name}_objects})
  target_link_libraries(${name}_static PRIVATE ${${name}_libraries})
  target_link_libraries(${name}_shared PRIVATE ${${name}_libraries})
  target_link_options(${name}_shared PRIVATE ${shared_link_options})
  string(REPLACE ferrule_ "" short_name ${name})
  set_target_properties(${name}_static PROPERTIES OUTPUT_NAME ${name} EXPORT_NAME ${short_name}_static)
  set_target_properties(${name}_shared PROPERTIES OUTPUT_NAME ${name} EXPORT_NAME ${short_name}
                                                  VERSION ${PROJECT_VERSION} SOVERSION 0)
endforeach()

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(ferrule ${command_sources} ${ferrule_objects})
set(command_libraries "${ZLIB_LIBRARY}" ${ferrule_libraries})
if(SKBUILD)
  include(cmake/wheel.cmake)
  install(TARGETS ferrule DESTINATION "${SKBUILD_SCRIPTS_DIR}")
else()
  include(cmake/install.cmake)
endif()
target_link_libraries(ferrule PRIVATE ${command_libraries})

if(FERRULE_PYTHON)
  add_subdirectory(python)
endif()

if(FERRULE_ONNXRUNTIME_HEADERS)
  add_subdirectory(ort EXCLUDE_FROM_ALL)
endif()

if(FERRULE_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
  add_subdirectory(tests/fuzz)
endif()
