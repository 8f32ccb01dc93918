# Generates a header from a spec and lints the sources, both at build time.
cmake_minimum_required(VERSION 3.24)
set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "")
project(handoff LANGUAGES CUDA)

find_program(PTXGEN ptxgen REQUIRED)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(spec ${CMAKE_CURRENT_SOURCE_DIR}/flags.toml)
set(source ${CMAKE_CURRENT_SOURCE_DIR}/handoff.cu)

# gen leaves a current header untouched, so a stamp records that it has run.
add_custom_command(
  OUTPUT gen.stamp
  BYPRODUCTS ${generated}/flags.cuh
  COMMAND ${PTXGEN} gen ${spec} -o ${generated}
  COMMAND ${CMAKE_COMMAND} -E touch gen.stamp
  DEPENDS ${spec} ${PTXGEN}
  VERBATIM)

add_custom_command(
  OUTPUT lint.stamp
  COMMAND ${PTXGEN} lint --strict --arch sm_90 ${source}
  COMMAND ${CMAKE_COMMAND} -E touch lint.stamp
  DEPENDS ${source} ${PTXGEN}
  VERBATIM)

add_custom_target(ptxgen_steps DEPENDS gen.stamp lint.stamp)

add_library(handoff STATIC ${source})
add_dependencies(handoff ptxgen_steps)
target_include_directories(handoff PRIVATE ${generated})
target_compile_features(handoff PRIVATE cuda_std_17)
