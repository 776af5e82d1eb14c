#include "tests/simt/device.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "tests/simt/control.h"
#include "tests/simt/grid.h"

// The bounds of the linker section that has one entry per __global__ function.
extern const char* const kKernelEntriesBegin[] asm("__start___patchable_function_entries");
extern const char* const kKernelEntriesEnd[] asm("__stop___patchable_function_entries");

namespace learnsim::simt {
namespace {

// The tightest limits among the GPUs that the program supports, which are those of sm_75.
constexpr std::size_t kMaxSharedBytesWithoutOptIn = std::size_t{48} << 10;
constexpr std::size_t kMaxSharedBytes = std::size_t{64} << 10;
constexpr std::size_t kMaxResidentBlocks = 16;
constexpr dim3 kMaxGridSize(0x7fffffff, 65535, 65535);
constexpr dim3 kMaxBlockSize(kMaxThreadsPerSimtBlock, kMaxThreadsPerSimtBlock, 64);
constexpr std::size_t kAlignment = 256;

// Each allocation is poisoned in full, so malloc must reuse freed pages: new ones would each fault.
[[gnu::constructor]] void retain_freed_memory() {
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
}

std::mutex device_mutex;
std::map<std::uintptr_t, std::size_t> allocations;  // start -> bytes
std::size_t bytes_in_use = 0;
std::map<Kernel, std::size_t> shared_opt_ins;
thread_local std::string last_fault;

// LEARNSIM_SIMT_DEVICES has one letter for each GPU, `r` for ready or `b` for busy. The single
// letter `o` emulates a driver that is too old.
std::string_view get_device_states() {
  const char* states = std::getenv("LEARNSIM_SIMT_DEVICES");
  return states != nullptr ? states : "r";
}

// At exit, writes a line for each kernel to the file that LEARNSIM_SIMT_COVERAGE names: its offset
// in the program, as addr2line takes it, and whether it was launched.
struct KernelCoverage {
  std::set<const char*> launched;

  ~KernelCoverage() {
    const char* path = std::getenv("LEARNSIM_SIMT_COVERAGE");
    if (path == nullptr) return;
    std::ofstream file(path);
    for (const char* entry : std::span(kKernelEntriesBegin, kKernelEntriesEnd)) {
      constexpr int kBranchTargetBytes = 4;  // an x86 ENDBR64 instruction may precede the entry
      const bool was_launched =
          launched.contains(entry) || launched.contains(entry - kBranchTargetBytes);
      Dl_info program = {};
      dladdr(entry, &program);
      file << fmt::format("{:#x} {}\n", entry - static_cast<const char*>(program.dli_fbase),
                          was_launched ? "launched" : "unused");
    }
  }
} kernel_coverage;

bool is_within_limits(dim3 size, dim3 max_size) {
  return size.x > 0 && size.y > 0 && size.z > 0 && size.x <= max_size.x && size.y <= max_size.y &&
         size.z <= max_size.z;
}

std::size_t get_free_bytes() {
  return get_settings().memory_bytes - std::min(get_settings().memory_bytes, bytes_in_use);
}

std::size_t get_shared_memory_limit(Kernel kernel) {
  return shared_opt_ins.try_emplace(kernel, kMaxSharedBytesWithoutOptIn).first->second;
}

enum class MemoryLocation { kHost, kDevice, kOverrun };

MemoryLocation locate_memory(const void* pointer, std::size_t bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return MemoryLocation::kHost;
  const auto [start, size] = *std::prev(after);
  if (address > start + size) return MemoryLocation::kHost;
  return bytes <= start + size - address ? MemoryLocation::kDevice : MemoryLocation::kOverrun;
}

cudaError_t copy_bytes(void* destination, const void* source_data, std::size_t bytes) {
  const std::lock_guard lock(device_mutex);
  const MemoryLocation target = locate_memory(destination, bytes);
  const MemoryLocation source = locate_memory(source_data, bytes);
  if (target == MemoryLocation::kOverrun || source == MemoryLocation::kOverrun) {
    return report_fault(cudaErrorInvalidValue,
                        fmt::format("a copy of {} bytes overruns its allocation", bytes));
  }
  if (target == MemoryLocation::kHost && source == MemoryLocation::kHost) {
    return report_fault(cudaErrorInvalidValue, "neither side of a copy is on the GPU");
  }
  if (source == MemoryLocation::kHost) uploaded_bytes += bytes;
  std::memcpy(destination, source_data, bytes);
  return cudaSuccess;
}

}  // namespace

cudaError_t report_fault(cudaError_t status, std::string text) {
  last_fault = std::move(text);
  return status;
}

bool is_device_memory(const void* pointer, std::size_t bytes) {
  const std::lock_guard lock(device_mutex);
  return locate_memory(pointer, bytes) == MemoryLocation::kDevice;
}

float get_intrinsic_factor() {
  static const char* const factor = std::getenv("LEARNSIM_SIMT_INTRINSIC_FACTOR");
  static const float value = factor != nullptr ? std::stof(factor) : 1;
  return value;
}

cudaError_t set_attribute(Kernel kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) {
    return report_fault(cudaErrorNotSupported,
                        "the emulator does not support this function attribute");
  }
  if (static_cast<std::size_t>(value) > kMaxSharedBytes) {
    return report_fault(cudaErrorInvalidValue,
                        fmt::format("{} bytes of shared memory exceed the GPU's limit", value));
  }
  const std::lock_guard lock(device_mutex);
  shared_opt_ins[kernel] = value;
  return cudaSuccess;
}

int get_max_resident_blocks(Kernel kernel, int thread_count, std::size_t shared_bytes) {
  const std::lock_guard lock(device_mutex);
  if (thread_count <= 0 || shared_bytes > get_shared_memory_limit(kernel)) return 0;
  return static_cast<int>(
      std::min<std::size_t>({kMaxResidentBlocks, kMaxThreadsPerSimtBlock / thread_count,
                             kMaxSharedBytes / std::max<std::size_t>(shared_bytes, 1)}));
}

cudaError_t launch(Kernel kernel, const cudaLaunchConfig_t& config,
                   const std::function<void()>& thread) {
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  if (!is_within_limits(grid, kMaxGridSize)) {
    return report_fault(cudaErrorInvalidConfiguration,
                        fmt::format("invalid grid of {} x {} x {} blocks", grid.x, grid.y, grid.z));
  }
  if (!is_within_limits(block, kMaxBlockSize) ||
      block.x * block.y * block.z > kMaxThreadsPerSimtBlock) {
    return report_fault(
        cudaErrorInvalidConfiguration,
        fmt::format("invalid block of {} x {} x {} threads", block.x, block.y, block.z));
  }
  if (const std::lock_guard lock(device_mutex);
      config.dynamicSmemBytes > get_shared_memory_limit(kernel)) {
    return report_fault(
        cudaErrorInvalidValue,
        fmt::format("{} bytes of shared memory need an opt-in", config.dynamicSmemBytes));
  }
  return submit(config.stream, [=] {
    const std::lock_guard lock(device_mutex);
    kernel_coverage.launched.insert(reinterpret_cast<const char*>(kernel));
    std::string text = run_grid(config, thread);
    return text.empty() ? cudaSuccess : report_fault(cudaErrorLaunchFailure, std::move(text));
  });
}

// C linkage makes these the functions that <cuda_runtime_api.h> declares.
extern "C" {

const char* cudaGetErrorString(cudaError_t /*error*/) { return last_fault.c_str(); }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = get_device_states() == "o" ? 11'040 : CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (get_device_states() == "o")
    return report_fault(cudaErrorInsufficientDriver, "driver too old");
  *count = static_cast<int>(get_device_states().size());
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (get_device_states().at(device) == 'b') {
    return report_fault(cudaErrorDevicesUnavailable, "the device is busy or unavailable");
  }
  thread_selected_device = true;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  properties->uuid.bytes[0] = static_cast<char>(device);
  std::strncpy(properties->name, kDeviceName, sizeof(properties->name) - 1);
  properties->major = 9;
  properties->multiProcessorCount = 2;
  properties->totalGlobalMem = get_settings().memory_bytes;
  properties->sharedMemPerBlockOptin = kMaxSharedBytes;
  properties->memoryPoolsSupported = 1;
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* /*properties*/) {
  *pool = reinterpret_cast<cudaMemPool_t>(&allocations);
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*attribute*/,
                                    void* /*value*/) {
  return cudaSuccess;
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t /*pool*/, std::size_t /*min_bytes_to_keep*/) {
  const std::lock_guard lock(device_mutex);
  pool_bytes = bytes_in_use;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const std::lock_guard lock(device_mutex);
  *free = get_free_bytes();
  *total = get_settings().memory_bytes;
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, std::size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t /*stream*/) {
  if (const cudaError_t status = begin_host_call(__func__); status != cudaSuccess) return status;
  if (pool == nullptr)
    return report_fault(cudaErrorInvalidValue, "this thread has selected no device");
  const std::lock_guard lock(device_mutex);
  if (bytes > get_free_bytes() || posix_memalign(pointer, kAlignment, bytes) != 0) {
    return report_fault(cudaErrorMemoryAllocation, "out of memory");
  }
  std::memset(*pointer, kPoison, bytes);
  allocations[reinterpret_cast<std::uintptr_t>(*pointer)] = bytes;
  bytes_in_use += bytes;
  pool_bytes = std::max<std::size_t>(pool_bytes, bytes_in_use);
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t /*stream*/) {
  if (const cudaError_t status = begin_host_call(__func__); status != cudaSuccess) return status;
  const std::lock_guard lock(device_mutex);
  const auto allocation = allocations.extract(reinterpret_cast<std::uintptr_t>(pointer));
  if (allocation.empty())
    return report_fault(cudaErrorInvalidValue, "the freed pointer is not a GPU allocation");
  bytes_in_use -= allocation.mapped();
  std::free(pointer);
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* destination, const void* source_data, std::size_t bytes,
                       cudaMemcpyKind /*kind*/) {
  if (const cudaError_t status = begin_host_call(__func__); status != cudaSuccess) return status;
  return copy_bytes(destination, source_data, bytes);
}

cudaError_t cudaMemsetAsync(void* destination, int value, std::size_t bytes,
                            cudaStream_t /*stream*/) {
  if (const cudaError_t status = begin_host_call(__func__); status != cudaSuccess) return status;
  if (!is_device_memory(destination, bytes))
    return report_fault(cudaErrorInvalidValue, "the memory to set is not within an allocation");
  std::memset(destination, value, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemcpy2D(void* destination, std::size_t destination_pitch, const void* source_data,
                         std::size_t source_pitch, std::size_t bytes, std::size_t row_count,
                         cudaMemcpyKind /*kind*/) {
  if (const cudaError_t status = begin_host_call(__func__); status != cudaSuccess) return status;
  if (bytes > destination_pitch || bytes > source_pitch) {
    return report_fault(cudaErrorInvalidPitchValue, "rows are longer than their pitch");
  }
  cudaError_t status = cudaSuccess;
  for (std::size_t row = 0; row < row_count && status == cudaSuccess; ++row) {
    status = copy_bytes(static_cast<char*>(destination) + row * destination_pitch,
                        static_cast<const char*>(source_data) + row * source_pitch, bytes);
  }
  return status;
}

}  // extern "C"

}  // namespace learnsim::simt
