#include "kernels/network/core/image_tiles.h"

#include <algorithm>
#include <functional>
#include <span>

namespace learnsim::network {
namespace {

// The index of an element within the bytes of one group.
std::size_t get_fragment_index(std::size_t image, std::size_t pixel) {
  const std::size_t lane = image % 8 * 4 + pixel % 8 / 2;
  const std::size_t fragment_register = image / 16 * 4 + pixel % 16 / 8 * 2 + image % 16 / 8;
  return (pixel / 16 * 32 + lane) * 16 + fragment_register * 2 + pixel % 2;
}

void append_tile(ImageTiles& result, const ExampleSet& examples, std::size_t pixel_count, int label,
                 std::span<const std::uint32_t> images) {
  const auto get_image = [&](std::size_t image) {
    return examples.bytes.subspan(image * pixel_count, pixel_count);
  };
  std::vector<std::uint8_t> bit_union(pixel_count);
  for (const std::uint32_t image : images)
    std::ranges::transform(get_image(image), bit_union, bit_union.begin(), std::bit_or());
  std::vector<int> pixels;
  for (std::size_t pixel = 0; pixel < pixel_count; ++pixel) {
    if (bit_union[pixel] != 0) pixels.push_back(static_cast<int>(pixel));
  }

  const ImageTile tile = {
      label, static_cast<int>(images.size()),
      std::max(1, ceil_div(static_cast<int>(pixels.size()), ImageTile::kChunkSize)),
      std::ssize(result.pixel_indices), std::ssize(result.bytes)};
  const std::size_t listed_count = std::size_t{ImageTile::kChunkSize} * tile.chunk_count;
  const std::size_t group_bytes = listed_count * ImageTile::kGroupSize;
  result.tiles.push_back(tile);
  result.pixel_indices.insert(result.pixel_indices.end(), pixels.begin(), pixels.end());
  result.pixel_indices.resize(tile.first_pixel + listed_count);
  result.bytes.resize(tile.first_byte + group_bytes * tile.get_group_count());
  for (std::size_t row = 0; row < images.size(); ++row) {
    const auto image = get_image(images[row]);
    std::uint8_t* group =
        &result.bytes[tile.first_byte + row / ImageTile::kGroupSize * group_bytes];
    for (std::size_t k = 0; k < pixels.size(); ++k)
      group[get_fragment_index(row % ImageTile::kGroupSize, k)] = image[pixels[k]];
  }
}

}  // namespace

ImageTiles::ImageTiles(const ExampleSet& examples, int pixel_count) {
  for (int label = 0; label + 1 < std::ssize(examples.class_starts); ++label) {
    const std::uint32_t end = examples.class_starts[label + 1];
    for (std::uint32_t first = examples.class_starts[label]; first < end;) {
      // The tiles of a class have about the same number of groups.
      const std::uint32_t remaining_count = end - first;
      const std::uint32_t share =
          ceil_div(remaining_count, ceil_div<std::uint32_t>(remaining_count, ImageTile::kMaxSize));
      const std::uint32_t count =
          std::min(remaining_count, round_up<std::uint32_t>(share, ImageTile::kGroupSize));
      append_tile(*this, examples, pixel_count, label,
                  std::span(examples.order).subspan(first, count));
      first += count;
    }
  }
}

std::size_t estimate_image_tile_bytes(const ExampleSet& examples, int pixel_count) {
  const std::size_t group_count =
      examples.order.size() / ImageTile::kGroupSize + examples.class_starts.size();
  return group_count * (ImageTile::kGroupSize + sizeof(int)) *
         round_up(pixel_count, ImageTile::kChunkSize);
}

}  // namespace learnsim::network
