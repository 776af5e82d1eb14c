// The distribution of a trial over threads in the register kernel.
// D is the weight error: the student's weights minus the teacher's.
// x is the input and z the perturbation of the outputs (see kernels/linear/rule.h).
#pragma once

#include <cstdint>

#include "kernels/linear/launch_params.h"
#include "kernels/linear/rule.h"

namespace learnsim::linear {

inline constexpr int kMaxThreadsPerTrial = 256;
// The limit on a row or a column of a tile. For the weight rule it applies to half of a tile too.
inline constexpr int kMaxTileSideBytes = 256;

// A trial is run by a group of thread_rows × thread_columns threads: one thread, part of a warp, or
// a block. Both are powers of two. Each thread holds a tile of D. The tiles may extend beyond the
// matrix, where they hold zeros, which stay zero.
struct RegisterShape : KernelKey {
  int thread_rows;
  int thread_columns;  // at most a warp
  int threads_per_trial = 0;
  int threads_per_block = 0;
  int trials_per_block = 0;

  int tile_rows = 0;
  int tile_columns = 0;
  int row_count = 0;  // of all the tiles
  int column_count = 0;

  // A step's random numbers are x at offset 0, and then each kind that the variant uses. A group of
  // several threads has them in shared memory, where draw_stride is an odd multiple of four, which
  // avoids bank conflicts between groups.
  int z_offset = 0;
  int teacher_offset = 0;
  int baseline_offset = 0;
  int reward_offset = 0;
  int draw_count = 0;
  int draw_stride = 0;
  int shared_element_count = 0;  // of a block: the draws, and then the scratch of its reductions

  // Between launches, D is stored as [block][tile entry][thread], so that every access coalesces.
  LEARNSIM_INLINE std::int64_t get_state_index(int trial, int row, int column) const {
    const int thread = trial % trials_per_block * threads_per_trial +
                       row / tile_rows * thread_columns + column / tile_columns;
    const int entry = row % tile_rows * tile_columns + column % tile_columns;
    return (std::int64_t{trial / trials_per_block} * tile_rows * tile_columns + entry) *
               threads_per_block +
           thread;
  }
};

// `perturbs` and `sum_count` are those of the key's rule.
LEARNSIM_INLINE constexpr RegisterShape make_register_shape(const KernelKey& kernel_key,
                                                            Perturbs perturbs, int sum_count,
                                                            int thread_rows, int thread_columns) {
  RegisterShape shape = {kernel_key, thread_rows, thread_columns};
  shape.threads_per_trial = thread_rows * thread_columns;
  // Blocks are small, so that a sweep with few trials per variant still fills them.
  shape.threads_per_block = shape.threads_per_trial > 64 ? shape.threads_per_trial : 64;
  shape.trials_per_block = shape.threads_per_block / shape.threads_per_trial;

  shape.tile_rows = ceil_div(shape.output_count, thread_rows);
  // Each tile starts at the start of a Philox block of x.
  shape.tile_columns = round_up(ceil_div(shape.input_count, thread_columns),
                                thread_columns == 1 ? 1 : kWordsPerBlock);
  shape.row_count = shape.tile_rows * thread_rows;
  shape.column_count = shape.tile_columns * thread_columns;

  const int section_size = round_up(shape.row_count, kWordsPerBlock);
  shape.z_offset = round_up(shape.column_count, kWordsPerBlock);
  shape.teacher_offset = shape.z_offset + (perturbs == Perturbs::kOutputs ? section_size : 0);
  shape.baseline_offset =
      shape.teacher_offset + (shape.has_feature(kTeacherNoise) ? section_size : 0);
  shape.reward_offset =
      shape.baseline_offset + (shape.has_feature(kBaselineNoise) ? section_size : 0);
  shape.draw_count = shape.reward_offset + (shape.has_feature(kRewardNoise) ? kWordsPerBlock : 0);
  shape.draw_stride = shape.threads_per_trial == 1 ? 0 : shape.draw_count / 8 * 8 + 4;
  const int reduced_warp_count = shape.threads_per_trial > 32 ? shape.threads_per_trial / 32 : 0;
  shape.shared_element_count =
      shape.trials_per_block * shape.draw_stride + (sum_count + 1) * reduced_warp_count;
  return shape;
}

}  // namespace learnsim::linear
