cmake_minimum_required(VERSION 3.20)
project(ferrule VERSION 0.1.0 LANGUAGES C)

option(FERRULE_TESTS "Build the C tests (needs cmocka)" OFF)
option(FERRULE_WERROR "Treat warnings as errors" OFF)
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
if(FERRULE_WERROR)
  add_compile_options(-Werror)
endif()
if(FERRULE_SANITIZE)
  add_compile_options(-g -fsanitize=${FERRULE_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${FERRULE_SANITIZE})
endif()
include_directories(include src)

# Kernel templates are data to this build: the user's compiler builds them, model by model.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/kernels/")
include(cmake/embed.cmake)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS src/target/*.c src/target/*.h)
list(FILTER kernel_sources INCLUDE REGEX "/kernels/")
ferrule_embed(embedded_sources src/runtime/abi.h ${kernel_sources})

add_library(ferrule_static STATIC ${library_sources} ${embedded_sources})
target_link_libraries(ferrule_static PUBLIC m)

if(FERRULE_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()
