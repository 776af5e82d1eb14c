#include <algorithm>
#include <array>
#include <mutex>
#include <optional>
#include <utility>

#include "kernels/network/core/data.h"
#include "kernels/network/core/image_tiles.h"

namespace learnsim::network {

struct TrainingData::TileCache {
  std::once_flag is_built;
  std::optional<ImageTiles> tiles;
};

TrainingData::TrainingData(int pixels_per_image, ExampleSet training_examples,
                           ExampleSet evaluation_examples, const std::function<void()>& poll)
    : pixel_count(pixels_per_image),
      training(std::move(training_examples)),
      evaluation(std::move(evaluation_examples)),
      pair_starts{0},
      tile_cache_(std::make_shared<TileCache>()) {
  if (evaluation.bytes.empty()) return;
  constexpr std::size_t kPollInterval = 1 << 14;
  std::array<PixelPair, kPixelsPerStrip / 2> nonzero_pairs = {};
  for (int strip = 0; strip < pixel_count; strip += kPixelsPerStrip) {
    const std::uint32_t strip_end = std::min(strip + kPixelsPerStrip, pixel_count);
    for (const std::size_t image : evaluation.order) {
      const auto bytes = evaluation.bytes.subspan(image * pixel_count, pixel_count);
      PixelPair* end = nonzero_pairs.data();
      for (std::uint32_t pixel = strip; pixel < strip_end; pixel += 2) {
        const std::uint32_t second = pixel + 1 < strip_end ? bytes[pixel + 1] : 0;
        *end = {pixel / 2, bytes[pixel] | second << 16};
        end += end->values != 0 ? 1 : 0;
      }
      pairs.insert(pairs.end(), nonzero_pairs.data(), end);
      pair_starts.push_back(std::ssize(pairs));
      if (pair_starts.size() % kPollInterval == 0) poll();
    }
  }
}

const ImageTiles& TrainingData::get_evaluation_tiles() const {
  std::call_once(tile_cache_->is_built,
                 [&] { tile_cache_->tiles.emplace(evaluation, pixel_count); });
  return *tile_cache_->tiles;
}

}  // namespace learnsim::network
