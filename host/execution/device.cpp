#include "host/execution/device.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <future>

#include "host/base/errors.h"
#include "host/base/resource_limits.h"

namespace learnsim {
namespace {

// While one thread waits for its kernel or accumulates its records, another thread's kernel can
// run.
constexpr int kMaxThreadsPerGpu = 4;

Isa select_isa() {
  const std::vector<Isa> isas = get_supported_isas();
  const char* requested_isa = std::getenv("LEARNSIM_ISA");
  if (requested_isa == nullptr || *requested_isa == '\0') return isas.front();
  std::vector<std::string_view> names;
  for (const Isa isa : isas) {
    if (to_text(isa) == requested_isa) return isa;
    names.push_back(to_text(isa));
  }
  throw InputError(
      fmt::format("LEARNSIM_ISA is \"{}\", but this build supports {} on this CPU; name one of "
                  "those, or unset it",
                  requested_isa, fmt::join(names, ", ")));
}

// Throws gpu::Error if another process holds the GPU exclusively, or nearly all of its memory.
void open_gpu(const gpu::DeviceInfo& gpu) {
  constexpr std::size_t kMinFreeMemoryDivisor = 64;
  gpu::select_device(gpu);
  if (const std::size_t free_bytes = gpu::get_free_memory();
      free_bytes < gpu.memory_bytes / kMinFreeMemoryDivisor) {
    throw gpu::Error(
        fmt::format("only {} of its {} MiB are free", free_bytes >> 20, gpu.memory_bytes >> 20));
  }
}

// Opens `candidates` in parallel. Returns those that opened, and appends a warning for each
// failure.
std::vector<gpu::DeviceInfo> open_gpus(std::span<const gpu::DeviceInfo> candidates,
                                       std::vector<std::string>& warnings) {
  std::vector<std::future<void>> attempts;
  for (const gpu::DeviceInfo& gpu : candidates) {
    attempts.push_back(std::async(std::launch::async, open_gpu, gpu));
  }
  std::vector<gpu::DeviceInfo> opened;
  for (std::size_t index = 0; const gpu::DeviceInfo& gpu : candidates) {
    try {
      attempts[index++].get();
      opened.push_back(gpu);
    } catch (const gpu::Error& error) {
      warnings.push_back(
          fmt::format("GPU {} ({}) is skipped: {}", gpu.index, gpu.name, error.what()));
    }
  }
  return opened;
}

}  // namespace

std::string Device::get_name() const {
  return gpu ? fmt::format("cuda ({})", gpu->name) : fmt::format("cpu ({})", to_text(isa));
}

std::vector<Device> choose_devices(std::string_view requested_device, int thread_count,
                                   const WarningCallback& warn,
                                   std::span<const std::string> preferred_uuids) {
  if (thread_count <= 0) thread_count = get_usable_cpu_count();
  const Isa isa = select_isa();
  if (requested_device == "cpu") return {{isa, thread_count}};

  auto [candidates, no_gpu_reason, warnings] = gpu::enumerate_devices();
  const auto non_preferred =
      std::ranges::stable_partition(candidates, [&](const gpu::DeviceInfo& gpu) {
        return preferred_uuids.empty() || std::ranges::contains(preferred_uuids, gpu.uuid);
      });
  std::vector<gpu::DeviceInfo> gpus =
      open_gpus({candidates.begin(), non_preferred.begin()}, warnings);
  for (auto other = non_preferred.begin(); gpus.empty() && other != non_preferred.end(); ++other) {
    gpus = open_gpus({other, 1}, warnings);
  }
  if (gpus.empty() && requested_device == "cuda") {
    throw MachineError(format_message(
        "{}: there is no GPU to use ({}); use {}",
        {Option{"device", "cuda"}, warnings.empty() ? no_gpu_reason : warnings.back(),
         Option{"device", "cpu"}}));
  }
  if (warn) std::ranges::for_each(warnings, warn);
  if (gpus.empty()) return {{isa, thread_count}};

  const int threads_per_gpu =
      std::clamp(thread_count / static_cast<int>(gpus.size()), 1, kMaxThreadsPerGpu);
  std::vector<Device> devices;
  devices.reserve(gpus.size());
  for (const gpu::DeviceInfo& gpu : gpus) devices.push_back({isa, threads_per_gpu, gpu});
  return devices;
}

void run_on_gpu_thread(const gpu::DeviceInfo& gpu, const std::function<void()>& body) {
  std::async(std::launch::async, [&] {
    gpu::select_device(gpu);
    body();
  }).get();
}

Device choose_device(std::string_view requested_device, int thread_count) {
  return choose_devices(requested_device, thread_count).front();
}

std::vector<Device> list_all_devices() {
  std::vector<Device> devices;
  for (const Isa isa : get_supported_isas()) devices.push_back({isa, get_usable_cpu_count()});
  for (const gpu::DeviceInfo& gpu : gpu::enumerate_devices().devices)
    devices.push_back({select_isa(), 1, gpu});
  return devices;
}

}  // namespace learnsim
