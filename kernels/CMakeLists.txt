# Includes every header in linear/rules/, so that a new rule needs only its name in linear/rules.h.
file(GLOB rules CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} linear/rules/*.h)
list(TRANSFORM rules REPLACE ".+" "#include \"\\0\"\n")
list(JOIN rules "" rules)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/kernels/linear/rule_headers.h CONTENT "${rules}")

# Likewise, a new gradient estimator needs only its header, and its name in layered/estimators.h.
file(GLOB estimators CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} network/layered/estimators/*.h)
list(TRANSFORM estimators REPLACE ".+" "#include \"\\0\"\n")
list(JOIN estimators "" estimators)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/kernels/network/layered/estimator_headers.h
  CONTENT "${estimators}")

file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER cpu_sources EXCLUDE REGEX "/kernels/cuda/[^/]+$|/cuda_stub.cpp$")
add_library(learnsim_cpu STATIC ${cpu_sources})
target_link_libraries(learnsim_cpu PUBLIC hwy::hwy Boost::headers)
# BLIS starts no threads. It is linked statically, so that the program can select its kernels, and
# exports nothing, so that it cannot conflict with another BLAS in a Python process.
find_path(BLIS_INCLUDE_DIR blis.h PATH_SUFFIXES blis-serial blis REQUIRED)
find_library(BLIS_LIBRARY NAMES blis-serial/libblis.a libblis.a REQUIRED)
target_include_directories(learnsim_cpu SYSTEM PRIVATE ${BLIS_INCLUDE_DIR})
target_link_libraries(learnsim_cpu PRIVATE ${BLIS_LIBRARY} Threads::Threads)
target_link_options(learnsim_cpu INTERFACE LINKER:--exclude-libs,libblis.a)
# Highway compiles the four targets of Isa. LEARNSIM_NATIVE keeps only this machine's best one, and
# the scalar one, which is the reference of the self-test.
set(disabled_targets HWY_SSSE3)
if(LEARNSIM_NATIVE)
  file(STRINGS /proc/cpuinfo cpu_flags REGEX ^flags LIMIT_COUNT 1)
  if(cpu_flags MATCHES avx512vl)
    string(APPEND disabled_targets +HWY_SSE4+HWY_AVX2)
  elseif(cpu_flags MATCHES avx2)
    string(APPEND disabled_targets +HWY_SSE4+HWY_AVX3)
  else()
    string(APPEND disabled_targets +HWY_AVX2+HWY_AVX3)
  endif()
endif()
target_compile_definitions(learnsim_cpu PUBLIC HWY_COMPILE_ALL_ATTAINABLE HWY_BROKEN_EMU128=1
                                               "HWY_DISABLED_TARGETS=(${disabled_targets})")
# A rule is always inlined, so its vector arguments cross no ABI boundary, which -Wpsabi warns of.
target_compile_options(learnsim_cpu PRIVATE -ffp-contract=fast -fno-math-errno -fno-trapping-math
  PUBLIC -Wno-psabi)
# Without these options, GCC clears arrays of vectors in memory, byte by byte, and splits the FMAs of a sum.
target_compile_options(learnsim_cpu PRIVATE -fschedule-insns -fsched-pressure
  -fno-tree-loop-distribute-patterns --param=avoid-fma-max-bits=0)
# These checks force every vector out of its register, and slow the kernels about 40 times. Each
# access is still checked against its bounds, and a misaligned vector faults by itself.
if(LEARNSIM_SANITIZE)
  target_compile_options(learnsim_cpu PRIVATE -O2 -fno-schedule-insns
    -fno-sanitize-address-use-after-scope
    -fno-sanitize=thread,null,alignment,pointer-overflow,object-size,vptr,nonnull-attribute)
endif()

# The GPU back end is one of three libraries with the same functions: these sources under nvcc,
# the same sources on the CPU (tests/simt), or the stubs. Each executable links one.
file(GLOB_RECURSE gpu_sources CONFIGURE_DEPENDS *.cu)
set(LEARNSIM_GPU_SOURCES ${gpu_sources} PARENT_SCOPE)
if(LEARNSIM_HAVE_CUDA)
  add_library(learnsim_gpu OBJECT ${gpu_sources} cuda/blas.cpp cuda/module.cpp cuda/nvrtc.cpp)
  # linear/cuda/arithmetic.cuh gives the reason.
  set_source_files_properties(linear/cuda/dispatch.cu PROPERTIES COMPILE_OPTIONS -fmad=false)
  target_link_libraries(learnsim_gpu PUBLIC CUDA::cudart_static ${CMAKE_DL_LIBS})
  # So that cuBLAS and NVRTC are found where they were at build time, if the library path lacks them.
  target_link_options(learnsim_gpu INTERFACE "LINKER:-rpath,$<TARGET_FILE_DIR:CUDA::cublas>")
else()
  file(GLOB_RECURSE stub_sources CONFIGURE_DEPENDS cuda_stub.cpp)
  add_library(learnsim_gpu OBJECT ${stub_sources})
endif()

# The small files form a unity unit for each library. Highway includes a CPU kernel's file again for
# each instruction set, so those stay separate, as do the files that nvcc compiles.
if(LEARNSIM_LARGE_UNITS)
  set_target_properties(learnsim_cpu learnsim_gpu PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  list(FILTER cpu_sources INCLUDE REGEX "/(cpu|custom)/[^/]+$")
  set_source_files_properties(${cpu_sources} ${gpu_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
