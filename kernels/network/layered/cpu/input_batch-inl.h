// Loads a batch's examples for the first layer on the CPU, padded and permuted.
#if defined(LEARNSIM_NETWORK_LAYERED_CPU_INPUT_BATCH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_NETWORK_LAYERED_CPU_INPUT_BATCH_INL_H
#undef LEARNSIM_NETWORK_LAYERED_CPU_INPUT_BATCH_INL_H
#else
#define LEARNSIM_NETWORK_LAYERED_CPU_INPUT_BATCH_INL_H
#endif

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "kernels/network/core/cpu_math-inl.h"
#include "kernels/network/layered/backend.h"
#include "kernels/simd/aligned.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

class InputBatch {
 public:
  InputBatch(const network::ArenaLayout& layout, const network::TrialArena& trial)
      : trial_(trial),
        image_stride_(round_up(layout.layers.front().fan_in, kBytesPerMask) | kBytesPerMask),
        images_(layout.max_row_count * image_stride_) {}

  // Copies byte images, for get_image().
  void load_bytes(const network::InputLoadParams& input_params, int row_count) {
    const network::InputConfig inputs = input_params.inputs;
    const std::ptrdiff_t pixel_count = std::ptrdiff_t{inputs.height} * inputs.width;
    const network::BatchExample* examples = trial_[input_params.examples];
    for (int row = 0; row < row_count; ++row) {
      const std::uint8_t* bytes =
          input_params.features.bytes + examples[row].image_index * pixel_count;
      const std::uint8_t* prefetch_address =
          input_params.features.bytes +
          examples[std::min(row + 4, row_count - 1)].image_index * pixel_count;
      for (std::ptrdiff_t index = 0; index < pixel_count; index += kCacheLineBytes)
        __builtin_prefetch(prefetch_address + index);
      const int* input_indices =
          trial_[input_params.pixel_to_input] + examples[row].task * pixel_count;
      std::uint8_t* image = &images_[row * image_stride_];
      if (input_params.permuted) {
        std::memset(image, 0, inputs.get_input_count());
        std::ptrdiff_t first = 0;
        for (; first + kBytesPerMask <= pixel_count; first += kBytesPerMask) {
          for (std::uint64_t remaining_bits = find_nonzero_bytes(bytes + first);
               remaining_bits != 0; remaining_bits &= remaining_bits - 1) {
            const std::ptrdiff_t index = first + __builtin_ctzll(remaining_bits);
            image[input_indices[index]] = bytes[index];
          }
        }
        for (std::ptrdiff_t index = first; index < pixel_count; ++index)
          image[input_indices[index]] = bytes[index];
      } else {
        const std::ptrdiff_t span_length = inputs.padding == 0 ? pixel_count : inputs.width;
        for (std::ptrdiff_t index = 0; index < pixel_count; index += span_length) {
          std::memcpy(image + input_indices[index], bytes + index, span_length);
        }
      }
    }
  }

  // Writes normalized real-valued features to Layer::inputs.
  void load_values(const network::InputLoadParams& input_params, int row_count) const {
    const network::PixelNormalization normalization = input_params.normalization;
    const std::ptrdiff_t count =
        std::ptrdiff_t{input_params.inputs.height} * input_params.inputs.width;
    for (int row = 0; row < row_count; ++row) {
      const network::BatchExample example = trial_[input_params.examples][row];
      const float* values = input_params.features.values + example.image_index * count;
      float* inputs = trial_.get_element(input_params.layer.inputs, row);
      if (input_params.inputs.padding == 0 && !input_params.permuted) {
        for (std::ptrdiff_t index = 0; index < count; ++index)
          inputs[index] = normalization.apply(values[index]);
        continue;
      }
      const int* indices = trial_[input_params.pixel_to_input] + example.task * count;
      std::fill_n(inputs, input_params.layer.fan_in, normalization.apply(0));
      for (std::ptrdiff_t index = 0; index < count; ++index)
        inputs[indices[index]] = normalization.apply(values[index]);
    }
  }

  const std::uint8_t* get_image(int row) const { return &images_[row * image_stride_]; }
  std::ptrdiff_t get_image_stride() const { return image_stride_; }

  // Returns the first layer's inputs whose bytes are nonzero in some example, in ascending order.
  std::span<const int> find_nonzero_inputs(const network::LayerGemm& gemm) {
    nonzero_inputs_.clear();
    for (int first = 0; first < gemm.layer.fan_in; first += kBytesPerMask) {
      std::uint64_t remaining_bits = 0;
      for (int row = 0; row < gemm.row_count; ++row)
        remaining_bits |= find_nonzero_bytes(get_image(row) + first);
      for (; remaining_bits != 0; remaining_bits &= remaining_bits - 1)
        nonzero_inputs_.push_back(first + __builtin_ctzll(remaining_bits));
    }
    return nonzero_inputs_;
  }

 private:
  static constexpr int kCacheLineBytes = 64;

  network::TrialArena trial_;
  std::ptrdiff_t image_stride_;
  AlignedVector<std::uint8_t> images_;
  std::vector<int> nonzero_inputs_;
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
