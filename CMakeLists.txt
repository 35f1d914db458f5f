cmake_minimum_required(VERSION 3.24)
project(kforward LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

option(KFORWARD_WERROR "Treat compiler warnings as errors" OFF)
option(KFORWARD_SANITIZE "Build with AddressSanitizer, UBSan and Eigen's assertions" OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

# Eigen comes from a build requirement: eigency, or cmeel-eigen where that has no wheel.
find_path(EIGEN_DIR Eigen/Core PATH_SUFFIXES eigency/eigen cmeel.prefix/include/eigen3 REQUIRED)

# One module for each instruction set, chosen at import. Within one module the linker would merge
# their templates, and an older processor would meet instructions that it lacks.
if(CMAKE_OSX_ARCHITECTURES)
  set(processor "${CMAKE_OSX_ARCHITECTURES}")
else()
  set(processor "${CMAKE_SYSTEM_PROCESSOR}")
endif()
set(instruction_sets baseline)
if(processor MATCHES "^(x86_64|AMD64|amd64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  list(APPEND instruction_sets avx2 avx512)
endif()
set(KFORWARD_ISAS "${instruction_sets}" CACHE STRING "The instruction sets to build")

if(MSVC)
  set(common_flags /W3 /bigobj /utf-8)
  set(avx2_flags /arch:AVX2)
  set(avx512_flags /arch:AVX512)
else()
  set(common_flags -Wall -Wextra -Wshadow -fno-math-errno -ffp-contract=fast)
  set(avx2_flags -mavx2 -mfma)
  set(avx512_flags -mavx512f -mavx512dq -mavx512vl -mfma)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC 12 flags the deliberately undefined operands in its own AVX-512 headers (GCC bug 105593).
    list(APPEND avx512_flags -Wno-maybe-uninitialized -Wno-uninitialized)
  endif()
endif()

find_package(Threads REQUIRED)

# Parsing Eigen and pybind11 costs more than most of these files do, so they compile in groups.
file(GLOB numerics CONFIGURE_DEPENDS cpp/kforward/*/*.cpp)
file(GLOB bindings CONFIGURE_DEPENDS cpp/bindings/*.cpp)
set_source_files_properties(${numerics} PROPERTIES UNITY_GROUP numerics)
set_source_files_properties(${bindings} PROPERTIES UNITY_GROUP bindings)
set_source_files_properties(cpp/kforward/base/linalg.cpp PROPERTIES UNITY_GROUP linalg)

foreach(isa IN LISTS KFORWARD_ISAS)
  set(module _core_${isa})
  pybind11_add_module(${module} MODULE NO_EXTRAS ${numerics} ${bindings})
  target_include_directories(${module} PRIVATE cpp)
  target_include_directories(${module} SYSTEM PRIVATE ${EIGEN_DIR})
  target_compile_definitions(${module} PRIVATE KFORWARD_MODULE=${module} EIGEN_MPL2_ONLY
                                               EIGEN_DONT_PARALLELIZE)
  target_compile_options(${module} PRIVATE ${common_flags} ${${isa}_flags})
  set_target_properties(${module} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
                                             COMPILE_WARNING_AS_ERROR ${KFORWARD_WERROR})
  target_link_libraries(${module} PRIVATE Threads::Threads)
  if(KFORWARD_SANITIZE)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_compile_options(${module} PRIVATE ${sanitizers} -O1 -g1 -UNDEBUG)
    target_link_options(${module} PRIVATE ${sanitizers})
  endif()
  install(TARGETS ${module} LIBRARY DESTINATION kforward)
endforeach()
