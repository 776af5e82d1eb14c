// Kernel launches on the emulated GPU. device.cpp and stream.cpp also define the CUDA runtime's C
// functions.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <string>

namespace learnsim::simt {

using Kernel = void (*)();
// A kernel launch or a cuBLAS product. A graph may run it later, so it owns its arguments.
using Work = std::function<cudaError_t()>;

// Returns `status`, and makes `text` the result of this thread's next cudaGetErrorString().
cudaError_t report_fault(cudaError_t status, std::string text);
// Counts a call that a stream capture prohibits, and fails if this thread is capturing.
cudaError_t begin_host_call(const char* name);
// Runs `work`, or adds it to the graph if `stream` is being captured.
cudaError_t submit(cudaStream_t stream, const Work& work);
// Whether all `bytes` bytes are within one allocation.
bool is_device_memory(const void* pointer, std::size_t bytes);

// Returns the environment variable LEARNSIM_SIMT_INTRINSIC_FACTOR, by default 1. The results of
// __cosf and __expf are multiplied by it, so that a test can inject an error.
float get_intrinsic_factor();

cudaError_t set_attribute(Kernel kernel, cudaFuncAttribute attribute, int value);
// Considers only the limits on threads and shared memory, because register usage is unknown.
int get_max_resident_blocks(Kernel kernel, int thread_count, std::size_t shared_bytes);
// Validates `config`, and submits work that runs `thread` once for each thread of the grid.
cudaError_t launch(Kernel kernel, const cudaLaunchConfig_t& config,
                   const std::function<void()>& thread);

}  // namespace learnsim::simt
