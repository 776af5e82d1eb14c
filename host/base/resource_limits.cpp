#include "host/base/resource_limits.h"

#include <fmt/format.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <fstream>
#include <ranges>
#include <thread>
#include <vector>

namespace learnsim {
namespace {

namespace fs = std::filesystem;

// glibc reserves this much address space for each thread's malloc arena.
constexpr std::uint64_t kArenaBytes = std::uint64_t{64} << 20;

std::vector<std::string> split_fields(std::string_view text, char separator) {
  return text | std::views::split(separator) | std::ranges::to<std::vector<std::string>>();
}

template <typename Number>
void tighten_limit(std::optional<Number>& limit, Number value) {
  limit = std::min(limit.value_or(value), value);
}

// An unlimited value is "max" in cgroup v2, which does not parse as a number. In cgroup v1 it is -1
// or about 2^63.
void read_directory_limits(const fs::path& directory, CgroupLimits& limits) {
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    if (std::int64_t bytes = 0; std::ifstream(directory / name) >> bytes && bytes > 0) {
      tighten_limit<std::uint64_t>(limits.memory_bytes, bytes);
    }
  }
  double quota = 0;
  double period = 0;
  const bool has_quota = std::ifstream(directory / "cpu.max") >> quota >> period ||
                         (std::ifstream(directory / "cpu.cfs_quota_us") >> quota &&
                          std::ifstream(directory / "cpu.cfs_period_us") >> period);
  if (has_quota && quota > 0 && period > 0) tighten_limit(limits.cpu_count, quota / period);
}

// This process's cgroup in the hierarchy that has `controller`, which is an empty string for cgroup
// v2.
std::optional<fs::path> find_cgroup_path(const fs::path& root, const std::string& controller) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') &&
                                          std::getline(file, path);) {
    if (controllers == controller ||
        std::ranges::contains(split_fields(controllers, ','), controller)) {
      return path;
    }
  }
  return std::nullopt;
}

// Tightens `limits` with the limits of `cgroup` and its ancestors. `directory` is the mount point
// of the subtree `mount_root` of the cgroup hierarchy.
void read_hierarchy_limits(fs::path directory, const fs::path& mount_root, const fs::path& cgroup,
                           CgroupLimits& limits) {
  const fs::path relative = cgroup.lexically_relative(mount_root);
  if (relative.empty() || *relative.begin() == "..") return;
  read_directory_limits(directory, limits);
  for (const fs::path& component : relative) read_directory_limits(directory /= component, limits);
}

// Cached, because reading the limits takes longer than a small run and they rarely change.
const CgroupLimits& get_cached_cgroup_limits() {
  static const CgroupLimits limits = read_cgroup_limits();
  return limits;
}

rlim_t get_soft_limit(int resource) {
  rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

std::uint64_t get_thread_stack_bytes() {
  pthread_attr_t attributes;
  std::size_t bytes = 0;
  pthread_attr_init(&attributes);
  pthread_attr_getstacksize(&attributes, &bytes);
  pthread_attr_destroy(&attributes);
  return bytes;
}

}  // namespace

CgroupLimits read_cgroup_limits(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream mounts(root / "proc/self/mountinfo");
  // A line is: ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS [TAG...] - TYPE SOURCE SUPER_OPTIONS
  for (std::string line; std::getline(mounts, line);) {
    const std::vector<std::string> fields = split_fields(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    for (const std::string controller : {"", "memory", "cpu"}) {
      const bool has_controller =
          controller.empty()
              ? type == "cgroup2"
              : type == "cgroup" &&
                    std::ranges::contains(split_fields(fields.back(), ','), controller);
      if (!has_controller) continue;
      if (const auto cgroup = find_cgroup_path(root, controller)) {
        read_hierarchy_limits(root / fs::path(fields[4]).relative_path(), fields[3], *cgroup,
                              limits);
      }
    }
  }
  return limits;
}

AvailableMemory get_available_memory(int thread_count) {
  const std::uint64_t page_bytes = sysconf(_SC_PAGESIZE);
  std::uint64_t mapped_pages = 0;
  std::uint64_t resident_pages = 0;
  std::uint64_t shared_pages = 0;
  std::uint64_t data_pages = 0;
  std::uint64_t unused = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages >> shared_pages >> unused >>
      unused >> data_pages;
  const std::uint64_t private_bytes = (resident_pages - shared_pages) * page_bytes;
  const std::uint64_t stack_bytes = thread_count * get_thread_stack_bytes();

  AvailableMemory available = {UINT64_MAX, ""};
  const auto apply_limit = [&](std::string_view name, std::uint64_t limit, std::uint64_t used) {
    const std::uint64_t bytes = limit - std::min(limit, used);
    if (bytes < available.bytes) available = {bytes, name};
  };
  apply_limit("physical memory", sysconf(_SC_PHYS_PAGES) * page_bytes, private_bytes);
  apply_limit("the cgroup", get_cached_cgroup_limits().memory_bytes.value_or(UINT64_MAX),
              private_bytes);
  apply_limit("ulimit -d", get_soft_limit(RLIMIT_DATA), data_pages * page_bytes + stack_bytes);
  apply_limit("ulimit -v", get_soft_limit(RLIMIT_AS),
              mapped_pages * page_bytes + stack_bytes + thread_count * kArenaBytes);
  return available;
}

std::string AvailableMemory::describe() const {
  return fmt::format("{} is available (limited by {})",
                     format_byte_count(static_cast<double>(bytes)), limit_name);
}

int get_thread_limit() {
  // Thread stacks and malloc arenas may use at most a third of each memory rlimit, and the threads
  // at most half of the user's process limit (RLIMIT_NPROC).
  const std::uint64_t stack_bytes = get_thread_stack_bytes();
  const auto quota =
      static_cast<std::uint64_t>(std::ceil(get_cached_cgroup_limits().cpu_count.value_or(INT_MAX)));
  const auto limit = std::min<std::uint64_t>(
      {quota, get_soft_limit(RLIMIT_AS) / 3 / (stack_bytes + kArenaBytes),
       get_soft_limit(RLIMIT_DATA) / 3 / stack_bytes, get_soft_limit(RLIMIT_NPROC) / 2});
  return static_cast<int>(std::clamp<std::uint64_t>(limit, 1, INT_MAX));
}

int get_usable_cpu_count() {
  cpu_set_t cpus;
  // The call fails if the machine has more CPUs than a cpu_set_t holds.
  const int count = sched_getaffinity(0, sizeof(cpus), &cpus) == 0
                        ? CPU_COUNT(&cpus)
                        : static_cast<int>(std::thread::hardware_concurrency());
  return std::clamp(count, 1, get_thread_limit());
}

std::string format_byte_count(double bytes) {
  if (bytes < 1e6) return fmt::format("{:.0f} kB", bytes / 1e3);
  if (bytes < 1e9) return fmt::format("{:.0f} MB", bytes / 1e6);
  return fmt::format("{:.1f} GB", bytes / 1e9);
}

}  // namespace learnsim
