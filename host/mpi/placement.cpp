#include "host/mpi/placement.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <numeric>
#include <ranges>

#include "host/base/error_format.h"
#include "host/base/errors.h"
#include "host/base/resource_limits.h"
#include "host/mpi/mpi_runner.h"
#include "host/mpi/partition.h"

namespace learnsim::mpi {
namespace {

std::vector<std::uint64_t> get_visible_cores() {
  std::vector<std::uint64_t> cores;
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) != 0) {
    cores.resize(get_usable_cpu_count());
    std::ranges::iota(cores, 0);
    return cores;
  }
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.push_back(core);
  }
  return cores;
}

// Identifies a GPU by its UUID. The device index is not unique, because a scheduler may expose
// different GPUs to each rank.
std::uint64_t get_gpu_id(const gpu::DeviceInfo& gpu_info) {
  return std::hash<std::string>()(gpu_info.uuid);
}

std::vector<std::uint64_t> get_assigned_resources(
    const Communicator& world, const std::vector<std::uint64_t>& visible_resources) {
  return assign_resources(world.all_gather_on_node(visible_resources))[world.get_local_rank()];
}

bool is_variable_set(const char* name) { return std::getenv(name) != nullptr; }

bool requests_cores_per_rank(const std::string& text) {
  return to_lower_case(text).contains("pe=");
}

// Open MPI 4 passes mpirun's binding options to the ranks in these variables.
bool has_binding_variable() {
  const auto bindings = {"OMPI_MCA_hwloc_base_binding_policy",
                         "OMPI_MCA_rmaps_base_cpus_per_rank",
                         "OMPI_MCA_hwloc_base_cpu_list",
                         "OMPI_MCA_hwloc_base_cpu_set",
                         "OMPI_MCA_orte_rankfile",
                         "PRTE_MCA_hwloc_default_binding_policy",
                         "PRTE_MCA_hwloc_default_cpu_list"};
  const auto mappings = {"OMPI_MCA_rmaps_base_mapping_policy",
                         "PRTE_MCA_rmaps_default_mapping_policy"};
  return std::ranges::any_of(bindings, is_variable_set) ||
         std::ranges::any_of(mappings, [](const char* name) {
           return is_variable_set(name) && requests_cores_per_rank(std::getenv(name));
         });
}

bool is_binding_argument(const std::string& argument) {
  const auto fragments = {"bind-to",  "bindto",  "binding_policy", "cpus-per-", "cpu-list",
                          "cpu_list", "cpu-set", "pe-list=",       "rankfile"};
  return argument == "-rf" || requests_cores_per_rank(argument) ||
         std::ranges::any_of(fragments, [&](const char* fragment) {
           return to_lower_case(argument).contains(fragment);
         });
}

// The origin of a rank's CPU affinity. If the ranks disagree, the largest value applies.
enum BindingSource { kUnknownBinding, kDefaultBinding, kExplicitBinding };

// Open MPI 5 passes no options to the ranks, so they are read from the command line of mpirun. That
// process is named prterun, and is the parent only of the ranks on its own node.
BindingSource detect_binding_source() {
  if (!is_variable_set("OMPI_COMM_WORLD_SIZE")) return kUnknownBinding;
  if (has_binding_variable()) return kExplicitBinding;
  if (!is_variable_set("PRTE_LAUNCHED")) return kDefaultBinding;
  std::ifstream command_line(fmt::format("/proc/{}/cmdline", getppid()));
  std::string argument;
  std::getline(command_line, argument, '\0');
  if (!argument.ends_with("prterun")) return kUnknownBinding;
  while (std::getline(command_line, argument, '\0') && !argument.ends_with("learnsim-mpi")) {
    if (is_binding_argument(argument)) return kExplicitBinding;
  }
  return kDefaultBinding;
}

// Each rank gets a fixed part of the trials, so one rank that runs on the CPU would delay all the
// ranks that have a GPU.
void require_same_device_kind(const Communicator& world, bool has_gpu,
                              const std::string& last_warning) {
  if (world.find_first_rank(has_gpu) == world.get_size()) return;
  const std::exception_ptr failure = broadcast_first_failure(
      world, capture_exception([&] {
        if (has_gpu) return;
        throw MachineError(fmt::format(
            "this rank has no GPU ({}), and other ranks have one; give every rank a GPU, or use "
            "--device cpu",
            last_warning.empty() ? gpu::enumerate_devices().error_message : last_warning));
      }));
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

void undo_default_binding(const Communicator& world) {
  if (std::ranges::max(world.all_gather(detect_binding_source())) != kDefaultBinding) return;
  cpu_set_t mask;
  if (sched_getaffinity(getppid(), sizeof(mask), &mask) == 0) {
    sched_setaffinity(0, sizeof(mask), &mask);
  }
}

std::vector<Device> choose_rank_devices(const Communicator& world,
                                        const cli::DeviceOptions& options) {
  const auto core_count =
      static_cast<int>(get_assigned_resources(world, get_visible_cores()).size());
  const int thread_count = options.thread_count > 0 ? options.thread_count
                                                    : std::min(core_count, get_usable_cpu_count());

  // Only rank 0 reads the checkpoint, so only it has called resolve_auto_device().
  std::string root_device = options.device;
  world.broadcast(root_device);
  const std::string& device = options.device == "auto" ? root_device : options.device;

  const std::vector<gpu::DeviceInfo> visible_gpus =
      device == "cpu" ? std::vector<gpu::DeviceInfo>() : gpu::enumerate_devices().devices;
  const std::vector<std::uint64_t> assigned = get_assigned_resources(
      world, visible_gpus | std::views::transform(get_gpu_id) | std::ranges::to<std::vector>());
  std::vector<std::string> uuids;
  for (const gpu::DeviceInfo& gpu : visible_gpus) {
    if (std::ranges::contains(assigned, get_gpu_id(gpu))) uuids.push_back(gpu.uuid);
  }

  std::vector<Device> devices;
  std::vector<std::string> warnings;
  const auto collect_warning = [&](const std::string& warning) { warnings.push_back(warning); };
  if (const std::exception_ptr failure = broadcast_first_failure(
          world, capture_exception([&] {
            devices = choose_devices(device, thread_count, collect_warning, uuids);
          }))) {
    std::rethrow_exception(failure);
  }
  require_same_device_kind(world, devices.front().gpu.has_value(),
                           warnings.empty() ? "" : warnings.back());
  for (const std::string& warning : warnings) {
    cli::print_note(fmt::format("{}: {}", world.get_rank_name(), warning));
  }
  return devices;
}

}  // namespace learnsim::mpi
