cmake_minimum_required(VERSION 3.24)
project(kforward LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Parsing Eigen and instantiating its templates costs more than most files do, so they compile in
# groups. A few large groups are the least work. One for each folder suits many cores, and
# rebuilding.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
set(by_folder OFF)
if(cores GREATER 2 OR SKBUILD_STATE STREQUAL "editable")
  set(by_folder ON)
endif()

set(KFORWARD_ISAS native CACHE STRING "The instruction sets to build: native, all, or a list")
option(KFORWARD_BY_FOLDER "Compile each folder of the core by itself" ${by_folder})
option(KFORWARD_WERROR "Treat compiler warnings as errors" OFF)
option(KFORWARD_SANITIZE "Build with AddressSanitizer, UBSan and Eigen's assertions" OFF)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${KFORWARD_WERROR})

if(SKBUILD)  # Otherwise Python_INCLUDE_DIR says which Python is meant.
  set(interpreter Interpreter)
endif()
find_package(Python REQUIRED COMPONENTS ${interpreter} Development.Module)
set(PYBIND11_NOPYTHON ON)  # Its helpers would run the interpreter, which a cross build cannot.
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# Eigen comes from a build requirement: eigency, or cmeel-eigen where that has no wheel.
find_path(EIGEN_DIR Eigen/Core PATH_SUFFIXES eigency/eigen cmeel.prefix/include/eigen3 REQUIRED)

include_directories(cpp)
include_directories(SYSTEM ${EIGEN_DIR})
add_compile_definitions(EIGEN_MPL2_ONLY EIGEN_DONT_PARALLELIZE)

if(MSVC)
  add_compile_options(/W3 /bigobj /utf-8)
  set(avx2_flags /arch:AVX2)
  set(avx512_flags /arch:AVX512)
else()
  add_compile_options(-Wall -Wextra -Wshadow -fno-math-errno -ffp-contract=fast)
  set(avx2_flags -mavx2 -mfma)
  set(avx512_flags -mavx512f -mavx512dq -mavx512vl -mfma)
  set(bindings_flags -O1)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    list(APPEND bindings_flags "SHELL:-Xclang -O1")  # Zig's driver would raise it to -O2.
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC 12 flags the deliberately undefined operands in its own AVX-512 headers (GCC bug 105593),
    # and the sums in Eigen's inner product that it sets and reads under one condition.
    add_compile_options(-Wno-maybe-uninitialized)
    list(APPEND avx512_flags -Wno-uninitialized)
    # It would collect its garbage again and again in a large group. This is in kB.
    add_compile_options(--param=ggc-min-heapsize=1500000)
    if(MINGW)  # It cannot align the stack for the registers that it spills (GCC bug 54412).
      add_compile_options(-Wa,-mbig-obj,-muse-unaligned-vector-move)
    endif()
  endif()
endif()
if(KFORWARD_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -O1 -g1 -UNDEBUG)
  add_link_options(${sanitizers})
endif()

# One module for each instruction set, chosen at import. They differ only in the kernels.
if(CMAKE_OSX_ARCHITECTURES)
  set(processor "${CMAKE_OSX_ARCHITECTURES}")
else()
  set(processor "${CMAKE_SYSTEM_PROCESSOR}")
endif()
set(instruction_sets baseline)
if(processor MATCHES "^(x86_64|AMD64|amd64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  list(APPEND instruction_sets avx2 avx512)
  # A matrix starts on a cache line, which the kernels' widest loads would otherwise straddle.
  set(core_definitions EIGEN_MAX_ALIGN_BYTES=64 EIGEN_MAX_STATIC_ALIGN_BYTES=16)
endif()

set(best "")
if(KFORWARD_ISAS STREQUAL "native" AND NOT CMAKE_CROSSCOMPILING)
  file(WRITE ${PROJECT_BINARY_DIR}/best.cpp [[
#include <cstdio>
#include "kforward/base/processor.hpp"
int main() { std::fputs(kforward::instruction_sets().front().c_str(), stdout); }
]])
  try_run(status compiled ${PROJECT_BINARY_DIR}/best ${PROJECT_BINARY_DIR}/best.cpp
          CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${PROJECT_SOURCE_DIR}/cpp" RUN_OUTPUT_VARIABLE best)
endif()
if(best IN_LIST instruction_sets)
  set(instruction_sets ${best})
elseif(NOT KFORWARD_ISAS MATCHES "^(native|all)$")
  foreach(isa IN LISTS KFORWARD_ISAS)
    if(NOT isa IN_LIST instruction_sets)
      message(FATAL_ERROR "KFORWARD_ISAS names ${isa}. Use native, all, or some of ${instruction_sets}.")
    endif()
  endforeach()
  set(instruction_sets ${KFORWARD_ISAS})
endif()
message(STATUS "Instruction sets: ${instruction_sets}")

file(GLOB_RECURSE core CONFIGURE_DEPENDS cpp/kforward/*.cpp)
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS cpp/kforward/kernels/*.cpp)
file(GLOB bindings CONFIGURE_DEPENDS cpp/bindings/*.cpp)
list(REMOVE_ITEM core ${kernels})
foreach(source IN LISTS core kernels bindings)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME group)
  if(SKBUILD_STATE STREQUAL "editable")  # Five files at most, so that a rebuild is short.
    list(APPEND files_of_${group} ${source})
    list(LENGTH files_of_${group} count)
    math(EXPR part "(${count} - 1) / 5")
    string(APPEND group ${part})
  elseif(NOT KFORWARD_BY_FOLDER)  # The core in two halves, one for each of two processor cores.
    if(group MATCHES "^(forecast|gp|online|series|stats|stream)$")
      set(group second)
    else()
      set(group first)
    endif()
  endif()
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()

function(add_objects name)
  add_library(${name} OBJECT ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

add_objects(core ${core})
target_compile_definitions(core PRIVATE ${core_definitions})

add_objects(bindings ${bindings})
target_link_libraries(bindings PRIVATE pybind11::headers Python::Module)
target_compile_definitions(bindings PRIVATE ${core_definitions} KFORWARD_MODULE=_core PYBIND11_EXPORT=)
target_compile_options(bindings PRIVATE ${bindings_flags})  # It halves their time, and costs a row 3%.

foreach(isa IN LISTS instruction_sets)
  add_objects(kernels_${isa} ${kernels})
  target_compile_options(kernels_${isa} PRIVATE ${${isa}_flags})

  set(module _core_${isa})
  configure_file(cpp/bindings/entry.cpp.in ${module}.cpp @ONLY)
  # Of an inline function that several objects hold, the linker keeps the first. The kernels come
  # last, so that any processor can load the module and ask it what that processor can run.
  Python_add_library(${module} MODULE ${PROJECT_BINARY_DIR}/${module}.cpp
    $<TARGET_OBJECTS:core> $<TARGET_OBJECTS:bindings> $<TARGET_OBJECTS:kernels_${isa}>)
  target_link_libraries(${module} PRIVATE Threads::Threads)
  if(SKBUILD_SOABI)
    get_target_property(suffix ${module} SUFFIX)
    if(NOT suffix)
      set(suffix ${CMAKE_SHARED_MODULE_SUFFIX})
    endif()
    set_target_properties(${module} PROPERTIES SUFFIX .${SKBUILD_SOABI}${suffix})
  endif()
  install(TARGETS ${module} LIBRARY DESTINATION kforward)
endforeach()
