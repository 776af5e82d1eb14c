// Builds header-free C++17 into a shared library with the system's compiler, and loads it.
// MachineError reports a failure of the environment, not of the input.
#pragma once

#include <string>
#include <vector>

#include "host/base/workers.h"

namespace learnsim::compiler {

struct CompilerFlags {
  std::vector<std::string> common;
  std::vector<std::string> gcc_only = {};
};

// Returns the bytes of the library, from the cache if possible. The compiler is $CXX, or else c++.
// The library may call libc, libm and libmvec, but not the C++ runtime. Throws MachineError.
std::string build_shared_library(const std::string& source, const CompilerFlags& flags,
                                 const Poll& poll);

// Loads `library` for the life of the process, and returns the address of `symbol_name`.
void* load_library_symbol(const std::string& library, const char* symbol_name);

}  // namespace learnsim::compiler
