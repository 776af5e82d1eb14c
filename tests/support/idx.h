// Writes small generated datasets as IDX files, in temporary directories that are removed
// automatically.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "host/datasets/dataset.h"

namespace learnsim {

class ScratchDirectory {
 public:
  ScratchDirectory() {
    std::string name = std::filesystem::temp_directory_path() / "learnsim-test-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
    path_ = name;
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

// Also creates the parent directories of `path`.
inline void write_bytes(const std::filesystem::path& path, std::string_view bytes) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  if (!(file << bytes << std::flush)) throw std::runtime_error("cannot write " + path.string());
}

inline std::string encode_big_endian(uint32_t value, int width) {
  std::string bytes;
  for (int i = width - 1; i >= 0; --i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

// The type codes are 0x08 for bytes, 0x0B for 16-bit and 0x0C for 32-bit integers.
inline std::string encode_idx_header(uint8_t type, const std::vector<size_t>& sizes) {
  std::string bytes = encode_big_endian(type, 3) + encode_big_endian(sizes.size(), 1);
  for (const size_t extent : sizes) bytes += encode_big_endian(extent, 4);
  return bytes;
}

inline std::string encode_idx_images(const DatasetSplit& images, size_t rows, size_t columns) {
  return encode_idx_header(0x08, {images.example_count, rows, columns}) +
         std::string(images.pixels.begin(), images.pixels.end());
}

// Uses the narrowest type that holds every label.
inline std::string encode_idx_labels(const std::vector<int32_t>& labels) {
  uint32_t max_label = 0;
  for (const int32_t label : labels) max_label = std::max(max_label, static_cast<uint32_t>(label));
  const int width = max_label <= UINT8_MAX ? 1 : max_label <= INT16_MAX ? 2 : 4;
  std::string bytes = encode_idx_header(width == 1   ? 0x08
                                        : width == 2 ? 0x0B
                                                     : 0x0C,
                                        {labels.size()});
  for (const int32_t label : labels) bytes += encode_big_endian(label, width);
  return bytes;
}

struct NamedBytes {
  std::string name;
  std::string bytes;
};

// Returns the four files, with MNIST's file names.
inline std::vector<NamedBytes> encode_idx_files(const Dataset& data) {
  return {
      {"train-images-idx3-ubyte", encode_idx_images(data.train, data.row_count, data.column_count)},
      {"train-labels-idx1-ubyte", encode_idx_labels(data.train.labels)},
      {"t10k-images-idx3-ubyte", encode_idx_images(data.test, data.row_count, data.column_count)},
      {"t10k-labels-idx1-ubyte", encode_idx_labels(data.test.labels)}};
}

inline void write_dataset(const std::filesystem::path& directory, const Dataset& data,
                          const std::string& prefix = "") {
  for (const auto& [name, bytes] : encode_idx_files(data))
    write_bytes(directory / (prefix + name), bytes);
}

struct LearnableDatasetSpec {
  int rows = 6;
  int columns = 5;
  std::vector<int32_t> labels = {0, 1, 2};
  size_t train_per_class = 40;
  size_t test_per_class = 10;
  double sparsity = 0.7;  // the expected fraction of pixels that are zero
  double noise =
      0.1;  // the probability that a pixel is resampled instead of copied from the prototype
  uint32_t seed = 1;
};

// Generates noisy copies of one random prototype per class. The classes are interleaved.
inline Dataset make_learnable_dataset(const LearnableDatasetSpec& spec = {}) {
  // The standard specifies the output of std::mt19937 but not of the distributions, so none is
  // used.
  std::mt19937 random(spec.seed);
  const auto draw_bernoulli = [&](double p) { return static_cast<double>(random()) < p * 0x1p32; };
  const auto draw_pixel = [&]() -> uint8_t {
    return draw_bernoulli(spec.sparsity) ? 0 : 64 + random() % 192;
  };

  const size_t pixel_count = static_cast<size_t>(spec.rows) * spec.columns;
  std::vector<uint8_t> prototypes(spec.labels.size() * pixel_count);
  std::ranges::generate(prototypes, draw_pixel);
  const auto draw_images = [&](size_t images_per_class) {
    DatasetSplit images;
    images.example_count = images_per_class * spec.labels.size();
    for (size_t i = 0; i < images_per_class; ++i) {
      images.labels.insert(images.labels.end(), spec.labels.begin(), spec.labels.end());
      for (const uint8_t prototype_pixel : prototypes)
        images.pixels.push_back(draw_bernoulli(spec.noise) ? draw_pixel() : prototype_pixel);
    }
    return images;
  };

  Dataset data;
  data.name = "generated";
  data.row_count = spec.rows;
  data.column_count = spec.columns;
  data.train = draw_images(spec.train_per_class);
  data.test = draw_images(spec.test_per_class);
  data.classes = spec.labels;
  std::ranges::sort(data.classes);
  return data;
}

}  // namespace learnsim
