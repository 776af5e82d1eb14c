// The ops (per-element functions) behind core/measurements.h. backend.h describes the kinds of op.
#pragma once

#include <cstddef>

#include "kernels/network/layered/backend.h"

namespace learnsim::network {

// A 1D op with a single item. It adds the scores of a batch's first `example_count` examples.
struct AccumulateOnlineScores {
  ArenaOffset<float> losses;
  ArenaOffset<int> is_correct;
  int example_count;
  ArenaOffset<OnlineScores> online_scores;

  template <class Math>
  LEARNSIM_INLINE void run(const TrialArena& trial, int /*item*/) const {
    OnlineScores scores = *trial[online_scores];
    for (int row = 0; row < example_count; ++row)
      scores.add_example(trial[is_correct][row] != 0, trial[losses][row]);
    *trial[online_scores] = scores;
  }
};

// An update op that adds `factor` times the gradient to the state variable at `state_offset`.
struct AccumulateGradient {
  std::ptrdiff_t state_offset;
  float factor;

  template <class Math, class V>
  LEARNSIM_INLINE void run(const TrialArena& /*trial*/, float* weight, V gradient_sum) const {
    Math::store_floats(Math::load_floats(weight + state_offset) + factor * gradient_sum,
                       weight + state_offset);
  }
};

// A reduction op over a layer's weights. For each row, it stores the dot product of the two state
// variables at the given offsets. An offset of 0 selects the weights themselves.
struct ComputeRowProducts {
  ArenaMatrix weights;
  std::ptrdiff_t first_offset;
  std::ptrdiff_t second_offset;
  ArenaOffset<float> row_products;

  template <class Math, class V = typename Math::Value>
  LEARNSIM_INLINE V compute_term(const TrialArena& trial, int row, int column) const {
    const float* weight = trial.get_element(weights, row, column);
    return Math::load_floats(weight + first_offset) * Math::load_floats(weight + second_offset);
  }
  LEARNSIM_INLINE void finish_row(const TrialArena& trial, int row, float sum) const {
    trial[row_products][row] = sum;
  }
};

// A 2D op over a single row of a hidden layer's units, after a forward pass in training mode. It
// sets a unit's flag to 1 if some example of the batch shows that it is not dead.
struct MarkLiveUnits {
  ArenaMatrix masked_derivatives;
  ArenaOffset<float> output_scales;
  int row_count;
  ArenaOffset<float> flags;

  template <class Math, class V = typename Math::Value>
  LEARNSIM_INLINE void run(const TrialArena& trial, int /*row*/, int column) const {
    V max_derivative = {};
    for (int row = 0; row < row_count; ++row) {
      max_derivative = Math::max(
          max_derivative, Math::load_floats(trial.get_element(masked_derivatives, row, column)));
    }
    const V is_live = Math::one_if_positive(
        max_derivative - kMaxDeadDerivative * Math::load_floats(trial[output_scales] + column));
    Math::store_floats(Math::max(is_live, Math::load_floats(trial[flags] + column)),
                       trial[flags] + column);
  }
};

// A 1D op with a single item. It adds the first `term_count` terms to sums[sum_index].
struct AccumulateTerms {
  ArenaOffset<float> terms;
  int term_count;
  ArenaOffset<double> sums;
  int sum_index;

  template <class Math>
  LEARNSIM_INLINE void run(const TrialArena& trial, int /*item*/) const {
    double sum = 0;
    for (int index = 0; index < term_count; ++index) sum += trial[terms][index];
    trial[sums][sum_index] += sum;
  }
};

}  // namespace learnsim::network
