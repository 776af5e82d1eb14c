# Enables CUDA if nvcc is found, and sets LEARNSIM_HAVE_CUDA. A toolkit that is present but cannot
# be used is an error, since a build without CUDA would be far slower without saying so.
set(LEARNSIM_HAVE_CUDA OFF)
if(LEARNSIM_CUDA AND NOT CMAKE_CUDA_COMPILER)
  if(DEFINED ENV{CUDACXX})
    find_program(CMAKE_CUDA_COMPILER $ENV{CUDACXX})
  else()
    find_program(CMAKE_CUDA_COMPILER nvcc
      PATHS ENV CUDA_PATH ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
  endif()
endif()
if(NOT LEARNSIM_CUDA OR NOT CMAKE_CUDA_COMPILER)
  message(STATUS "learnsim: building without CUDA")
  return()
endif()

# Sets CMAKE_CUDA_HOST_COMPILER to the first candidate that nvcc accepts. Some toolkits reject the
# GCC that compiles the rest of the project.
function(learnsim_find_cuda_host_compiler)
  if(CMAKE_CUDA_HOST_COMPILER)
    set(candidates ${CMAKE_CUDA_HOST_COMPILER})
  elseif(DEFINED ENV{CUDAHOSTCXX})
    set(candidates $ENV{CUDAHOSTCXX})
  else()
    set(candidates $ENV{NVCC_CCBIN} /usr/bin/g++ ${CMAKE_CXX_COMPILER}
      g++-15 g++-14 g++-13 g++-12 g++-11 clang++)
  endif()
  set(source ${PROJECT_BINARY_DIR}/CMakeFiles/host_compiler_check.cu)
  file(WRITE ${source} "#include <span>\n__global__ void kernel() {}\n")
  set(first_error "${candidates} was not found")
  foreach(candidate IN LISTS candidates)
    unset(compiler)
    find_program(compiler ${candidate} NO_CACHE)
    if(NOT compiler)
      continue()
    endif()
    execute_process(
      COMMAND ${CMAKE_CUDA_COMPILER} -ccbin ${compiler} -std=c++20 -ptx ${source} -o ${source}.ptx
      RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
    if(status EQUAL 0)
      set(CMAKE_CUDA_HOST_COMPILER ${compiler} CACHE FILEPATH "The host compiler of nvcc" FORCE)
      return()
    endif()
    if(NOT rejected)
      set(first_error "${output}")
    endif()
    list(APPEND rejected ${compiler})
  endforeach()
  message(FATAL_ERROR "${CMAKE_CUDA_COMPILER} accepts none of these host compilers: ${candidates}. "
    "Name one that it supports in CUDAHOSTCXX, or build without CUDA with -DLEARNSIM_CUDA=OFF. "
    "The first error was:\n${first_error}")
endfunction()
if(NOT EXISTS ${CMAKE_PLATFORM_INFO_DIR}/CMakeCUDACompiler.cmake)
  learnsim_find_cuda_host_compiler()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Machine code runs on later minor versions too, and the last PTX on every later GPU.
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE supported_code)
  set(architectures 75-real 80-real 90)
  if(supported_code MATCHES sm_120)
    list(APPEND architectures 100-real 120-real)
  endif()
  if(LEARNSIM_NATIVE)
    # Without a GPU, as on a cluster's login node, PTX compiles quickly and still runs on any GPU.
    execute_process(COMMAND nvidia-smi --list-gpus RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
    set(architectures 75-virtual)
    if(status EQUAL 0)
      set(architectures native)
    endif()
  endif()
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "CUDA architectures")
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.8)
  message(FATAL_ERROR "learnsim needs CUDA 12.8 or later, and ${CMAKE_CUDA_COMPILER} is "
    "${CMAKE_CUDA_COMPILER_VERSION}. Name a newer nvcc in CUDACXX, or pass -DLEARNSIM_CUDA=OFF.")
endif()
find_package(CUDAToolkit REQUIRED)

# nvcc 13.0 does not support C++23, so kernels/ stays C++20. The host compiler's directories must
# not bring its older libstdc++ into a link.
set(CMAKE_CUDA_STANDARD 20)
list(FILTER CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES EXCLUDE REGEX /gcc/)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
# A per-thread default stream lets the kernels of several host threads overlap.
set(cuda_options -ftz=true -prec-sqrt=false -lineinfo --default-stream=per-thread)
# By default, a call to a host function from device code can be a warning that yields an empty
# kernel. Other warnings, such as a new toolkit's deprecations, must not stop a user's build.
list(APPEND cuda_options -Werror=cross-execution-space-call --diag-error=20011,20013,20014,20015
  $<$<BOOL:${LEARNSIM_WERROR}>:-Werror=all-warnings>)
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")
set(LEARNSIM_HAVE_CUDA ON)
