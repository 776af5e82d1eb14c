// Loop nests for a GPU, divided among the threads of one trial's group. Every thread of a group
// computes every scalar.
// A nest's weight is the size of the code for one element. A draw generates random numbers, in
// Philox blocks of four.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "host/compiler/loops.h"
#include "kernels/common/macros.h"

namespace learnsim::compiler {
namespace {

constexpr int kWarpThreadCount = 32;
// A local array stays in registers only if every loop over it is unrolled.
constexpr std::int64_t kMaxUnrolledIterationCount = 512;

// Unrolling a loop over Philox blocks moves its selection of streams out of the loop over steps.
// The code for a block is long, so that is only for a step in which a thread generates few.
bool should_unroll_step_draws(const Schedule& schedule, int group_size) {
  constexpr std::int64_t kMaxBlocksPerThread = 4;
  std::int64_t block_count = 0;
  for (const Node& node : schedule.graph.nodes) {
    if (node.op == Op::kDraw && node.section == Section::kStep)
      block_count += ceil_div<std::int64_t>(count_elements(node.shape), 4);
  }
  return block_count <= kMaxBlocksPerThread * group_size;
}

class GpuLoopEmitter final : public LoopEmitter {
 public:
  GpuLoopEmitter(const Schedule& schedule, const Layout& layout, CodeWriter& writer,
                 ElementEmitter& elements)
      : schedule_(schedule), layout_(layout), writer_(writer), elements_(elements) {}

  void emit_map(const LoopNest& nest, const std::function<void(const Index&)>& body) override {
    const int level = writer_.get_level();
    Index index(nest.shape.size());
    if (layout_.group_size == 1 || nest.is_ordered) {
      if (layout_.group_size > 1) writer_.open_scope("if (thread == 0)");
      open_serial_loops(nest, 0, index.size(), index);
    } else if (is_divided_by_rows(nest.shape, layout_.group_size)) {
      open_row_loop(nest, index);
      open_serial_loops(nest, 1, index.size(), index);
    } else {
      open_flat_loop(nest, 0, index.size(), "thread", layout_.group_size, index);
    }
    body(index);
    close_scopes(level);
  }

  void emit_reduction(const LoopNest& nest, int id,
                      const std::function<void(const Index&, const Term&)>& write) override {
    const Node& node = schedule_.get_node(id);
    const std::size_t rank = node.shape.size();
    const int level = writer_.get_level();
    const int group_size = layout_.group_size;
    const bool is_by_rows = group_size > 1 && is_divided_by_rows(nest.shape, group_size);
    Index index(nest.shape.size());

    // This many threads share the terms of one result.
    int sharing_count = rank == 0 ? group_size : 1;
    if (group_size == 1) {
      open_serial_loops(nest, 0, rank, index);
    } else if (rank > 0 && is_by_rows) {
      open_row_loop(nest, index);
      open_serial_loops(nest, 1, rank, index);
    } else if (rank > 0) {
      if (should_share_terms(nest, node)) sharing_count = std::min(group_size, kWarpThreadCount);
      open_flat_loop(nest, 0, rank, fmt::format("thread / {}", sharing_count),
                     group_size / sharing_count, index);
    }

    const Term result = {writer_.make_name("r"), node.type, false, writer_.get_level()};
    writer_.add_line(
        fmt::format("{} {} = {};", format_type(node.type), result.text, make_identity(node).text));
    if (sharing_count == 1) {
      open_serial_loops(nest, rank, index.size(), index);
    } else if (is_by_rows) {
      open_row_loop(nest, index);
      open_serial_loops(nest, 1, index.size(), index);
    } else {
      open_flat_loop(nest, rank, index.size(), fmt::format("thread % {}", sharing_count),
                     sharing_count, index);
    }
    const Term term = elements_.read_element(node.args[0], index);
    writer_.add_line(
        fmt::format("{0} = compute_{1}({0}, {2});", result.text, node.function, term.text));
    close_scopes(result.level);

    if (sharing_count > 1) {
      writer_.add_line(fmt::format("{0} = reduce_threads<{1}>(context, {0}, reducer_{2}());",
                                   result.text, sharing_count, node.function));
      if (rank > 0) writer_.open_scope(fmt::format("if (thread % {} == 0)", sharing_count));
    }
    write(index, result);
    close_scopes(level);
  }

  void emit_draws(std::span<const int> ids) override {
    std::vector<int> batch;
    for (const int id : ids) {
      const Node& node = schedule_.get_node(id);
      if (count_elements(node.shape) <= 2) {
        emit_packed_draw(id);
        continue;
      }
      if (!batch.empty() && !can_join_draws(batch, id)) emit_draw_blocks(std::exchange(batch, {}));
      batch.push_back(id);
    }
    if (!batch.empty()) emit_draw_blocks(batch);
  }

 private:
  void close_scopes(int level) {
    while (writer_.get_level() > level) writer_.close_scope();
  }

  static std::string_view get_partial_unroll_pragma(const LoopNest& nest) {
    return 4 * nest.weight <= nest.max_tile_weight ? "#pragma unroll 4" : "#pragma unroll 1";
  }

  std::string_view get_unroll_pragma(const LoopNest& nest, bool is_innermost) const {
    const bool is_by_rows = is_divided_by_rows(nest.shape, layout_.group_size);
    const std::int64_t thread_count = is_by_rows && !nest.is_ordered ? layout_.group_size : 1;
    const std::int64_t iteration_count = count_elements(nest.shape) / thread_count;
    if (nest.uses_local_array ? iteration_count <= kMaxUnrolledIterationCount
                              : iteration_count * nest.weight <= nest.max_tile_weight) {
      return "#pragma unroll";
    }
    return is_innermost ? get_partial_unroll_pragma(nest) : "#pragma unroll 1";
  }

  void open_serial_loops(const LoopNest& nest, std::size_t first_axis, std::size_t end_axis,
                         Index& index) {
    for (std::size_t axis = first_axis; axis < end_axis; ++axis) {
      if (nest.shape[axis] == 1) continue;
      index[axis] =
          writer_.open_loop(nest.shape[axis], 1, get_unroll_pragma(nest, axis + 1 == index.size()));
    }
  }

  void open_row_loop(const LoopNest& nest, Index& index) {
    constexpr std::int64_t kMaxLocalRowCount = 144;
    const std::int64_t count = ceil_div<std::int64_t>(nest.shape[0], layout_.group_size);
    const Affine counter = writer_.open_loop(
        count, 1, count <= kMaxLocalRowCount ? get_unroll_pragma(nest, false) : "#pragma unroll 4");
    elements_.row_counter = counter;
    index[0] = make_symbol(kThreadSymbol);
    index[0].add_multiple(counter, layout_.group_size);
    writer_.add_line(fmt::format("if ({} >= {}) continue;",
                                 writer_.format_position(index[0]).scalar_part, nest.shape[0]));
  }

  // Opens one loop over the elements of the axes from `first_axis` to `end_axis`.
  void open_flat_loop(const LoopNest& nest, std::size_t first_axis, std::size_t end_axis,
                      std::string_view start, int step, Index& index) {
    const Shape& shape = nest.shape;
    const std::int64_t count =
        count_elements(Shape(shape.begin() + first_axis, shape.begin() + end_axis));
    const std::string name = writer_.make_name("i");
    writer_.open_scope(
        fmt::format("{0}\nfor (unsigned {1} = {2}; {1} < {3}; {1} += {4})",
                    end_axis == index.size() ? get_partial_unroll_pragma(nest) : "#pragma unroll 1",
                    name, start, count, step));
    std::int64_t stride = 1;
    for (std::size_t axis = end_axis; axis-- > first_axis; stride *= shape[axis]) {
      if (shape[axis] == 1) continue;
      const std::string quotient = fmt::format("{} / {}", name, stride);
      index[axis] = writer_.add_symbol(
          {stride * shape[axis] == count ? quotient : fmt::format("{} % {}", quotient, shape[axis]),
           Type::kInt, false, writer_.get_level()});
    }
  }

  // Neighboring threads should read neighboring elements of the largest operand, and not be idle.
  bool should_share_terms(const LoopNest& nest, const Node& node) const {
    const std::int64_t output_count = count_elements(node.shape);
    if (count_elements(nest.shape) / output_count < kWarpThreadCount / 2) return false;
    if (4 * output_count < layout_.group_size || nest.accesses.empty()) return true;
    const Access& largest = std::ranges::max(nest.accesses, {}, [&](const Access& access) {
      return count_elements(schedule_.get_node(access.node).shape);
    });
    return largest.position.get_coefficient(static_cast<int>(nest.shape.size()) - 1) == 1 &&
           largest.position.get_coefficient(static_cast<int>(node.shape.size()) - 1) != 0;
  }

  // Small draws share a loop, so that fewer threads are idle.
  bool can_join_draws(const std::vector<int>& batch, int id) const {
    constexpr std::size_t kMaxJoinedDrawCount = 4;
    const auto get_storage = [&](int draw) {
      return layout_.placements[schedule_.node_buffers[draw]].storage;
    };
    return batch.size() < kMaxJoinedDrawCount && get_storage(id) == Storage::kShared &&
           get_storage(batch[0]) == Storage::kShared &&
           schedule_.get_node(id).function == schedule_.get_node(batch[0]).function;
  }

  // Consecutive Philox blocks of one draw.
  struct BlockRange {
    int draw;
    std::int64_t first_block;
    std::int64_t block_count;
  };

  void emit_draw_blocks(const std::vector<int>& ids) {
    std::vector<BlockRange> whole_ranges;
    std::vector<BlockRange> half_ranges;  // the last blocks of which only two numbers are needed
    std::vector<BlockRange> all_ranges;
    for (const int id : ids) {
      const std::int64_t pair_count =
          ceil_div<std::int64_t>(count_elements(schedule_.get_node(id).shape), 2);
      whole_ranges.push_back({id, 0, pair_count / 2});
      if (pair_count % 2 != 0) half_ranges.push_back({id, pair_count / 2, 1});
      all_ranges.push_back({id, 0, ceil_div<std::int64_t>(pair_count, 2)});
    }
    // The half blocks get their own loop if that adds no iteration to an unrolled one.
    const std::int64_t iteration_count = count_draw_iterations(all_ranges);
    const bool is_unrolled =
        layout_.placements[schedule_.node_buffers[ids[0]]].storage == Storage::kLocal ||
        (schedule_.get_node(ids[0]).section == Section::kStep &&
         should_unroll_step_draws(schedule_, layout_.group_size));
    if (is_unrolled && !half_ranges.empty() &&
        count_draw_iterations(whole_ranges) + count_draw_iterations(half_ranges) ==
            iteration_count) {
      emit_draw_loop(whole_ranges, 4, is_unrolled);
      emit_draw_loop(half_ranges, 2, is_unrolled);
    } else {
      emit_draw_loop(all_ranges, 4, is_unrolled);
    }
  }

  std::int64_t count_draw_iterations(std::span<const BlockRange> ranges) const {
    std::int64_t block_count = 0;
    for (const BlockRange& range : ranges) block_count += range.block_count;
    return ceil_div<std::int64_t>(block_count, layout_.group_size);
  }

  // Writes the first `number_count` numbers of each block.
  void emit_draw_loop(std::span<const BlockRange> ranges, int number_count, bool is_unrolled) {
    std::int64_t block_count = 0;
    std::string selection;
    for (const BlockRange& range : ranges) {
      const std::int64_t stream = schedule_.get_node(range.draw).integer;
      const int buffer = schedule_.node_buffers[range.draw];
      selection +=
          block_count == 0
              ? fmt::format("unsigned stream = {}U; Index block = i + {}; auto* values = b{};\n",
                            stream, range.first_block, buffer)
              : fmt::format("if (i >= {}) {{ stream = {}U; block = i + {}; values = b{}; }}\n",
                            block_count, stream, range.first_block - block_count, buffer);
      block_count += range.block_count;
    }
    const Node& first = schedule_.get_node(ranges[0].draw);
    writer_.add_line(fmt::format(
        "#pragma unroll {0}\nfor (Index first = 0; first < {1}; first += {2}) {{\n"
        "const Index i = first + thread;\nif (i >= {1}) continue;\n{3}"
        "draw_block<Distribution::{4}, {5}>(context, stream, {6}, block, values + 4 * block);\n}}",
        is_unrolled ? "" : "1", block_count, layout_.group_size, selection,
        format_distribution(first), number_count, format_draw_step(first)));
  }

  void emit_packed_draw(int id) {
    const Node& node = schedule_.get_node(id);
    const std::string arguments =
        fmt::format("<Distribution::{}, {}>(context, {}U, {}, ", format_distribution(node),
                    count_elements(node.shape), node.integer, format_draw_step(node));
    writer_.add_line(node.shape.empty() ? fmt::format("{0} v{1}; draw_packed{2}&v{1});",
                                                      format_type(node.type), id, arguments)
                                        : fmt::format("if (thread == 0) draw_packed{}b{});",
                                                      arguments, schedule_.node_buffers[id]));
  }

  const Schedule& schedule_;
  const Layout& layout_;
  CodeWriter& writer_;
  ElementEmitter& elements_;
};

}  // namespace

std::unique_ptr<LoopEmitter> make_gpu_loop_emitter(const Schedule& schedule, const Layout& layout,
                                                   CodeWriter& writer, ElementEmitter& elements) {
  return std::make_unique<GpuLoopEmitter>(schedule, layout, writer, elements);
}

}  // namespace learnsim::compiler
