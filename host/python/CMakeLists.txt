# Without Development.SABIModule, nanobind ignores STABLE_ABI and builds for one Python version.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The whole program, main() included, is one shared library. The extension and the package's
# command both load it, so the kernels are shipped once.
add_library(learnsim_shared SHARED)
target_link_libraries(learnsim_shared PUBLIC learnsim_cli PRIVATE learnsim_gpu)
target_link_options(learnsim_shared PRIVATE LINKER:--undefined=main,-Bsymbolic-functions)

file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_executable(learnsim_python_command ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
target_link_libraries(learnsim_python_command PRIVATE learnsim_shared)
set_target_properties(learnsim_python_command PROPERTIES OUTPUT_NAME learnsim_command)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(learnsim_python STABLE_ABI NB_SUPPRESS_WARNINGS ${sources})
get_target_property(nanobind_library learnsim_python LINK_LIBRARIES)
target_compile_options(${nanobind_library} PRIVATE -w)
# nanobind supplies its own unity unit.
set_target_properties(${nanobind_library} PROPERTIES SOURCES ${nanobind_ROOT}/../src/nb_combined.cpp)
target_link_libraries(learnsim_python PRIVATE learnsim_shared)
set_target_properties(learnsim_python PROPERTIES OUTPUT_NAME _core)

# With the symlinks created below, BUILD/python has the same layout as a wheel, for PYTHONPATH.
set(package ${PROJECT_BINARY_DIR}/python/learnsim)
set(targets learnsim_shared learnsim_python_command learnsim_python)
set_target_properties(${targets} PROPERTIES LINKER_LANGUAGE CXX INSTALL_RPATH $ORIGIN
  LIBRARY_OUTPUT_DIRECTORY ${package} RUNTIME_OUTPUT_DIRECTORY ${package})
# Python may already have loaded an older libstdc++, so each target links its own statically.
set_property(TARGET ${targets} APPEND PROPERTY LINK_OPTIONS
  -static-libstdc++ LINKER:--exclude-libs,libstdc++.a)
# The directories where pip installs cuBLAS and NVRTC, for CUDA 13 and for CUDA 12.
set_property(TARGET learnsim_shared PROPERTY INSTALL_RPATH
  $ORIGIN/../nvidia/cu13/lib $ORIGIN/../nvidia/cublas/lib $ORIGIN/../nvidia/cuda_nvrtc/lib)
install(TARGETS ${targets} DESTINATION learnsim COMPONENT python EXCLUDE_FROM_ALL)
# pip removes nanobind after the build, so scripts/wheel cannot collect its license later.
file(GLOB notice ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${notice} DESTINATION ${SKBUILD_METADATA_DIR}/licenses RENAME nanobind.txt
  COMPONENT python EXCLUDE_FROM_ALL)

file(MAKE_DIRECTORY ${package}/_tracer)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/python/*.py ${PROJECT_SOURCE_DIR}/python/learnsim/*.py
  ${PROJECT_SOURCE_DIR}/python/learnsim/_tracer/*.py)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${module} ${PROJECT_BINARY_DIR}/${module} SYMBOLIC)
endforeach()
