// Tests the on-disk cache of compiled code: integrity, permissions, eviction and locking.
#include "host/compiler/cache.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "host/base/errors.h"
#include "tests/compiler/fixture.h"

namespace learnsim::compiler {
namespace {

namespace fs = std::filesystem;

class CodeCache : public ToolchainFixture {
 protected:
  // Returns whether `key` had to be compiled.
  static bool is_cache_miss(const std::string& key, std::uintmax_t max_bytes = kMaxCacheBytes) {
    const std::string expected = key + std::string(10'000, 'x');
    bool compiled = false;
    const auto compile = [&] {
      compiled = true;
      return std::string(expected);
    };
    EXPECT_EQ(get_or_compile(key, compile, {}, max_bytes), expected);
    return compiled;
  }
};

TEST_F(CodeCache, CompilesEachKeyOnceIntoAPrivateDirectory) {
  EXPECT_TRUE(is_cache_miss("a"));
  EXPECT_TRUE(is_cache_miss("b"));
  EXPECT_FALSE(is_cache_miss("a"));
  EXPECT_EQ(list_files(kCacheDirectory).size(), 2);
  EXPECT_EQ(fs::status(kCacheDirectory).permissions(), fs::perms::owner_all);
}

TEST_F(CodeCache, RebuildsAnEntryThatIsTruncatedCorruptOrWritableByOthers) {
  is_cache_miss("a");
  const fs::path entry = list_files(kCacheDirectory).at(0);
  for (const int size : {0, 10, 5000}) {
    fs::resize_file(entry, size);
    EXPECT_TRUE(is_cache_miss("a")) << size;
  }
  std::fstream(entry).seekp(100).put('y');
  EXPECT_TRUE(is_cache_miss("a"));
  fs::permissions(entry, fs::perms::others_write, fs::perm_options::add);
  EXPECT_TRUE(is_cache_miss("a"));
  EXPECT_FALSE(is_cache_miss("a"));
}

TEST_F(CodeCache, RejectsTheEntryOfAnotherKey) {
  is_cache_miss("a");
  const fs::path entry = list_files(kCacheDirectory).at(0);
  fs::remove(entry);
  is_cache_miss("b");
  fs::rename(list_files(kCacheDirectory).at(0), entry);
  EXPECT_TRUE(is_cache_miss("a"));
}

TEST_F(CodeCache, IgnoresDirectoriesThatOthersCanWrite) {
  is_cache_miss("a");
  fs::permissions(kCacheDirectory, fs::perms::group_write, fs::perm_options::add);
  EXPECT_TRUE(is_cache_miss("a"));
  const fs::path fallback = find_code_cache_directory();
  ASSERT_EQ(fallback.parent_path(), fs::absolute("tmp"));
  fs::permissions(fallback, fs::perms::others_write, fs::perm_options::add);
  EXPECT_TRUE(is_cache_miss("a"));
  EXPECT_TRUE(is_cache_miss("a"));
}

TEST_F(CodeCache, FallsBackToTheTemporaryDirectoryWithoutAUsableHome) {
  set_variable("XDG_CACHE_HOME", "");
  set_variable("HOME", "");
  EXPECT_TRUE(is_cache_miss("a"));
  std::ofstream("regular-file").put('x');
  set_variable("HOME", fs::absolute("regular-file"));
  EXPECT_FALSE(is_cache_miss("a"));
  EXPECT_EQ(fs::status(list_files("tmp").at(0)).permissions(), fs::perms::owner_all);
}

TEST_F(CodeCache, EvictsTheLeastRecentlyUsedEntry) {
  constexpr std::uintmax_t kTwoEntryBytes = 25'000;
  const auto age_entries = [] {
    for (const fs::path& entry : list_files(kCacheDirectory))
      fs::last_write_time(entry, fs::last_write_time(entry) - std::chrono::hours(1));
  };
  for (const char* key : {"a", "b", "a", "c"}) {
    is_cache_miss(key, kTwoEntryBytes);
    age_entries();
  }
  EXPECT_FALSE(is_cache_miss("a"));
  EXPECT_FALSE(is_cache_miss("c"));
  EXPECT_TRUE(is_cache_miss("b"));
}

TEST_F(CodeCache, StoresNothingAfterAFailure) {
  EXPECT_THROW(get_or_compile("a", []() -> std::string { throw Interrupted(); }, {}), Interrupted);
  EXPECT_THAT(list_files(kCacheDirectory), testing::IsEmpty());
}

TEST_F(CodeCache, PollsWhileTheEntryIsLocked) {
  const auto request_same_entry = [] {
    return get_or_compile("a", [] { return "code"; }, [] { throw Interrupted(); });
  };
  EXPECT_THROW(get_or_compile("a", request_same_entry, {}), Interrupted);
}

TEST_F(CodeCache, TwentyProcessesCompileOnce) {
  const auto compile = [] {
    std::ofstream("compilations", std::ios::app).put('x');
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return "code";
  };
  std::vector<pid_t> children(20);
  for (pid_t& child : children) {
    child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) _exit(get_or_compile("a", compile, {}) == "code" ? 0 : 1);
  }
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  EXPECT_EQ(read_file("compilations"), "x");
  EXPECT_EQ(list_files(kCacheDirectory).size(), 1);
}

}  // namespace
}  // namespace learnsim::compiler
