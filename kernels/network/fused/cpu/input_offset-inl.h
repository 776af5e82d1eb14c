// The part of the first layer that standardization of the inputs adds.
//
// An input is x_i = u_i + z, where u_i is proportional to the pixel's byte and z is the input of a
// zero pixel. BlockProducts sees only the sparse u. The weight update that z causes is the same for
// every pixel, so it accumulates in one shared row R, and the weights of pixel i are W_i + R. With
// T = Σ_i (W_i + R), the pre-activations are
//   a = Σ_i u_i W_i + (Σ_i u_i) R + z T + biases.
// The optimizer is linear, so R and T are updated like weights whose inputs are z and Σ_i x_i.
#if defined(LEARNSIM_NETWORK_CPU_INPUT_OFFSET_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_NETWORK_CPU_INPUT_OFFSET_INL_H
#undef LEARNSIM_NETWORK_CPU_INPUT_OFFSET_INL_H
#else
#define LEARNSIM_NETWORK_CPU_INPUT_OFFSET_INL_H
#endif

#include "kernels/network/fused/cpu/sgd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

// It also holds the biases between flushes, because no byte represents their input of 1.
class InputOffset {
 public:
  InputOffset(const network::TrainingConfig& config, int padded_width, int state_count)
      : pixel_count_(config.inputs.get_input_count()),
        zero_pixel_input_(config.inputs.get_zero_pixel_input()),
        padded_width_(padded_width),
        state_count_(state_count),
        compensates_biases_(config.compensated_sums),
        rows_(kGroupSize * padded_width / kFloatLaneCount) {}

  float get_zero_pixel_input() const { return zero_pixel_input_; }

  // `sparse_input_sum` is Σ_i u_i, which also applies to the next update().
  HWY_INLINE void add_to_preactivations(float sparse_input_sum, float* preactivations) {
    sparse_input_sum_ = sparse_input_sum;
    const float zero_pixel_input = zero_pixel_input_;
    const float* group = rows_.data();
    for (std::ptrdiff_t unit = 0, end = padded_width_; unit < end;
         unit += kFloatLaneCount, group += kGroupSize) {
      store_floats(load_floats(preactivations + unit) + load_floats(group + kBias) +
                       sparse_input_sum * load_floats(group + kShared) +
                       zero_pixel_input * load_floats(group + kTotal),
                   preactivations + unit);
    }
  }

  HWY_NOINLINE void update(const SgdStep step, const float* deltas) {
    const float zero_pixel_input = zero_pixel_input_;
    const float input_sum = sparse_input_sum_ + static_cast<float>(pixel_count_) * zero_pixel_input;
    const bool compensates_biases = compensates_biases_;
    float* group = rows_.data();
    for (std::ptrdiff_t unit = 0, end = padded_width_; unit < end;
         unit += kFloatLaneCount, group += kGroupSize) {
      const Floats delta = load_floats(deltas + unit);
      step.update(zero_pixel_input * delta, group + kShared, group + kShared + kMomentum);
      step.update(input_sum * delta, group + kTotal, group + kTotal + kMomentum);
      compensates_biases ? step.update(delta, group + kBias, group + kBias + kMomentum,
                                       network::KahanSummation{kBiasResidual - kBias})
                         : step.update(delta, group + kBias, group + kBias + kMomentum);
    }
  }

  // Reads the biases from `products`, and computes T. R must be 0.
  void read_weights(BlockProducts& products) {
    for (std::ptrdiff_t unit = 0; unit < padded_width_; unit += kFloatLaneCount) {
      std::copy_n(products.get_column(unit)[pixel_count_], state_count_ * kFloatLaneCount,
                  get_group(unit) + kBias);
    }
    flush(products);
  }

  // Adds R to every pixel's row of `products` and resets it to 0, and stores the biases there. It
  // recomputes T, so that rounding errors do not accumulate in it.
  HWY_NOINLINE void flush(BlockProducts& products) {
    for (std::ptrdiff_t unit = 0; unit < padded_width_; unit += kFloatLaneCount) {
      const auto [rows, stride] = products.get_column(unit);
      for (std::ptrdiff_t state = 0; state < state_count_; ++state) {
        float* group = get_group(unit) + state * kMomentum;
        float* column = rows + state * kFloatLaneCount;
        const auto add_shared_row = [&](auto summation) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
          const Floats shared = load_floats(group + kShared);
          Floats total = {};
          for (std::ptrdiff_t pixel = 0, end = pixel_count_; pixel < end; ++pixel)
            total += summation.template add<Math>(shared, column + pixel * stride);
          store_floats(total, group + kTotal);
        };
        state == 0 && products.get_residual_offset() != 0
            ? add_shared_row(network::KahanSummation{products.get_residual_offset()})
            : add_shared_row(network::NaiveSummation());
        store_floats(Floats{}, group + kShared);
        store_floats(load_floats(group + kBias), column + pixel_count_ * stride);
      }
    }
  }

  void transfer_state(StateArchive& archive) {
    auto& [pixel_count, zero_pixel_input, padded_width, state_count, compensates_biases,
           sparse_input_sum, rows] = *this;
    archive.transfer(rows);
  }

  // Both return one SIMD vector of weights, followed by their momenta.
  const float* get_shared_row(std::ptrdiff_t unit) const { return get_group(unit) + kShared; }
  const float* get_biases(std::ptrdiff_t unit) const { return get_group(unit) + kBias; }

 private:
  // The offsets within the group of values that belongs to one SIMD vector of units.
  static constexpr std::ptrdiff_t kMomentum =
      kFloatLaneCount;  // relative to each of the next three
  static constexpr std::ptrdiff_t kShared = 0;
  static constexpr std::ptrdiff_t kTotal = 2 * kFloatLaneCount;
  static constexpr std::ptrdiff_t kBias = 4 * kFloatLaneCount;
  static constexpr std::ptrdiff_t kBiasResidual = 6 * kFloatLaneCount;
  static constexpr std::ptrdiff_t kGroupSize = 7 * kFloatLaneCount;

  float* get_group(std::ptrdiff_t unit) { return &rows_[unit / kFloatLaneCount * kGroupSize]; }
  const float* get_group(std::ptrdiff_t unit) const {
    return &rows_[unit / kFloatLaneCount * kGroupSize];
  }

  int pixel_count_;
  float zero_pixel_input_;
  std::ptrdiff_t padded_width_;
  int state_count_;
  bool compensates_biases_;
  float sparse_input_sum_ = 0;
  AlignedVector<float> rows_;
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
