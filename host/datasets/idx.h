// Reads one IDX file (the array format of MNIST), with or without gzip compression.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/datasets/raw_array.h"

namespace learnsim {

enum class IdxKind { kImages, kLabels };

// The four files of a dataset, in the order of every array that holds them.
enum DatasetPart : size_t {
  kTrainImages,
  kTrainLabels,
  kTestImages,
  kTestLabels,
  kDatasetPartCount
};

constexpr IdxKind get_idx_kind(size_t part) {
  return part == kTrainImages || part == kTestImages ? IdxKind::kImages : IdxKind::kLabels;
}

struct IdxFile {
  RawArray array;
  std::string sha256;  // of the decompressed bytes
};

// Error messages begin with `origin`, the user-facing name of the file.
IdxFile read_idx(
    const std::filesystem::path& path, IdxKind kind, std::string_view origin,
    const LoadPoll& poll = [] {});

// `type` must be supported by the IDX format.
std::vector<uint8_t> encode_idx_header(ElementType type, std::span<const size_t> shape);

}  // namespace learnsim
