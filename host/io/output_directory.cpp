#include "host/io/output_directory.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <fstream>
#include <functional>
#include <sstream>
#include <system_error>
#include <utility>

#include "host/base/errors.h"
#include "host/base/format.h"
#include "host/io/json_fields.h"
#include "host/io/result_files.h"
#include "host/io/summary_json.h"
#include "host/io/value_json.h"

namespace learnsim {
namespace {

namespace fs = std::filesystem;

constexpr const char* kStagingMarker = ".learnsim-staging";

// Returns a single short, non-hidden path component that needs no quoting in a shell.
std::string make_directory_name(std::string_view experiment_name) {
  constexpr std::size_t kMaxDirectoryNameLength = 50;
  std::string name = sanitize_line(experiment_name, kMaxDirectoryNameLength);
  std::ranges::replace_if(
      name,
      [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0 && c != '_' && c != '.'; },
      '-');
  name.erase(0, name.find_first_not_of("-."));
  return name.empty() ? "run" : name;
}

bool is_plain_file_name(const std::string& name) {
  return !name.empty() && !name.starts_with('.') &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string::npos;
}

bool is_disk_failure(std::error_code code) {
  return code.value() == ENOSPC || code.value() == EDQUOT || code.value() == EIO;
}

bool is_existing_file(const fs::path& file_path) {
  std::error_code ignored;
  return fs::is_regular_file(file_path, ignored);
}

std::vector<std::string> list_previous_result_files(const fs::path& directory) {
  if (!is_existing_file(directory / kSummaryFile)) return {};
  std::ifstream summary(directory / kSummaryFile);
  std::vector<std::string> files = read_listed_files(summary);
  std::erase_if(files, std::not_fn(is_plain_file_name));
  return files;
}

// Checks the content, because other programs also write files called checkpoint.bin.
bool has_checkpoint_signature(const fs::path& directory) {
  if (!has_checkpoint(directory)) return false;
  std::string prefix(kCheckpointSignature.size(), '\0');
  std::ifstream(directory / kCheckpointFile, std::ios::binary)
      .read(prefix.data(), std::ssize(prefix));
  return prefix == kCheckpointSignature;
}

// The files that a run wrote to `directory`: those listed in summary.json, and the checkpoint.
std::vector<std::string> list_owned_files(const fs::path& directory) {
  std::vector<std::string> names = list_previous_result_files(directory);
  if (has_checkpoint_signature(directory)) names.emplace_back(kCheckpointFile);
  return names;
}

// A checkpoint is identified by its last bytes, which contain its checksum. Unlike the modification
// time, they survive a `touch` or a copy.
constexpr std::size_t kFingerprintByteCount = 16;

std::string_view get_checkpoint_fingerprint(std::string_view checkpoint) {
  return checkpoint.substr(checkpoint.size() - std::min(checkpoint.size(), kFingerprintByteCount));
}

// Returns an empty string if `directory` has no readable checkpoint.
std::string read_checkpoint_fingerprint(const fs::path& directory) {
  if (!has_checkpoint(directory)) return "";
  std::ifstream file(directory / kCheckpointFile, std::ios::binary);
  std::string fingerprint(kFingerprintByteCount, '\0');
  file.seekg(-std::ssize(fingerprint), std::ios::end)
      .read(fingerprint.data(), std::ssize(fingerprint));
  return file ? fingerprint : "";
}

std::string format_write_error(const fs::path& directory, const std::system_error& error) {
  return fmt::format("cannot write results to {}: {}", directory.string(), error.code().message());
}

// Calls `callback` with a new AtomicFileWriter for `directory`, and converts a std::system_error to
// MachineError.
void run_with_file_writer(const fs::path& directory,
                          const std::function<void(AtomicFileWriter&)>& callback) {
  try {
    AtomicFileWriter writer(directory);
    callback(writer);
  } catch (const std::system_error& error) {
    throw MachineError(format_write_error(directory, error));
  }
}

}  // namespace

bool has_results(const fs::path& directory) {
  return !list_previous_result_files(directory).empty();
}

bool has_checkpoint(const fs::path& directory) {
  return is_existing_file(directory / kCheckpointFile);
}

bool has_same_results(const fs::path& directory, const Results& results, bool compare_title) {
  const std::vector<std::string> names = list_previous_result_files(directory);
  const auto exists = [&](const std::string& name) { return is_existing_file(directory / name); };
  if (names.empty() || !std::ranges::all_of(names, exists)) return false;
  try {
    const auto read_file = [&](const char* name) {
      return (std::ostringstream() << std::ifstream(directory / name).rdbuf()).str();
    };
    const Value parsed = value_from_json(read_file(kSummaryFile));
    const JsonField summary(parsed);
    const auto get_name = [](const JsonField& variant) { return variant["name"].as_string(); };
    // A resumed model may have another theory, or other comments.
    const bool has_same_source =
        !results.user_model || results.user_model->source_text == read_file(kSourceFile);
    return has_same_source && summary["trial_steps"].as_double() == results.trial_steps &&
           summary["partial"].as_bool() == results.is_partial &&
           (!compare_title ||
            (summary["experiment"]["title"].as_string() == results.title &&
             summary["experiment"]["description"].as_string() == results.description)) &&
           std::ranges::equal(summary["variants"].map_items(get_name), results.variants, {}, {},
                              &VariantResults::name);
  } catch (const InputError&) {
    return false;
  }
}

bool has_staging_marker(const fs::path& directory) {
  return is_existing_file(directory / kStagingMarker);
}

void remove_staging_marker(const fs::path& directory) {
  unlink((directory / kStagingMarker).c_str());
}

void remove_staging_directory(const fs::path& directory) {
  if (!has_staging_marker(directory)) return;
  {
    const OutputDirectory lock(directory, "", /*force=*/true);
    for (const std::string& name : list_owned_files(directory)) unlink((directory / name).c_str());
    remove_staging_marker(directory);
  }
  rmdir(directory.c_str());
}

ErrorMessage get_other_directory_hint() {
  return format_message("name another directory with {}", {Option{"out"}});
}

OutputDirectory::OutputDirectory(std::optional<fs::path> requested_path,
                                 std::string_view experiment_name, bool force, ErrorMessage hint)
    : hint_(std::move(hint)) {
  if (requested_path && requested_path->empty()) {
    throw InputError(format_message("{} is empty; name a directory", {Option{"out"}}));
  }
  try {
    if (requested_path) {
      path_ = std::move(*requested_path);
      directory_guard_.create_directories(path_);
    } else {
      create_numbered_directory(make_directory_name(experiment_name));
    }
    lock_.emplace(path_);
    checkpoint_fingerprint_ = read_checkpoint_fingerprint(path_);
    if (!force) require_empty();
    for (const char* name : kAlwaysWrittenFiles) require_replaceable(name);
    require_replaceable(kCheckpointFile);
    // Test with a real write: root ignores permissions, and the disk may be full.
    AtomicFileWriter(path_).stage_file("probe", "\n");
  } catch (const DirectoryLock::AlreadyLocked&) {
    throw InputError(format_message("another run is writing to {}; wait for it, or {}",
                                    {path_.string(), hint_}));
  } catch (const std::system_error& error) {
    if (is_disk_failure(error.code())) throw MachineError(format_write_error(path_, error));
    if (error.code() == std::errc::not_a_directory) {
      throw InputError(
          format_message("cannot write results to {}: a path component is not a directory; {}",
                         {path_.string(), hint_}));
    }
    throw InputError(format_message("{}; {}", {format_write_error(path_, error), hint_}));
  }
}

void OutputDirectory::require_empty(const ErrorMessage& suffix) const {
  if (std::ranges::all_of(fs::directory_iterator(path_), is_temporary_file,
                          &fs::directory_entry::path)) {
    return;
  }
  std::string_view pattern = "{} is not empty; add {} to write to it anyway, or {}{}";
  if (has_results(path_)) {
    pattern = "{} holds earlier results; add {} to replace them, or {}{}";
  } else if (has_checkpoint_signature(path_)) {
    pattern = "{} holds an unfinished run; add {} to replace it, or {}{}";
  }
  throw InputError(format_message(pattern, {path_.string(), Option{"force", true}, hint_, suffix}));
}

void OutputDirectory::write_checkpoint(std::string_view checkpoint) {
  run_with_file_writer(path_, [&](AtomicFileWriter& writer) {
    writer.stage_file(kCheckpointFile, checkpoint);
    commit_files(writer, checkpoint);
  });
  wrote_checkpoint_ = true;
}

void OutputDirectory::write_results(const Results& results, std::string_view checkpoint,
                                    const Poll& poll) {
  run_with_file_writer(path_, [&](AtomicFileWriter& writer) {
    std::vector<std::string> files;
    if (wrote_checkpoint_ || !checkpoint.empty()) files.emplace_back(kCheckpointFile);
    if (!checkpoint.empty()) writer.stage_file(kCheckpointFile, checkpoint);
    make_result_files(
        results,
        [&](const std::string& name, std::string_view content) {
          if (poll) poll();
          writer.stage_file(name, content);
        },
        files, poll);
    files.append_range(writer.get_file_names());

    const std::vector<std::string> previous_files = list_owned_files(path_);
    commit_files(writer, checkpoint);
    for (const std::string& name : previous_files) {
      if (!std::ranges::contains(files, name)) unlink((path_ / name).c_str());
    }
  });
}

void OutputDirectory::write_report(const Results& results, const Poll& poll) {
  run_with_file_writer(path_, [&](AtomicFileWriter& writer) {
    make_result_files(
        results,
        [&](const std::string& name, std::string_view content) {
          if (poll) poll();
          if (name == kReportFile || name.ends_with(".svg")) writer.stage_file(name, content);
        },
        {}, poll);
    commit_files(writer);
  });
}

// mkdir() is atomic, so runs that start concurrently get different numeric suffixes.
void OutputDirectory::create_numbered_directory(const std::string& name) {
  const fs::path parent = "results";
  path_ = parent / name;
  for (int number = 2; !directory_guard_.create_directories(path_); ++number) {
    path_ = parent / fmt::format("{}-{}", name, number);
  }
}

void OutputDirectory::require_replaceable(const std::string& name) const {
  if (!fs::is_directory(fs::symlink_status(path_ / name))) return;
  throw InputError(
      format_message("{} is a directory, but a result file needs that name; move it, or {}",
                     {(path_ / name).string(), hint_}));
}

void OutputDirectory::back_up_foreign_files(const AtomicFileWriter& writer) const {
  const auto exists = [&](const std::string& name) {
    return fs::exists(fs::symlink_status(path_ / name));
  };
  std::vector<std::string> existing_files = writer.get_file_names();
  std::erase_if(existing_files, [&](const std::string& name) {
    return !exists(name) || (name == kCheckpointFile && has_checkpoint_signature(path_));
  });
  if (existing_files.empty()) return;  // avoids parsing summary.json at each periodic checkpoint
  const std::vector<std::string> owned_files = list_previous_result_files(path_);
  for (const std::string& name : existing_files) {
    if (std::ranges::contains(owned_files, name) || writer.equals_existing_file(name)) continue;
    std::string backup = name + ".backup";
    for (int number = 2; exists(backup); ++number)
      backup = fmt::format("{}.backup-{}", name, number);
    fs::rename(path_ / name, path_ / backup);
  }
}

// Also compares the checkpoint's fingerprint, because a cluster's file system may not support
// locks, or may enforce them only within each node.
void OutputDirectory::commit_files(AtomicFileWriter& writer, std::string_view checkpoint) {
  if (const std::string fingerprint = read_checkpoint_fingerprint(path_);
      !fingerprint.empty() && fingerprint != checkpoint_fingerprint_) {
    throw InputError(format_message(
        "another run is writing to {}, so its {} was not replaced; give each run its own {}",
        {path_.string(), kCheckpointFile, Option{"out"}}));
  }
  for (const std::string& name : writer.get_file_names()) require_replaceable(name);
  back_up_foreign_files(writer);
  // The commit syncs the directory, which makes the marker durable too.
  if (is_staging_) const FileDescriptor marker(path_ / kStagingMarker, O_WRONLY | O_CREAT);
  writer.commit();
  if (!checkpoint.empty()) checkpoint_fingerprint_ = get_checkpoint_fingerprint(checkpoint);
  directory_guard_.commit();
}

}  // namespace learnsim
