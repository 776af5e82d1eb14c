add_executable(reference_trace EXCLUDE_FROM_ALL trace.cpp)
target_compile_options(reference_trace PRIVATE -O1)
target_link_libraries(reference_trace PRIVATE fmt::fmt)
