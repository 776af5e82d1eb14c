#include "kernels/cuda/runtime.h"

#include <unistd.h>

#include <cstdint>
#include <map>
#include <mutex>

#include "kernels/cuda/driver.h"
#include "kernels/cuda/launch.cuh"

namespace learnsim::gpu {
namespace {

// The minimum compute capability, sm_75.
constexpr int kMinCapability = 75;

thread_local DeviceInfo selected_device;
thread_local cudaMemPool_t selected_pool = nullptr;

cudaMemPool_t get_private_pool(int device_index) {
  static std::mutex mutex;
  static std::map<int, cudaMemPool_t> pools;
  const std::lock_guard lock(mutex);
  if (const auto entry = pools.find(device_index); entry != pools.end()) return entry->second;
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device_index;
  cudaMemPool_t pool = nullptr;
  LEARNSIM_CUDA_CHECK(cudaMemPoolCreate(&pool, &properties));
  // Each batch allocates its own buffers, so the pool keeps freed memory until it is trimmed.
  std::uint64_t threshold = UINT64_MAX;
  LEARNSIM_CUDA_CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  return pools[device_index] = pool;
}

std::string format_cuda_version(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

DeviceList describe_enumeration_failure(cudaError_t status) {
  int driver_version = 0;
  cudaDriverGetVersion(&driver_version);
  if (driver_version == 0) return {{}, "no NVIDIA driver"};
  if (status == cudaErrorNoDevice) return {{}, cudaGetErrorString(status)};
  const std::string reason =
      status == cudaErrorInsufficientDriver
          ? "the NVIDIA driver supports CUDA " + format_cuda_version(driver_version) +
                ", and this build needs " + format_cuda_version(CUDART_VERSION / 1000 * 1000) +
                "; update the driver, or build with an older toolkit"
          : std::string("CUDA did not start: ") + cudaGetErrorString(status);
  return {{}, reason, {reason}};
}

}  // namespace

bool is_driver_present() {
#ifdef LEARNSIM_SIMT
  return true;
#else
  return access("/dev/nvidiactl", F_OK) == 0 || access("/dev/dxg", F_OK) == 0;  // the latter in WSL
#endif
}

DeviceList enumerate_devices() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    return describe_enumeration_failure(status);
  }
  DeviceList device_list;
  for (int index = 0; index < count; ++index) {
    const std::string prefix = "GPU " + std::to_string(index) + " is skipped: ";
    cudaDeviceProp properties = {};
    const cudaError_t status = cudaGetDeviceProperties(&properties, index);
    const int compute_capability = 10 * properties.major + properties.minor;
    if (status != cudaSuccess) {
      device_list.warnings.push_back(prefix + cudaGetErrorString(status));
    } else if (compute_capability < kMinCapability) {
      device_list.warnings.push_back(prefix + "it is sm_" + std::to_string(compute_capability) +
                                     ", and the minimum is sm_" + std::to_string(kMinCapability));
    } else if (properties.memoryPoolsSupported == 0) {
      device_list.warnings.push_back(prefix + "it does not support memory pools");
    } else {
      device_list.devices.push_back(
          {index, properties.name, compute_capability, properties.multiProcessorCount,
           properties.totalGlobalMem,
           std::string(properties.uuid.bytes, sizeof(properties.uuid.bytes)),
           properties.sharedMemPerBlockOptin});
    }
  }
  if (device_list.devices.empty()) {
    device_list.error_message = count == 0 ? "no GPU is visible" : device_list.warnings.front();
  }
  return device_list;
}

void select_device(const DeviceInfo& device) {
  LEARNSIM_CUDA_CHECK(cudaSetDevice(device.index));
  selected_pool = get_private_pool(device.index);
  selected_device = device;
}

const DeviceInfo& get_selected_device() { return selected_device; }

void trim_memory_pool() {
  const std::lock_guard lock(capture_mutex);
  LEARNSIM_CUDA_CHECK(cudaDeviceSynchronize());
  LEARNSIM_CUDA_CHECK(cudaMemPoolTrimTo(selected_pool, 0));
}

std::size_t get_free_memory() {
  trim_memory_pool();
  std::size_t free = 0;
  std::size_t total = 0;
  LEARNSIM_CUDA_CHECK(cudaMemGetInfo(&free, &total));
  return free;
}

std::string get_driver_version() {
  int version = 0;
  LEARNSIM_CUDA_CHECK(cudaDriverGetVersion(&version));
  return format_cuda_version(version);
}

void* allocate(std::size_t bytes) {
  void* pointer = nullptr;
  if (bytes > 0)
    LEARNSIM_CUDA_CHECK(cudaMallocFromPoolAsync(&pointer, bytes, selected_pool, nullptr));
  return pointer;
}

void release(void* pointer) noexcept {
  if (pointer != nullptr) cudaFreeAsync(pointer, nullptr);
}

void copy(void* destination, const void* source, std::size_t bytes) {
  if (bytes > 0) LEARNSIM_CUDA_CHECK(cudaMemcpy(destination, source, bytes, cudaMemcpyDefault));
}

void clear(void* destination, std::size_t bytes) {
  if (bytes > 0) LEARNSIM_CUDA_CHECK(cudaMemsetAsync(destination, 0, bytes, nullptr));
}

void copy_rows(void* destination, const void* source, std::size_t pitch, std::size_t bytes,
               std::size_t row_count) {
  LEARNSIM_CUDA_CHECK(
      cudaMemcpy2D(destination, bytes, source, pitch, bytes, row_count, cudaMemcpyDefault));
}

void synchronize() { LEARNSIM_CUDA_CHECK(cudaStreamSynchronize(nullptr)); }

}  // namespace learnsim::gpu
