// Evaluates a network on every evaluation image, on the CPU.
#if defined(LEARNSIM_NETWORK_CPU_EVALUATION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_NETWORK_CPU_EVALUATION_INL_H
#undef LEARNSIM_NETWORK_CPU_EVALUATION_INL_H
#else
#define LEARNSIM_NETWORK_CPU_EVALUATION_INL_H
#endif

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/network/core/activations.h"
#include "kernels/network/fused/cpu/input_layer-inl.h"
#include "kernels/network/fused/cpu/output_layer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

// The first layer uses weights quantized to 16-bit integers, with one scale per unit, so its sums
// are exact. One instruction then processes two pixels, and the weights need half the cache space.
class Evaluator {
 public:
  Evaluator(const network::Architecture& architecture, const network::InputConfig& inputs,
            const network::TrainingData& data, int padded_width)
      : architecture_(architecture),
        data_(data),
        input_per_byte_(1 / (static_cast<float>(inputs.divisor) * inputs.stddev)),
        zero_pixel_input_(inputs.get_zero_pixel_input()),
        padded_width_(padded_width),
        pair_count_(ceil_div(data.pixel_count, 2)),
        tile_size_(std::clamp(kTileElementCount / padded_width, 64, 256)),
        weights_(pair_count_ * padded_width),
        quantization_steps_(padded_width),
        biases_(padded_width),
        sums_(static_cast<std::size_t>(tile_size_) * padded_width),
        hidden_outputs_(padded_width) {}

  // `usage_counts` holds, for each hidden unit, the number of steps at which dropout kept it. The
  // network must not have diverged.
  network::Scores evaluate(const InputLayer& input_layer, OutputLayer output_layer,
                           const int* usage_counts, network::OutputScale scale,
                           const network::PollCallback& poll) {
    network::Scores scores = {std::vector<int>(architecture_.class_count), {0.0}};
    quantize_weights(input_layer);
    for (std::size_t index = 0; index < output_layer.weights.size(); ++index) {
      output_layer.weights[index] *= scale.get_factor(usage_counts[index % padded_width_]);
    }
    AlignedVector<float> logits = output_layer.make_logits(tile_size_);
    const std::ptrdiff_t stride = std::ssize(output_layer.biases);
    int label = 0;
    for (int first = 0; first < data_.evaluation.size(); first += tile_size_) {
      poll();
      const int example_count = std::min(tile_size_, data_.evaluation.size() - first);
      for_each_tile<kPanelVectors>(
          padded_width_ / kFloatLaneCount, [&](int vector, auto vector_count) HWY_ATTR {
            multiply_panel<vector_count>(vector * kFloatLaneCount, first, example_count);
          });
      network::Activations::visit(
          architecture_.activation, [&]<class Activation>(Activation) HWY_ATTR {
            for (int k = 0; k < example_count; ++k) {
              compute_activations<Activation>(&sums_[k * padded_width_]);
              output_layer.forward(hidden_outputs_.data(), &logits[k * stride]);
            }
          });
      network::Losses::visit(architecture_.loss, [&]<class Loss>(Loss) HWY_ATTR {
        for (int k = 0; k < example_count; ++k) {
          while (std::uint32_t(first + k) >= data_.evaluation.class_starts[label + 1]) ++label;
          const auto [target_logit, max_other_logit, terms] =
              output_layer.compute_loss_terms<Loss>(&logits[k * stride], label);
          scores.correct_counts[label] += target_logit > max_other_logit ? 1 : 0;
          scores.loss_sums[0] += network::compute_loss<Loss>(terms, target_logit, max_other_logit);
        }
      });
    }
    return scores;
  }

 private:
  // Target size of sums_, chosen so that it stays in the L2 cache.
  static constexpr int kTileElementCount = 1 << 15;

  void quantize_weights(const InputLayer& input_layer) {
    for_each_tile<kPanelVectors>(padded_width_ / kFloatLaneCount, [&](int first_vector,
                                                                      int vector_count) HWY_ATTR {
      quantize_panel(input_layer, first_vector * kFloatLaneCount, vector_count * kFloatLaneCount);
    });
  }

  HWY_NOINLINE void quantize_panel(const InputLayer& input_layer, std::ptrdiff_t first_unit,
                                   std::ptrdiff_t unit_count) {
    const int pixel_count = data_.pixel_count;
    for (std::ptrdiff_t unit = first_unit; unit < first_unit + unit_count;
         unit += kFloatLaneCount) {
      const auto rows = input_layer.get_weights(unit);
      auto max_abs_weight = splat(std::numeric_limits<float>::min() * (1 << 16));
      auto abs_weight_sum = splat(0.0F);
      for (int pixel = 0; pixel < pixel_count; ++pixel) {
        max_abs_weight = hn::Max(max_abs_weight, hn::Abs(load(rows[pixel])));
        abs_weight_sum += hn::Abs(load(rows[pixel]));
      }
      // Neither a 16-bit weight nor the 32-bit sum for an image of maximal bytes may overflow.
      const auto quantization_step =
          hn::Max(max_abs_weight * splat(1.0F / 32767), abs_weight_sum * splat(0x1p-23F * 1.01F));
      store(quantization_step * splat(input_per_byte_), &quantization_steps_[unit]);
      const auto inverse_step = splat(1.0F) / quantization_step;
      std::int32_t* pairs = &weights_[first_unit * pair_count_ + unit - first_unit];
      auto quantized_sum = splat(0);
      for (int pixel = 0; pixel < pixel_count; pixel += 2) {
        const auto even = hn::NearestInt(load(rows[pixel]) * inverse_step);
        const auto odd = pixel + 1 < pixel_count
                             ? hn::NearestInt(load(rows[pixel + 1]) * inverse_step)
                             : splat(0);
        store((even & splat(0xffff)) | hn::ShiftLeft<16>(odd), pairs + pixel / 2 * unit_count);
        quantized_sum += even + odd;
      }
      store(hn::MulAdd(hn::ConvertTo(Tag<float>(), quantized_sum),
                       quantization_step * splat(zero_pixel_input_), load(rows[pixel_count])),
            &biases_[unit]);
    }
  }

  // Accumulates in sums_ the weighted sums of the panel that starts at `unit`, for `example_count`
  // examples from index `first`.
  template <int kVectorCount>
  HWY_NOINLINE void multiply_panel(std::ptrdiff_t unit, int first, int example_count) {
    const std::int32_t* rows = &weights_[unit * pair_count_];
    const network::PixelPair* pairs = data_.pairs.data();
    const std::int64_t* starts = &data_.pair_starts[first];
    const std::ptrdiff_t width = padded_width_;
    for (int strip = 0; strip < data_.pixel_count;
         strip += network::TrainingData::kPixelsPerStrip) {
      std::int32_t* target = &sums_[unit];
      for (int k = 0; k < example_count; ++k, target += width) {
        const network::PixelPair* pair = pairs + starts[k];
        const network::PixelPair* const end = pairs + starts[k + 1];
        if (pair == end) continue;
        auto* const stored_sums = reinterpret_cast<Integers*>(target);
        Integers sums[kVectorCount];
        for (int v = 0; v < kVectorCount; ++v) sums[v] = stored_sums[v];
        for (; pair != end; ++pair) {
          const std::int32_t* row = rows + pair->index * (kVectorCount * kFloatLaneCount);
          const auto values = splat(static_cast<std::int32_t>(pair->values));
          for (int v = 0; v < kVectorCount; ++v)
            sums[v] += multiply_pairs(load(row + v * kFloatLaneCount), values);
        }
        for (int v = 0; v < kVectorCount; ++v) stored_sums[v] = sums[v];
      }
      starts += data_.evaluation.size();
    }
  }

  // Converts one example's `sums` to the units' outputs in hidden_outputs_, and resets `sums` to 0.
  template <class Activation>
  HWY_INLINE void compute_activations(std::int32_t* sums) {
    const float* quantization_steps = quantization_steps_.data();
    const float* biases = biases_.data();
    float* hidden_outputs = hidden_outputs_.data();
    for (std::ptrdiff_t index = 0, end = padded_width_; index < end; index += kFloatLaneCount) {
      const auto sum = hn::ConvertTo(Tag<float>(), load(sums + index));
      store_floats(Activation::template compute_output<Math>(
                       hn::MulAdd(sum, load(quantization_steps + index), load(biases + index)).raw),
                   hidden_outputs + index);
      store(splat(0), sums + index);
    }
  }

  const network::Architecture& architecture_;
  const network::TrainingData& data_;
  float input_per_byte_;
  float zero_pixel_input_;
  // The hidden unit count, padded to a multiple of the SIMD width.
  std::ptrdiff_t padded_width_;
  std::ptrdiff_t pair_count_;
  int tile_size_;  // examples per tile
  // The quantized weights, in panels (groups of units); each panel is [pixel pair][unit].
  AlignedVector<std::int32_t> weights_;
  // [unit]: the factor that converts an integer sum to a pre-activation.
  AlignedVector<float> quantization_steps_;
  AlignedVector<float> biases_;       // [unit]: the pre-activation for an image whose bytes are 0
  AlignedVector<std::int32_t> sums_;  // [example][unit]
  AlignedVector<float> hidden_outputs_;
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
