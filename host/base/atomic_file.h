// Crash-safe changes to a directory: it stays consistent if the process or the machine dies at any
// point. Failures throw std::system_error.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace learnsim {

class FileDescriptor {
 public:
  FileDescriptor(const std::filesystem::path& path, int flags);
  // Takes ownership of the result of a system call, and throws if that call failed.
  explicit FileDescriptor(int fd);
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor();

  int get_fd() const { return fd_; }
  // Returns the whole file, whatever its current offset.
  std::string read_all() const;
  void write_all(std::string_view content) const;
  void sync() const;

 private:
  int fd_;
};

// Writes files under temporary names, and renames them in commit(). The destructor removes any that
// were not committed.
class AtomicFileWriter {
 public:
  explicit AtomicFileWriter(std::filesystem::path directory);
  AtomicFileWriter(const AtomicFileWriter&) = delete;
  AtomicFileWriter& operator=(const AtomicFileWriter&) = delete;
  ~AtomicFileWriter();

  const std::vector<std::string>& get_file_names() const { return file_names_; }
  // Whether the staged file `name` has the same content as the file that it will replace.
  bool equals_existing_file(const std::string& name) const;
  void stage_file(const std::string& name, std::string_view content);
  // Renames each staged file to its final name, in the order of staging, replacing any existing
  // file.
  void commit();

 private:
  std::filesystem::path get_staged_path(const std::string& name) const;

  std::filesystem::path directory_;
  std::vector<std::filesystem::path> staged_paths_;
  std::vector<std::string> file_names_;
};

// Tracks the directories that this run created. The destructor removes those that are still empty,
// unless commit() was called.
class DirectoryGuard {
 public:
  DirectoryGuard() = default;
  DirectoryGuard(const DirectoryGuard&) = delete;
  DirectoryGuard& operator=(const DirectoryGuard&) = delete;
  ~DirectoryGuard();

  // Creates `directory` and its parents. Returns false if the path already exists.
  bool create_directories(const std::filesystem::path& directory);
  // Keeps the created directories, and syncs their entries to disk.
  void commit();

 private:
  std::vector<std::filesystem::path> created_directories_;
};

// An exclusive inter-process lock on a directory, held until destruction or process exit. It has no
// effect on a file system without locks, as on some clusters.
class DirectoryLock {
 public:
  struct AlreadyLocked {};

  // Throws AlreadyLocked if the lock is held. Otherwise removes the staged files that a killed
  // process left.
  explicit DirectoryLock(const std::filesystem::path& directory);
  DirectoryLock(const DirectoryLock&) = delete;
  DirectoryLock& operator=(const DirectoryLock&) = delete;
  ~DirectoryLock();

 private:
  std::filesystem::path path_;
  std::optional<FileDescriptor> file_;
};

// Whether `file` is a lock file or a staged file.
bool is_temporary_file(const std::filesystem::path& file);

}  // namespace learnsim
