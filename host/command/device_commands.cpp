// The commands that inspect the hardware: devices, selftest and bench.
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "host/base/errors.h"
#include "host/command/commands.h"
#include "host/command/terminal.h"
#include "host/study/selftest.h"

namespace learnsim::cli {
namespace {

// Returns trial-steps per second. Increases the trial count until one run takes at least half of
// `seconds`.
double measure_throughput(const std::string& toml, const Device& device, double seconds) {
  for (double trial_count = device.thread_count;;) {
    const Results results =
        make_synthetic_study(fmt::format("trials = {:.0f}\n{}", trial_count, toml)).run(device);
    if (results.seconds >= 0.5 * seconds) return results.trial_steps / results.seconds;
    trial_count *= std::min(seconds / results.seconds, 16.0);
  }
}

}  // namespace

int execute_devices() {
  const Device cpu = choose_device("cpu");
  std::vector<std::string_view> isas;
  for (const Isa isa : get_supported_isas()) isas.push_back(to_text(isa));
  fmt::print("cpu   {} threads, {} (of {})\n", cpu.thread_count, to_text(cpu.isa),
             fmt::join(isas, ", "));
  const gpu::DeviceList device_list = gpu::enumerate_devices();
  if (device_list.devices.empty()) fmt::print("cuda  none: {}\n", device_list.error_message);
  for (const gpu::DeviceInfo& gpu_info : device_list.devices) {
    fmt::print("cuda  {}, sm_{}, {} multiprocessors, {} MiB\n", gpu_info.name,
               gpu_info.compute_capability, gpu_info.multiprocessor_count,
               gpu_info.memory_bytes >> 20);
  }
  fmt::print("--device auto selects {} for all but small jobs\n",
             choose_devices("auto", 0, print_note).front().get_name());
  return kExitSuccess;
}

int execute_selftest() {
  int status = kExitSuccess;
  for (const Device& device : list_all_devices()) {
    std::string outcome = "ok";
    try {
      for (const std::string& note : run_selftest(device)) outcome += "; " + note;
    } catch (const std::runtime_error& error) {
      outcome = fmt::format("FAILED: {}", error.what());
      status = kExitMachineError;
    }
    fmt::print("{}: {}\n", device.get_name(), outcome);
    std::fflush(stdout);
  }
  if (const gpu::DeviceList device_list = gpu::enumerate_devices(); device_list.devices.empty()) {
    fmt::print("cuda: not tested ({})\n", device_list.error_message);
  }
  return status;
}

int execute_bench(const DeviceOptions& device, double seconds) {
  const Device selected_device = choose_device(device.device, device.thread_count);
  fmt::print("Trial-steps per second on {}, {} threads\n\n{:>9}  {:>8}  {:>8}\n",
             selected_device.get_name(), selected_device.thread_count, "shape", "single", "double");
  for (const auto& [output_count, input_count] : {std::pair{1, 1},
                                                  {4, 4},
                                                  {17, 10},
                                                  {16, 11},
                                                  {20, 12},
                                                  {32, 32},
                                                  {64, 64},
                                                  {256, 256},
                                                  {1024, 1024}}) {
    fmt::print("{:>9}", fmt::format("{}x{}", output_count, input_count));
    for (const char* precision : {"single", "double"}) {
      const std::string toml = fmt::format(
          "outputs = {}\ninputs = {}\nprecision = '{}'\nsteps = 1000\nrecord_every = 50",
          output_count, input_count, precision);
      fmt::print("  {:>8}",
                 format_with_si_prefix(measure_throughput(toml, selected_device, seconds)));
    }
    fmt::print("\n");
    std::fflush(stdout);
  }
  fmt::print("\nNetworks, on random images as sparse as MNIST's\n\n{:>9}  {:>8}  {:>8}\n", "hidden",
             "none", "rs");
  for (const int unit_count : {32, 100, 800}) {
    fmt::print("{:>9}", unit_count);
    // A gate is a dropout rule, and "rs" is RS-Dropout (see docs/networks.md).
    for (const char* gate : {"none", "rs"}) {
      const std::string toml = fmt::format(
          "model = 'network'\ndataset = 'synthetic'\nhidden = {}\ndropout = '{}'\nsteps = "
          "2000\nrecord_every = 2000",
          unit_count, gate);
      fmt::print("  {:>8}",
                 format_with_si_prefix(measure_throughput(toml, selected_device, seconds)));
    }
    fmt::print("\n");
    std::fflush(stdout);
  }
  return kExitSuccess;
}

}  // namespace learnsim::cli
