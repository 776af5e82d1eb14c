// SGD with momentum and weight decay, in the forms that a block of steps needs.
//
// A step is linear in a weight w, its momentum m and its loss gradient g. After any number of
// steps, w and m are therefore linear combinations of their initial values and of each step's g,
// with coefficients that are the same for every weight.
//
// A block is kStepsPerBlock consecutive steps that share one pass over the weights W. A flush
// applies every pending change to W.
#if defined(LEARNSIM_NETWORK_CPU_SGD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_NETWORK_CPU_SGD_INL_H
#undef LEARNSIM_NETWORK_CPU_SGD_INL_H
#else
#define LEARNSIM_NETWORK_CPU_SGD_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/common/assert.h"
#include "kernels/network/core/optimizers.h"
#include "kernels/network/core/trainer.h"
#include "kernels/network/fused/cpu/block_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

// One step of the optimizer.
struct SgdStep {
  network::Sgd optimizer;
  float weight_decay;
  float rate;

  // Updates `weights`, and `momenta` if the optimizer has momentum.
  template <class Summation = network::NaiveSummation>
  HWY_INLINE void update(Floats loss_gradient, float* weights, float* momenta,
                         Summation summation = {}) const {
    const Floats gradient = loss_gradient + weight_decay * load_floats(weights);
    summation.template add<Math>(
        -rate * optimizer.compute_direction<Math>(gradient, momenta, nullptr, summation), weights);
  }
};

// The effect on a weight and its momentum of consecutive steps whose loss gradients are 0. It
// stores the weight's change, because a factor near 1 would lose a small decay to rounding.
struct Transition {
  float change_per_weight = 0;
  float change_per_momentum = 0;
  float momentum_per_weight = 0;
  float momentum_per_momentum = 1;

  HWY_INLINE Floats add_weight_change(Floats sum, Floats weight, Floats momentum) const {
    return sum + change_per_weight * weight + change_per_momentum * momentum;
  }
  HWY_INLINE Floats compute_momentum(Floats weight, Floats momentum) const {
    return momentum_per_weight * weight + momentum_per_momentum * momentum;
  }

  // Returns the transition that applies this one and then `next`.
  Transition compose(const Transition& next) const {
    const float weight_per_weight = 1 + change_per_weight;
    return {change_per_weight + (next.change_per_weight * weight_per_weight +
                                 next.change_per_momentum * momentum_per_weight),
            change_per_momentum + (next.change_per_weight * change_per_momentum +
                                   next.change_per_momentum * momentum_per_momentum),
            next.momentum_per_weight * weight_per_weight +
                next.momentum_per_momentum * momentum_per_weight,
            next.momentum_per_weight * change_per_momentum +
                next.momentum_per_momentum * momentum_per_momentum};
  }
};

// The coefficients after the steps so far of one block. By linearity, each one is obtained by
// running the optimizer with one term set to 1 and the others to 0, in its own SIMD lane.
class BlockCoefficients {
 public:
  BlockCoefficients() { momentum_factors_[kInitialMomentumLane] = 1; }

  // Applies step t of the block.
  HWY_INLINE void add_step(int t, const SgdStep step) {
    for (std::ptrdiff_t lane = 0; lane < kLaneCount; lane += kFloatLaneCount) {
      // The initial weight's lane holds only the change, so the decay of the 1 acts as a gradient.
      step.update(
          make_one_hot(lane, t) + step.weight_decay * make_one_hot(lane, kInitialWeightLane),
          &weight_factors_[lane], &momentum_factors_[lane]);
    }
  }

  // Both are [step]: the coefficient of that step's loss gradient.
  const float* get_weight_factors() const { return weight_factors_; }
  const float* get_momentum_factors() const { return momentum_factors_; }

  Transition get_transition() const {
    return {weight_factors_[kInitialWeightLane], weight_factors_[kInitialMomentumLane],
            momentum_factors_[kInitialWeightLane], momentum_factors_[kInitialMomentumLane]};
  }

 private:
  static constexpr int kInitialWeightLane = kStepsPerBlock;
  static constexpr int kInitialMomentumLane = kStepsPerBlock + 1;
  static constexpr int kLaneCount = round_up<int>(kStepsPerBlock + 2, kFloatLaneCount);

  HWY_ALIGN float weight_factors_[kLaneCount] = {};
  HWY_ALIGN float momentum_factors_[kLaneCount] = {};
};

// Momentum and weight decay also change the rows of W whose pixels are 0. Those changes are
// deferred until a block reads or writes the row, or until the next flush.
class DeferredTransitions {
 public:
  explicit DeferredTransitions(int row_count)
      : row_count_(row_count),
        row_masks_(ceil_div(row_count, kPixelsPerChunk)),
        row_blocks_(row_masks_.size() * kPixelsPerChunk),
        previous_row_blocks_(row_blocks_.size()) {}

  // Appends the `transition` of the block that ends, and selects the rows of the pixels that are
  // nonzero in either block. If `flush`, it selects every row.
  HWY_NOINLINE void start_block(const Transition& transition, const ImageBlock& previous_images,
                                const ImageBlock& current_images, bool flush) {
    LEARNSIM_EXPECT(block_count_ < std::ssize(transitions_));
    for (int block = 0; block < block_count_; ++block)
      transitions_[block] = transitions_[block].compose(transition);
    transitions_[block_count_] = {};
    const auto current_block = static_cast<std::uint8_t>(flush ? 0 : block_count_);
    const std::uint16_t flush_mask = flush ? 1 : 0;
    row_blocks_.swap(previous_row_blocks_);
    for (std::ptrdiff_t chunk = 0; chunk < std::ssize(row_masks_); ++chunk) {
      const ImageBlock::Chunk& previous = previous_images.get_chunks()[chunk];
      const ImageBlock::Chunk& current = current_images.get_chunks()[chunk];
      const std::ptrdiff_t first_row = chunk * kPixelsPerChunk;
      row_masks_[chunk] = flush ? UINT64_MAX >> std::max<std::ptrdiff_t>(
                                                    first_row + kPixelsPerChunk - row_count_, 0)
                                : previous.any_step_pixel_mask | current.any_step_pixel_mask;
      const std::uint8_t* HWY_RESTRICT old_blocks = &previous_row_blocks_[first_row];
      std::uint8_t* HWY_RESTRICT new_blocks = &row_blocks_[first_row];
      for (int row = 0; row < kPixelsPerChunk; ++row) {
        const std::uint8_t old_block = old_blocks[row];
        new_blocks[row] = (previous.step_masks[row] | current.step_masks[row] | flush_mask) != 0
                              ? current_block
                              : old_block;
      }
    }
    block_count_ = flush ? 0 : block_count_ + 1;
  }

  // Returns the transition that `row` lacks to be up to date at the start of the current block.
  const Transition& get_pending_transition(std::ptrdiff_t row) const {
    return transitions_[row_blocks_[row]];
  }

  // The row update of BlockProducts::update_and_multiply() that applies the deferred transition and
  // then adds the block's gradients. kStateCount is 2 with momentum, and otherwise 1.
  template <int kRowStateCount>
  struct RowUpdate {
    static constexpr int kStateCount = kRowStateCount;

    HWY_INLINE std::uint64_t select_rows(std::ptrdiff_t chunk, std::uint64_t /*term_mask*/) const {
      return row_masks[chunk];
    }

    template <int kVectorCount, class ForEachTerm>
    HWY_INLINE void update_row(std::ptrdiff_t pixel, float* row,
                               const ForEachTerm& for_each_term) const {
      const Transition transition = transitions[previous_row_blocks[pixel]];
      // With Kahan summation, the sums are the weights' changes instead of their new values.
      HWY_ALIGN static constexpr float kZeros[kPanelVectors * kFloatLaneCount] = {};
      HWY_ALIGN float changes[kVectorCount * kFloatLaneCount];
      const float* const initial_sums = residual_offset == 0 ? row : kZeros;
      float* const destination = residual_offset == 0 ? row : changes;
      Vec<float> sums[kVectorCount];
      for (int v = 0; v < kVectorCount; v += kStateCount) {
        const Floats weight = load_floats(row + v * kFloatLaneCount);
        const Floats initial_sum = load_floats(initial_sums + v * kFloatLaneCount);
        if constexpr (kStateCount == 1) {
          sums[v].raw = initial_sum + transition.change_per_weight * weight;
        } else {
          const Floats momentum = load_floats(row + (v + 1) * kFloatLaneCount);
          sums[v].raw = transition.add_weight_change(initial_sum, weight, momentum);
          sums[v + 1].raw = transition.compute_momentum(weight, momentum);
        }
      }
      add_terms(sums, for_each_term);
      for (int v = 0; v < kVectorCount; ++v) store(sums[v], destination + v * kFloatLaneCount);
      if (residual_offset != 0)
        add_compensated_changes(changes, kVectorCount, residual_offset, row);
    }

    static HWY_NOINLINE void add_compensated_changes(const float* changes, int vector_count,
                                                     std::ptrdiff_t residual_offset, float* row) {
      for (int v = 0; v < vector_count; v += kStateCount) {
        network::KahanSummation{residual_offset}.add<Math>(
            load_floats(changes + v * kFloatLaneCount), row + v * kFloatLaneCount);
        if constexpr (kStateCount == 2)
          store(load(changes + (v + 1) * kFloatLaneCount), row + (v + 1) * kFloatLaneCount);
      }
    }

    const Transition* transitions;
    const std::uint64_t* row_masks;
    const std::uint8_t* previous_row_blocks;
    std::ptrdiff_t residual_offset;
  };

  template <int kStateCount>
  RowUpdate<kStateCount> make_row_update(std::ptrdiff_t residual_offset) const {
    return {transitions_.data(), row_masks_.data(), previous_row_blocks_.data(), residual_offset};
  }

 private:
  int row_count_;
  int block_count_ = 0;  // the blocks that have started since the last flush
  // [block]: the transition from the start of that block to the start of the current block.
  std::array<Transition, network::Trainer::kStepMultiple / kStepsPerBlock + 1> transitions_;
  std::vector<std::uint64_t> row_masks_;  // [chunk]: a bit for each selected row
  // [row]: the block at whose start the stored row is valid.
  AlignedVector<std::uint8_t> row_blocks_;
  // [row]: the value of row_blocks_ before the current block started.
  AlignedVector<std::uint8_t> previous_row_blocks_;
};

// The lane-wise maximum magnitudes of a set of parameters. They propagate NaN.
struct MaxMagnitudes {
  Floats weight = {};
  Floats momentum = {};

  HWY_INLINE void include(Floats weights, Floats momenta) {
    weight = max_magnitude(weight, weights);
    momentum = max_magnitude(momentum, momenta);
  }
};

// Extends WeightMargin (core/divergence.h) with a bound on the momenta.
class DivergenceMonitor {
 public:
  DivergenceMonitor(const network::OptimizerSettings& settings, float max_initial_weight)
      : momentum_(settings.momentum),
        weight_decay_(settings.weight_decay),
        margin_{network::kMaxWeight - max_initial_weight} {}

  // Call after each step. `max_gradient` bounds the magnitude of each loss gradient, and
  // find_max_magnitudes() returns the MaxMagnitudes of all parameters.
  template <class Scan>
  HWY_INLINE void check_step(float max_gradient, float rate, const Scan& find_max_magnitudes) {
    if (has_diverged_) return;
    // Without momentum, a decay that does not overshoot 0 cannot increase a weight's magnitude.
    const float max_decay_gradient =
        momentum_ == 0 && rate * weight_decay_ <= 1
            ? 0
            : weight_decay_ * static_cast<float>(network::kMaxWeight - margin_.margin);
    max_direction_ = momentum_ * max_direction_ + max_decay_gradient + max_gradient;
    has_diverged_ = margin_.check_step(rate * max_direction_, [&]() HWY_ATTR {
      const MaxMagnitudes magnitudes = find_max_magnitudes();
      max_direction_ = reduce_max_magnitude(magnitudes.momentum);
      return reduce_max_magnitude(magnitudes.weight);
    });
  }

  bool has_diverged() const { return has_diverged_; }

  void transfer_state(StateArchive& archive) {
    auto& [momentum, weight_decay, margin, max_direction, has_diverged] = *this;
    archive.transfer(margin, max_direction, has_diverged);
  }

 private:
  float momentum_;
  float weight_decay_;
  network::WeightMargin margin_;
  float max_direction_ = 0;  // times the rate, bounds the last step's increase of any |weight|
  bool has_diverged_ = false;
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
