// The first layer's sparse matrix products on the CPU, which account for most of the training time.
// fused/architecture.h defines the symbols: weights W, and for step t the inputs x_t and the scaled
// deltas c_t.
#if defined(LEARNSIM_NETWORK_CPU_BLOCK_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_NETWORK_CPU_BLOCK_PRODUCTS_INL_H
#undef LEARNSIM_NETWORK_CPU_BLOCK_PRODUCTS_INL_H
#else
#define LEARNSIM_NETWORK_CPU_BLOCK_PRODUCTS_INL_H
#endif

#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "kernels/network/core/cpu_math-inl.h"
#include "kernels/network/core/data.h"
#include "kernels/network/fused/cpu/image_block-inl.h"
#include "kernels/simd/aligned.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

// 14 accumulators, one factor and one product fill the 16 registers of AVX2.
inline constexpr int kPanelVectors = 14;

// Adds factor × row to `sums` for each add(row, factor) call that for_each_term(add) makes.
template <int kVectorCount, class ForEachTerm>
HWY_INLINE void add_terms(Vec<float> (&sums)[kVectorCount], const ForEachTerm& for_each_term) {
  for_each_term([&](const float* row, float factor) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
    for (int v = 0; v < kVectorCount; ++v) {
      sums[v] = hn::MulAdd(load(row + v * kFloatLaneCount), splat(factor), sums[v]);
    }
  });
}

// The same as add_terms(), for sums that are stored at `target`.
template <int kVectorCount, class ForEachTerm>
HWY_INLINE void add_terms_to_row(float* target, const ForEachTerm& for_each_term) {
  Vec<float> sums[kVectorCount];
  for (int v = 0; v < kVectorCount; ++v) sums[v] = load(target + v * kFloatLaneCount);
  add_terms(sums, for_each_term);
  for (int v = 0; v < kVectorCount; ++v) store(sums[v], target + v * kFloatLaneCount);
}

// The row update of BlockProducts::update_and_multiply() that only adds Σ c_s x_s.
struct AdditiveRowUpdate {
  static constexpr int kStateCount = 1;

  // Returns a bit for each row of the chunk for which to call update_row(). `term_mask` has a bit
  // for each row whose sum has terms.
  static HWY_INLINE std::uint64_t select_rows(std::ptrdiff_t /*chunk*/, std::uint64_t term_mask) {
    return term_mask;
  }
  template <int kVectorCount, class ForEachTerm>
  static HWY_INLINE void update_row(std::ptrdiff_t /*pixel*/, float* row,
                                    const ForEachTerm& for_each_term) {
    add_terms_to_row<kVectorCount>(row, for_each_term);
  }
};

// Steps are processed in blocks, as architecture.h describes, because W does not fit in the L1
// cache. The forward product and the weight update both skip zero pixels, and load each row of W
// once per block.
//
// A row has `state_count` consecutive SIMD vectors for each vector of units: the weights, and with
// momentum also their momenta. W is stored in panels of as many columns as fit in the registers;
// each panel is [pixel][column]. The last row holds the biases, and is treated as an extra pixel.
class BlockProducts {
 public:
  // The rows of W for one SIMD vector of units.
  template <class Float>
  struct ColumnView {
    Float* data;
    std::ptrdiff_t stride;

    HWY_INLINE Float* operator[](std::ptrdiff_t row) const { return data + row * stride; }
  };

  // An input is its byte divided by `divisor`, and the extra pixel's byte is `bias_byte`. If
  // `has_residuals`, a second array of the same shape follows W.
  BlockProducts(int pixel_count, int padded_width, int state_count, float divisor, int bias_byte,
                bool has_residuals)
      : pixel_count_(pixel_count),
        gram_scale_(1 / divisor / divisor),
        unit_vector_count_(padded_width / kFloatLaneCount),
        stride_(state_count * padded_width + kRowPadding),
        weights_(std::size_t{has_residuals ? 2U : 1U} * (pixel_count + 1) * state_count *
                 padded_width),
        residual_offset_(has_residuals ? std::ssize(weights_) / 2 : 0),
        current_block_{ImageBlock(pixel_count, bias_byte),
                       AlignedVector<float>(kStepsPerBlock * stride_)},
        previous_block_(current_block_),
        gram_matrix_(current_block_.images) {
    for (int byte = 0; byte <= network::kMaxPixelValue; ++byte)
      byte_to_input_[byte] = static_cast<float>(byte) / divisor;
    // All the states of a unit are in the same panel.
    const std::ptrdiff_t floats_per_unit_vector = state_count * kFloatLaneCount;
    int remaining_panel_count = ceil_div(unit_vector_count_, kPanelVectors / state_count);
    for (int first = 0; first < unit_vector_count_;) {
      const int count = ceil_div(unit_vector_count_ - first, remaining_panel_count--);
      panels_.push_back({first, count});
      for (int v = 0; v < count; ++v) {
        columns_.push_back({get_panel_offset(state_count * first) + v * floats_per_unit_vector,
                            count * floats_per_unit_vector});
      }
      first += count;
    }
  }

  // `unit` is a multiple of the SIMD width.
  ColumnView<float> get_column(std::ptrdiff_t unit) {
    const auto [offset, stride] = columns_[unit / kFloatLaneCount];
    return {&weights_[offset], stride};
  }
  ColumnView<const float> get_column(std::ptrdiff_t unit) const {
    const auto [offset, stride] = columns_[unit / kFloatLaneCount];
    return {&weights_[offset], stride};
  }
  // The offset in floats from an element of W to its Kahan residual, or 0 if there is none.
  std::ptrdiff_t get_residual_offset() const { return residual_offset_; }

  // Starts a block with the first `step_count` entries of `images`. The sums of the block that ends
  // must hold its c_t.
  HWY_NOINLINE void load_block(const std::uint8_t* const* images, int step_count) {
    std::swap(current_block_, previous_block_);
    step_count_ = step_count;
    current_block_.images.load_images(images, step_count);
    if (step_count > 0) gram_matrix_.compute(current_block_.images);
    std::fill_n(current_block_.sums.begin(), step_count * stride_, 0);
  }

  // Applies the previous block's weight changes and computes W x_t for the current block, in one
  // pass over W. It also prefetches one entry of `next_images` per step of the current block.
  template <class RowUpdate>
  HWY_NOINLINE void update_and_multiply(const RowUpdate& row_update,
                                        const std::uint8_t* const* next_images) {
    constexpr int kStateCount = RowUpdate::kStateCount;
    const auto process_panel = [&](int first_unit_vector, auto unit_vector_count) HWY_ATTR {
      constexpr int kVectorCount = kStateCount * unit_vector_count;
      const int first_vector = kStateCount * first_unit_vector;
      for (std::ptrdiff_t chunk = 0; chunk < std::ssize(get_images().get_chunks()); ++chunk) {
        apply_weight_changes<kVectorCount>(first_vector, chunk, row_update);
        accumulate_products<kVectorCount>(first_vector, chunk, step_count_, next_images);
      }
    };
    for (const auto [first, count] : panels_)
      for_each_tile<kPanelVectors / kStateCount>(first, count, /*tile_count=*/1, process_panel);
  }

  // Adds `relative_change` times each element of W to it.
  HWY_NOINLINE void scale_weights(float relative_change) {
    for (float& weight : weights_) weight += relative_change * weight;
  }

  // After a flush both blocks are empty, so only W persists.
  void transfer_state(StateArchive& archive) {
    auto& [pixel_count, gram_scale, byte_to_input, unit_vector_count, stride, weights,
           residual_offset, panels, columns, step_count, current_block, previous_block,
           gram_matrix] = *this;
    archive.transfer(weights);
  }

  int get_step_count() const { return step_count_; }
  // Returns the sums of step t, which hold W x_t until the caller overwrites them.
  float* get_sums(int t) { return &current_block_.sums[t * stride_]; }
  const float* get_sums(int t) const { return &current_block_.sums[t * stride_]; }
  std::ptrdiff_t get_sum_stride() const { return stride_; }

  const ImageBlock& get_images() const { return current_block_.images; }
  const ImageBlock& get_previous_images() const { return previous_block_.images; }
  float to_input(std::uint8_t byte) const { return byte_to_input_[byte]; }
  float get_max_input() const { return byte_to_input_.back(); }

  // Returns the sum of the elements of x_t.
  float sum_inputs(int t) const { return gram_matrix_.sum_pixels(t) * byte_to_input_[1]; }

  // Adds Σ_{s<t} factors[s] (x_s·x_t) × (row s) to row t of `rows`, which is [step][unit] with the
  // stride get_sum_stride().
  HWY_NOINLINE void add_gram_terms(int t, const float* factors, float* rows) const {
    float gram_row[kStepsPerBlock];
    const float* const products = gram_matrix_.get_row(t);
    for (int s = 0; s < kStepsPerBlock; ++s) gram_row[s] = products[s] * gram_scale_ * factors[s];
    for_each_tile<kPanelVectors>(
        unit_vector_count_, [&](int first, auto count) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
          float* tile = rows + first * kFloatLaneCount;
          add_terms_to_row<count>(tile + t * stride_,
                                  [&](const auto& add) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
                                    for (int s = 0; s < t; ++s)
                                      add(tile + s * stride_, gram_row[s]);
                                  });
        });
  }

 private:
  static constexpr int kRowPadding = 16;  // one cache line of floats

  struct Block {
    ImageBlock images;
    AlignedVector<float> sums;  // [t][column]: W x_t, and finally c_t
  };

  struct Panel {
    int first_unit_vector;
    int unit_vector_count;
  };

  struct ColumnLayout {
    std::ptrdiff_t offset;
    std::ptrdiff_t stride;
  };

  std::ptrdiff_t get_panel_offset(int first_vector) const {
    return first_vector * kFloatLaneCount * (pixel_count_ + 1);
  }

  // This function and the next each process one pixel chunk of one panel.
  template <int kVectorCount>
  HWY_NOINLINE void accumulate_products(int first_vector, std::ptrdiff_t chunk_index,
                                        int step_count, const std::uint8_t* const* next_images) {
    constexpr std::ptrdiff_t kRowLength = kVectorCount * kFloatLaneCount;
    const std::ptrdiff_t stride = stride_;
    const std::ptrdiff_t first_pixel = chunk_index * kPixelsPerChunk;
    const std::ptrdiff_t last_pixel =
        std::min<std::ptrdiff_t>(first_pixel + kPixelsPerChunk, pixel_count_) - 1;
    const float* rows = &weights_[get_panel_offset(first_vector) + first_pixel * kRowLength];
    const ImageBlock::Chunk& chunk = get_images().get_chunks()[chunk_index];
    float* sums = &current_block_.sums[first_vector * kFloatLaneCount];
    for (int t = 0; t < step_count; ++t, sums += stride) {
      if (first_vector == 0) {
        // An image need not be aligned, so a chunk may span two cache lines.
        if (chunk_index == 0) __builtin_prefetch(next_images[t], 0, 2);
        __builtin_prefetch(next_images[t] + last_pixel, 0, 2);
      }
      if (chunk.pixel_masks[t] == 0) continue;
      add_terms_to_row<kVectorCount>(sums, [&](const auto& add) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
        for (std::uint64_t remaining_bits = chunk.pixel_masks[t]; remaining_bits != 0;
             remaining_bits &= remaining_bits - 1) {
          const std::size_t pixel = __builtin_ctzll(remaining_bits);
          add(rows + pixel * kRowLength, to_input(chunk.bytes[t][pixel]));
        }
      });
    }
  }

  template <int kVectorCount, class RowUpdate>
  HWY_NOINLINE void apply_weight_changes(int first_vector, std::ptrdiff_t chunk_index,
                                         const RowUpdate row_update) {
    constexpr std::ptrdiff_t kRowLength = kVectorCount * kFloatLaneCount;
    const std::ptrdiff_t stride = stride_;
    const std::ptrdiff_t first_pixel = chunk_index * kPixelsPerChunk;
    const float* changes = &previous_block_.sums[first_vector * kFloatLaneCount];
    const ImageBlock::Chunk& chunk = get_previous_images().get_chunks()[chunk_index];
    float* rows = &weights_[get_panel_offset(first_vector) + first_pixel * kRowLength];
    for (std::uint64_t remaining_rows =
             row_update.select_rows(chunk_index, chunk.any_step_pixel_mask);
         remaining_rows != 0; remaining_rows &= remaining_rows - 1) {
      const std::size_t pixel = __builtin_ctzll(remaining_rows);
      row_update.template update_row<kVectorCount>(
          first_pixel + pixel, rows + pixel * kRowLength,
          [&](const auto& add) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
            for (std::uint64_t remaining_bits = chunk.step_masks[pixel]; remaining_bits != 0;
                 remaining_bits &= remaining_bits - 1) {
              const std::size_t t = __builtin_ctzll(remaining_bits);
              add(changes + t * stride, to_input(chunk.bytes[t][pixel]));
            }
          });
    }
  }

  int pixel_count_;
  float gram_scale_;  // converts a dot product of bytes to x_s·x_t
  std::array<float, network::kMaxPixelValue + 1> byte_to_input_ = {};
  int unit_vector_count_;
  // Row stride of Block::sums. The extra cache line maps the rows to different cache sets.
  std::ptrdiff_t stride_;
  AlignedVector<float> weights_;
  std::ptrdiff_t residual_offset_;
  std::vector<Panel> panels_;
  std::vector<ColumnLayout> columns_;  // [vector of units]
  int step_count_ = 0;                 // of the current block
  Block current_block_;
  Block previous_block_;
  GramMatrix gram_matrix_;  // of the current block
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
