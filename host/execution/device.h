// Selects the devices (CPU or GPUs) that run the trials.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/cuda/runtime.h"
#include "kernels/simd/isa.h"

namespace learnsim {

struct Device {
  Isa isa = Isa::kScalar;  // for a GPU, the CPU instruction set that verifies its results
  int thread_count = 1;
  std::optional<gpu::DeviceInfo> gpu = {};

  // "cpu (avx2)" or "cuda (NVIDIA H100 80GB HBM3)".
  std::string get_name() const;
};

inline constexpr int kMaxThreadCount = 4096;

using WarningCallback = std::function<void(const std::string&)>;

// Returns every GPU that can be opened, or else the CPU. `requested_device` is "auto", "cpu" or
// "cuda". `warn` is called for each GPU that is present but skipped. A `thread_count` of 0 means
// every usable core; each GPU uses up to four threads to overlap its work. LEARNSIM_ISA overrides
// the instruction set. If `preferred_uuids` is not empty, another GPU is opened only if none of the
// preferred ones can be.
std::vector<Device> choose_devices(std::string_view requested_device, int thread_count = 0,
                                   const WarningCallback& warn = {},
                                   std::span<const std::string> preferred_uuids = {});
// Returns the first device of choose_devices().
Device choose_device(std::string_view requested_device, int thread_count = 0);

// Calls body() with `gpu` selected, on another thread: the caller's current CUDA device may belong
// to another library, and must not change.
void run_on_gpu_thread(const gpu::DeviceInfo& gpu, const std::function<void()>& body);

// Returns one device for each instruction set of get_supported_isas(), and then one for each GPU.
std::vector<Device> list_all_devices();

}  // namespace learnsim
