// The memory and CPUs that this process may use: the hardware, reduced by the affinity mask, the
// rlimits and the cgroups (v1 and v2).
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace learnsim {

struct AvailableMemory {
  std::uint64_t bytes = 0;
  std::string_view limit_name;  // the tightest limit, such as "ulimit -v"

  // Such as "310 MB is available (limited by ulimit -v)".
  std::string describe() const;
};

// The memory that this process can still allocate after it has started `thread_count` more threads.
AvailableMemory get_available_memory(int thread_count = 0);

// The default number of worker threads, which is at least 1. It is the number of CPUs in the
// affinity mask, or get_thread_limit() if that is lower.
int get_usable_cpu_count();

// The maximum number of worker threads that the cgroup CPU quota and the rlimits allow, or INT_MAX.
int get_thread_limit();

struct CgroupLimits {
  std::optional<std::uint64_t> memory_bytes;
  std::optional<double> cpu_count;  // quota / period
};

// The tightest limits of this process's cgroups and their ancestors. /proc and the cgroup mounts
// are resolved under `root`.
CgroupLimits read_cgroup_limits(const std::filesystem::path& root = "/");

// Such as "162 MB" or "5.9 GB".
std::string format_byte_count(double bytes);

}  // namespace learnsim
