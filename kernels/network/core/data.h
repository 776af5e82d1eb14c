// The training and evaluation images, in the layout that the engines read.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace learnsim::network {

inline constexpr int kMaxPixelValue = 255;

// A subset of an array of images, sorted by class. Example i is the image order[i].
struct ExampleSet {
  std::span<const std::uint8_t> bytes;  // [image][pixel]
  std::vector<std::uint32_t> order;
  std::vector<std::uint32_t>
      class_starts;  // class k has the examples in [class_starts[k], class_starts[k + 1])
  std::span<const float> values = {};   // replaces `bytes` if InputConfig::real_valued
  std::span<const float> targets = {};  // [image][output], if TrainingConfig::regression

  int size() const { return static_cast<int>(order.size()); }
};

// Two consecutive pixels, of which at least one is nonzero.
struct PixelPair {
  std::uint32_t index;   // the first pixel's index, divided by 2
  std::uint32_t values;  // 16 bits per pixel, with the first pixel in the low bits
};

struct ImageTiles;

struct TrainingData {
  // `poll` is called during construction, and may throw to cancel it.
  TrainingData(
      int pixels_per_image, ExampleSet training_examples, ExampleSet evaluation_examples,
      const std::function<void()>& poll = [] {});

  int get_class_count() const { return static_cast<int>(training.class_starts.size()) - 1; }
  // The evaluation examples in the GPU's layout, which the first call builds. It is thread-safe.
  const ImageTiles& get_evaluation_tiles() const;

  int pixel_count;
  ExampleSet training;
  ExampleSet evaluation;

  // A sparse copy of the evaluation examples, split into strips of pixels whose weights fit in the
  // L1 cache. Strip s of example i has the pairs from pair_starts[s * evaluation.size() + i] up to
  // the next element of pair_starts. There are no pairs for real-valued data.
  static constexpr int kPixelsPerStrip = 112;
  std::vector<PixelPair> pairs;
  std::vector<std::int64_t> pair_starts;

 private:
  struct TileCache;
  std::shared_ptr<TileCache> tile_cache_;
};

}  // namespace learnsim::network
