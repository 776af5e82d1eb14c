// Builds the dataflow graph of a program. A segment is a run of instructions without control flow,
// and the prologue computes the values that are the same at every step.
#include "host/compiler/graph.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "host/compiler/contraction.h"
#include "host/compiler/fusion.h"

namespace learnsim::compiler {
namespace {

// Copies functions into the graph, forwarding stores to the loads of the same segment.
class SegmentBuilder {
 public:
  explicit SegmentBuilder(Graph& graph) : nodes_(graph.nodes) {}

  void add_function(const Function& function, Section section) {
    section_ = section;
    std::vector<int> new_ids;
    for (Instruction instruction : function) {
      for (int& arg : instruction.args) arg = new_ids[arg];
      new_ids.push_back(add_instruction(std::move(instruction)));
    }
    end_segment();
  }

 private:
  int add_node(Instruction instruction) {
    nodes_.push_back({std::move(instruction), section_, segment_});
    return static_cast<int>(nodes_.size()) - 1;
  }

  int add_instruction(Instruction instruction) {
    const std::int64_t variable = instruction.integer;
    if (instruction.op == Op::kStore) return values_[variable] = instruction.args[0];
    if (instruction.op == Op::kLoad) {
      if (!values_.contains(variable)) values_[variable] = add_node(std::move(instruction));
      return values_[variable];
    }
    if (is_control(instruction.op)) end_segment();
    // A scatter only ever copies a buffer or updates one in place.
    if (instruction.op == Op::kScatter) {
      const Node& base = nodes_[instruction.args[0]];
      if (base.op != Op::kLoad && needs_copy(base))
        instruction.args[0] = add_copy(instruction.args[0]);
    }
    return add_node(std::move(instruction));
  }

  int add_copy(int id) {
    return add_node({Op::kElementwise, nodes_[id].type, nodes_[id].shape, {id}, kCopyFunction});
  }

  // A stored array is one that this segment computes, so that the stores can run in any order.
  bool needs_copy(const Node& value) const {
    const bool is_computed =
        value.op == Op::kElementwise || value.op == Op::kReduce || value.op == Op::kScatter;
    return !value.shape.empty() && (!is_computed || value.segment != segment_);
  }

  void end_segment() {
    for (auto [variable, id] : values_) {
      const Node& value = nodes_[id];
      if (value.op == Op::kLoad && value.integer == variable && value.segment == segment_) continue;
      if (needs_copy(value)) id = add_copy(id);
      add_node({.op = Op::kStore, .args = {id}, .integer = variable});
    }
    values_.clear();
    ++segment_;
  }

  std::vector<Node>& nodes_;
  Section section_ = Section::kInit;
  int segment_ = 0;
  std::map<std::int64_t, int> values_;  // the current node of each variable
};

void remove_dead_nodes(std::vector<Node>& nodes) {
  std::vector<bool> is_live(nodes.size());
  for (std::size_t id = nodes.size(); id-- > 0;) {
    const Op op = nodes[id].op;
    is_live[id] = is_live[id] || !has_value(op) || op == Op::kLoop ||
                  (op == Op::kCheckIndex && nodes[id].integer != kUnreportedSite);
    if (!is_live[id]) continue;
    for (const int arg : nodes[id].args) is_live[arg] = true;
  }
  std::vector<Node> live_nodes;
  std::vector<int> new_ids;
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    const auto new_id = static_cast<int>(live_nodes.size());
    new_ids.push_back(new_id);
    if (!is_live[id]) continue;
    for (int& arg : nodes[id].args) {
      arg = new_ids[arg];
      std::vector<int>& consumers = live_nodes[arg].consumers;
      if (consumers.empty() || consumers.back() != new_id) consumers.push_back(new_id);
    }
    live_nodes.push_back(std::move(nodes[id]));
  }
  nodes = std::move(live_nodes);
}

// Sets Node::is_varying, and moves the invariant nodes of `step` to the prologue.
void classify_nodes(std::vector<Node>& nodes) {
  std::set<std::int64_t> updated_variables;
  for (const Node& node : nodes) {
    if (node.op == Op::kStore && node.section != Section::kInit)
      updated_variables.insert(node.integer);
  }
  for (Node& node : nodes) {
    // Such an array may be computed in a buffer that a variable or a later scatter then owns.
    const bool is_updated_array =
        !node.shape.empty() && node.op != Op::kLoad &&
        std::ranges::any_of(node.consumers, [&](int id) {
          const Node& consumer = nodes[id];
          return (consumer.op == Op::kStore || consumer.op == Op::kScatter) &&
                 &nodes[consumer.args[0]] == &node;
        });
    node.is_varying = is_updated_array || node.op == Op::kLoad || node.op == Op::kDraw;
    bool is_invariant = node.section == Section::kStep && has_value(node.op) && !is_updated_array &&
                        node.op != Op::kTime && node.op != Op::kDraw && node.op != Op::kLoop &&
                        node.op != Op::kCheckIndex &&
                        !(node.op == Op::kLoad && updated_variables.contains(node.integer));
    for (const int arg : node.args) {
      node.is_varying = node.is_varying || nodes[arg].is_varying;
      is_invariant = is_invariant && nodes[arg].section == Section::kPrologue;
    }
    if (is_invariant) node.section = Section::kPrologue;
  }
}

}  // namespace

bool is_control(Op op) { return op == Op::kWhen || op == Op::kLoop || op == Op::kEnd; }

const Shape& Graph::get_loop_shape(const Node& node) const {
  if (node.op == Op::kScatter) return nodes[node.args[1]].shape;
  const bool loops_over_arg =
      node.op == Op::kReduce || node.op == Op::kStore || node.op == Op::kOutput;
  return loops_over_arg ? nodes[node.args[0]].shape : node.shape;
}

Graph build_graph(const Program& program) {
  Graph graph = {program.variables, {}};
  SegmentBuilder builder(graph);
  builder.add_function(program.init, Section::kInit);
  builder.add_function(program.step, Section::kStep);
  builder.add_function(program.record, Section::kRecord);
  remove_dead_nodes(graph.nodes);
  classify_nodes(graph.nodes);
  mark_relaxed_nodes(graph);
  choose_materialized_nodes(graph);
  return graph;
}

}  // namespace learnsim::compiler
