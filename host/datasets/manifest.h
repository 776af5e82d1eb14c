// The built-in datasets, as listed in data/datasets.toml.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "host/datasets/idx.h"

namespace learnsim {

struct ManifestFile {
  std::string name;
  uint64_t byte_count = 0;  // after decompression
  std::string sha256;       // of the decompressed bytes
};

struct ManifestEntry {
  std::string name;
  std::string credit;
  std::vector<std::string> mirrors;
  std::array<ManifestFile, kDatasetPartCount> files;
};

const std::vector<ManifestEntry>& get_dataset_manifest();

}  // namespace learnsim
