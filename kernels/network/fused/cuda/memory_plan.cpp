#include "kernels/network/fused/cuda/memory_plan.h"

#include <algorithm>

#include "kernels/common/assert.h"

namespace learnsim::network {
namespace {

constexpr std::ptrdiff_t kFloatBytes = sizeof(float);
constexpr std::ptrdiff_t kQuadBytes = 4 * kFloatBytes;
constexpr int kThreadsPerWarp = 32;

ArenaLayout make_compact_layout(const TrainingConfig& config) {
  return {config, /*evaluation_batch_size=*/1, ArenaKind::kCompact};
}

// The step kernel is bound by latency, so a multiprocessor should hold as many warps as its
// registers allow. A trial that takes more of the shared memory therefore gets more warps. The
// count decides the order of sums, so it must not depend on the GPU or on the number of trials.
int choose_step_thread_count(std::ptrdiff_t step_bytes) {
  constexpr std::ptrdiff_t kBytesPerWarp = (228 << 10) / kResidentStepWarpCount;  // on sm_90
  const std::ptrdiff_t total_bytes = step_bytes + std::ptrdiff_t{kMaxFixedStepBytes};
  const auto warp_count = static_cast<int>((total_bytes + kBytesPerWarp / 2) / kBytesPerWarp);
  return std::clamp(warp_count * kThreadsPerWarp, kThreadsPerWarp, kMaxStepThreadCount);
}

}  // namespace

MemoryPlan::MemoryPlan(const TrainingConfig& config) {
  const ArenaLayout arena = make_compact_layout(config);
  const Layer& first_layer = arena.layers.front();
  const int state_count = arena.state_offsets.m != 0 ? 2 : 1;

  step_memory.arena = static_cast<const StepLayout&>(arena);
  step_memory.factors = {arena.byte_count};
  step_memory.pending = {arena.byte_count + state_count * std::ptrdiff_t{sizeof(StateFactors)}};
  step_memory.scratch = {step_memory.pending.offset + kQuadBytes * state_count * kTileSize *
                                                          ceil_div(first_layer.unit_count, 4)};
  step_thread_count = choose_step_thread_count(step_memory.scratch.offset);
  const int max_width = std::ranges::max(config.hidden_widths);
  step_memory.byte_count =
      step_memory.scratch.offset +
      std::max(kQuadBytes * step_thread_count, kFloatBytes * round_up(max_width, kThreadsPerWarp));

  block_state.state_count = state_count;
  block_state.byte_count = sizeof(BlockHeader);
  const auto allocate = [&](std::ptrdiff_t byte_count) {
    constexpr std::ptrdiff_t kAlignment = 128;
    const std::ptrdiff_t offset = round_up(block_state.byte_count, kAlignment);
    block_state.byte_count = round_up(offset + byte_count, kAlignment);
    return offset;
  };
  const std::ptrdiff_t stride = round_up(first_layer.unit_count, 8);  // whole 32-byte sectors
  block_state.signals = {{allocate(kFloatBytes * state_count * kStepsPerGpuBlock * stride)},
                         stride};
  block_state.max_magnitudes = {{allocate(kFloatBytes * state_count * stride)}, stride};
  if (config.inputs.padding != 0 || first_layer.fan_in != first_layer.bias_index ||
      std::ranges::any_of(config.tasks, &Task::permuted)) {
    block_state.staged_images = {
        allocate(std::ptrdiff_t{2} * kStepsPerGpuBlock * first_layer.bias_index)};
  }
  constexpr std::size_t kMinSharedBytes = 64 << 10;  // of sm_75
  if (kMaxFixedStepBytes + step_memory.byte_count > kMinSharedBytes)
    block_state.step_memory = {allocate(static_cast<std::ptrdiff_t>(step_memory.byte_count))};
}

std::vector<std::uint32_t> map_compact_arena(const TrainingConfig& config,
                                             const ArenaLayout& layout) {
  const ArenaLayout compact = make_compact_layout(config);
  LEARNSIM_EXPECT(compact.arrays.size() == layout.arrays.size());
  LEARNSIM_EXPECT(layout.byte_count / kQuadBytes < kUnmappedQuad);
  const auto get_first_quad = [](const ArenaMatrix& matrix, int row) {
    return (matrix.origin.offset + kFloatBytes * row * matrix.stride) / kQuadBytes;
  };
  std::vector<std::uint32_t> quads(compact.byte_count / kQuadBytes, kUnmappedQuad);
  for (std::size_t index = 0; index < compact.arrays.size(); ++index) {
    const auto& [matrix, row_count] = compact.arrays[index];
    const ArenaMatrix& source = layout.arrays[index].matrix;
    for (int row = 0; row < row_count; ++row) {
      for (int quad = 0; quad < std::min(matrix.stride, source.stride) / 4; ++quad) {
        quads[get_first_quad(matrix, row) + quad] =
            static_cast<std::uint32_t>(get_first_quad(source, row) + quad);
      }
    }
  }
  return quads;
}

}  // namespace learnsim::network
