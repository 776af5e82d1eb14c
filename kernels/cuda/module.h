// A kernel that was compiled at run time.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace learnsim::gpu {

// The kernel is `extern "C"`, and takes one trivially copyable struct by value. It stays loaded for
// the life of the process, and can be launched on every GPU of its compute capability.
class Module {
 public:
  // `get_cubin` returns the machine code of `source`. A GPU uses only `get_cubin`, and the emulator
  // (tests/simt) only `source`.
  Module(const std::string& source, const char* kernel_name,
         const std::function<std::string()>& get_cubin);

  // Launches on the calling thread's stream. `block_count` is gridDim.x, `grid_height` is
  // gridDim.y, `shared_bytes` is at most 48 KiB, and `argument` points to the struct.
  void launch(unsigned block_count, unsigned grid_height, unsigned threads_per_block,
              std::size_t shared_bytes, const void* argument) const;

  // Returns the number of blocks of this size that can be resident on one multiprocessor.
  int get_max_resident_blocks(int threads_per_block, std::size_t shared_bytes) const;

 private:
  void* kernel_ = nullptr;
};

}  // namespace learnsim::gpu
