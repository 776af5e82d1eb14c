#include "host/datasets/dataset.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <future>

#include "host/base/error_format.h"
#include "host/base/errors.h"
#include "host/datasets/arrays.h"
#include "host/datasets/assemble.h"
#include "host/datasets/builtin_datasets.h"
#include "host/datasets/csv_table.h"
#include "host/datasets/download.h"
#include "host/datasets/features.h"
#include "host/datasets/idx.h"
#include "host/datasets/idx_discovery.h"
#include "host/datasets/npy.h"
#include "host/datasets/search_paths.h"

namespace learnsim {
namespace {

using IdxFileContents = std::array<IdxFile, kDatasetPartCount>;

// Reads each file on its own thread, while the calling thread calls `poll`.
IdxFileContents read_idx_files(const IdxFileSet& file_set, const LoadPoll& poll) {
  constexpr std::chrono::milliseconds kPollInterval{50};
  std::atomic<bool> cancelled = false;
  const LoadPoll check_cancelled = [&] {
    if (cancelled) throw Interrupted();
  };
  std::array<std::future<IdxFile>, kDatasetPartCount> pending;
  for (size_t part = 0; part < kDatasetPartCount; ++part) {
    pending[part] = std::async(std::launch::async, [&, &path = file_set.files[part], part] {
      return read_idx(path, get_idx_kind(part), path.string(), check_cancelled);
    });
  }
  IdxFileContents contents;
  try {
    for (size_t part = 0; part < kDatasetPartCount; ++part) {
      while (pending[part].wait_for(kPollInterval) != std::future_status::ready) poll();
      contents[part] = pending[part].get();
    }
  } catch (...) {
    cancelled = true;
    throw;
  }
  return contents;
}

IdxFileContents read_verified_files(const IdxFileSet& file_set, const ManifestEntry& entry,
                                    const LoadPoll& poll) {
  IdxFileContents contents;
  try {
    contents = read_idx_files(file_set, poll);
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("{}. Or delete it, and {} is downloaded again", error.what(), entry.name));
  }
  for (size_t part = 0; part < kDatasetPartCount; ++part) {
    if (contents[part].sha256 == entry.files[part].sha256) continue;
    throw InputError(fmt::format(
        "{0} is not {1}'s {2}: its SHA-256 differs. Replace it, or delete it and {1} is downloaded "
        "again. To use these files as they are, set dataset = \"{3}\"",
        file_set.files[part].string(), entry.name, entry.files[part].name,
        std::filesystem::absolute(file_set.directory).string()));
  }
  return contents;
}

Dataset assemble_idx_dataset(std::string_view name, const IdxFileSet& file_set,
                             IdxFileContents contents, TargetKind target_kind,
                             const LoadPoll& poll) {
  Dataset dataset =
      assemble_dataset({attach_labels(std::move(contents[kTrainImages].array),
                                      contents[kTrainLabels].array, target_kind, poll),
                        attach_labels(std::move(contents[kTestImages].array),
                                      contents[kTestLabels].array, target_kind, poll)},
                       poll);
  dataset.name = name;
  dataset.path = file_set.directory;
  for (size_t part = 0; part < kDatasetPartCount; ++part) {
    const std::filesystem::path& file = file_set.files[part];
    dataset.hashes.emplace_back(
        normalize_name(file.extension().string()) == "gz" ? file.stem() : file.filename(),
        contents[part].sha256);
  }
  return dataset;
}

// Returns nullopt unless the extension is that of a format that holds a whole dataset in one file.
std::optional<Dataset> try_load_dataset_file(const std::filesystem::path& path,
                                             const TableOptions& options, const LoadPoll& poll) {
  constexpr std::array kTextExtensions = {".csv", ".tsv", ".tab", ".txt", ".data"};
  std::filesystem::path name = to_lower_case(path.filename().string());
  if (name.extension() == ".gz") name = name.stem();
  const std::string extension = name.extension();
  if (std::ranges::contains(kTextExtensions, extension)) {
    FileReader reader(path, path.string(), poll);
    CsvTable table = read_csv_table(reader, options.target_column, options.target_kind);
    validate_features(table.data.features, poll);
    Dataset dataset = load_table(std::move(table.data), options.test_fraction, poll);
    dataset.target_index = table.target_index;
    return dataset;
  }
  if (extension == kNpyExtension) {
    FileReader reader(path, path.string(), poll);
    return load_arrays(
        {"", {""}, [&](size_t /*index*/, const LoadPoll& /*poll*/) { return read_npy(reader); }},
        options, poll);
  }
  if (extension != ".npz") return std::nullopt;
  try {
    const NpzReader reader = NpzReader::open_file(path);
    return load_arrays(reader.get_array_set(), options, poll);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
}

}  // namespace

Dataset load_builtin_dataset(const ManifestEntry& entry, const DownloadProgress& progress,
                             const LoadPoll& poll, TargetKind target_kind) {
  std::optional<IdxFileSet> file_set = find_installed_files(entry);
  if (!file_set) {
    file_set = find_cached_files(entry);
    download_missing_files(entry, get_mirror_urls(entry), *file_set, progress);
  }
  return assemble_idx_dataset(entry.name, *file_set, read_verified_files(*file_set, entry, poll),
                              target_kind, poll);
}

Dataset load_dataset(std::string_view name_or_path, const DownloadProgress& progress,
                     const LoadPoll& poll, const TableOptions& options) {
  std::vector<std::string_view> names;
  for (const ManifestEntry& entry : get_dataset_manifest()) {
    if (normalize_name(name_or_path) == normalize_name(entry.name))
      return load_builtin_dataset(entry, progress, poll, options.target_kind);
    names.push_back(entry.name);
  }
  const std::filesystem::path path = expand_home(name_or_path);
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) {
    if (std::optional<Dataset> dataset = try_load_dataset_file(path, options, poll)) {
      dataset->name = name_or_path;
      dataset->path = path;
      return std::move(*dataset);
    }
  }
  const IdxFileSet file_set = select_idx_file_set(
      path, fmt::format("a .csv, .tsv, .npz or .npy file, or a built-in dataset ({})",
                        fmt::join(names, ", ")));
  return assemble_idx_dataset(name_or_path, file_set, read_idx_files(file_set, poll),
                              options.target_kind, poll);
}

std::vector<BuiltinDatasetInfo> list_builtin_datasets() {
  std::vector<BuiltinDatasetInfo> datasets;
  for (const ManifestEntry& entry : get_dataset_manifest()) {
    datasets.push_back({entry.name, entry.credit, std::nullopt});
    if (const auto file_set = find_installed_files(entry))
      datasets.back().path = file_set->directory;
  }
  return datasets;
}

}  // namespace learnsim
