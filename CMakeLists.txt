cmake_minimum_required(VERSION 4.4)
project(learnsim VERSION 0.5.2 LANGUAGES CXX)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "learnsim needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is "
    "${CMAKE_CXX_COMPILER_VERSION}. Name a newer one in CXX, and use a new build directory.")
endif()

option(LEARNSIM_CUDA "Build the CUDA back end when a toolkit is found" ON)
option(LEARNSIM_LARGE_UNITS "Halve the time of a first build, but slow each rebuild" OFF)
option(LEARNSIM_MPI "Build learnsim-mpi when MPI is found" ON)
option(LEARNSIM_NATIVE "Compile only the instruction sets and GPU architectures of this machine" OFF)
option(LEARNSIM_PYTHON "Build the Python package; it needs nanobind" OFF)
option(LEARNSIM_TESTS "Build the tests" OFF)
option(LEARNSIM_WERROR "Treat compiler warnings as errors" OFF)
set(LEARNSIM_SANITIZE "" CACHE STRING "Sanitizers for host code, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(GNUInstallDirs)
include(cmake/Cuda.cmake)
include(cmake/Embed.cmake)
include(cmake/SourceHash.cmake)

find_package(Threads REQUIRED)
find_package(Boost 1.74 REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
set(warnings -Wall -Wextra -Wshadow $<$<BOOL:${LEARNSIM_WERROR}>:-Werror>)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")
if(LEARNSIM_SANITIZE)
  set(sanitize -fsanitize=${LEARNSIM_SANITIZE} -fno-sanitize-recover=all -g1 -O1)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitize}>")
  add_link_options(-fsanitize=${LEARNSIM_SANITIZE})
endif()

add_subdirectory(kernels)

# Parsing and instantiating the standard library is most of the time of a host file, so those of a
# target are compiled together. Names that are private to a file must differ within its target.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 20)
if(LEARNSIM_LARGE_UNITS)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
  # In kB. GCC then collects garbage less often, and needs about 2 GB.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=400000>)
endif()
add_subdirectory(host)

if(LEARNSIM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
