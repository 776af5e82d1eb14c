// The first layer on the CPU, trained by SGD in blocks of steps. fused/architecture.h defines the
// symbols: weights W, and for step t the inputs x_t, the pre-activations a_t and the scaled deltas
// c_t.
//
// With momentum or weight decay, let M be the momenta, δ_s the deltas of step s, and α_t, β_t and
// p_ts the coefficients of the weights at step t (sgd-inl.h). Then
//   a_t = α_t W x_t + β_t M x_t + Σ_{s<t} p_ts (x_s·x_t) δ_s,
// and at the end of the block both W and M receive a sum of the δ_s x_sᵀ.
#if defined(LEARNSIM_NETWORK_CPU_INPUT_LAYER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_NETWORK_CPU_INPUT_LAYER_INL_H
#undef LEARNSIM_NETWORK_CPU_INPUT_LAYER_INL_H
#else
#define LEARNSIM_NETWORK_CPU_INPUT_LAYER_INL_H
#endif

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "kernels/network/fused/cpu/input_offset-inl.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

class InputLayer {
 public:
  InputLayer(const network::TrainingConfig& config, int padded_width)
      : pixel_count_(config.inputs.get_input_count()),
        unit_count_(config.hidden_widths.front()),
        padded_width_(padded_width),
        state_count_(network::Sgd::has_first_moment(config.optimizer) ? 2 : 1),
        optimizer_(network::Sgd::make_for_step(config.optimizer, 0)),
        weight_decay_(config.optimizer.weight_decay),
        products_(pixel_count_, padded_width, state_count_,
                  static_cast<float>(config.inputs.divisor) * config.inputs.stddev,
                  config.inputs.is_standardized() ? 0 : config.inputs.divisor,
                  config.compensated_sums),
        max_input_(products_.get_max_input()) {
    if (state_count_ == 2 || config.compensated_sums) transitions_.emplace(pixel_count_ + 1);
    if (config.inputs.is_standardized()) {
      offset_.emplace(config, padded_width, state_count_);
      const float zero_pixel_input = offset_->get_zero_pixel_input();
      max_input_ =
          std::max({1.0F, std::abs(zero_pixel_input), std::abs(max_input_ + zero_pixel_input)});
    }
    if (transitions_ || offset_ || weight_decay_ != 0)
      deltas_.resize(kStepsPerBlock * products_.get_sum_stride());
    unit_factors_.fill(1);
  }

  // Whether there is no momentum, weight decay, compensation or standardization.
  bool is_vanilla_sgd() const { return deltas_.empty(); }
  bool has_momentum() const { return state_count_ == 2; }
  SgdStep make_sgd_step(float rate) const { return {optimizer_, weight_decay_, rate}; }
  // An upper bound on the magnitude of the inputs, including that of the bias.
  float get_max_input() const { return max_input_; }

  // The next four functions require that no block has started since the last flush().

  // Returns the rows of the pixels and then the biases, for the SIMD vector that starts at `unit`.
  BlockProducts::ColumnView<const float> get_weights(std::ptrdiff_t unit) const {
    return products_.get_column(unit);
  }

  HWY_NOINLINE void read_parameters(const network::LayerParameters<const float>& source) {
    for_each_parameter_vector(*this, source,
                              [](float* internal, const float* external, std::ptrdiff_t count)
                                  HWY_ATTR { copy_lanes(external, count, internal); });
    if (offset_) offset_->read_weights(products_);
  }

  HWY_NOINLINE void write_parameters(const network::LayerParameters<float>& destination) const {
    for_each_parameter_vector(*this, destination,
                              [](const float* internal, float* external, std::ptrdiff_t count)
                                  HWY_ATTR { copy_lanes(internal, count, external); });
  }

  // A flush leaves no pending coefficient, transition or decay.
  void transfer_state(StateArchive& archive) {
    auto& [coefficients, pixel_count, unit_count, padded_width, state_count, optimizer,
           weight_decay, products, max_input, transitions, deferred_decay, offset, deltas,
           unit_factors] = *this;
    products.transfer_state(archive);
    if (offset) offset->transfer_state(archive);
  }

  // Ends the current block and starts one with the first `step_count` entries of `images`. It
  // prefetches as many entries of `next_images`. At most Trainer::kStepMultiple / kStepsPerBlock
  // blocks may start between flushes.
  HWY_NOINLINE void start_block(const std::uint8_t* const* images, int step_count,
                                const std::uint8_t* const* next_images) {
    if (!transitions_ && weight_decay_ != 0) defer_decay(step_count == 0);
    if (!is_vanilla_sgd()) scale_deltas();
    products_.load_block(images, step_count);
    if (transitions_) {
      transitions_->start_block(coefficients_.get_transition(), products_.get_previous_images(),
                                products_.get_images(), step_count == 0);
      const std::ptrdiff_t residual_offset = products_.get_residual_offset();
      has_momentum() ? products_.update_and_multiply(
                           transitions_->make_row_update<2>(residual_offset), next_images)
                     : products_.update_and_multiply(
                           transitions_->make_row_update<1>(residual_offset), next_images);
    } else {
      products_.update_and_multiply(AdditiveRowUpdate(), next_images);
    }
    coefficients_ = {};
  }

  // Ends the current block, and brings the stored parameters up to date.
  void flush() {
    start_block(nullptr, 0, nullptr);
    if (offset_) offset_->flush(products_);
  }

  // Returns a_t for step t of the block. The caller overwrites it with c_t if is_vanilla_sgd(), and
  // otherwise with δ_t, and then calls finish_step().
  HWY_INLINE float* compute_preactivations(int t) {
    if (!is_vanilla_sgd()) return compute_general_preactivations(t);
    products_.add_gram_terms(t, unit_factors_.data(), products_.get_sums(0));
    return products_.get_sums(t);
  }

  HWY_INLINE void finish_step(int t, float rate) {
    if (is_vanilla_sgd()) return;
    coefficients_.add_step(t, make_sgd_step(rate));
    if (offset_) offset_->update(make_sgd_step(rate), get_deltas(t));
  }

  // Returns the largest magnitudes among the parameters, after the block's first `step_count`
  // steps, which are those that have finished. It does not apply any pending change.
  HWY_NOINLINE MaxMagnitudes find_max_magnitudes(int step_count) const {
    const float* weight_factors =
        is_vanilla_sgd() ? unit_factors_.data() : coefficients_.get_weight_factors();
    const float* momentum_factors = coefficients_.get_momentum_factors();
    const float* deltas = is_vanilla_sgd() ? products_.get_sums(0) : deltas_.data();
    MaxMagnitudes magnitudes;
    for (std::ptrdiff_t pixel = 0; pixel < pixel_count_ + (offset_ ? 0 : 1); ++pixel) {
      const Transition transition =
          (transitions_ ? transitions_->get_pending_transition(pixel) : deferred_decay_)
              .compose(coefficients_.get_transition());
      const ImageBlock::Chunk& chunk = products_.get_images().get_chunks()[pixel / kPixelsPerChunk];
      const unsigned step_mask =
          chunk.step_masks[pixel % kPixelsPerChunk] & ((1U << step_count) - 1);
      for (std::ptrdiff_t unit = 0; unit < padded_width_; unit += kFloatLaneCount) {
        const float* row = products_.get_column(unit)[pixel];
        const Floats stored_momentum = has_momentum() ? load_momenta(row) : Floats{};
        Floats weight =
            transition.add_weight_change(load_floats(row), load_floats(row), stored_momentum);
        Floats momentum = transition.compute_momentum(load_floats(row), stored_momentum);
        for (unsigned remaining_bits = step_mask; remaining_bits != 0;
             remaining_bits &= remaining_bits - 1) {
          const int t = __builtin_ctz(remaining_bits);
          const Floats delta = load_floats(deltas + t * products_.get_sum_stride() + unit);
          const float input = products_.to_input(chunk.bytes[t][pixel % kPixelsPerChunk]);
          weight += weight_factors[t] * input * delta;
          momentum += momentum_factors[t] * input * delta;
        }
        if (offset_) {
          weight += load_floats(offset_->get_shared_row(unit));
          momentum += load_momenta(offset_->get_shared_row(unit));
        }
        magnitudes.include(weight, momentum);
      }
    }
    for (std::ptrdiff_t unit = 0; offset_ && unit < padded_width_; unit += kFloatLaneCount) {
      const float* biases = offset_->get_biases(unit);
      magnitudes.include(load_floats(biases), load_momenta(biases));
    }
    return magnitudes;
  }

 private:
  static HWY_INLINE Floats load_momenta(const float* weights) {
    return load_floats(weights + kFloatLaneCount);
  }

  static HWY_INLINE void copy_lanes(const float* source, std::ptrdiff_t count, float* destination) {
    if (count == kFloatLaneCount)
      return hn::StoreU(hn::LoadU(Tag<float>(), source), Tag<float>(), destination);
    std::copy_n(source, count, destination);
  }

  // Calls body(internal, external, unit_count) for each SIMD vector of this layer's parameters,
  // where `external` points into `parameters` and `unit_count` excludes the padding.
  template <class Self, class Float, class Body>
  static HWY_INLINE void for_each_parameter_vector(
      Self& self, const network::LayerParameters<Float>& parameters, const Body& body) {
    for (std::ptrdiff_t row = 0; row <= self.pixel_count_; ++row) {
      const std::ptrdiff_t row_offset =
          (row < self.pixel_count_ ? row : parameters.bias_row) * parameters.stride;
      for (std::ptrdiff_t unit = 0; unit < self.unit_count_; unit += kFloatLaneCount) {
        const std::ptrdiff_t count = std::min(kFloatLaneCount, self.unit_count_ - unit);
        auto* internal = self.products_.get_column(unit)[row];
        body(internal, parameters.weights + row_offset + unit, count);
        if (self.has_momentum() && parameters.momenta != nullptr)
          body(internal + kFloatLaneCount, parameters.momenta + row_offset + unit, count);
      }
    }
  }

  float* get_deltas(int t) { return &deltas_[t * products_.get_sum_stride()]; }

  HWY_NOINLINE float* compute_general_preactivations(int t) {
    const Transition transition = deferred_decay_.compose(coefficients_.get_transition());
    const bool reads_momenta = has_momentum();
    const float* sums = products_.get_sums(t);
    float* preactivations = get_deltas(t);
    for (std::ptrdiff_t unit = 0, end = padded_width_; unit < end; unit += kFloatLaneCount) {
      const float* source = sums + (reads_momenta ? 2 * unit : unit);
      store_floats(transition.add_weight_change(load_floats(source), load_floats(source),
                                                reads_momenta ? load_momenta(source) : Floats{}),
                   preactivations + unit);
    }
    if (offset_) offset_->add_to_preactivations(products_.sum_inputs(t), preactivations);
    products_.add_gram_terms(t, coefficients_.get_weight_factors(), deltas_.data());
    return preactivations;
  }

  // Appends the decay of the block that ends to deferred_decay_, and applies that to W if `flush`
  // or if the scale is no longer near 1.
  void defer_decay(bool flush) {
    constexpr float kMaxDeferredChange = 0.5F;
    const float change = deferred_decay_.compose(coefficients_.get_transition()).change_per_weight;
    const bool is_deferred = !flush && std::abs(change) < kMaxDeferredChange;
    if (!is_deferred) products_.scale_weights(change);
    deferred_decay_ = {.change_per_weight = is_deferred ? change : 0};
  }

  // Stores the c_t of the block that ends, for the weights and for the momenta.
  void scale_deltas() {
    const bool writes_momenta = has_momentum();
    const float inverse_scale = 1 / (1 + deferred_decay_.change_per_weight);
    for (int t = 0; t < products_.get_step_count(); ++t) {
      const float weight_factor = coefficients_.get_weight_factors()[t] * inverse_scale;
      const float momentum_factor = coefficients_.get_momentum_factors()[t];
      const float* deltas = get_deltas(t);
      float* sums = products_.get_sums(t);
      for (std::ptrdiff_t unit = 0, end = padded_width_; unit < end; unit += kFloatLaneCount) {
        const Floats delta = load_floats(deltas + unit);
        store_floats(weight_factor * delta, sums + (writes_momenta ? 2 * unit : unit));
        if (writes_momenta)
          store_floats(momentum_factor * delta, sums + 2 * unit + kFloatLaneCount);
      }
    }
  }

  BlockCoefficients coefficients_;
  int pixel_count_;
  std::ptrdiff_t unit_count_;
  std::ptrdiff_t padded_width_;  // unit_count_, padded to a multiple of the SIMD width
  int state_count_;
  network::Sgd optimizer_;
  float weight_decay_;
  BlockProducts products_;
  float max_input_;
  std::optional<DeferredTransitions> transitions_;
  // Without transitions_, weight decay scales all rows alike. This is the factor that they lack.
  Transition deferred_decay_;
  std::optional<InputOffset> offset_;
  // [t][unit]: a_t, and then δ_t. It is empty in vanilla SGD, which uses the sums of products_.
  AlignedVector<float> deltas_;
  // The p_ts of vanilla SGD, which are 1 because c_s includes the rate.
  std::array<float, kStepsPerBlock> unit_factors_ = {};
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
