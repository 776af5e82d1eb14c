// Runs a grid of CUDA threads on the CPU, one block at a time, with one fiber per thread.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace learnsim::simt {

inline constexpr unsigned kLanesPerWarp = 32;
inline constexpr unsigned kMaxThreadsPerSimtBlock = 1024;
// The fill byte of uninitialized memory. It reads as NaN in either precision, and as an invalid
// index.
inline constexpr int kPoison = 0xff;

// threadIdx, blockIdx, blockDim and gridDim of the running thread.
inline uint3 thread_index;
inline uint3 block_index;
inline dim3 block_size;
inline dim3 grid_size;

// Returns the first fault, which aborts the grid, or an empty string. Not thread-safe.
std::string run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& kernel);

// The source location of a call in a kernel.
struct CallSite {
  CallSite(const char* caller_file = __builtin_FILE(), int caller_line = __builtin_LINE())
      : file(caller_file), line(caller_line) {}
  const char* file;
  int line;
};

enum class Collective { kSync, kVote, kShuffle, kShuffleXor, kShuffleUp, kShuffleDown, kOperation };

// An instruction that reads and writes the operands of all the lanes of a warp.
using WarpOperands = std::span<const void* const, kLanesPerWarp>;
using WarpOperation = void (*)(WarpOperands);

// Only the running emulated thread may call the functions below.
void* get_shared_memory();
// Waits for the block, and returns how many of its threads voted true.
int synchronize_block(bool vote, CallSite call_site);
// Waits for the lanes of the mask. Returns their ballot, or the value of the lane that `operand`
// selects within a segment of `width` lanes.
std::uint64_t synchronize_warp(Collective kind, unsigned mask, std::uint64_t value,
                               unsigned operand, unsigned width, CallSite call_site);
// Waits for the whole warp, and calls `operation` once with each lane's `operands`.
void run_warp_operation(WarpOperation operation, const void* operands, CallSite call_site);
// Aborts the grid unless the `bytes` bytes at `address` are in shared memory and aligned to
// `bytes`.
void check_shared_access(const void* address, std::size_t bytes, CallSite call_site);

}  // namespace learnsim::simt
