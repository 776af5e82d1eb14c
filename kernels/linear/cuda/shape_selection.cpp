// The constants come from sm_90 machine code. They determine the order of each sum, so a change to
// them changes the rounding of GPU results. The symbols are those of kernels/linear/rule.h.
#include "kernels/linear/cuda/shape_selection.h"

#include <algorithm>
#include <bit>

#include "kernels/linear/rules.h"

namespace learnsim::linear {
namespace {

constexpr int kMaxThreadColumns = 32;  // a row is summed within a warp
constexpr int kMaxDrawBytesPerBlock = 32 << 10;

// Of a thread's 255 registers, the rest hold addresses, the schedule and the state of Philox.
bool fits_in_registers(const RegisterShape& shape, const RuleTraits& traits, int real_bytes) {
  const bool perturbs_weights = traits.perturbs == Perturbs::kWeights;
  const int entry_count = shape.tile_rows * shape.tile_columns;
  if (std::max({shape.tile_rows, shape.tile_columns, perturbs_weights ? entry_count / 2 : 0}) *
          real_bytes >
      kMaxTileSideBytes) {
    return false;
  }
  const int values_per_row =
      (traits.perturbs == Perturbs::kOutputs ? 1 : 0) + (traits.change_reads_error ? 1 : 0);
  const int value_count = entry_count * (perturbs_weights ? 2 : 1) +
                          shape.tile_rows * values_per_row +
                          shape.tile_columns * (shape.has_feature(kInputSpectrum) ? 2 : 1) +
                          (shape.has_feature(kBaselineNoise) ? kWordsPerBlock : 0) +
                          (shape.has_feature(kErrorFeedback) ? 8 : 0);
  const int max_register_count = real_bytes == sizeof(float) && !perturbs_weights ? 204 : 168;
  return value_count * real_bytes / 4 <= max_register_count;
}

}  // namespace

bool has_precompiled_exact_kernel(const KernelKey& kernel_key, int real_bytes) {
  return kernel_key.rule == Rules::find_index(NodePerturbation::kName) &&
         kernel_key.output_count == kPrecompiledOutputCount &&
         kernel_key.input_count == kPrecompiledInputCount && kernel_key.noise_features == 0 &&
         real_bytes == sizeof(float);
}

double estimate_step_instructions(const RegisterShape& shape, int real_bytes) {
  const RuleTraits traits = get_rule_traits(shape.rule);
  const bool perturbs_weights = traits.perturbs == Perturbs::kWeights;
  const double per_philox_block = real_bytes == sizeof(float) ? 55 : 400;
  const double per_shuffle = 1 + real_bytes / 4.0;
  const auto count_shuffles = [](unsigned lane_count) { return std::countr_zero(lane_count); };

  const int product_count = perturbs_weights ? 2 : 1;
  double per_row = 5 + 2 * product_count * shape.tile_columns +
                   product_count * per_shuffle * count_shuffles(shape.thread_columns);
  if (perturbs_weights) per_row += per_philox_block * ceil_div(shape.tile_columns, kWordsPerBlock);
  const int block_count = ceil_div(shape.draw_count / kWordsPerBlock, shape.threads_per_trial);
  const double count = 20 + shape.tile_rows * per_row + block_count * per_philox_block;
  if (shape.threads_per_trial == 1) return count;
  return count + 25 * block_count + (shape.tile_rows + shape.tile_columns) / 2.0 +
         (traits.sum_count + 1) * per_shuffle * count_shuffles(shape.thread_rows);
}

std::optional<RegisterShape> select_register_shape(const KernelKey& kernel_key, int real_bytes) {
  const RuleTraits traits = get_rule_traits(kernel_key.rule);
  const auto estimate_cost = [&](const RegisterShape& shape) {
    return shape.threads_per_trial * estimate_step_instructions(shape, real_bytes);
  };
  std::optional<RegisterShape> best;
  for (int thread_columns = 1; thread_columns <= kMaxThreadColumns; thread_columns *= 2) {
    for (int thread_rows = 1; thread_rows * thread_columns <= kMaxThreadsPerTrial;
         thread_rows *= 2) {
      const RegisterShape shape = make_register_shape(kernel_key, traits.perturbs, traits.sum_count,
                                                      thread_rows, thread_columns);
      if (fits_in_registers(shape, traits, real_bytes) &&
          shape.shared_element_count * real_bytes <= kMaxDrawBytesPerBlock &&
          (!best || estimate_cost(shape) < estimate_cost(*best))) {
        best = shape;
      }
    }
  }
  return best;
}

}  // namespace learnsim::linear
