// Loop nests for the CPU: unrolled into tiles that fill the vector registers.
// A nest's weight is the size of the code for one element. A map is an elementwise loop nest, and a
// draw generates random numbers.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "host/compiler/loops.h"
#include "kernels/common/macros.h"

namespace learnsim::compiler {
namespace {

constexpr int kNoAxis = -1;
constexpr std::int64_t kMinLargeNestSize = 1 << 15;

struct TiledAxis {
  int axis;
  std::int64_t extent;
  bool is_vector = false;
  std::int64_t unroll = 1;  // in vectors, if is_vector
  bool alternates = false;  // whether odd steps run its loop backward
  std::string_view pragma = {};
};

using Tile = std::vector<Index>;

// Returns the size, at most `max_size`, that splits `count` into the fewest and most equal tiles.
std::int64_t balance_tile_size(std::int64_t count, std::int64_t max_size) {
  return ceil_div(count, ceil_div(count, max_size));
}

class CpuLoopEmitter final : public LoopEmitter {
 public:
  CpuLoopEmitter(const Schedule& schedule, const Layout& layout, CodeWriter& writer,
                 ElementEmitter& elements)
      : schedule_(schedule), layout_(layout), writer_(writer), elements_(elements) {}

  void emit_map(const LoopNest& nest, const std::function<void(const Index&)>& body) override {
    constexpr std::int64_t kMaxFullUnroll = 12;
    std::vector<TiledAxis> axes =
        list_axes(nest, 0, nest.shape.size(), choose_vector_axis(nest, nest.shape.size()));
    std::int64_t budget = std::max(nest.max_tile_weight / nest.weight, 1);
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      const std::int64_t count = count_iterations(*axis);
      if (count > std::min(budget, kMaxFullUnroll)) {
        if (axis == axes.rbegin()) axis->unroll = std::clamp<std::int64_t>(budget / 4, 1, 4);
        break;
      }
      axis->unroll = count;
      budget /= count;
    }
    emit_tiles(axes, {Index(nest.shape.size())}, [&](const Tile& tile) {
      for (const Index& index : tile) body(index);
    });
  }

  void emit_reduction(const LoopNest& nest, int id,
                      const std::function<void(const Index&, const Term&)>& write) override {
    const Node& node = schedule_.get_node(id);
    const std::size_t rank = node.shape.size();
    const int vector_axis = choose_vector_axis(nest, rank);
    std::vector<TiledAxis> output_axes = list_axes(nest, 0, rank, vector_axis);
    std::vector<TiledAxis> reduced_axes = list_axes(nest, rank, nest.shape.size(), vector_axis);
    const std::size_t split_count = choose_reduction_tiles(nest, output_axes, reduced_axes);
    const bool is_vector = vector_axis != kNoAxis || elements_.get_scalar(id).is_vector;
    const bool reduces_lanes = std::cmp_greater_equal(vector_axis, rank);

    // What one step read last is still in the L2 cache, if the next step reads it first.
    if (!output_axes.empty() && count_elements(nest.shape) >= kMinLargeNestSize)
      output_axes[0].alternates = true;

    emit_tiles(output_axes, {Index(nest.shape.size())}, [&](const Tile& outputs) {
      Term identity = elements_.is_narrow_extremum(id) ? make_identity(node, {INT32_MIN, INT32_MAX})
                                                       : make_identity(node);
      if (is_vector) identity = elements_.to_vector(identity);
      std::vector<Term> accumulators;
      for (std::size_t k = 0; k < outputs.size() * split_count; ++k) {
        accumulators.push_back(
            {writer_.make_name("r", is_vector), node.type, is_vector, writer_.get_level()});
        writer_.add_line(fmt::format("{} {} = {};", format_type(node.type, is_vector),
                                     accumulators.back().text, identity.text));
      }
      emit_tiles(reduced_axes, {Index(nest.shape.size())}, [&](const Tile& terms) {
        for (std::size_t term = 0; term < terms.size(); ++term) {
          for (std::size_t output = 0; output < outputs.size(); ++output) {
            Index index = terms[term];
            std::copy_n(outputs[output].begin(), rank, index.begin());
            Term value = elements_.read_element(node.args[0], index);
            if (reduces_lanes) value = fill_unused_lanes(value, index[vector_axis], identity);
            accumulate(id, accumulators[output * split_count + term % split_count],
                       is_vector ? elements_.to_vector(value) : value);
          }
        }
      });
      for (std::size_t output = 0; output < outputs.size(); ++output) {
        const auto partial_results = std::span(accumulators).subspan(output * split_count);
        for (std::size_t distance = 1; distance < split_count; distance *= 2) {
          for (std::size_t k = 0; k + distance < split_count; k += 2 * distance)
            accumulate(id, partial_results[k], partial_results[k + distance]);
        }
        Term result = partial_results[0];
        if (reduces_lanes) {
          result = writer_.define_constant(
              node.type, false, result.level,
              fmt::format("reduce_lanes({}, reducer_{}())", result.text, node.function));
        }
        write(outputs[output], result);
      }
    });
  }

  void emit_draws(std::span<const int> ids) override {
    for (const int id : ids) {
      const Node& node = schedule_.get_node(id);
      const int buffer = schedule_.node_buffers[id];
      const Placement& placement = layout_.placements[buffer];
      writer_.add_line(fmt::format(
          "const {0}* const {1} = get_draws<{0}, {2}, {3}>({8}, Distribution::{4}, {5}U, {6}, "
          "first_step_{1}, {7});",
          format_type(node.type), elements_.format_buffer(buffer), count_elements(node.shape),
          placement.step_shift, format_distribution(node), node.integer, placement.memory_offset,
          format_draw_step(node), elements_.format_context()));
      if (!node.shape.empty()) continue;
      const Term scalar = elements_.get_scalar(id);
      writer_.add_line(fmt::format(
          "const {} {} = {}({});", format_type(node.type, scalar.is_vector), scalar.text,
          scalar.is_vector ? "load_lanes<1, kLaneCount>" : "*", elements_.format_buffer(buffer)));
    }
  }

 private:
  std::int64_t get_width(const TiledAxis& axis) const {
    return axis.is_vector ? layout_.lane_count : 1;
  }
  std::int64_t count_iterations(const TiledAxis& axis) const {
    return ceil_div(axis.extent, get_width(axis));
  }

  // Returns the axis along which vectors cost least, or kNoAxis. Axes from `output_rank` on are
  // reduced.
  int choose_vector_axis(const LoopNest& nest, std::size_t output_rank) const {
    if (layout_.mapping != Mapping::kWithinTrial || !nest.allows_vectors || nest.is_ordered)
      return kNoAxis;
    constexpr double kLaneReductionCost = 8;
    const Shape reduced_shape(nest.shape.begin() + output_rank, nest.shape.end());
    int best_axis = kNoAxis;
    double best_cost = nest.weight;
    for (int axis = static_cast<int>(nest.shape.size()) - 1; axis >= 0; --axis) {
      const auto get_access_cost = [&](const Affine& position) {
        const std::int64_t stride = position.get_coefficient(axis);
        return stride == 0 || stride == 1 ? 0.0 : 2.0 * layout_.lane_count;
      };
      double cost =
          nest.weight + get_access_cost(nest.written_position) / count_elements(reduced_shape);
      for (const Access& access : nest.accesses) {
        cost += get_access_cost(access.position);
        if (access.is_index && access.position.get_coefficient(axis) != 0) cost = INFINITY;
      }
      const std::int64_t extent = nest.shape[axis];
      cost *= static_cast<double>(ceil_div<std::int64_t>(extent, layout_.lane_count)) / extent;
      if (std::cmp_greater_equal(axis, output_rank))
        cost += kLaneReductionCost / count_elements(reduced_shape);
      if (extent > 1 && cost < best_cost) {
        best_axis = axis;
        best_cost = cost;
      }
    }
    return best_axis;
  }

  // Lists the axes in [first, end) that have several elements, with the vector axis innermost.
  static std::vector<TiledAxis> list_axes(const LoopNest& nest, std::size_t first, std::size_t end,
                                          int vector_axis) {
    std::vector<TiledAxis> axes;
    for (auto axis = static_cast<int>(first); std::cmp_less(axis, end); ++axis) {
      if (nest.shape[axis] > 1) axes.push_back({axis, nest.shape[axis], axis == vector_axis});
    }
    std::ranges::stable_sort(axes, {}, &TiledAxis::is_vector);
    return axes;
  }

  // Sets the unroll factors, so that several independent accumulators hide the latency of each
  // addition and share their loads. Returns the number of accumulators for one output.
  std::size_t choose_reduction_tiles(const LoopNest& nest, std::vector<TiledAxis>& output_axes,
                                     std::vector<TiledAxis>& reduced_axes) const {
    constexpr std::int64_t kMaxFullUnroll = 16;
    constexpr std::int64_t kMaxLowRank = 32;
    const std::int64_t max_output_count =
        std::max<std::int64_t>(nest.max_tile_weight / 2 / nest.weight, 1);
    std::int64_t output_count = 1;
    const bool is_matrix = output_axes.size() > 1;
    for (std::size_t depth = 0; depth < std::min<std::size_t>(output_axes.size(), 2); ++depth) {
      TiledAxis& axis = output_axes[output_axes.size() - 1 - depth];
      const std::int64_t max_size =
          is_matrix ? (depth == 0 ? 3 : 12 / output_count) : (axis.is_vector ? 8 : 6);
      axis.unroll =
          balance_tile_size(count_iterations(axis),
                            std::clamp<std::int64_t>(max_output_count / output_count, 1, max_size));
      output_count *= axis.unroll;
    }
    if (reduced_axes.empty()) return 1;
    TiledAxis& inner = reduced_axes.back();
    const std::int64_t count = count_iterations(inner);
    const std::int64_t split_count = std::clamp<std::int64_t>(
        std::min(output_count == 1 ? 4 : 8 / output_count, max_output_count / output_count), 1,
        std::max<std::int64_t>(count / 2, 1));
    const bool is_short =
        count <= kMaxFullUnroll && count * output_count * nest.weight <= nest.max_tile_weight;
    inner.unroll = is_short ? count : split_count;
    // A low-rank update has a short loop for each tile. If this generator unrolled it, the
    // broadcast operands would be hoisted and spilled.
    if (is_matrix && output_count > 1 && count <= kMaxLowRank &&
        count_elements(nest.shape) >= kMinLargeNestSize) {
      inner.pragma = "#pragma GCC unroll 8";
    }
    return split_count;
  }

  // Generates a loop over whole tiles for each axis, followed by a smaller tile for the remainder.
  void emit_tiles(std::span<const TiledAxis> axes, const Tile& outer_tile,
                  const std::function<void(const Tile&)>& body) {
    if (axes.empty()) return body(outer_tile);
    const TiledAxis& axis = axes[0];
    const std::int64_t width = get_width(axis);
    const auto emit_tile = [&](const Affine& start, std::int64_t size) {
      Tile tile;
      for (const Index& outer_index : outer_tile) {
        for (std::int64_t offset = 0; offset < size; offset += width) {
          Affine& position = tile.emplace_back(outer_index)[axis.axis] = start;
          position.offset += offset;
          if (axis.is_vector)
            position.coefficients[make_lane_symbol(std::min(width, size - offset))] = 1;
        }
      }
      emit_tiles(axes.subspan(1), tile, body);
    };
    const std::int64_t tile_size = axis.unroll * width;
    const std::int64_t loop_end = axis.extent / tile_size * tile_size;
    if (loop_end > tile_size) {
      Affine start = writer_.open_loop(loop_end, tile_size, axis.pragma);
      if (axis.alternates) {
        start = writer_.add_symbol(writer_.define_constant(
            Type::kInt, false, writer_.get_level(),
            fmt::format("t % 2 == 0 ? {0} : {1} - ({0})",
                        writer_.format_position(start).scalar_part, loop_end - tile_size)));
      }
      emit_tile(start, tile_size);
      writer_.close_scope();
    } else if (loop_end > 0) {
      emit_tile({}, tile_size);
    }
    if (loop_end < axis.extent) emit_tile({loop_end}, axis.extent - loop_end);
  }

  Term fill_unused_lanes(const Term& value, const Affine& position, const Term& identity) {
    const int lane_count = writer_.format_position(position).lane_count;
    if (lane_count == layout_.lane_count) return value;
    const Term is_used = writer_.define_constant(
        Type::kBool, true, 0,
        fmt::format("compute_less(get_lane_indices(), splat(Int({})))", lane_count));
    return elements_.apply_function("where", {is_used, value, identity});
  }

  // The accumulator is the second operand, for which `maximum` needs no test for NaN.
  void accumulate(int id, const Term& accumulator, const Term& value) {
    writer_.add_line(fmt::format("{0} = compute_{1}{2}({3}, {0});", accumulator.text,
                                 elements_.is_narrow_extremum(id) ? "narrow_" : "",
                                 schedule_.get_node(id).function, value.text));
  }

  const Schedule& schedule_;
  const Layout& layout_;
  CodeWriter& writer_;
  ElementEmitter& elements_;
};

}  // namespace

std::unique_ptr<LoopEmitter> make_cpu_loop_emitter(const Schedule& schedule, const Layout& layout,
                                                   CodeWriter& writer, ElementEmitter& elements) {
  return std::make_unique<CpuLoopEmitter>(schedule, layout, writer, elements);
}

}  // namespace learnsim::compiler
