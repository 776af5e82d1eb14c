// Marks the relaxed nodes: those whose rounding may differ from NumPy's, as in a fused
// multiply-add.
#include "host/compiler/contraction.h"

#include <algorithm>

namespace learnsim::compiler {
namespace {

bool is_addition(const Node& node) {
  return node.op == Op::kElementwise && (node.function == "add" || node.function == "subtract");
}

bool is_scaling(const Node& node) {
  return node.op == Op::kIndex || node.op == Op::kReshape ||
         (node.op == Op::kElementwise &&
          (node.function == "multiply" || node.function == "divide" ||
           node.function == "negative"));
}

// Whether a multiple of the old value of `variable` is a term of `node`.
bool has_old_value_term(const Graph& graph, const Node& node, std::int64_t variable,
                        int depth = 0) {
  constexpr int kMaxDepth = 4;
  if (node.op == Op::kLoad) return node.integer == variable;
  return depth < kMaxDepth && (is_addition(node) || is_scaling(node)) &&
         std::ranges::any_of(
             node.args,
             [&](int arg) {
               return has_old_value_term(graph, graph.nodes[arg], variable, depth + 1);
             });
}

}  // namespace

void mark_relaxed_nodes(Graph& graph) {
  std::vector<Node>& nodes = graph.nodes;
  // An update, such as `w - eta * g`, or a part of its expression.
  std::vector<bool> is_in_update(nodes.size());
  for (std::size_t id = nodes.size(); id-- > 0;) {
    Node& node = nodes[id];
    if (node.type != Type::kReal || !(is_addition(node) || is_scaling(node))) continue;
    const auto stores_update = [&](int consumer) {
      return nodes[consumer].op == Op::kStore &&
             has_old_value_term(graph, node, nodes[consumer].integer);
    };
    const auto is_update_operand = [&](int consumer) -> bool { return is_in_update[consumer]; };
    const auto accepts_rounding = [&](int consumer) {
      const Node& user = nodes[consumer];
      return is_in_update[consumer] || (user.is_relaxed && is_scaling(user)) ||
             (user.op == Op::kReduce && user.function == "add");
    };
    is_in_update[id] = (is_addition(node) && std::ranges::any_of(node.consumers, stores_update)) ||
                       std::ranges::all_of(node.consumers, is_update_operand);
    node.is_relaxed = std::ranges::all_of(node.consumers, accepts_rounding);
  }
}

}  // namespace learnsim::compiler
