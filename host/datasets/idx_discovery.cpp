#include "host/datasets/idx_discovery.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <system_error>
#include <utility>

#include "host/base/error_format.h"
#include "host/base/errors.h"

namespace learnsim {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, kDatasetPartCount> kStandardIdxNames = {
    "train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte"};
constexpr std::array<std::string_view, 11> kIdxTypeNames = {
    "", "ubyte", "byte", "uint8", "short", "int", "int32", "float", "float32", "float64", "double"};
constexpr std::string_view kNameSeparators = "-_. ";

bool strip_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

struct IdxName {
  std::string prefix;  // as written in the file name
  DatasetPart part;
};

// Parses a file name of the form PREFIX-SPLIT-KIND-TYPE[.gz], such as
// emnist-letters-train-images-idx3-ubyte.gz, from right to left. Separators and letter case are
// ignored.
std::optional<IdxName> parse_idx_name(const std::string& name) {
  const std::string normalized = normalize_name(name);
  std::string_view remaining = normalized;
  strip_suffix(remaining, "gz");
  // The file's header, and not its name, gives the type and the number of dimensions.
  const size_t format_start = remaining.rfind("idx");
  if (format_start == std::string_view::npos) return std::nullopt;
  std::string_view type = remaining.substr(format_start + 3);
  type.remove_prefix(std::min(type.find_first_not_of("12345"), type.size()));
  if (!std::ranges::contains(kIdxTypeNames, type)) return std::nullopt;
  remaining = remaining.substr(0, format_start);
  const bool is_image_file = strip_suffix(remaining, "images");
  if (!is_image_file && !strip_suffix(remaining, "labels")) return std::nullopt;
  const bool is_train_split = strip_suffix(remaining, "train");
  if (!is_train_split && !strip_suffix(remaining, "t10k") && !strip_suffix(remaining, "test"))
    return std::nullopt;

  size_t end = 0;
  for (size_t i = 0; i < remaining.size(); ++i)
    end = name.find_first_not_of(kNameSeparators, end) + 1;
  return IdxName{name.substr(0, end), is_train_split ? (is_image_file ? kTrainImages : kTrainLabels)
                                      : is_image_file ? kTestImages
                                                      : kTestLabels};
}

class IdxFileSearch {
 public:
  explicit IdxFileSearch(fs::path root) : root_(std::move(root)) {}

  // The search is breadth-first, so that a directory that is also the target of symlinks is reached
  // by its shortest path.
  std::vector<IdxFileSet> find_file_sets(int depth) {
    std::vector<fs::path> level = {root_};
    for (int i = 0; i <= depth; ++i) {
      std::vector<fs::path> next_level;
      for (const fs::path& directory : level) visit_directory(directory, next_level);
      level = std::move(next_level);
    }
    std::vector<IdxFileSet> sets;
    sets.reserve(sets_.size());
    for (auto& [key, file_set] : sets_) sets.push_back(std::move(file_set));
    return sets;
  }

 private:
  // The entries are sorted, so a file precedes its .gz copy. The uncompressed file is faster to
  // read.
  std::vector<fs::directory_entry> list_entries(const fs::path& directory) {
    std::vector<fs::directory_entry> entries;
    std::error_code error;
    for (fs::directory_iterator it(directory, error), end; it != end; it.increment(error)) {
      if (++entry_count_ > kMaxSearchEntries) {
        throw InputError(
            fmt::format("{} has more than {} entries to search for IDX files. Name a "
                        "directory with fewer entries",
                        root_.string(), kMaxSearchEntries));
      }
      // Hidden entries include macOS's "._" metadata files and downloads in progress.
      if (!it->path().filename().string().starts_with('.')) entries.push_back(*it);
    }
    std::ranges::sort(entries);
    return entries;
  }

  void visit_directory(const fs::path& directory, std::vector<fs::path>& next_level) {
    std::error_code ignored;
    if (!visited_.insert(fs::canonical(directory, ignored)).second) return;
    const size_t previous_set_count = sets_.size();
    std::vector<fs::path> subdirectories;
    for (const fs::directory_entry& entry : list_entries(directory)) {
      if (!entry.is_directory(ignored)) {
        add_file(directory, entry);
      } else if (parse_idx_name(entry.path().filename())) {
        // Some archive tools extract each file into a directory of the same name.
        for (const fs::directory_entry& inner : list_entries(entry)) add_file(directory, inner);
      } else {
        subdirectories.push_back(entry);
      }
    }
    if (sets_.size() == previous_set_count) next_level.append_range(subdirectories);
  }

  void add_file(const fs::path& directory, const fs::directory_entry& entry) {
    std::error_code ignored;
    const std::optional<IdxName> name = parse_idx_name(entry.path().filename());
    if (!name || !entry.is_regular_file(ignored)) return;
    IdxFileSet& file_set = sets_
                               .try_emplace({directory, normalize_name(name->prefix)},
                                            IdxFileSet{directory, name->prefix, {}})
                               .first->second;
    if (file_set.files[name->part].empty()) file_set.files[name->part] = entry;
  }

  fs::path root_;
  size_t entry_count_ = 0;
  std::set<fs::path> visited_;
  std::map<std::pair<fs::path, std::string>, IdxFileSet> sets_;
};

// Lists the shortest path that uniquely identifies each of `sets`.
std::string format_file_set_paths(const std::vector<IdxFileSet>& sets) {
  constexpr size_t kMaxListedSetCount = 12;
  std::string text;
  for (size_t i = 0; i < std::min(sets.size(), kMaxListedSetCount); ++i) {
    const IdxFileSet& file_set = sets[i];
    fs::path set_path = file_set.directory;
    if (!file_set.prefix.empty()) {
      set_path /= file_set.prefix;
    } else if (std::ranges::count(sets, file_set.directory, &IdxFileSet::directory) > 1) {
      set_path /= std::ranges::max(file_set.files).filename();
    }
    text += "\n  " + set_path.string();
  }
  if (sets.size() > kMaxListedSetCount)
    text += fmt::format("\n  and {} more", sets.size() - kMaxListedSetCount);
  return text;
}

// Lists the first few entry names of `directory`, for an error message.
std::string format_directory_listing(const fs::path& directory) {
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator it(directory, error), end;
       it != end && names.size() < kMaxSearchEntries; it.increment(error)) {
    names.insert(it->path().filename());
  }
  return names.empty()
             ? "nothing"
             : join_names(std::vector<std::string_view>(names.begin(), names.end()), "and");
}

IdxFileSet find_unique_file_set(const fs::path& directory) {
  std::error_code error;
  if (const fs::directory_iterator probe(directory, error); error) {
    throw InputError(fmt::format("{} cannot be opened: {}", directory.string(), error.message()));
  }
  std::vector<IdxFileSet> sets = find_idx_file_sets(directory);
  if (sets.empty()) {
    throw InputError(fmt::format(
        "{} has no IDX files, down to {} directories below it; it holds {}. A dataset is "
        "{}, each with or without .gz. For a CSV or .npz file, name the file itself",
        directory.string(), kMaxSearchDepth, format_directory_listing(directory),
        fmt::join(kStandardIdxNames, ", ")));
  }
  if (sets.size() > 1) {
    throw InputError(fmt::format("{} holds several datasets. Set dataset to one of:{}",
                                 directory.string(), format_file_set_paths(sets)));
  }
  return std::move(sets.front());
}

// The last component of `path` is a file set's prefix, or the name of one of its files.
IdxFileSet find_file_set_by_prefix(const fs::path& path, std::string_view alternatives_hint) {
  const std::optional<IdxName> file = parse_idx_name(path.filename());
  const std::string prefix = normalize_name(file ? file->prefix : path.filename().string());
  const std::vector<IdxFileSet> sets =
      find_idx_file_sets(path.has_parent_path() ? path.parent_path() : ".", 0);
  for (const IdxFileSet& file_set : sets) {
    if (normalize_name(file_set.prefix) == prefix && (file || !prefix.empty())) return file_set;
  }
  if (std::error_code ignored; sets.empty() && fs::exists(path, ignored)) {
    throw InputError(fmt::format(
        "the name of {} does not give its format; its directory holds {}. Name a directory of IDX "
        "files ({}), {}",
        path.string(), format_directory_listing(path.has_parent_path() ? path.parent_path() : "."),
        fmt::join(kStandardIdxNames, ", "), alternatives_hint));
  }
  if (sets.empty()) {
    throw InputError(fmt::format(
        "there is no directory or file \"{}\"{}. Name a directory of IDX files, {}", path.string(),
        path.is_relative() ? " in the working directory" : "", alternatives_hint));
  }
  throw InputError(
      fmt::format("\"{}\" is not a directory, nor the prefix of IDX files. Name "
                  "{}, or one of:{}",
                  path.string(), alternatives_hint, format_file_set_paths(sets)));
}

}  // namespace

bool IdxFileSet::is_complete() const { return std::ranges::none_of(files, &fs::path::empty); }

std::vector<IdxFileSet> find_idx_file_sets(const fs::path& directory, int depth) {
  return IdxFileSearch(directory).find_file_sets(depth);
}

IdxFileSet select_idx_file_set(const fs::path& path, std::string_view alternatives_hint) {
  std::error_code ignored;
  IdxFileSet file_set = fs::is_directory(path, ignored)
                            ? find_unique_file_set(path)
                            : find_file_set_by_prefix(path, alternatives_hint);
  std::vector<std::string> missing;
  for (size_t part = 0; part < kDatasetPartCount; ++part) {
    if (!file_set.files[part].empty()) continue;
    missing.push_back(fmt::format("{}{}{}", file_set.prefix, file_set.prefix.empty() ? "" : "-",
                                  kStandardIdxNames[part]));
  }
  if (!missing.empty()) {
    throw InputError(
        fmt::format("{} is missing {}; it holds {}. Put each there, with or without .gz",
                    file_set.directory.string(), fmt::join(missing, ", "),
                    format_directory_listing(file_set.directory)));
  }
  return file_set;
}

std::string normalize_name(std::string_view name) {
  std::string normalized;
  for (const char c : name) {
    if (kNameSeparators.contains(c)) continue;
    normalized += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return normalized;
}

}  // namespace learnsim
