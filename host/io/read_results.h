// Reads stored results, without loading a dataset or simulating.
// InputError reports invalid input, and MachineError a failure of the environment.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "host/results/results.h"

namespace learnsim {

// Writing the returned results reproduces the files. The standard deviation and the quantiles of a
// paired difference are not stored. With format_version 1 or 2, a curve point whose mean is not
// finite is assigned its variant's count of diverged trials. Throws InputError, naming the file, if
// a file is missing, corrupt, inconsistent with the others or of a newer format. Throws
// MachineError on an I/O error.
Results read_results(const std::filesystem::path& directory);

// Returns the content of the file `name`, or std::nullopt if it does not exist.
using FileSource = std::function<std::optional<std::string>(const std::string& name)>;

// Reads the files from `source`. `directory` is used only for the paths in error messages.
Results read_results(const FileSource& source, const std::filesystem::path& directory = {});

}  // namespace learnsim
