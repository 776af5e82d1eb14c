find_package(CLI11 REQUIRED)
find_package(CURL 7.85 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(tomlplusplus REQUIRED)
find_package(ZLIB REQUIRED)
# These have no CMake package. Debian's for libzip needs programs that are not installed with it.
find_library(CSV_LIBRARY csv REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

add_library(learnsim_dependencies INTERFACE)
target_include_directories(learnsim_dependencies SYSTEM INTERFACE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(learnsim_dependencies INTERFACE
  learnsim_cpu Boost::headers CLI11::CLI11 CURL::libcurl OpenSSL::Crypto Threads::Threads ZLIB::ZLIB
  fmt::fmt hwy::hwy_contrib nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus ${CSV_LIBRARY}
  ${ZIP_LIBRARY})

# Everything below the front ends. scripts/check_includes.py enforces the order of the directories.
add_library(learnsim_host STATIC)
target_link_libraries(learnsim_host PUBLIC learnsim_dependencies)

# learnsim_add_directories(GROUP OPTIONS ... DIRECTORIES ...) adds an object library for each
# top-level directory, or one for the whole group with LEARNSIM_LARGE_UNITS.
function(learnsim_add_directories group)
  cmake_parse_arguments(arg "" "" "DIRECTORIES;OPTIONS" ${ARGN})
  foreach(directory IN LISTS arg_DIRECTORIES)
    string(REGEX REPLACE "/.*" "" target learnsim_${directory})
    if(LEARNSIM_LARGE_UNITS)
      set(target learnsim_${group})
    endif()
    if(NOT TARGET ${target})
      add_library(${target} OBJECT)
      target_link_libraries(${target} PRIVATE learnsim_dependencies)
      target_compile_options(${target} PRIVATE ${arg_OPTIONS})
      target_sources(learnsim_host PRIVATE $<TARGET_OBJECTS:${target}>)
    endif()
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${directory}/*.cpp)
    target_sources(${target} PRIVATE ${sources})
  endforeach()
endfunction()

# The groups are in order of compile time, longest first, so that they finish together.
set(hot_options -O2 -fopenmp-simd -fno-math-errno -fvect-cost-model=dynamic)
learnsim_add_directories(hot OPTIONS ${hot_options}
  DIRECTORIES base datasets statistics execution results models/linear models/network study)
# -O1 compiles faster, and suits code whose time does not grow with the trials.
learnsim_add_directories(cold OPTIONS -O1 DIRECTORIES config plot report io runs command)
learnsim_add_directories(custom OPTIONS -O1 DIRECTORIES compiler models/custom)

file(GLOB toml_presets CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/data/presets/*.toml)
file(GLOB python_presets CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/data/presets/*.py)
file(GLOB preset_modules CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/data/presets/shared/*.py)
learnsim_embed(learnsim_host get_toml_preset_files ${toml_presets})
learnsim_embed(learnsim_host get_python_preset_files ${python_presets})
learnsim_embed(learnsim_host get_shared_preset_files ${preset_modules})
learnsim_embed(learnsim_host get_dataset_manifest_files ${PROJECT_SOURCE_DIR}/data/datasets.toml)
# The headers of code that is compiled at run time: custom models, and exact linear kernels.
set(kernel_headers common/macros.h cuda/nvrtc_std.cuh cuda/reductions.cuh cuda/thread_block.cuh
  custom/*.h custom/*.cuh linear/*.h linear/cuda/*.cuh linear/cuda/register_shape.h linear/rules/*.h
  random/*.cuh random/polynomials.h random/stream.h random/uniform.h)
list(TRANSFORM kernel_headers PREPEND ${PROJECT_SOURCE_DIR}/kernels/)
file(GLOB kernel_headers CONFIGURE_DEPENDS ${kernel_headers})
learnsim_embed(learnsim_host get_kernel_headers BASE_DIRECTORY ${PROJECT_SOURCE_DIR} ${kernel_headers})
file(GLOB tracer_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/learnsim/_tracer/*.py)
file(GLOB server_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/learnsim/_model_*.py)
learnsim_embed(learnsim_host get_tracer_modules ${tracer_files})
learnsim_embed(learnsim_host get_model_server_modules ${server_files})
# A checkpoint's unfinished trials are resumed only by the code that stored their state.
learnsim_add_source_hash(learnsim_host ${PROJECT_SOURCE_DIR}/kernels ${CMAKE_CURRENT_SOURCE_DIR}/execution
  ${CMAKE_CURRENT_SOURCE_DIR}/compiler ${CMAKE_CURRENT_SOURCE_DIR}/models ${CMAKE_CURRENT_SOURCE_DIR}/study)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/host/study/version.h
  CONTENT "namespace learnsim { constexpr char kProjectVersion[] = \"${PROJECT_VERSION}\"; }\n")

add_subdirectory(cli)
add_subdirectory(mpi)
if(LEARNSIM_PYTHON)
  add_subdirectory(python)
endif()
