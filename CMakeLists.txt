cmake_minimum_required(VERSION 3.20)
project(lsq LANGUAGES CXX)

set(LSQ_LEVELS "all" CACHE STRING "Instruction sets to build: all, best, or a list of baseline, v3, v4")
option(LSQ_MODULES "Build the Python modules" ON)
option(LSQ_TESTS "Build the test program of the core" OFF)
option(LSQ_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(LSQ_SANITIZE "" CACHE STRING "Value for -fsanitize, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

if(LSQ_MODULES)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
else()
  find_package(Python REQUIRED COMPONENTS Interpreter)
endif()
find_package(Threads REQUIRED)

# Eigen3_DIR or Eigen3_ROOT selects an installed Eigen. Otherwise the cmeel-eigen wheel supplies it.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import sys; print(';'.join(p + '/cmeel.prefix' for p in sys.path), end='')"
  OUTPUT_VARIABLE wheel_prefixes)
find_package(Eigen3 CONFIG REQUIRED HINTS ${wheel_prefixes})

set(flags_baseline "")
set(flags_v3 -march=x86-64-v3)
set(flags_v4 -march=x86-64-v4 -mprefer-vector-width=512)

# Sets `runnable` to the levels that this processor has, with the widest last.
function(find_runnable_levels)
  file(WRITE "${CMAKE_BINARY_DIR}/probe.cpp"
       "#include \"${CMAKE_SOURCE_DIR}/cpp/runtime/cpu.hpp\"\nint main() { return lsq::best_level(); }\n")
  try_run(best compiled "${CMAKE_BINARY_DIR}" "${CMAKE_BINARY_DIR}/probe.cpp")
  math(EXPR count "${best} + 1")
  list(SUBLIST known_levels 0 ${count} runnable)
  set(runnable ${runnable} PARENT_SCOPE)
endfunction()

set(known_levels baseline v3 v4)
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" OR CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(levels baseline)
elseif(LSQ_LEVELS STREQUAL "all")
  set(levels ${known_levels})
elseif(LSQ_LEVELS STREQUAL "best")
  find_runnable_levels()
  list(GET runnable -1 levels)
else()
  set(levels ${LSQ_LEVELS})
endif()

set(warnings -Wall -Wextra -Wshadow $<$<BOOL:${LSQ_WARNINGS_AS_ERRORS}>:-Werror>)

file(GLOB core_sources CONFIGURE_DEPENDS cpp/*/*.cpp)
file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
file(GLOB test_sources CONFIGURE_DEPENDS cpp/tests/*.cpp)
list(REMOVE_ITEM core_sources ${binding_sources} ${test_sources})

# The core is compiled once for each level. That level's module and test program link the same
# objects and inherit their options.
foreach(level IN LISTS levels)
  set(core core_${level})
  add_library(${core} OBJECT ${core_sources})
  target_include_directories(${core} PUBLIC cpp)
  target_link_libraries(${core} PUBLIC Eigen3::Eigen Threads::Threads)
  target_compile_definitions(${core} PUBLIC LSQ_LEVEL="${level}" EIGEN_MPL2_ONLY)
  target_compile_options(${core} PUBLIC ${warnings} ${flags_${level}} -ffp-contract=off -fno-math-errno)
  target_precompile_headers(${core} PUBLIC cpp/runtime/types.hpp)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND level STREQUAL "v4")
    # GCC warns about the deliberately undefined registers in its own AVX-512 headers.
    target_compile_options(${core} PUBLIC -Wno-maybe-uninitialized -Wno-uninitialized)
  endif()
  if(LSQ_SANITIZE)
    target_compile_options(${core} PUBLIC -fsanitize=${LSQ_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
    target_link_options(${core} PUBLIC -fsanitize=${LSQ_SANITIZE})
  endif()
endforeach()

if(LSQ_MODULES)
  Python_add_library(_cpu MODULE WITH_SOABI cpp/bindings/cpu/module.cpp)
  target_include_directories(_cpu PRIVATE cpp)
  target_compile_options(_cpu PRIVATE ${warnings})
  install(TARGETS _cpu DESTINATION lsq)

  # A module exports only its entry point, so the linker can never hand code of one level to another.
  foreach(level IN LISTS levels)
    set(module _core_${level})
    pybind11_add_module(${module} NO_EXTRAS ${binding_sources})
    target_link_libraries(${module} PRIVATE core_${level})
    target_compile_definitions(${module} PRIVATE LSQ_MODULE=${module})
    if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
      target_link_options(${module} PRIVATE "LINKER:--version-script=${CMAKE_SOURCE_DIR}/cpp/bindings/exports.map")
    endif()
    install(TARGETS ${module} DESTINATION lsq)
  endforeach()
endif()

if(LSQ_TESTS)
  enable_testing()
  find_runnable_levels()
  foreach(level IN LISTS levels)
    add_executable(core_tests_${level} ${test_sources})
    target_link_libraries(core_tests_${level} PRIVATE core_${level})
    # The kernels are in the objects of the core. The tests themselves compile faster at -O1.
    target_compile_options(core_tests_${level} PRIVATE -O1)
    if(level IN_LIST runnable)
      add_test(NAME ${level} COMMAND core_tests_${level})
    endif()
  endforeach()
endif()
