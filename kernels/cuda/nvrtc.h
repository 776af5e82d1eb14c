// Compiles CUDA source at run time with NVRTC, which needs no GPU. The library is loaded on first
// use, so that the program can start without it. Failures throw gpu::Error.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace learnsim::gpu {

// Options in addition to those for the language, the architecture and flushing denormals.
using NvrtcOptions = std::vector<std::string>;

// Whether NVRTC can be loaded, and supports `compute_capability`. It does not throw.
bool is_nvrtc_available(int compute_capability);

// Returns a version such as "13.0".
std::string get_nvrtc_version();

// Returns NVRTC's version and options, which with the source determine compile_cubin()'s result.
std::string describe_nvrtc(int compute_capability, const NvrtcOptions& extra_options);

// Returns the machine code of `source`, which includes no header. NVRTC calls `poll` between its
// phases, and an exception from it cancels the compilation.
std::string compile_cubin(const std::string& source, int compute_capability,
                          const std::function<void()>& poll,
                          const NvrtcOptions& extra_options = {});

}  // namespace learnsim::gpu
