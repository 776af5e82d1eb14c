learnsim_host_test(datasets SOURCES csv_test.cpp idx_directory_test.cpp builtin_dataset_test.cpp)

# Gives the linter a compile command. fuzz.sh builds the fuzzer.
add_library(fuzz_datasets OBJECT EXCLUDE_FROM_ALL fuzz_datasets.cpp)
