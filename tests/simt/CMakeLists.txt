set(LEARNSIM_SIMT_ORDERS forward reverse random CACHE STRING "Thread orders of the emulated GPU")

# learnsim_add_device_programs(NAME) makes the object library NAME_cases and links it with each GPU
# backend: NAME_tests with the real one, and NAME_simt_tests with the emulated GPU. The latter runs
# the cases with "cuda" in their names, once for each of LEARNSIM_SIMT_ORDERS.
function(learnsim_add_device_programs name)
  set(cases ${name}_cases)
  add_library(${cases} OBJECT)
  target_compile_options(${cases} PRIVATE -O1)  # the references need inlining
  target_link_libraries(${cases} PRIVATE learnsim_host GTest::gmock)
  learnsim_test(${name} SOURCES $<TARGET_OBJECTS:${cases}> LIBRARIES learnsim_gpu learnsim_host)
  if(NOT LEARNSIM_HAVE_CUDA)
    return()
  endif()

  set(program ${name}_simt_tests)
  add_executable(${program} $<TARGET_OBJECTS:${cases}>)
  target_link_libraries(${program} PRIVATE
    learnsim_gpu_simt learnsim_simt_source learnsim_host GTest::gmock GTest::gtest_main)
  set_target_properties(${program} PROPERTIES
    UNITY_BUILD OFF RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  foreach(order IN LISTS LEARNSIM_SIMT_ORDERS)
    add_test(NAME ${name}_simt_${order} COMMAND ${program} --gtest_filter=*cuda*)
    set_tests_properties(${name}_simt_${order} PROPERTIES
      ENVIRONMENT "LEARNSIM_SIMT_ORDER=${order};LEARNSIM_REQUIRE_GPU=1")
  endforeach()
endfunction()

# learnsim_device_test(NAME SOURCES ... [CUDA_SOURCES ...]) adds tests that run on both GPU backends.
# With LEARNSIM_LARGE_UNITS all of them form one unity unit, whose NAME is "device".
function(learnsim_device_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;CUDA_SOURCES" ${ARGN})
  if(LEARNSIM_LARGE_UNITS)
    set(name device)
  endif()
  if(NOT TARGET ${name}_cases)
    learnsim_add_device_programs(${name})
  endif()
  target_sources(${name}_cases PRIVATE ${arg_SOURCES})
  if(arg_CUDA_SOURCES)
    target_sources(${name}_tests PRIVATE ${arg_CUDA_SOURCES})
    learnsim_add_emulated_sources(${name}_simt_tests ${arg_CUDA_SOURCES})
  endif()
endfunction()

# learnsim_add_emulated_sources(TARGET SOURCE...) has g++ compile .cu files, given by absolute path.
function(learnsim_add_emulated_sources target)
  foreach(source ${ARGN})
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${source})
    set(wrapper ${PROJECT_BINARY_DIR}/tests/simt/${path}.cpp)
    file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include <cuda_runtime.h>\n#include \"${path}\"\n")
    target_sources(${target} PRIVATE ${wrapper})
  endforeach()
endfunction()

if(NOT LEARNSIM_HAVE_CUDA)
  return()
endif()
find_package(Boost 1.74 REQUIRED COMPONENTS context)

# Without these instructions, each FMA and each conversion to half precision is a library call.
set(instruction_options "")
file(STRINGS /proc/cpuinfo cpu_flags REGEX ^flags LIMIT_COUNT 1)
if(cpu_flags MATCHES avx2 AND cpu_flags MATCHES " fma " AND cpu_flags MATCHES f16c)
  set(instruction_options -mavx2 -mfma -mf16c -ffp-contract=off)
endif()

add_library(learnsim_simt STATIC device.cpp grid.cpp tensor_cores.cpp stream.cpp)
target_include_directories(learnsim_simt SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(learnsim_simt PRIVATE ${instruction_options})
target_link_libraries(learnsim_simt PRIVATE Boost::context fmt::fmt Threads::Threads)

# Options for compiling CUDA source with g++.
add_library(learnsim_simt_source INTERFACE)
target_include_directories(learnsim_simt_source INTERFACE include)
target_include_directories(learnsim_simt_source SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(learnsim_simt_source INTERFACE LEARNSIM_SIMT)
target_compile_options(learnsim_simt_source INTERFACE
  -fno-strict-aliasing -Wno-unknown-pragmas -fsanitize=alignment ${instruction_options})
if(NOT LEARNSIM_SANITIZE MATCHES undefined)
  target_compile_options(learnsim_simt_source INTERFACE -fsanitize-undefined-trap-on-error)
endif()

add_library(learnsim_gpu_simt OBJECT blas.cpp module.cpp ${PROJECT_SOURCE_DIR}/kernels/cuda/nvrtc.cpp)
learnsim_embed(learnsim_gpu_simt get_simt_prelude_files module_hooks.h double_words.h module_prelude.h)
# With the new tags LD_LIBRARY_PATH takes precedence, so that a test can hide NVRTC.
target_link_options(learnsim_gpu_simt INTERFACE
  "LINKER:--enable-new-dtags,-rpath,$<TARGET_FILE_DIR:CUDA::cublas>")
learnsim_add_emulated_sources(learnsim_gpu_simt ${LEARNSIM_GPU_SOURCES})
target_compile_options(learnsim_gpu_simt PRIVATE -O2)
set_target_properties(learnsim_gpu_simt PROPERTIES UNITY_BUILD ${LEARNSIM_LARGE_UNITS})
# The linter reads the unit, and must not depend on a source that only the build generates.
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/embedded/get_simt_prelude_files.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(learnsim_gpu_simt PUBLIC learnsim_simt PRIVATE learnsim_simt_source)

learnsim_test(simt SOURCES graph_test.cpp runner_test.cpp LIBRARIES learnsim_gpu_simt learnsim_simt_source
  learnsim_host)
