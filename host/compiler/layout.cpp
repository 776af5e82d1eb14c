// Chooses how trials map to SIMD lanes or GPU threads, and where each buffer is stored. A group is
// the GPU threads of one trial, a draw generates random numbers, and the prologue computes the
// values that are the same at every step.
#include "host/compiler/layout.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>

#include "host/compiler/cost.h"
#include "kernels/common/macros.h"

namespace learnsim::compiler {
namespace {

constexpr std::int64_t kCacheLineBytes = 64;
constexpr std::int64_t kWordsPerDrawBlock = 4;

// Whether to run one trial in each lane or thread, if a test has decided that.
std::optional<bool> get_forced_across_trials() {
  const char* value = std::getenv("LEARNSIM_CUSTOM_LAYOUT");
  if (value == nullptr || *value == '\0') return std::nullopt;
  return std::string_view(value) == "across";
}

std::int64_t allocate_bytes(std::int64_t& total, std::int64_t bytes, std::int64_t alignment) {
  const std::int64_t offset = total;
  total += round_up(bytes, alignment);
  return offset;
}

void choose_cpu_layout(const Schedule& schedule, const Target& target, Layout& layout) {
  // Vectors within a trial need long loops. They are faster once a vector of trials exceeds the L1
  // cache.
  constexpr std::int64_t kMaxCachedElementCount = 1024;
  constexpr std::int64_t kMaxInterleavedElementCount = 1 << 18;
  constexpr double kMinMeanLoopLength = 96;
  constexpr std::int64_t kMinCountersPerDraw = 64;
  constexpr double kMaxSlicedOperationCount = 1000;
  constexpr std::int64_t kMaxLocalElementCount = 12;

  const SectionCost cost = estimate_cost(schedule, Section::kStep);
  const std::int64_t working_set = count_working_set(schedule);
  const bool has_long_loops = cost.iteration_count > kMinMeanLoopLength * cost.loop_nest_count;
  const bool is_across =
      target.uses_other_mapping !=
      get_forced_across_trials().value_or(
          working_set <= (has_long_loops ? kMaxCachedElementCount : kMaxInterleavedElementCount));
  layout.mapping = is_across ? Mapping::kAcrossTrials : Mapping::kWithinTrial;
  layout.lane_count = target.vector_bytes / layout.real_bytes;
  layout.trial_lane_count = is_across ? layout.lane_count : 1;

  // A short step is mostly one chain of dependent instructions, which a second slice overlaps.
  if (is_across && cost.operation_count <= kMaxSlicedOperationCount) layout.slice_count = 2;

  // A draw that every step makes is generated for several steps at a time.
  std::int64_t free_local_bytes = 16 << 10;
  const std::vector<bool> is_in_block = find_nested_instructions(schedule.graph.nodes);
  for (std::size_t index = 0; index < schedule.buffers.size(); ++index) {
    const Buffer& buffer = schedule.buffers[index];
    if (!buffer.is_used) continue;
    Placement& placement = layout.placements[index];
    const int trial_count = buffer.is_varying ? layout.trial_lane_count : 1;
    std::int64_t size = buffer.size * trial_count;
    if (buffer.draw >= 0) {
      const std::int64_t counter_count = ceil_div(buffer.size, kWordsPerDrawBlock) * trial_count;
      if (schedule.get_node(buffer.draw).section == Section::kStep && !is_in_block[buffer.draw]) {
        placement.step_shift =
            std::bit_width<std::uint64_t>(ceil_div(kMinCountersPerDraw, counter_count) - 1);
      }
      size = (kWordsPerDrawBlock * counter_count) << placement.step_shift;
    }
    const std::int64_t bytes = size * layout.get_element_bytes(buffer.type);
    // The C++ compiler omits the stores to a local array if it can keep the values in registers.
    if (is_across && buffer.draw < 0 && !schedule.is_variable(static_cast<int>(index)) &&
        buffer.size <= kMaxLocalElementCount && bytes <= free_local_bytes) {
      placement = {.storage = Storage::kLocal, .local_size = size};
      free_local_bytes -= bytes;
    } else {
      placement.memory_offset = allocate_bytes(layout.memory_bytes, bytes, kCacheLineBytes);
    }
  }
}

// Finds the buffers of which each thread of a group only ever touches its own rows.
class RowOwnership {
 public:
  RowOwnership(const Schedule& schedule, int group_size)
      : schedule_(schedule), group_size_(group_size), row_counts_(schedule.buffers.size()) {
    for (const std::vector<Statement>& section : schedule.sections) {
      for (const Statement& statement : section) {
        const Shape& shape = schedule.graph.get_loop_shape(schedule.get_node(statement.nodes[0]));
        for (const int id : statement.nodes) add_node(id, shape);
      }
    }
  }

  // Returns 0 if threads share elements of `buffer`.
  std::int64_t get_row_count(std::size_t buffer) const {
    return std::max<std::int64_t>(row_counts_[buffer], 0);
  }

 private:
  static constexpr std::int64_t kShared = -1;

  void add_node(int id, const Shape& shape) {
    const Node& node = schedule_.get_node(id);
    const int buffer = schedule_.node_buffers[id];
    if (node.op == Op::kDraw || node.op == Op::kScatter) {
      row_counts_[buffer] = kShared;
      if (node.op == Op::kScatter) row_counts_[schedule_.node_buffers[node.args[0]]] = kShared;
      for (const Access& access : node.accesses)
        add_access(schedule_.node_buffers[access.node], {}, {});
      return;
    }
    for (const Access& access : node.accesses) {
      add_access(schedule_.node_buffers[access.node], access.position, shape);
    }
    const Shape& written_shape = has_value(node.op) ? node.shape : shape;
    const Affine position = flatten_index(make_loop_index(written_shape), written_shape);
    add_access(buffer, position, shape);
    if (node.op == Op::kLoad || node.op == Op::kStore)
      add_access(static_cast<int>(node.integer), position, shape);
  }

  void add_access(int buffer, const Affine& position, const Shape& loop_shape) {
    if (buffer < 0) return;
    std::int64_t& row_count = row_counts_[buffer];
    const bool is_owned = is_within_own_row(schedule_.buffers[buffer].size, position, loop_shape);
    row_count =
        is_owned && (row_count == 0 || row_count == loop_shape[0]) ? loop_shape[0] : kShared;
  }

  // Every access is within its buffer, so one whose stride along axis 0 is a row stays in its row.
  bool is_within_own_row(std::int64_t size, const Affine& position, const Shape& loop_shape) const {
    return is_divided_by_rows(loop_shape, group_size_) &&
           position.get_coefficient(0) * loop_shape[0] == size &&
           position.get_coefficient(kDynamicSymbol) == 0;
  }

  const Schedule& schedule_;
  int group_size_;
  std::vector<std::int64_t> row_counts_;  // 0 until the first access
};

int choose_group_size(const Schedule& schedule, const Layout& layout) {
  constexpr double kMaxWordsInOneThread = 176;
  constexpr double kMaxIterationsInOneThread = 2048;
  constexpr double kMaxIterationsOfScalarModel = 64;
  constexpr double kWordsPerThread = 96;
  constexpr double kIterationsPerThread = 256;
  constexpr double kMinIterationsPerThread = 16;
  const double iteration_count = estimate_cost(schedule, Section::kStep).iteration_count;
  const double word_count = count_working_set(schedule) * layout.real_bytes / 4.0;
  if (get_forced_across_trials().value_or(iteration_count <= (word_count <= kMaxWordsInOneThread
                                                                  ? kMaxIterationsInOneThread
                                                                  : kMaxIterationsOfScalarModel))) {
    return 1;
  }
  const double thread_count =
      std::max(iteration_count / kIterationsPerThread,
               std::min(word_count / kWordsPerThread, iteration_count / kMinIterationsPerThread));
  return static_cast<int>(
      std::bit_ceil(static_cast<unsigned>(std::clamp(thread_count, 4.0, 256.0))));
}

// The storage of the arrays that `step` uses.
struct StepFootprint {
  std::int64_t local_bytes = 0;  // of one thread
  std::int64_t other_bytes = 0;  // of one trial, in shared or global memory
};

StepFootprint place_gpu_buffers(const Schedule& schedule, int group_size, Layout& layout) {
  constexpr std::int64_t kMaxSharedBytesPerBlock = 48 << 10;
  constexpr std::int64_t kReductionScratchBytes = 64;
  constexpr std::int64_t kAlignment = 16;
  constexpr std::int64_t kSharedBankRowBytes = 128;
  layout.mapping = Mapping::kThreadGroup;
  layout.group_size = group_size;
  layout.threads_per_block = std::max(group_size, 64);
  const RowOwnership ownership(schedule, group_size);

  // The buffers of `step` are assigned registers and shared memory first, and the smaller before
  // the larger.
  std::vector<bool> is_in_step(schedule.buffers.size());
  for (int id = 0; id < std::ssize(schedule.graph.nodes); ++id) {
    const Section section = schedule.get_node(id).section;
    if (schedule.node_buffers[id] >= 0 &&
        (section == Section::kStep || section == Section::kPrologue))
      is_in_step[schedule.node_buffers[id]] = true;
  }
  std::vector<std::size_t> order(schedule.buffers.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t index) {
    return std::pair(!is_in_step[index], schedule.buffers[index].size);
  });

  StepFootprint footprint;
  const std::int64_t max_local_bytes = group_size <= 2 ? 4 * 192 : 4 * 144;
  const std::int64_t max_shared_bytes =
      group_size == 1 ? 0 : kMaxSharedBytesPerBlock / (layout.threads_per_block / group_size);
  layout.shared_bytes = group_size > 32 ? kReductionScratchBytes : 0;
  for (const std::size_t index : order) {
    const Buffer& buffer = schedule.buffers[index];
    if (!buffer.is_used) continue;
    Placement& placement = layout.placements[index];
    const std::int64_t bytes = round_up(buffer.size, buffer.draw >= 0 ? kWordsPerDrawBlock : 1) *
                               layout.get_element_bytes(buffer.type);
    const std::int64_t row_count = group_size == 1 ? 0 : ownership.get_row_count(index);
    const std::int64_t local_bytes =
        row_count == 0 ? bytes : bytes / row_count * ceil_div<std::int64_t>(row_count, group_size);
    const bool is_variable = schedule.is_variable(static_cast<int>(index));
    // A scalar variable is a local variable of the kernel.
    const bool is_scalar = is_variable && schedule.graph.variables[index].shape.empty();
    if (!is_scalar && is_in_step[index] && (group_size == 1 || row_count > 0) &&
        footprint.local_bytes + local_bytes <= max_local_bytes) {
      placement = {.storage = Storage::kLocal,
                   .local_size = local_bytes / layout.get_element_bytes(buffer.type),
                   .row_count = row_count};
      footprint.local_bytes += local_bytes;
    } else if (!is_scalar && is_in_step[index] &&
               layout.shared_bytes + round_up(bytes, kAlignment) <= max_shared_bytes) {
      placement.storage = Storage::kShared;
      placement.shared_offset = allocate_bytes(layout.shared_bytes, bytes, kAlignment);
    }
    if (!is_scalar && is_in_step[index] && placement.storage != Storage::kLocal)
      footprint.other_bytes += bytes;
    if (is_variable || placement.storage == Storage::kMemory)
      placement.memory_offset = allocate_bytes(layout.memory_bytes, bytes, kAlignment);
  }

  // The trials of a warp access the same offsets at once. They use different banks if the stride
  // between them is an odd multiple of the bytes that one group accesses. Alignment leaves a 2-way
  // conflict for two threads in single precision.
  const std::int64_t access_bytes =
      std::max(kAlignment, std::int64_t{group_size} * layout.real_bytes);
  const std::int64_t stride = (ceil_div(layout.shared_bytes, access_bytes) | 1) * access_bytes;
  if (layout.shared_bytes > 0 && access_bytes < kSharedBankRowBytes && stride <= max_shared_bytes)
    layout.shared_bytes = stride;
  return footprint;
}

void choose_gpu_layout(const Schedule& schedule, Layout& layout) {
  // Two threads repeat less scalar work than four, and pad fewer rows. They need nearly all arrays
  // in registers, into which the compiler also loads the few shared ones.
  constexpr std::int64_t kMaxSharedBytesOfPair = 256;
  // Double precision needs more registers for temporaries.
  const std::int64_t max_bytes_of_pair = layout.real_bytes == sizeof(float) ? 896 : 736;
  const int group_size = choose_group_size(schedule, layout);
  if (group_size == 4) {
    Layout pair_layout = layout;
    const auto [local_bytes, other_bytes] = place_gpu_buffers(schedule, 2, pair_layout);
    if (other_bytes <= kMaxSharedBytesOfPair && local_bytes + other_bytes <= max_bytes_of_pair) {
      layout = std::move(pair_layout);
      return;
    }
  }
  place_gpu_buffers(schedule, group_size, layout);
}

}  // namespace

bool is_divided_by_rows(const Shape& loop_shape, int group_size) {
  constexpr std::int64_t kMaxRowSize = 32;
  if (loop_shape.empty() || loop_shape[0] == 1) return false;
  const std::int64_t row_size = count_elements(loop_shape) / loop_shape[0];
  return row_size == 1 || (row_size <= kMaxRowSize && 2 * loop_shape[0] >= group_size);
}

Layout choose_layout(const Schedule& schedule, const std::vector<Declaration>& arrays,
                     const Target& target) {
  Layout layout;
  layout.real_bytes = target.double_precision ? sizeof(double) : sizeof(float);
  layout.placements.resize(schedule.buffers.size());
  std::int64_t total_bytes = 0;
  for (const Declaration& array : arrays) {
    const std::int64_t bytes = count_elements(array.shape) * layout.get_element_bytes(array.type);
    layout.array_offsets.push_back(allocate_bytes(total_bytes, bytes, kCacheLineBytes));
  }
  layout.array_offsets.push_back(total_bytes);
  target.is_gpu ? choose_gpu_layout(schedule, layout) : choose_cpu_layout(schedule, target, layout);
  return layout;
}

}  // namespace learnsim::compiler
