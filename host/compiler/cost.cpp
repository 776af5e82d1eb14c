// Estimates the operation count and the working set of a schedule. A materialized node is stored in
// a buffer or a local variable, and the prologue computes the values that are the same at every
// step.
#include "host/compiler/cost.h"

#include <set>
#include <utility>

#include "host/compiler/functions.h"

namespace learnsim::compiler {
namespace {

constexpr double kExpensiveOperationCount = 30;

double count_element_operations(const Graph& graph, const Node& node) {
  const ElementwiseFunction* function = find_elementwise_function(node.function);
  const bool is_expensive = node.op == Op::kDraw || (function != nullptr && function->is_expensive);
  double count = is_expensive ? kExpensiveOperationCount : 1;
  for (const int arg : node.args) {
    if (!graph.nodes[arg].is_materialized)
      count += count_element_operations(graph, graph.nodes[arg]);
  }
  return count;
}

}  // namespace

SectionCost estimate_cost(const Schedule& schedule, Section section) {
  struct Block {
    double repeat_count = 1;
    bool is_conditional = false;
  };
  std::vector<Block> blocks(1);
  SectionCost cost;
  for (const Statement& statement : schedule.sections[std::to_underlying(section)]) {
    for (const int id : statement.nodes) {
      const Node& node = schedule.get_node(id);
      const Block block = blocks.back();
      const Shape& shape = schedule.graph.get_loop_shape(node);
      const double iteration_count = block.repeat_count * count_elements(shape);
      cost.operation_count += iteration_count * count_element_operations(schedule.graph, node);
      if (!block.is_conditional && !shape.empty()) {
        cost.iteration_count += iteration_count;
        cost.loop_nest_count += block.repeat_count;
      }
      if (node.op == Op::kWhen)
        blocks.push_back(node.count > 0
                             ? Block{block.repeat_count / node.count, block.is_conditional}
                             : Block{block.repeat_count, true});
      if (node.op == Op::kLoop)
        blocks.push_back({block.repeat_count * node.count, block.is_conditional});
      if (node.op == Op::kEnd) blocks.pop_back();
    }
  }
  return cost;
}

std::int64_t count_working_set(const Schedule& schedule) {
  std::set<int> buffers;
  for (int id = 0; id < std::ssize(schedule.graph.nodes); ++id) {
    const Node& node = schedule.get_node(id);
    if (node.section != Section::kStep && node.section != Section::kPrologue) continue;
    if (node.op == Op::kLoad) buffers.insert(static_cast<int>(node.integer));
    if (schedule.node_buffers[id] >= 0) buffers.insert(schedule.node_buffers[id]);
  }
  std::int64_t count = 0;
  for (const int buffer : buffers) {
    if (schedule.buffers[buffer].is_used) count += schedule.buffers[buffer].size;
  }
  return count;
}

}  // namespace learnsim::compiler
