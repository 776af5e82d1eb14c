// The output layer and the loss on the CPU.
#if defined(LEARNSIM_NETWORK_CPU_OUTPUT_LAYER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_NETWORK_CPU_OUTPUT_LAYER_INL_H
#undef LEARNSIM_NETWORK_CPU_OUTPUT_LAYER_INL_H
#else
#define LEARNSIM_NETWORK_CPU_OUTPUT_LAYER_INL_H
#endif

#include <algorithm>
#include <limits>

#include "kernels/network/core/cpu_math-inl.h"
#include "kernels/network/core/losses.h"
#include "kernels/network/fused/architecture.h"
#include "kernels/network/fused/cpu/sgd-inl.h"
#include "kernels/simd/aligned.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

class OutputLayer {
 public:
  // The values from which one example's loss is computed.
  struct LossInputs {
    float target_logit;
    float max_other_logit;
    network::LossTerms terms;
  };

  OutputLayer(int class_count, int padded_width, bool has_momentum)
      : weights(static_cast<std::size_t>(class_count) * padded_width),
        biases(round_up<std::ptrdiff_t>(class_count, kFloatLaneCount)),
        weight_momenta(has_momentum ? weights.size() : 0),
        bias_momenta(biases.size()),
        class_count_(class_count),
        padded_width_(padded_width),
        terms_(biases.size()),
        deltas_(biases.size()) {}

  // Allocates logits for `example_count` examples, with a stride of biases.size().
  AlignedVector<float> make_logits(int example_count) const {
    return AlignedVector<float>(example_count * biases.size(), network::kPaddingLogit);
  }

  HWY_NOINLINE void forward(const float* hidden_outputs, float* logits) const {
    const std::ptrdiff_t width = padded_width_;
    for_each_tile<kClassesPerTile>(class_count_, [&](int first,
                                                     auto count) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
      Vec<float> sums[count];
      for (auto& sum : sums) sum = splat(0.0F);
      const float* rows = &weights[first * width];
      for (std::ptrdiff_t unit = 0; unit < width; unit += kFloatLaneCount) {
        for (int k = 0; k < count; ++k) {
          sums[k] = hn::MulAdd(load(rows + k * width + unit), load(hidden_outputs + unit), sums[k]);
        }
      }
      for (int k = 0; k < count; ++k) logits[first + k] = sum_lanes(sums[k]) + biases[first + k];
    });
  }

  // Also stores each class's loss term in terms_.
  template <class Loss>
  HWY_INLINE LossInputs compute_loss_terms(const float* logits, int label) {
    auto other_logit_maxima = splat(network::kPaddingLogit);
    for (std::ptrdiff_t k = 0; k < class_count_; k += kFloatLaneCount) {
      other_logit_maxima =
          hn::Max(other_logit_maxima,
                  hn::IfThenElse(is_label(k, label), other_logit_maxima, load(logits + k)));
    }
    LossInputs result = {
        logits[label], hn::GetLane(hn::MaxOfLanes(Tag<float>(), other_logit_maxima)), {}};
    const float max_logit = std::max(result.target_logit, result.max_other_logit);
    auto other_term_sums = splat(0.0F);
    auto square_sums = splat(0.0F);
    for (std::ptrdiff_t k = 0; k < class_count_; k += kFloatLaneCount) {
      const Vec<float> term{Loss::template compute_term<Math>(load_floats(logits + k),
                                                              make_one_hot(k, label), max_logit)};
      store(term, &terms_[k]);
      other_term_sums += hn::IfThenZeroElse(is_label(k, label), term);
      square_sums = hn::MulAdd(term, term, square_sums);
    }
    result.terms = {terms_[label], sum_lanes(other_term_sums), sum_lanes(square_sums)};
    return result;
  }

  // Computes the deltas (∂loss/∂logit) that backward() uses.
  template <class Loss>
  HWY_INLINE network::TrainingSignal compute_deltas(const float* logits, int label) {
    const network::LossTerms terms = compute_loss_terms<Loss>(logits, label).terms;
    auto magnitude_sums = splat(0.0F);
    auto square_sums = splat(0.0F);
    for (std::ptrdiff_t k = 0; k < class_count_; k += kFloatLaneCount) {
      const Floats error =
          Loss::compute_error(load_floats(&terms_[k]), make_one_hot(k, label), terms);
      const Vec<float> delta{Loss::compute_delta(error, load_floats(&terms_[k]))};
      const Vec<float> scaled{error * network::kErrorScale};
      store(delta, &deltas_[k]);
      magnitude_sums += hn::Abs(delta);
      square_sums = hn::MulAdd(scaled, scaled, square_sums);
    }
    return network::compute_training_signal(sum_lanes(magnitude_sums), sum_lanes(square_sums));
  }

  // Stores −rate × ∂loss/∂hidden_outputs in `scaled_gradients`, and then updates the weights and
  // biases by vanilla SGD.
  HWY_NOINLINE void backward(const float* hidden_outputs, float rate, float* scaled_gradients) {
    for (std::ptrdiff_t k = 0; k < class_count_; k += kFloatLaneCount) {
      const Floats scaled_delta = -rate * load_floats(&deltas_[k]);
      store_floats(scaled_delta, &deltas_[k]);
      store_floats(load_floats(&biases[k]) + scaled_delta, &biases[k]);
    }
    const std::ptrdiff_t width = padded_width_;
    for_each_tile<kClassesPerTile>(
        class_count_, [&](int first, auto count) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
          Vec<float> scaled_deltas[count];
          for (int k = 0; k < count; ++k) scaled_deltas[k] = splat(deltas_[first + k]);
          float* rows = &weights[first * width];
          for (std::ptrdiff_t unit = 0; unit < width; unit += kFloatLaneCount) {
            const auto output = load(hidden_outputs + unit);
            auto sum = first == 0 ? splat(0.0F) : load(scaled_gradients + unit);
            for (int k = 0; k < count; ++k) {
              const auto weight = load(rows + k * width + unit);
              sum = hn::MulAdd(weight, scaled_deltas[k], sum);
              store(hn::MulAdd(output, scaled_deltas[k], weight), rows + k * width + unit);
            }
            store(sum, scaled_gradients + unit);
          }
        });
  }

  // Stores ∂loss/∂hidden_outputs in `gradients`, and then updates the weights and biases by `step`.
  HWY_NOINLINE void backward(const float* hidden_outputs, const SgdStep step, float* gradients) {
    for (std::ptrdiff_t k = 0; k < class_count_; k += kFloatLaneCount)
      step.update(load_floats(&deltas_[k]), &biases[k], &bias_momenta[k]);
    const std::ptrdiff_t width = padded_width_;
    const float* const deltas = deltas_.data();
    float* const rows = weights.data();
    // Without momentum, the optimizer does not access this array.
    float* const momenta = weight_momenta.empty() ? rows : weight_momenta.data();
    for (std::ptrdiff_t first = 0; first < class_count_; first += kClassesPerTile) {
      const std::ptrdiff_t end = std::min<std::ptrdiff_t>(first + kClassesPerTile, class_count_);
      for (std::ptrdiff_t unit = 0; unit < width; unit += kFloatLaneCount) {
        const Floats output = load_floats(hidden_outputs + unit);
        Floats sum = first == 0 ? Floats{} : load_floats(gradients + unit);
        for (std::ptrdiff_t k = first; k < end; ++k) {
          sum += deltas[k] * load_floats(rows + k * width + unit);
          step.update(deltas[k] * output, rows + k * width + unit, momenta + k * width + unit);
        }
        store_floats(sum, gradients + unit);
      }
    }
  }

  HWY_NOINLINE void include_magnitudes(MaxMagnitudes& magnitudes) const {
    for (std::size_t index = 0; index < weights.size(); index += kFloatLaneCount) {
      magnitudes.include(load_floats(&weights[index]),
                         weight_momenta.empty() ? Floats{} : load_floats(&weight_momenta[index]));
    }
    for (std::size_t k = 0; k < biases.size(); k += kFloatLaneCount)
      magnitudes.include(load_floats(&biases[k]), load_floats(&bias_momenta[k]));
  }

  void transfer_state(StateArchive& archive) {
    [[maybe_unused]] const auto& [weight_array, bias_array, weight_momentum_array,
                                  bias_momentum_array, class_count, padded_width, terms, deltas] =
        *this;
    archive.transfer(weights, biases, weight_momenta, bias_momenta);
  }

  AlignedVector<float> weights;  // [class][unit]
  AlignedVector<float> biases;
  AlignedVector<float> weight_momenta;  // empty without momentum
  AlignedVector<float> bias_momenta;

 private:
  static constexpr int kClassesPerTile = 10;

  static HWY_INLINE hn::Mask<Tag<float>> is_label(std::ptrdiff_t first, int label) {
    return hn::Iota(Tag<float>(), 0) == splat(static_cast<float>(label - first));
  }

  int class_count_;
  // The hidden unit count, padded to a multiple of the SIMD width.
  int padded_width_;
  AlignedVector<float> terms_;
  AlignedVector<float> deltas_;
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
