# Builds digits.c against an installed Ferrule, and compiles its model.
cmake_minimum_required(VERSION 3.20)
project(digits C)

find_package(ferrule 0.1 REQUIRED)
find_program(FERRULE ferrule REQUIRED)

add_custom_command(
  OUTPUT digits.frl
  COMMAND "${FERRULE}" compile "${PROJECT_SOURCE_DIR}/digits.onnx" -o digits.frl
  DEPENDS digits.onnx
  VERBATIM)
add_executable(digits digits.c digits.frl)
target_link_libraries(digits PRIVATE ferrule::runtime)
