// host/base: messages, shell quoting and resource limits.
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <random>

#include "host/base/errors.h"
#include "host/base/resource_limits.h"
#include "host/base/shell.h"
#include "tests/support/scratch.h"

namespace learnsim {
namespace {

namespace fs = std::filesystem;

using Shell = ScratchDirectoryFixture;
using Cgroups = ScratchDirectoryFixture;

TEST(ErrorMessage, KeepsOptionsAsDataAndTextVerbatim) {
  const InputError inner(format_message("{}: use {}", {"--force {}", Option{"out", "a b"}}));
  const InputError outer(format_message(
      "{}, {} or {}",
      {inner.get_message(), KeyOverride{"dataset", "x y"},
       Command{"report", {"-d"}, {{"rebuild", true}, {"out", "-o"}, {"trials", 8U}}}}));
  EXPECT_STREQ(outer.what(),
               "--force {}: use --out 'a b', --set 'dataset=x y' or "
               "`learnsim report ./-d --rebuild --out=-o --trials 8`");
  EXPECT_EQ(
      std::ranges::count_if(outer.get_message().parts,
                            [](const auto& part) { return std::holds_alternative<Option>(part); }),
      1);
}

TEST_F(Shell, ExpandsQuotedWordsToThemselves) {
  constexpr std::string_view kAlphabet = "ab1 \t\n'\"\\$`*?~#!&;|<>(){}[]=-/\xc3\xa9";
  std::mt19937 random(1);
  std::vector<std::string> words = {"printf", "%s\\0"};
  std::string expected;
  for (int index = 0; index < 500; ++index) {
    std::string& word = words.emplace_back(random() % 6, ' ');
    for (char& c : word) c = kAlphabet[random() % kAlphabet.size()];
    expected += word + '\0';
  }
  FILE* pipe = popen(join_shell_words(words).c_str(), "r");  // NOLINT(bugprone-command-processor)
  ASSERT_NE(pipe, nullptr);
  std::string output(2 * expected.size(), '\0');
  output.resize(std::fread(output.data(), 1, output.size(), pipe));
  EXPECT_EQ(pclose(pipe), 0);
  EXPECT_EQ(output, expected);
}

void write_file(const fs::path& path, std::string_view text) {
  fs::create_directories(path.parent_path());
  std::ofstream(path) << text;
}

TEST_F(Cgroups, Version2UsesLowestAncestorLimit) {
  write_file("proc/self/cgroup", "0::/slurm/job/step\n");
  write_file("proc/self/mountinfo",
             "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
             "30 20 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n");
  EXPECT_FALSE(read_cgroup_limits(".").memory_bytes);
  write_file("sys/fs/cgroup/slurm/memory.max", "9000\n");
  write_file("sys/fs/cgroup/slurm/job/memory.max", "5000\n");
  write_file("sys/fs/cgroup/slurm/job/step/memory.max", "max\n");
  write_file("sys/fs/cgroup/slurm/other/memory.max", "1\n");
  write_file("sys/fs/cgroup/slurm/job/step/cpu.max", "max 100000\n");
  EXPECT_FALSE(read_cgroup_limits(".").cpu_count);
  write_file("sys/fs/cgroup/slurm/cpu.max", "250000 100000\n");
  EXPECT_EQ(read_cgroup_limits(".").memory_bytes, 5000);
  EXPECT_EQ(read_cgroup_limits(".").cpu_count, 2.5);
}

TEST_F(Cgroups, Version1FollowsEachControllersMount) {
  write_file("proc/self/cgroup",
             "5:cpuset:/x\n4:cpu,cpuacct:/docker/c1\n3:memory:/docker/c1/job\n");
  write_file("proc/self/mountinfo",
             "31 20 0:27 /docker/c1 /cg/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
             "32 20 0:28 /docker/c1 /cg/memory ro master:9 - cgroup cgroup rw,memory\n"
             "33 20 0:28 /docker/c2 /other ro - cgroup cgroup rw,memory\n");
  write_file("cg/memory/memory.limit_in_bytes", "9223372036854771712\n");
  write_file("cg/memory/job/memory.limit_in_bytes", "7000\n");
  write_file("other/memory.limit_in_bytes", "1\n");
  write_file("cg/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write_file("cg/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_FALSE(read_cgroup_limits(".").cpu_count);
  write_file("cg/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(read_cgroup_limits(".").memory_bytes, 7000);
  EXPECT_EQ(read_cgroup_limits(".").cpu_count, 0.5);
}

TEST(Rlimits, BoundTheThreadCount) {
  rlimit original = {};
  getrlimit(RLIMIT_NPROC, &original);
  const rlimit limit = {3, original.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NPROC, &limit), 0);
  const int count = get_usable_cpu_count();
  setrlimit(RLIMIT_NPROC, &original);
  EXPECT_EQ(count, 1);
}

}  // namespace
}  // namespace learnsim
