// Generates the code of each scheduled statement, and the GPU barriers between statements. A loop
// nest's weight is the size of its code for one element, and limits unrolling.
#include "host/compiler/statements.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "host/compiler/fusion.h"

namespace learnsim::compiler {
namespace {

// Whether a scatter certainly writes each position at most once: every loop counter alone
// determines the index along some axis.
bool has_distinct_positions(const Node& scatter, const Shape& loop_shape) {
  for (std::size_t k = 0; k < loop_shape.size(); ++k) {
    const auto follows_counter = [&](const AxisIndex& axis) {
      return axis.arg < 0 && axis.steps[k] != 0 &&
             std::ranges::count(axis.steps, 0) + 1 == std::ssize(axis.steps);
    };
    if (loop_shape[k] > 1 && std::ranges::none_of(scatter.axes, follows_counter)) return false;
  }
  return true;
}

Affine get_own_position(const Shape& shape) { return flatten_index(make_loop_index(shape), shape); }

}  // namespace

StatementEmitter::StatementEmitter(const Schedule& schedule,
                                   const std::vector<Declaration>& metrics, const Layout& layout,
                                   CodeWriter& writer)
    : schedule_(schedule),
      metrics_(metrics),
      layout_(layout),
      writer_(writer),
      elements_(schedule, layout, writer),
      loops_(layout.mapping == Mapping::kThreadGroup
                 ? make_gpu_loop_emitter(schedule, layout, writer, elements_)
                 : make_cpu_loop_emitter(schedule, layout, writer, elements_)) {}

void StatementEmitter::declare_buffers() {
  for (int index = 0; index < std::ssize(schedule_.buffers); ++index) {
    const Buffer& buffer = schedule_.buffers[index];
    const Placement& placement = layout_.placements[index];
    const std::string type = format_type(buffer.type);
    const std::string name = elements_.format_buffer(index);
    const bool is_cpu = layout_.mapping != Mapping::kThreadGroup;
    if (!buffer.is_used) continue;
    if (schedule_.is_variable(index) && schedule_.graph.variables[index].shape.empty()) {
      const Term variable = elements_.get_scalar_variable(index);
      writer_.add_line(fmt::format("{} {} = {{}};", format_type(buffer.type, variable.is_vector),
                                   variable.text));
    } else if (buffer.draw >= 0 && is_cpu) {
      writer_.add_line(fmt::format("Int first_step_{} = kNoDraws;", name));
    } else if (placement.storage == Storage::kLocal) {
      writer_.add_line(fmt::format("{}{} {}[{}];", is_cpu ? "alignas(RealVector) " : "", type, name,
                                   placement.local_size));
    } else {
      const bool is_shared = placement.storage == Storage::kShared;
      writer_.add_line(fmt::format("{0}* const {1} = get_{2}<{0}>({3}, {4});", type, name,
                                   is_shared ? "shared" : "memory",
                                   buffer.is_varying ? elements_.format_context() : "context",
                                   is_shared ? placement.shared_offset : placement.memory_offset));
    }
  }
}

void StatementEmitter::emit_section(Section section) {
  const std::vector<Statement>& statements = schedule_.sections[std::to_underlying(section)];
  // Compile time grows with the code, so `init`, `record` and long functions are unrolled less.
  const auto [max_section_weight, min_tile_weight] =
      section == Section::kRecord ? std::pair(2'000, 0) : std::pair(10'000, 16);
  const auto nest_count = std::ranges::count_if(statements, [&](const Statement& statement) {
    return !schedule_.graph.get_loop_shape(schedule_.get_node(statement.nodes[0])).empty();
  });
  max_tile_weight_ =
      section == Section::kInit
          ? 0
          : std::clamp<int>(max_section_weight / (nest_count + 1), min_tile_weight, 200);
  for (auto next = statements.begin(); next != statements.end();) {
    std::vector<int> draws;
    std::vector<int> draw_buffers;
    for (; next != statements.end() && schedule_.get_node(next->nodes[0]).op == Op::kDraw; ++next) {
      draws.push_back(next->nodes[0]);
      if (!schedule_.get_node(draws.back()).shape.empty())
        draw_buffers.push_back(schedule_.node_buffers[draws.back()]);
    }
    synchronize_before({}, draw_buffers);
    draws.empty() ? emit_statement(*next++) : loops_->emit_draws(draws);
  }
  emit_barrier();
}

void StatementEmitter::emit_statement(const Statement& statement) {
  const int id = statement.nodes[0];
  const Node& node = schedule_.get_node(id);
  if (is_control(node.op)) return emit_control(id);
  if (node.op == Op::kScatter) return emit_scatter(id);
  if (node.op == Op::kOutput) return emit_output(id);
  if (node.op == Op::kReduce) return emit_loop_nest(statement.nodes);
  const Shape& shape = schedule_.graph.get_loop_shape(node);
  if (shape.empty()) return emit_scalar(id);
  const auto variable = static_cast<int>(node.integer);
  if (node.op == Op::kLoad) return emit_copy(variable, schedule_.node_buffers[id], shape);
  if (node.op == Op::kStore)
    return emit_copy(schedule_.node_buffers[node.args[0]], variable, shape);
  emit_loop_nest(statement.nodes);
}

void StatementEmitter::emit_control(int id) {
  const Node& node = schedule_.get_node(id);
  emit_barrier();
  if (node.op == Op::kEnd) {
    elements_.mask = outer_masks_.back();
    outer_masks_.pop_back();
    return writer_.add_line("}");
  }
  outer_masks_.push_back(elements_.mask);
  if (node.op == Op::kLoop)
    return writer_.add_line(
        fmt::format("for (Int v{0} = 0; v{0} < {1}; ++v{0}) {{", id, node.count));

  Term condition = elements_.get_scalar(id);
  condition.type = Type::kBool;
  declare_scalar(condition);
  writer_.open_scope();
  Term value = elements_.read_element(node.args[0], {});
  if (condition.is_vector && elements_.mask)
    value = elements_.apply_function("bitwise_and", {value, *elements_.mask});
  writer_.add_line(fmt::format("{} = {};", condition.text, value.text));
  writer_.close_scope();
  writer_.add_line(fmt::format("if ({}({})) {{", condition.is_vector ? "is_any_lane_set" : "",
                               writer_.join_slices(condition.text, " | ")));
  if (layout_.group_size > 1 && schedule_.get_node(node.args[0]).is_varying)
    writer_.add_line("const Context& context = group_context;");
  if (condition.is_vector) elements_.mask = std::move(condition);
}

void StatementEmitter::emit_scalar(int id) {
  const Node& node = schedule_.get_node(id);
  synchronize_before(node.accesses, {});
  const bool is_store = node.op == Op::kStore;
  const Term target = is_store ? elements_.get_scalar_variable(static_cast<int>(node.integer))
                               : elements_.get_scalar(id);
  if (!is_store) declare_scalar(target);
  writer_.open_scope();
  Term value = is_store ? elements_.apply_mask(elements_.read_element(node.args[0], {}), target)
                        : elements_.compute_element(id, {});
  if (target.is_vector) value = elements_.to_vector(value);
  writer_.add_line(fmt::format("{} = {};", target.text, value.text));
  writer_.close_scope();
}

LoopNest StatementEmitter::describe_loop_nest(std::span<const int> ids) const {
  const Node& first = schedule_.get_node(ids[0]);
  LoopNest nest = {.shape = schedule_.graph.get_loop_shape(first),
                   .written_position = get_own_position(first.shape),
                   .weight = 0,
                   .allows_vectors = first.op != Op::kCheckIndex && first.op != Op::kOutput,
                   .max_tile_weight = max_tile_weight_};
  for (const int id : ids) {
    const Node& node = schedule_.get_node(id);
    nest.accesses.append_range(node.accesses);
    nest.uses_local_array |= is_local(schedule_.node_buffers[id]);
    for (const Access& access : node.accesses)
      nest.uses_local_array |= is_local(schedule_.node_buffers[access.node]);
    if (first.op != Op::kReduce || id == ids[0]) nest.weight += node.fused_size;
  }
  return nest;
}

void StatementEmitter::emit_loop_nest(std::span<const int> ids) {
  const Node& first = schedule_.get_node(ids[0]);
  const LoopNest nest = describe_loop_nest(ids);
  std::vector<int> buffers;
  for (const int id : ids) {
    if (!schedule_.is_kept_in_register[id]) buffers.push_back(schedule_.node_buffers[id]);
  }
  synchronize_before(nest.accesses, buffers);
  const auto emit_elements = [&](const Index& index) {
    for (const int id : ids) {
      if (elements_.forwarded_values.contains(id)) continue;
      Term value = elements_.compute_element(id, index);
      elements_.forwarded_values.emplace(id, std::move(value));
    }
    for (const int id : ids) {
      if (schedule_.is_kept_in_register[id]) continue;
      elements_.store(schedule_.node_buffers[id], flatten_index(index, first.shape),
                      elements_.forwarded_values.at(id));
    }
    elements_.forwarded_values.clear();
  };
  const Term scalar = elements_.get_scalar(ids[0]);
  if (first.shape.empty()) declare_scalar(scalar);
  writer_.open_scope();
  if (first.op != Op::kReduce) {
    loops_->emit_map(nest, emit_elements);
  } else {
    loops_->emit_reduction(nest, ids[0], [&](const Index& index, const Term& result) {
      if (first.shape.empty())
        return writer_.add_line(fmt::format("{} = {};", scalar.text, result.text));
      elements_.forwarded_values.emplace(ids[0], result);
      emit_elements(index);
    });
  }
  writer_.close_scope();
}

void StatementEmitter::declare_scalar(const Term& scalar) {
  writer_.add_line(fmt::format("{} {};", format_type(scalar.type, scalar.is_vector), scalar.text));
}

void StatementEmitter::emit_scatter(int id) {
  const Node& node = schedule_.get_node(id);
  const int buffer = schedule_.node_buffers[id];
  LoopNest nest = describe_loop_nest({&id, 1});
  nest.written_position = get_scatter_position(node, nest.shape);
  nest.is_ordered = !has_distinct_positions(node, nest.shape);
  if (const int base = schedule_.node_buffers[node.args[0]]; base != buffer)
    emit_copy(base, buffer, node.shape);
  synchronize_before(node.accesses, {&buffer, 1});
  writer_.open_scope();
  loops_->emit_map(nest, [&](const Index& index) {
    elements_.store(buffer, flatten_index(elements_.compute_index(node, index), node.shape),
                    elements_.read_element(node.args[1], index), node.accumulate);
  });
  writer_.close_scope();
}

// The record at step 0 has no column for a metric of `step`.
void StatementEmitter::emit_output(int id) {
  const Node& node = schedule_.get_node(id);
  std::int64_t offset = 0;
  std::int64_t initial_offset = 0;
  for (const Declaration& metric : std::span(metrics_).first(node.integer)) {
    offset += count_elements(metric.shape);
    if (!metric.is_step_metric) initial_offset += count_elements(metric.shape);
  }
  LoopNest nest = describe_loop_nest({&id, 1});
  nest.max_tile_weight = 0;
  synchronize_before(node.accesses, {});
  writer_.open_scope(metrics_[node.integer].is_step_metric ? "if (t > 0)" : "");
  loops_->emit_map(nest, [&](const Index& index) {
    Term value = elements_.read_element(node.args[0], index);
    if (layout_.mapping == Mapping::kAcrossTrials) value = elements_.to_vector(value);
    writer_.add_line(fmt::format(
        "write_record({}, column + (t > 0 ? {} : {}) + {}, {});", elements_.format_context(),
        offset, initial_offset,
        writer_.format_position(flatten_index(index, nest.shape)).scalar_part, value.text));
  });
  writer_.close_scope();
}

void StatementEmitter::emit_copy(int source, int destination, const Shape& shape) {
  if (written_buffers_.contains(source)) emit_barrier();
  synchronize_before({}, {&destination, 1});
  if (is_shared_by_threads(source)) read_buffers_.insert(source);
  writer_.open_scope();
  const LoopNest nest = {.shape = shape,
                         .written_position = get_own_position(shape),
                         .weight = 4,
                         .max_tile_weight = max_tile_weight_,
                         .uses_local_array = is_local(source) || is_local(destination)};
  loops_->emit_map(nest, [&](const Index& index) {
    const Affine position = flatten_index(index, shape);
    elements_.store(destination, position, elements_.load(source, position));
  });
  writer_.close_scope();
}

void StatementEmitter::emit_state_transfer(bool is_restoring) {
  for (int index = 0; index < std::ssize(schedule_.graph.variables); ++index) {
    const Declaration& variable = schedule_.graph.variables[index];
    const Placement& placement = layout_.placements[index];
    if (!variable.is_persistent) continue;
    const std::string memory = fmt::format("get_memory<{}>({}, {})", format_type(variable.type),
                                           elements_.format_context(), placement.memory_offset);
    if (variable.shape.empty()) {
      writer_.add_line(fmt::format("transfer_scalar<{}>(context, {}, {});", is_restoring,
                                   elements_.get_scalar_variable(index).text, memory));
    } else if (placement.storage != Storage::kMemory) {
      const std::int64_t size = count_elements(variable.shape);
      const std::int64_t row_count = placement.row_count > 0 ? placement.row_count : size;
      writer_.add_line(fmt::format("transfer_rows<{}, {}, {}, {}>(context, b{}, {});", is_restoring,
                                   placement.storage == Storage::kLocal, row_count,
                                   size / row_count, index, memory));
    }
  }
  if (layout_.group_size > 1) writer_.add_line("synchronize_group(context);");
}

bool StatementEmitter::is_local(int buffer) const {
  return buffer >= 0 && layout_.placements[buffer].storage == Storage::kLocal;
}

bool StatementEmitter::is_shared_by_threads(int buffer) const {
  return layout_.group_size > 1 && buffer >= 0 && !is_local(buffer);
}

void StatementEmitter::synchronize_before(std::span<const Access> accesses,
                                          std::span<const int> written_buffers) {
  const auto is_written = [&](const Access& access) {
    return written_buffers_.contains(schedule_.node_buffers[access.node]);
  };
  const auto is_accessed = [&](int buffer) {
    return written_buffers_.contains(buffer) || read_buffers_.contains(buffer);
  };
  if (std::ranges::any_of(accesses, is_written) ||
      std::ranges::any_of(written_buffers, is_accessed))
    emit_barrier();
  for (const Access& access : accesses) {
    const int buffer = schedule_.node_buffers[access.node];
    if (is_shared_by_threads(buffer) && !schedule_.get_node(access.node).shape.empty())
      read_buffers_.insert(buffer);
  }
  for (const int buffer : written_buffers) {
    if (is_shared_by_threads(buffer)) written_buffers_.insert(buffer);
  }
}

void StatementEmitter::emit_barrier() {
  if (!read_buffers_.empty() || !written_buffers_.empty())
    writer_.add_line("synchronize_group(context);");
  read_buffers_.clear();
  written_buffers_.clear();
}

}  // namespace learnsim::compiler
