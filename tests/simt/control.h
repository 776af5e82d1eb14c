// Test settings of the emulated GPU. A real GPU ignores them, so one object file can be linked with
// either backend.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>

namespace learnsim::simt {

inline constexpr const char* kDeviceName = "SIMT emulator";

// The order in which blocks, and the runnable threads of a block, are scheduled.
enum class Order { kForward, kReverse, kRandom };

// Returns the byte count in the environment variable LEARNSIM_SIMT_MEMORY, by default 1 GiB.
inline std::size_t get_default_memory() {
  const char* bytes = std::getenv("LEARNSIM_SIMT_MEMORY");
  return bytes != nullptr ? std::stoull(bytes) : std::size_t{1} << 30;
}

struct Settings {
  std::optional<Order> order;  // if unset, from LEARNSIM_SIMT_ORDER, by default forward
  std::uint32_t seed = 1;      // the seed of Order::kRandom
  std::size_t memory_bytes = get_default_memory();  // total GPU memory
  bool runs_kernels = true;  // if false, launches are only counted, and results are meaningless
};

// The peak number of bytes allocated since the memory pool was last trimmed.
inline std::atomic<std::size_t> pool_bytes = 0;
// The total number of bytes copied from the host to the GPU, and of cuBLAS handles created.
inline std::atomic<std::size_t> uploaded_bytes = 0;
inline std::atomic<std::size_t> blas_handle_count = 0;
// The total number of kernels and cuBLAS products that have run, whether or not from a graph.
inline std::atomic<std::size_t> launch_count = 0;
// The total number of calls that launch, capture, copy, allocate, free or synchronize.
inline std::atomic<std::size_t> host_call_count = 0;
// Whether the calling thread has called cudaSetDevice.
inline thread_local bool thread_selected_device = false;

// Assign {} to restore the defaults.
inline Settings& get_settings() {
  static Settings current;
  return current;
}

}  // namespace learnsim::simt
