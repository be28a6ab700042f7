cmake_minimum_required(VERSION 3.20)
project(lsq LANGUAGES CXX)

set(LSQ_LEVELS "all" CACHE STRING "Instruction sets to build: all, best, or a list of baseline, v3, v4, eight_lanes")
option(LSQ_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(LSQ_SANITIZE "" CACHE STRING "Value for -fsanitize, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# Eigen3_DIR or Eigen3_ROOT selects an installed Eigen. Otherwise the cmeel-eigen wheel supplies it.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import sys; print(';'.join(p + '/cmeel.prefix' for p in sys.path), end='')"
  OUTPUT_VARIABLE wheel_prefixes)
find_package(Eigen3 CONFIG REQUIRED HINTS ${wheel_prefixes})

set(flags_baseline "")
set(flags_v3 -march=x86-64-v3)
set(flags_v4 -march=x86-64-v4 -mprefer-vector-width=512)
# The shapes of the AVX-512 kernels on an AVX2 machine, for testing only.
set(flags_eight_lanes -march=x86-64-v3 -DLSQ_EMULATE_EIGHT_LANES -Wno-psabi)

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" OR CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(levels baseline)
elseif(LSQ_LEVELS STREQUAL "all")
  set(levels baseline v3 v4)
elseif(LSQ_LEVELS STREQUAL "best")
  file(WRITE "${CMAKE_BINARY_DIR}/probe.cpp"
       "#include \"${CMAKE_SOURCE_DIR}/cpp/runtime/cpu.hpp\"\nint main() { return lsq::best_level(); }\n")
  try_run(best compiled "${CMAKE_BINARY_DIR}" "${CMAKE_BINARY_DIR}/probe.cpp")
  set(known baseline v3 v4)
  list(GET known ${best} levels)
else()
  set(levels ${LSQ_LEVELS})
endif()

set(warnings -Wall -Wextra -Wshadow $<$<BOOL:${LSQ_WARNINGS_AS_ERRORS}>:-Werror>)

Python_add_library(_cpu MODULE WITH_SOABI cpp/bindings/cpu/module.cpp)
target_include_directories(_cpu PRIVATE cpp)
target_compile_options(_cpu PRIVATE ${warnings})
install(TARGETS _cpu DESTINATION lsq)

# Each level compiles everything again and exports only its entry point, so the linker can never
# hand code of one level to another.
file(GLOB sources CONFIGURE_DEPENDS cpp/*/*.cpp)
foreach(level IN LISTS levels)
  set(module _core_${level})
  pybind11_add_module(${module} NO_EXTRAS ${sources})
  target_include_directories(${module} PRIVATE cpp)
  target_link_libraries(${module} PRIVATE Eigen3::Eigen Threads::Threads)
  target_compile_definitions(${module} PRIVATE LSQ_MODULE=${module} LSQ_LEVEL="${level}" EIGEN_MPL2_ONLY)
  target_compile_options(${module} PRIVATE ${warnings} ${flags_${level}} -ffp-contract=off -fno-math-errno)
  target_precompile_headers(${module} PRIVATE cpp/runtime/types.hpp)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND level STREQUAL "v4")
    # GCC warns about the deliberately undefined registers in its own AVX-512 headers.
    target_compile_options(${module} PRIVATE -Wno-maybe-uninitialized -Wno-uninitialized)
  endif()
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    target_link_options(${module} PRIVATE "LINKER:--version-script=${CMAKE_SOURCE_DIR}/cpp/bindings/exports.map")
  endif()
  if(LSQ_SANITIZE)
    target_compile_options(${module} PRIVATE -fsanitize=${LSQ_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
    target_link_options(${module} PRIVATE -fsanitize=${LSQ_SANITIZE})
  endif()
  install(TARGETS ${module} DESTINATION lsq)
endforeach()
