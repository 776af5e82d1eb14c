// Tests the selection of the GPU's register shapes, and of the kernels to compile. It needs no GPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <ranges>
#include <vector>

#include "host/models/linear/exact_kernel.h"
#include "kernels/linear/cuda/shape_selection.h"
#include "kernels/linear/rules.h"

namespace learnsim {
namespace {

TEST(RegisterShapes, CoverTheMatrixWithinTheLimitsOfTheKernel) {
  std::mt19937 random(6);
  const auto draw_side = [&] { return 1 + static_cast<int>(random() % (2U << random() % 10)); };
  for (int iteration = 0; iteration < 300; ++iteration) {
    const linear::KernelKey key = {iteration % 3, draw_side(), draw_side(),
                                   static_cast<unsigned>(random() % 32)};
    const int real_bytes = iteration % 2 == 0 ? 4 : 8;
    SCOPED_TRACE(testing::Message() << key.output_count << " x " << key.input_count);
    const auto shape = linear::select_register_shape(key, real_bytes);
    if (!shape) {
      EXPECT_GT(key.output_count * key.input_count, 1024);
      continue;
    }
    EXPECT_LE(shape->column_count, linear::kMaxDimension);  // the length of input_stddevs
    EXPECT_LE(std::max(shape->tile_rows, shape->tile_columns) * real_bytes,
              linear::kMaxTileSideBytes);
    EXPECT_LE(shape->shared_element_count * real_bytes, 48 << 10);
    // Each entry of a block's last trial has its own element of the block's state.
    std::vector<bool> is_used(static_cast<std::size_t>(shape->trials_per_block) * shape->row_count *
                              shape->column_count);
    for (int entry = 0; entry < key.output_count * key.input_count; ++entry) {
      auto element = is_used.at(shape->get_state_index(
          shape->trials_per_block - 1, entry / key.input_count, entry % key.input_count));
      ASSERT_FALSE(element);
      element = true;
    }
  }
}

// Returns the number of variants that get an exact kernel. Variant i has 2 + i % `shape_count`
// outputs and 9 inputs.
std::ptrdiff_t count_exact_variants(int variant_count, int shape_count, std::uint64_t trial_count,
                                    std::int64_t step_count) {
  std::vector<LinearSetup> setups(variant_count);
  std::vector<LinearSetup*> pointers;
  for (int index = 0; LinearSetup& setup : setups) {
    setup.problem = {2 + index++ % shape_count, 9, 1, {}};
    setup.record_steps = {step_count};
    pointers.push_back(&setup);
  }
  plan_exact_kernels(pointers, trial_count);
  return std::ranges::count(setups, true, &LinearSetup::uses_exact_kernel);
}

TEST(ExactKernelPlan, CompilesOnlyWhereTheWorkAmortizesIt) {
  EXPECT_EQ(count_exact_variants(1, 1, 1000, 5000), 0);
  EXPECT_EQ(count_exact_variants(1, 1, 1'000'000, 5000), 1);
  EXPECT_EQ(count_exact_variants(1, 1, 1, 10'000'000), 1);
  // A sweep over rates shares one kernel, and a sweep over shapes would need one for each variant.
  EXPECT_EQ(count_exact_variants(200, 1, 1000, 5000), 200);
  EXPECT_EQ(count_exact_variants(200, 200, 1000, 5000), 0);
  EXPECT_EQ(count_exact_variants(200, 200, 100'000'000, 5000), 200);
}

}  // namespace
}  // namespace learnsim
