// The evaluation images as operands of tensor cores, without the pixels that are 0 in a whole tile.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/common/macros.h"
#include "kernels/network/core/data.h"

namespace learnsim::network {

// Consecutive images of one class, which one thread block evaluates. Each warp takes a group of
// them. The pixels that are nonzero in any of the images are listed in chunks.
struct ImageTile {
  static constexpr int kGroupSize = 32;
  static constexpr int kMaxGroupCount = 8;
  static constexpr int kMaxSize = kGroupSize * kMaxGroupCount;
  static constexpr int kChunkSize = 32;

  int label;
  int image_count;
  int chunk_count;           // at least 1
  std::int64_t first_pixel;  // an index into ImageTiles::pixel_indices
  std::int64_t first_byte;   // an index into ImageTiles::bytes

  LEARNSIM_INLINE int get_group_count() const { return ceil_div(image_count, kGroupSize); }
};

struct ImageTiles {
  ImageTiles(const ExampleSet& examples, int pixel_count);

  std::vector<ImageTile> tiles;  // sorted by class
  // [tile][chunk][32]. The last chunk of a tile is padded with index 0, whose bytes are 0.
  std::vector<int> pixel_indices;
  // [tile][group][16 listed pixels][lane][16]: the lane's A fragments (cuda/tensor_cores.cuh) for
  // the group's first and second 16 images, with a byte in place of each half.
  std::vector<std::uint8_t> bytes;
};

// Returns an upper bound on the size of ImageTiles::pixel_indices and ImageTiles::bytes together.
std::size_t estimate_image_tile_bytes(const ExampleSet& examples, int pixel_count);

}  // namespace learnsim::network
