// Finds the IDX files in a directory by their names.
#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "host/datasets/idx.h"

namespace learnsim {

inline constexpr int kMaxSearchDepth = 3;
inline constexpr size_t kMaxSearchEntries = 20'000;

// The files in one directory whose names share a prefix, such as "emnist-letters".
struct IdxFileSet {
  std::filesystem::path directory;
  std::string prefix;
  std::array<std::filesystem::path, kDatasetPartCount> files;  // empty where one is missing

  bool is_complete() const;
};

// Returns the file sets in `directory` or, if it has none, those in subdirectories up to `depth`
// levels below it. The result is sorted by path.
std::vector<IdxFileSet> find_idx_file_sets(const std::filesystem::path& directory,
                                           int depth = kMaxSearchDepth);

// Returns the one complete file set that `path` identifies. `path` is a directory, a directory
// followed by a prefix, or one of the set's files. If it is none of these, the error message
// includes `alternatives_hint`.
IdxFileSet select_idx_file_set(const std::filesystem::path& path,
                               std::string_view alternatives_hint);

// A name in lower case and without its separators, so that FashionMNIST equals fashion-mnist.
std::string normalize_name(std::string_view name);

}  // namespace learnsim
