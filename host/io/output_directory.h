// The directory that a run writes its results to.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "host/base/atomic_file.h"
#include "host/base/message.h"
#include "host/base/workers.h"
#include "host/results/results.h"

namespace learnsim {

inline constexpr const char* kCheckpointFile = "checkpoint.bin";
inline constexpr std::string_view kCheckpointSignature = "learnsim checkpoint ";

// Whether `directory` contains results that learnsim wrote.
bool has_results(const std::filesystem::path& directory);
bool has_checkpoint(const std::filesystem::path& directory);
// Whether `directory` has every file of a run with the same trials and names as `results`.
bool has_same_results(const std::filesystem::path& directory, const Results& results,
                      bool compare_title);

// A marker file identifies a staging directory, which holds the unfinished output of a run that
// replaces another (see host/runs/staging.h). The marker is removed when a run specifies that
// directory as its output directory.
bool has_staging_marker(const std::filesystem::path& directory);
void remove_staging_marker(const std::filesystem::path& directory);
// If `directory` has the marker, removes the files that its run wrote, and the directory if it is
// then empty.
void remove_staging_directory(const std::filesystem::path& directory);

ErrorMessage get_other_directory_hint();

// Construct it before simulating, so that an unusable path fails early. It locks the directory for
// its lifetime, and on destruction removes a directory that it created but never wrote to. The
// write methods throw MachineError if the disk fails, or InputError if another run has bypassed the
// lock and stored a checkpoint; in both cases the directory is unchanged. A file that learnsim did
// not write is never overwritten: it is renamed to NAME.backup.
class OutputDirectory {
 public:
  // If `requested_path` has no value, creates a new directory under results/, named after
  // `experiment_name`. Throws InputError if the path is not writable, is locked by another run, or
  // is not empty and `force` is false. `hint` is the fix that those errors suggest.
  OutputDirectory(std::optional<std::filesystem::path> requested_path,
                  std::string_view experiment_name, bool force,
                  ErrorMessage hint = get_other_directory_hint());

  const std::filesystem::path& get_path() const { return path_; }
  // Throws InputError, with `suffix` appended to the message, unless the directory is empty.
  void require_empty(const ErrorMessage& suffix = {}) const;
  // The next write creates the staging marker file.
  void mark_as_staging() { is_staging_ = true; }

  void write_checkpoint(std::string_view checkpoint);

  // Writes the tables, the figures and the report. An earlier run's files are removed only after
  // all the new ones are on disk, and unrelated files are kept. If `checkpoint` is empty, the one
  // that write_checkpoint() wrote is kept.
  void write_results(const Results& results, std::string_view checkpoint = {},
                     const Poll& poll = {});

  // Writes only the figures and the report.
  void write_report(const Results& results, const Poll& poll = {});

 private:
  void create_numbered_directory(const std::string& name);
  void require_replaceable(const std::string& name) const;
  void back_up_foreign_files(const AtomicFileWriter& writer) const;
  void commit_files(AtomicFileWriter& writer, std::string_view checkpoint = {});

  std::filesystem::path path_;
  ErrorMessage hint_;
  DirectoryGuard directory_guard_;
  std::optional<DirectoryLock>
      lock_;  // destroyed before directory_guard_, to remove the lock file first
  std::string checkpoint_fingerprint_;  // of the checkpoint last found or written
  bool wrote_checkpoint_ = false;
  bool is_staging_ = false;
};

}  // namespace learnsim
