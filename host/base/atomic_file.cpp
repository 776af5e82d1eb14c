#include "host/base/atomic_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <iterator>
#include <ranges>
#include <system_error>
#include <utility>

namespace learnsim {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStagedFilePrefix = ".learnsim-draft-";
// The lock is taken on a file, because NFS does not share a directory's lock between machines.
constexpr const char* kLockFileName = ".learnsim-lock";

void check_system_call(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

bool is_staged_file(const fs::path& file) {
  return file.filename().string().starts_with(kStagedFilePrefix);
}

bool is_same_inode(const FileDescriptor& file, const fs::path& path) {
  struct stat descriptor_status = {};
  struct stat path_status = {};
  check_system_call(fstat(file.get_fd(), &descriptor_status) == 0);
  return stat(path.c_str(), &path_status) == 0 && path_status.st_ino == descriptor_status.st_ino;
}

}  // namespace

FileDescriptor::FileDescriptor(const fs::path& path, int flags)
    : FileDescriptor(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}

FileDescriptor::FileDescriptor(int fd) : fd_(fd) { check_system_call(fd_ >= 0); }

FileDescriptor::~FileDescriptor() { close(fd_); }

std::string FileDescriptor::read_all() const {
  std::string content;
  std::array<char, 16384> buffer = {};
  while (const ssize_t read_byte_count =
             pread(fd_, buffer.data(), buffer.size(), std::ssize(content))) {
    check_system_call(read_byte_count > 0 || errno == EINTR);
    content.append(buffer.data(), std::max<ssize_t>(read_byte_count, 0));
  }
  return content;
}

void FileDescriptor::write_all(std::string_view content) const {
  while (!content.empty()) {
    const ssize_t written_byte_count = write(fd_, content.data(), content.size());
    check_system_call(written_byte_count >= 0 || errno == EINTR);
    content.remove_prefix(std::max<ssize_t>(written_byte_count, 0));
  }
}

// Some file systems do not support fsync(), especially on a directory, and fail with EINVAL.
void FileDescriptor::sync() const { check_system_call(fsync(fd_) == 0 || errno == EINVAL); }

AtomicFileWriter::AtomicFileWriter(fs::path directory) : directory_(std::move(directory)) {}

AtomicFileWriter::~AtomicFileWriter() {
  for (const fs::path& staged : staged_paths_) unlink(staged.c_str());
}

// The path contains the process id, so even without a lock a process never commits a file that
// another process has partly written.
fs::path AtomicFileWriter::get_staged_path(const std::string& name) const {
  return directory_ / fmt::format("{}{}-{}", kStagedFilePrefix, getpid(), name);
}

bool AtomicFileWriter::equals_existing_file(const std::string& name) const {
  if (!fs::is_regular_file(fs::symlink_status(directory_ / name))) return false;
  std::ifstream staged(get_staged_path(name), std::ios::binary);
  std::ifstream existing(directory_ / name, std::ios::binary);
  using Iterator = std::istreambuf_iterator<char>;
  return existing && std::equal(Iterator(staged), Iterator(), Iterator(existing), Iterator());
}

void AtomicFileWriter::stage_file(const std::string& name, std::string_view content) {
  const fs::path staged = get_staged_path(name);
  const FileDescriptor file(staged, O_WRONLY | O_CREAT | O_EXCL);
  staged_paths_.push_back(staged);
  file_names_.push_back(name);
  file.write_all(content);
  file.sync();
}

void AtomicFileWriter::commit() {
  for (const auto& [staged, name] : std::views::zip(staged_paths_, file_names_))
    fs::rename(staged, directory_ / name);
  FileDescriptor(directory_, O_RDONLY | O_DIRECTORY).sync();
}

DirectoryGuard::~DirectoryGuard() {
  for (auto directory = created_directories_.rbegin(); directory != created_directories_.rend();
       ++directory)
    rmdir(directory->c_str());
}

bool DirectoryGuard::create_directories(const fs::path& directory) {
  int status = mkdir(directory.c_str(), 0777);
  if (status != 0 && errno == ENOENT && directory.has_parent_path()) {
    create_directories(directory.parent_path());
    status = mkdir(directory.c_str(), 0777);
  }
  check_system_call(status == 0 || errno == EEXIST);
  if (status == 0) created_directories_.push_back(directory);
  return status == 0;
}

void DirectoryGuard::commit() {
  for (const fs::path& directory : std::exchange(created_directories_, {})) {
    const fs::path parent = directory / "..";
    if (access(parent.c_str(), R_OK) == 0) FileDescriptor(parent, O_RDONLY | O_DIRECTORY).sync();
  }
}

DirectoryLock::DirectoryLock(const fs::path& directory) : path_(directory / kLockFileName) {
  // Retry if the previous holder of the lock removed the file between open() and flock().
  do {
    file_.emplace(path_, O_RDWR | O_CREAT | O_NOFOLLOW);
    if (flock(file_->get_fd(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
      throw AlreadyLocked();
  } while (!is_same_inode(*file_, path_));
  for (const fs::directory_entry& entry : fs::directory_iterator(directory)) {
    if (is_staged_file(entry.path())) unlink(entry.path().c_str());
  }
}

DirectoryLock::~DirectoryLock() { unlink(path_.c_str()); }

bool is_temporary_file(const fs::path& file) {
  return is_staged_file(file) || file.filename() == kLockFileName;
}

}  // namespace learnsim
