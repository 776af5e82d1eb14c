# main() is in a library because the Python package and the GPU emulator's tests link it too.
add_library(learnsim_cli STATIC main.cpp)
target_link_libraries(learnsim_cli PUBLIC learnsim_host)

add_executable(learnsim)
target_link_libraries(learnsim PRIVATE learnsim_cli learnsim_gpu)
set_target_properties(learnsim PROPERTIES LINKER_LANGUAGE CXX)
install(TARGETS learnsim)
