cmake_minimum_required(VERSION 3.26)
project(bmakit LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Eigen3 3.4 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)

set(BMAKIT_BUILDS native CACHE STRING
    "Instruction sets to compile: native, all, or a list of portable, avx2 and avx512")
set(known_builds portable avx2 avx512)
if(BMAKIT_BUILDS MATCHES "^(native|all)$" AND NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(builds portable)
elseif(BMAKIT_BUILDS STREQUAL "all")
  set(builds ${known_builds})
elseif(BMAKIT_BUILDS STREQUAL "native")
  if(NOT CMAKE_CROSSCOMPILING)
    try_run(exit_code is_compiled
      SOURCE_FROM_CONTENT print_native_build.cpp [[
        #include <cstdio>
        #include "platform/supported_builds.hpp"
        int main() { std::fputs(bmakit::get_supported_builds().back(), stdout); }
      ]]
      NO_CACHE
      CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${PROJECT_SOURCE_DIR}/cpp"
      RUN_OUTPUT_STDOUT_VARIABLE builds)
  endif()
  if(NOT builds IN_LIST known_builds)
    message(WARNING "Cannot detect the target's instruction set; compiling the portable build")
    set(builds portable)
  endif()
else()
  set(builds ${BMAKIT_BUILDS})
endif()
message(STATUS "Instruction sets: ${builds}")

# Compiled without instruction set flags, so that _core.py can import it on any processor.
Python_add_library(_cpu MODULE WITH_SOABI cpp/platform/cpu_module.cpp)
target_include_directories(_cpu PRIVATE cpp)
target_compile_options(_cpu PRIVATE -Wall -Wextra)
install(TARGETS _cpu LIBRARY DESTINATION bmakit)

# Each directory is one translation unit, so that Eigen and pybind11 are parsed less often.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/*.cpp)
list(FILTER sources EXCLUDE REGEX "/cpp/platform/[^/]*$")
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH directory)
  cmake_path(GET directory FILENAME directory)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${directory})
endforeach()
set(CMAKE_UNITY_BUILD ON CACHE BOOL "")

set(flags_avx2 -mavx2 -mfma -mbmi2 -mpopcnt)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512vl -mavx512bw
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized>)  # from GCC's own intrinsics

foreach(build IN LISTS builds)
  if(NOT build IN_LIST known_builds)
    message(FATAL_ERROR
      "BMAKIT_BUILDS must be native, all, or a list of ${known_builds}; got ${BMAKIT_BUILDS}")
  endif()
  set(module _core_${build})
  pybind11_add_module(${module} NO_EXTRAS ${sources})
  target_include_directories(${module} PRIVATE cpp)
  set_target_properties(${module} PROPERTIES UNITY_BUILD_MODE GROUP)
  target_precompile_headers(${module} PRIVATE <Eigen/Core> <functional> <memory> <mutex> <random>)
  target_link_libraries(${module} PRIVATE Eigen3::Eigen)
  # Each build has its own namespace, so that several can be loaded in one process.
  target_compile_definitions(${module} PRIVATE BMAKIT_MODULE=${module} bmakit=bmakit_${build})
  target_compile_options(${module} PRIVATE -Wall -Wextra -fno-math-errno ${flags_${build}})
  install(TARGETS ${module} LIBRARY DESTINATION bmakit)
endforeach()
