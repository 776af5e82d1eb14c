// Compiles and loads generated source. Compiled code is cached on disk and for the process's life.
// These functions are thread-safe, and throw MachineError, naming what to install, if a compiler is
// missing.
// MachineError reports a failure of the environment, not of the input.
#pragma once

#include <string>

#include "host/base/workers.h"
#include "kernels/cuda/module.h"
#include "kernels/cuda/nvrtc.h"
#include "kernels/cuda/runtime.h"
#include "kernels/simd/isa.h"

namespace learnsim::compiler {

// The one `extern "C"` function or kernel that generated source defines.
inline constexpr const char* kEntryName = "learnsim_advance";

// Returns the address of the entry function of `source`, which includes no header.
void* load_cpu_entry(const std::string& source, Isa isa, const Poll& poll);

// Returns the entry kernel of `source`, which includes no header, for GPUs of the compute
// capability of the calling thread's selected `device`. One source must always come with the same
// `options`.
const gpu::Module& load_gpu_entry(const std::string& source, const gpu::DeviceInfo& device,
                                  const Poll& poll, const gpu::NvrtcOptions& options = {});

}  // namespace learnsim::compiler
