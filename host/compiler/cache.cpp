// An entry is one file, named by the SHA-256 of its key. It holds the compiled code, followed by
// the SHA-256 of that name and the code.
#include "host/compiler/cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <optional>
#include <span>
#include <system_error>
#include <thread>
#include <tuple>
#include <vector>

#include "host/base/atomic_file.h"
#include "host/datasets/search_paths.h"
#include "host/datasets/sha256.h"

namespace learnsim::compiler {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kChecksumLength = 64;
// A suspended process keeps its lock, so others wait only this long before they compile too.
constexpr std::chrono::seconds kLockTimeout{30};

std::string hash_text(std::string_view prefix, std::string_view text) {
  Sha256 hash;
  hash.update(std::as_bytes(std::span(prefix)));
  hash.update(std::as_bytes(std::span(text)));
  return hash.finish();
}

bool is_writable_only_by_user(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool prepare_private_directory(const fs::path& directory) {
  std::error_code ignored;
  fs::create_directories(directory.parent_path(), ignored);
  mkdir(directory.c_str(), S_IRWXU);
  struct stat status = {};
  return lstat(directory.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         is_writable_only_by_user(status) && access(directory.c_str(), R_OK | W_OK | X_OK) == 0;
}

std::optional<std::string> read_entry(const fs::path& path) try {
  const FileDescriptor file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  // The open file is checked too, since another user may be able to replace a parent directory.
  struct stat status = {};
  if (fstat(file.get_fd(), &status) != 0 || !is_writable_only_by_user(status)) return std::nullopt;
  std::string code = file.read_all();
  if (code.size() < kChecksumLength) return std::nullopt;
  const std::string checksum = code.substr(code.size() - kChecksumLength);
  code.resize(code.size() - kChecksumLength);
  if (checksum != hash_text(path.filename().string(), code)) return std::nullopt;
  futimens(file.get_fd(), nullptr);  // eviction goes by modification time
  return code;
} catch (const std::system_error&) {
  return std::nullopt;
}

// Needs no fsync(), since the checksum rejects an entry that a crash truncated.
void write_entry(const fs::path& path, const std::string& code) {
  std::string staged_path = path.string() + ".XXXXXX";
  try {
    const FileDescriptor file(mkostemp(staged_path.data(), O_CLOEXEC));
    file.write_all(code + hash_text(path.filename().string(), code));
    fs::rename(staged_path, path);
  } catch (const std::system_error&) {
    unlink(staged_path.c_str());
  }
}

// Also evicts the lock files and staged files that killed processes left.
void evict_entries(const fs::path& directory, std::uintmax_t max_bytes) {
  constexpr std::uintmax_t kMinFileBytes = 4096;
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> files;
  std::error_code error;
  for (fs::directory_iterator it(directory, error), end; it != end; it.increment(error)) {
    const std::uintmax_t bytes = std::max(it->file_size(error), kMinFileBytes);
    if (!error) files.emplace_back(it->last_write_time(error), bytes, it->path());
  }
  std::ranges::sort(files, std::greater());
  for (std::uintmax_t total_bytes = 0; const auto& [time, bytes, path] : files) {
    total_bytes += bytes;
    if (total_bytes > max_bytes) unlink(path.c_str());
  }
}

// Lets one process compile an entry while the others wait. Correctness does not depend on it.
class EntryLock {
 public:
  explicit EntryLock(const fs::path& entry_path)
      : path_(entry_path.string() + ".lock"),
        fd_(open(path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR)) {}
  EntryLock(const EntryLock&) = delete;
  EntryLock& operator=(const EntryLock&) = delete;
  ~EntryLock() {
    if (fd_ < 0) return;
    if (try_lock()) unlink(path_.c_str());
    flock(fd_, LOCK_UN);  // a forked child may share the descriptor
    close(fd_);
  }

  // Also returns true if the file system has no locks.
  bool try_lock() const { return flock(fd_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

 private:
  std::string path_;
  int fd_;
};

}  // namespace

fs::path find_code_cache_directory() {
  const fs::path user_cache = get_user_cache_directory();
  if (!user_cache.empty() && prepare_private_directory(user_cache / "compiled"))
    return user_cache / "compiled";
  std::error_code error;
  fs::path fallback =
      fs::temp_directory_path(error) / fmt::format("learnsim-compiled-{}", geteuid());
  if (error || !prepare_private_directory(fallback)) return {};
  return fallback;
}

std::string get_or_compile(std::string_view key, const std::function<std::string()>& compile,
                           const Poll& poll, std::uintmax_t max_bytes) {
  const fs::path directory = find_code_cache_directory();
  if (directory.empty()) return compile();
  const fs::path path = directory / hash_text("", key);
  if (auto code = read_entry(path)) return *std::move(code);

  const EntryLock lock(path);
  const auto deadline = std::chrono::steady_clock::now() + kLockTimeout;
  while (!lock.try_lock() && std::chrono::steady_clock::now() < deadline) {
    if (poll) poll();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  if (auto code = read_entry(path)) return *std::move(code);
  std::string code = compile();
  write_entry(path, code);
  evict_entries(directory, max_bytes);
  return code;
}

}  // namespace learnsim::compiler
