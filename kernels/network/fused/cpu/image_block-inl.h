// The images of one block of consecutive steps, with the indices of their nonzero pixels and their
// Gram matrix. Everything here is exact integer arithmetic.
#if defined(LEARNSIM_NETWORK_CPU_IMAGE_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_NETWORK_CPU_IMAGE_BLOCK_INL_H
#undef LEARNSIM_NETWORK_CPU_IMAGE_BLOCK_INL_H
#else
#define LEARNSIM_NETWORK_CPU_IMAGE_BLOCK_INL_H
#endif

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "kernels/network/core/cpu_math-inl.h"
#include "kernels/network/layered/cpu/blocked_layer.h"
#include "kernels/simd/aligned.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

inline constexpr int kStepsPerBlock = network::BlockedLayer::kStepsPerBlock;
// A chunk is this many consecutive pixels. Their weights for one panel fit in the L1 cache.
inline constexpr int kPixelsPerChunk = kBytesPerMask;

// Each image has one extra pixel, for the bias.
class ImageBlock {
 public:
  struct alignas(64) Chunk {
    std::uint8_t bytes[kStepsPerBlock][kPixelsPerChunk];
    std::uint16_t step_masks[kPixelsPerChunk];  // bit t is set if the pixel is nonzero at step t
    std::uint64_t pixel_masks[kStepsPerBlock];  // bit i is set if pixel i is nonzero at that step
    std::uint64_t any_step_pixel_mask;          // the union of pixel_masks
  };

  ImageBlock(int pixel_count, int bias_byte)
      : pixel_count_(pixel_count),
        bias_byte_(static_cast<std::uint8_t>(bias_byte)),
        chunks_(ceil_div(pixel_count + 1, kPixelsPerChunk)) {}

  std::span<const Chunk> get_chunks() const { return chunks_; }

  // The steps from `step_count` on have no nonzero pixel.
  HWY_NOINLINE void load_images(const std::uint8_t* const* images, int step_count) {
    for (std::ptrdiff_t first = 0; Chunk& chunk : chunks_) {
      const std::ptrdiff_t remaining_count = pixel_count_ - first;
      if (step_count < kStepsPerBlock) std::memset(chunk.bytes, 0, sizeof(chunk.bytes));
      for (int t = 0; t < step_count; ++t) {
        if (remaining_count >= kPixelsPerChunk) {
          std::memcpy(chunk.bytes[t], images[t] + first, kPixelsPerChunk);
        } else {
          std::memcpy(chunk.bytes[t], images[t] + first, remaining_count);
          chunk.bytes[t][remaining_count] = bias_byte_;
        }
      }
      compute_masks(chunk);
      first += kPixelsPerChunk;
    }
  }

 private:
  static HWY_INLINE void compute_masks(Chunk& chunk) {
    constexpr int kStepsPerByte = 8;
    constexpr int kByteLaneCount = kLanes<std::uint8_t>;
    static_assert(kStepsPerBlock == 2 * kStepsPerByte);
    const Tag<std::uint8_t> tag;
    // The low and the high bytes of the complement of step_masks.
    HWY_ALIGN std::uint8_t zero_steps[2][kPixelsPerChunk];
    std::uint64_t any_step_pixel_mask = 0;
    for (int half = 0; half < 2; ++half) {
      Vec<std::uint8_t> zero_bits[kPixelsPerChunk / kByteLaneCount];
      for (auto& bits : zero_bits) bits = hn::Zero(tag);
      for (int t = (half + 1) * kStepsPerByte - 1; t >= half * kStepsPerByte; --t) {
        std::uint64_t zero_pixels = 0;
        for (int pixel = 0; auto& bits : zero_bits) {
          const auto is_zero = load(&chunk.bytes[t][pixel]) == hn::Zero(tag);
          bits = bits + bits - hn::VecFromMask(tag, is_zero);
          zero_pixels |= to_mask_bits(tag, is_zero) << pixel;
          pixel += kByteLaneCount;
        }
        chunk.pixel_masks[t] = ~zero_pixels;
        any_step_pixel_mask |= ~zero_pixels;
      }
      for (std::ptrdiff_t v = 0; const auto& bits : zero_bits)
        store(bits, &zero_steps[half][kByteLaneCount * v++]);
    }
    for (int pixel = 0; pixel < kPixelsPerChunk; ++pixel) {
      chunk.step_masks[pixel] = static_cast<std::uint16_t>(
          ~(zero_steps[0][pixel] | zero_steps[1][pixel] << kStepsPerByte));
    }
    chunk.any_step_pixel_mask = any_step_pixel_mask;
  }

  int pixel_count_;
  std::uint8_t bias_byte_;
  AlignedVector<Chunk> chunks_;
};

// The dot products of a block's images with one another, and each image's sum of pixels.
class GramMatrix {
 public:
  explicit GramMatrix(const ImageBlock& block)
      : groups_(block.get_chunks().size() * kPixelsPerChunk / kPixelsPerGroup) {}

  HWY_NOINLINE void compute(const ImageBlock& block) {
    widen_nonzero_groups(block);
    // Rows 1 to 15 and columns 0 to 14 hold the pairs s < t.
    static_assert((kStepsPerBlock - 1) % kTileSize == 0);
    for (int t = 1; t < kStepsPerBlock; t += kTileSize) {
      for (int s = 0; s < t; s += kTileSize) compute_tile(t, s);
    }
  }

  // Returns the dot products of image t with the images s < t.
  const float* get_row(int t) const { return products_[t]; }

  float sum_pixels(int t) const {
    Integers sums = {};
    for (const Group& group : std::span(groups_).first(group_count_))
      sums += multiply_pairs(group.load_pairs(t), splat(0x10001));
    return to_float_total(sums);
  }

 private:
  static constexpr int kPixelsPerGroup = 2 * kFloatLaneCount;
  static constexpr int kTileSize = 3;

  // One SIMD vector of consecutive pixels from each image.
  struct Group {
    std::int16_t pixels[kStepsPerBlock][kPixelsPerGroup];

    HWY_INLINE Vec<std::int32_t> load_pairs(int t) const {
      return load(reinterpret_cast<const std::int32_t*>(pixels[t]));
    }
  };

  static HWY_INLINE float to_float_total(Integers sums) {
    return static_cast<float>(
        sum_lanes(Vec<std::uint32_t>{reinterpret_cast<Native<std::uint32_t>>(sums)}));
  }

  HWY_INLINE void widen_nonzero_groups(const ImageBlock& block) {
    constexpr std::uint64_t kGroupMask = (std::uint64_t{1} << kPixelsPerGroup) - 1;
    constexpr int kWideLaneCount = kLanes<std::int16_t>;
    const hn::Rebind<std::uint8_t, Tag<std::int16_t>> byte_tag;
    Group* group = groups_.data();
    for (const ImageBlock::Chunk& chunk : block.get_chunks()) {
      for (int first = 0; first < kPixelsPerChunk; first += kPixelsPerGroup) {
        if ((chunk.any_step_pixel_mask >> first & kGroupMask) == 0) continue;
        for (int t = 0; t < kStepsPerBlock; ++t) {
          for (int pixel = 0; pixel < kPixelsPerGroup; pixel += kWideLaneCount) {
            store(hn::PromoteTo(Tag<std::int16_t>(),
                                hn::Load(byte_tag, &chunk.bytes[t][first + pixel])),
                  &group->pixels[t][pixel]);
          }
        }
        ++group;
      }
    }
    group_count_ = group - groups_.data();
  }

  HWY_NOINLINE void compute_tile(int first_t, int first_s) {
    Integers sums[kTileSize][kTileSize] = {};
    for (const Group& group : std::span(groups_).first(group_count_)) {
      for (int t = 0; t < kTileSize; ++t) {
        for (int s = 0; s < kTileSize; ++s)
          sums[t][s] +=
              multiply_pairs(group.load_pairs(first_t + t), group.load_pairs(first_s + s));
      }
    }
    for (int t = 0; t < kTileSize; ++t) {
      for (int s = 0; s < kTileSize; ++s)
        products_[first_t + t][first_s + s] = to_float_total(sums[t][s]);
    }
  }

  AlignedVector<Group> groups_;  // the first group_count_ are those with a nonzero pixel
  std::size_t group_count_ = 0;
  float products_[kStepsPerBlock][kStepsPerBlock] = {};
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
