// The first layer within the fused engine's step kernel. block_state.h defines the symbols.
//
// The layer's weights are not touched. At the start of each tile of steps, it computes W′ x_t and
// M′ x_t for the steps t of that tile from the projections and the earlier δ. These "pending" rows
// then evolve exactly like weights and momenta whose inputs are the Gram entries x_s·x_t.
#pragma once

#include "kernels/network/core/optimizers.h"
#include "kernels/network/fused/cuda/block_state.h"
#include "kernels/network/fused/cuda/row_products.cuh"

// Offsets within a trial fit in 32 bits, which are faster.
// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result)
namespace learnsim::network {

class BlockedFirstLayer {
 public:
  // The Gram entries of the current tile with s < t, in the order of get_triangle_index().
  using Triangle = float[kTileSize * (kTileSize - 1) / 2];

  // `factors` is [state], and `pending` is [state][step of the tile][unit].
  __device__ __forceinline__ BlockedFirstLayer(const BlockParams& block, const StepConfig& config,
                                               Triangle& triangle, StateFactors* factors,
                                               float* pending)
      : block_(block),
        layer_(block.inputs.layer),
        config_(config),
        triangle_(triangle),
        factors_(factors),
        pending_(pending),
        quad_count_(ceil_div(layer_.unit_count, kQuadSize)) {}

  __device__ __forceinline__ void start_block() {
    for_each_own_index(block_.layout.state_count * kFactorQuadCount, [&](int quad) {
      Floats factors;
      if (quad == kFactorQuadCount) factors.values[1] = 1;  // g_M
      FloatsMath::store_floats(factors, get_factor_quad(factors_, quad));
    });
    for_each_own_index(quad_count_, [&](int quad) {
      const auto include_state = [&](float& bound, int state) {
        bound = include_magnitudes(
            bound, load_quad(get_state().get_element(block_.layout.max_magnitudes, state), quad));
      };
      include_state(max_weight_, 0);
      if (has_momentum()) include_state(max_direction_, 1);
    });
  }

  // `first` is the tile's first step, counted from the start of the block. `scratch` has a quad for
  // each thread.
  __device__ __forceinline__ void start_tile(int first, float* scratch) const {
    const float* gram = &get_header().gram[get_gram_index(0, first)];
    for_each_own_index(kTileSize * kTileSize / kQuadSize, [&](int quad) {
      const Floats entries = load_quad(gram + first * kTileSize, quad);
      const int s = quad * kQuadSize / kTileSize;
#pragma unroll
      for (int k = 0; k < kQuadSize; ++k) {
        const int t = quad * kQuadSize % kTileSize + k;
        if (s < t) triangle_[get_triangle_index(s, t)] = entries.values[k];
      }
    });
    // An item is one quad of one state. Whole warps take part, so inactive lanes repeat the last
    // item.
    const int item_count = block_.layout.state_count * quad_count_;
    float* warp_scratch = scratch + threadIdx.x / gpu::kWarpSize * gpu::kWarpSize * kQuadSize;
    for_each_own_index(round_up(item_count, gpu::kWarpSize), [&](int item) {
      const int state = min(item, item_count - 1) < quad_count_ ? 0 : 1;
      const int quad = min(item, item_count - 1) - state * quad_count_;
      Floats sums[kTileSize];
      add_projections(first, state, quad, sums);
      add_earlier_steps(first, state, quad, gram, warp_scratch, sums);
      if (item >= item_count) return;
#pragma unroll
      for (int t = 0; t < kTileSize; ++t)
        FloatsMath::store_floats(sums[t], get_pending(state * kTileSize + t) + quad * kQuadSize);
    });
  }

  __device__ __forceinline__ void compute_preactivations(int t, float* destination) const {
    for_each_own_index(quad_count_, [&](int quad) {
      FloatsMath::store_floats(load_quad(get_pending(t % kTileSize), quad),
                               destination + quad * kQuadSize);
    });
  }

  __device__ __forceinline__ void update(int t, const float* deltas, float rate) {
    const SgdStep step = make_step(rate);
    if (threadIdx.x == 0) get_header().rates[t] = rate;
    float max_delta = 0;
    for_each_own_index(quad_count_, [&](int quad) {
      const Floats delta = load_quad(deltas, quad);
      FloatsMath::store_floats(delta, get_signals(0, t) + quad * kQuadSize);
      max_delta = include_magnitudes(max_delta, delta);
    });
    max_direction_ = step.optimizer.momentum * max_direction_ + step.weight_decay * max_weight_ +
                     config_.max_input * max_delta;
    max_weight_ += 2 * rate * max_direction_;  // rounding at most doubles a change

    const int next = t % kTileSize + 1;
    const QuadMatrix rows = {get_pending(next), quad_count_ * kQuadSize, kTileSize - next,
                             quad_count_};
    const float* inputs = triangle_ + get_triangle_index(next - 1, next);
    if (!has_momentum() && step.weight_decay == 0) {
      if (threadIdx.x == 0) factors_[0].per_gradient[t] = -rate;
      add_outer_product(rows, inputs, deltas, -rate);
      return;
    }
    for_each_quad(rows, inputs, deltas, [&](float* address, Floats gradient) {
      step.update(gradient, address, address + kTileSize * rows.stride);
    });
    update_factors(t, step);
  }

  // Publishes the factors, and returns whether a weight was out of range after any of the steps.
  // The result may differ between threads.
  __device__ __forceinline__ bool finish_block(bool has_diverged) const {
    for_each_own_index(block_.layout.state_count * kFactorQuadCount, [&](int quad) {
      FloatsMath::store_floats(FloatsMath::load_floats(get_factor_quad(factors_, quad)),
                               get_factor_quad(get_header().factors, quad));
    });
    const bool can_skip_replay = has_diverged || max_weight_ <= kMaxWeight;
    return __syncthreads_or(static_cast<int>(!can_skip_replay)) != 0 && replay_block();
  }

 private:
  static constexpr int kFactorQuadCount = sizeof(StateFactors) / sizeof(Quad);

  struct SgdStep {
    Sgd optimizer;
    float weight_decay;
    float rate;

    // Updates a quad of weights, and their `momenta` if the optimizer has momentum.
    __device__ __forceinline__ void update(Floats loss_gradient, float* weights,
                                           float* momenta) const {
      const Floats gradient = loss_gradient + weight_decay * FloatsMath::load_floats(weights);
      NaiveSummation().add<FloatsMath>(-rate * optimizer.compute_direction<FloatsMath>(
                                                   gradient, momenta, nullptr, NaiveSummation()),
                                       weights);
    }
  };

  static __device__ __forceinline__ int get_triangle_index(int s, int t) {
    return s * (2 * kTileSize - 3 - s) / 2 + t - 1;
  }
  // Returns the largest magnitude among `bound` and `quad`, or NaN if there is one.
  static __device__ __forceinline__ float include_magnitudes(float bound, Floats quad) {
    std::int32_t bits = to_magnitude_bits(bound);
#pragma unroll
    for (const float value : quad.values) bits = max(bits, to_magnitude_bits(value));
    return from_magnitude_bits(bits);
  }
  static __device__ __forceinline__ float* get_factor_quad(StateFactors* factors, int quad) {
    return reinterpret_cast<float*>(factors) + quad * kQuadSize;
  }

  __device__ __forceinline__ bool has_momentum() const { return block_.layout.state_count == 2; }
  __device__ __forceinline__ SgdStep make_step(float rate) const {
    return {{config_.optimizer.momentum}, config_.optimizer.weight_decay, rate};
  }
  __device__ __forceinline__ TrialArena get_state() const { return block_.get_state(blockIdx.x); }
  __device__ __forceinline__ BlockHeader& get_header() const {
    return block_.get_header(blockIdx.x);
  }
  __device__ __forceinline__ float* get_signals(int state, int t) const {
    return get_state()[block_.layout.signals.origin] +
           (state * kStepsPerGpuBlock + t) * static_cast<int>(block_.layout.signals.stride);
  }
  __device__ __forceinline__ float* get_pending(int row) const {
    return pending_ + row * quad_count_ * kQuadSize;
  }

  // The next two add the terms of block_state.h's W′ or M′, times x_t, for the tile from `first`.

  __device__ __forceinline__ void add_projections(int first, int state, int quad,
                                                  Floats (&sums)[kTileSize]) const {
    const StateFactors& factors = factors_[state];
#pragma unroll 1
    for (int source = 0; source < block_.layout.state_count; ++source) {
      const float factor =
          source == 0 ? factors.per_weight + (state == 0 ? 1.0F : 0.0F) : factors.per_momentum;
#pragma unroll
      for (int t = 0; t < kTileSize; ++t)
        sums[t] += factor * load_quad(get_signals(source, first + t), quad);
    }
  }

  __device__ __forceinline__ void add_earlier_steps(int first, int state, int quad,
                                                    const float* gram, float* warp_scratch,
                                                    Floats (&sums)[kTileSize]) const {
    // A warp loads the Gram entries of this many steps with one quad a lane.
    constexpr int kStepsPerIteration = gpu::kWarpSize * kQuadSize / kTileSize;
    const int lane = threadIdx.x % gpu::kWarpSize;
#pragma unroll 1
    for (int s = 0; s < first; s += kStepsPerIteration) {
      Floats deltas[kStepsPerIteration];
#pragma unroll
      for (int k = 0; k < kStepsPerIteration; ++k)
        deltas[k] = load_quad(get_signals(0, s + k), quad);
      const Floats own_entries = load_quad(gram + s * kTileSize, lane);
      __syncwarp();
      FloatsMath::store_floats(own_entries, warp_scratch + lane * kQuadSize);
      __syncwarp();
#pragma unroll
      for (int k = 0; k < kStepsPerIteration; ++k) {
        const Floats change = factors_[state].per_gradient[s + k] * deltas[k];
#pragma unroll
        for (int t = 0; t < kTileSize; t += kQuadSize) {
          const Floats entries = FloatsMath::load_floats(warp_scratch + k * kTileSize + t);
#pragma unroll
          for (int i = 0; i < kQuadSize; ++i) sums[t + i] += entries.values[i] * change;
        }
      }
    }
  }

  // By linearity, each factor is the result of the optimizer with one term set to 1 and the others
  // to 0. Since f_W is only the change of W, the decay of its 1 acts as a gradient.
  __device__ __forceinline__ void update_factors(int t, const SgdStep& step) const {
    const int step_index = kQuadSize + t;
    for_each_own_index(step_index / kQuadSize + 1, [&](int quad) {
      Floats gradient;
#pragma unroll
      for (int k = 0; k < kQuadSize; ++k)
        gradient.values[k] = quad * kQuadSize + k == step_index ? 1 : 0;
      if (quad == 0) gradient.values[0] = step.weight_decay;
      step.update(gradient, get_factor_quad(&factors_[0], quad),
                  get_factor_quad(&factors_[1], quad));
    });
  }

  // Takes a copy of each weight through every step, which only a network near divergence needs.
  __device__ __forceinline__ bool replay_block() const {
    const TrialArena trial = block_.arenas.get_trial(blockIdx.x);
    const BlockHeader& header = get_header();
    bool is_in_range = true;
    for_each_own_index((layer_.fan_in + 1) * quad_count_, [&](int item) {
      const int quad = item % quad_count_;
      const int row = item / quad_count_;
      const bool is_bias = row == layer_.fan_in;
      const float* address = trial.get_element(layer_.weights, is_bias ? layer_.bias_index : row);
      Floats weights = load_quad(address, quad);
      Floats momenta = load_quad(address + block_.state_offsets.m, quad);
#pragma unroll 1
      for (int t = 0; t < block_.step_count && is_in_range; ++t) {
        const float input =
            is_bias ? 1 : config_.normalization.apply(header.images[block_.parity][t][row]);
        make_step(header.rates[t])
            .update(input * load_quad(get_signals(0, t), quad), weights.values, momenta.values);
        is_in_range = FloatsMath::all_within(weights, kMaxWeight);
      }
    });
    return !is_in_range;
  }

  const BlockParams& block_;
  const Layer& layer_;
  const StepConfig& config_;
  Triangle& triangle_;
  StateFactors* factors_;
  float* pending_;
  int quad_count_;
  // Bounds on the magnitudes of the weights and of their momenta, for this thread's units.
  float max_weight_ = 0;
  float max_direction_ = 0;
};

}  // namespace learnsim::network
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)
