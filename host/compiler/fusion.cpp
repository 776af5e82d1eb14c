// Decides which nodes are materialized (stored), and which are fused (computed inside the loops
// that read them). A segment is a run of instructions without control flow, and the prologue
// computes the values that are the same at every step.
#include "host/compiler/fusion.h"

#include <algorithm>

#include "host/compiler/functions.h"

namespace learnsim::compiler {
namespace {

// Bounds the size of the code for one element, and the depth of recursion.
constexpr int kMaxFusedSize = 96;

// Collects the reads of stored values, through fused nodes.
class AccessCollector {
 public:
  explicit AccessCollector(const Graph& graph) : nodes_(graph.nodes) {}

  void visit(int id, const Index& index, bool is_index = false) {
    const Node& node = nodes_[id];
    if (node.is_materialized || node.op == Op::kArray) {
      accesses.push_back({id, flatten_index(index, node.shape), is_index});
    } else {
      visit_args(node, index, is_index);
    }
  }

  void visit_args(const Node& node, const Index& index, bool is_index = false) {
    if (node.op == Op::kIndex) {
      visit(node.args[0], map_dynamic_index(node, index), is_index);
    } else if (node.op == Op::kReshape && nodes_[node.args[0]].shape.size() > 1) {
      accesses.push_back({node.args[0], flatten_index(index, node.shape), is_index});
    } else if (node.op == Op::kReshape) {
      visit(node.args[0], {flatten_index(index, node.shape)}, is_index);
    } else if (node.op == Op::kScatter) {
      visit(node.args[1], index);
      map_dynamic_index(node, index);
    } else {
      for (const int arg : node.args) visit(arg, index, is_index);
    }
  }

  std::vector<Access> accesses;

 private:
  Index map_dynamic_index(const Node& node, const Index& index) {
    return map_index(node, index, [&](int arg) {
      visit(arg, index, true);
      return make_symbol(kDynamicSymbol);
    });
  }

  const std::vector<Node>& nodes_;
};

class FusionPlanner {
 public:
  explicit FusionPlanner(Graph& graph) : graph_(graph), nodes_(graph.nodes) {}

  void plan_nodes() {
    for (int id = 0; id < std::ssize(nodes_); ++id) {
      plan_args(nodes_[id]);
      plan_node(id);
    }
    for (Node& node : nodes_) {
      if (!node.is_materialized) continue;
      AccessCollector collector(graph_);
      collector.visit_args(node, make_loop_index(graph_.get_loop_shape(node)));
      node.accesses = std::move(collector.accesses);
    }
  }

 private:
  static bool is_static_view(const Node& node) {
    return node.op == Op::kReshape || (node.op == Op::kIndex && node.args.size() == 1);
  }

  static bool is_leaf(const Node& node) {
    return node.op == Op::kConstant || node.op == Op::kArray || node.op == Op::kIota;
  }

  // Makes reading an element of node `id` cost no more than a load.
  void materialize_source(int id) {
    while (!nodes_[id].is_materialized && is_static_view(nodes_[id])) id = nodes_[id].args[0];
    if (!is_leaf(nodes_[id])) nodes_[id].is_materialized = true;
  }

  bool is_broadcast(const Node& node) const {
    return node.op == Op::kIndex &&
           count_elements(node.shape) > count_elements(nodes_[node.args[0]].shape);
  }

  // An outer product is cheaper to compute again than to store.
  bool is_outer_product(const Node& node) const {
    return node.op == Op::kElementwise && node.function == "multiply" &&
           std::ranges::all_of(node.args, [&](int arg) { return is_broadcast(nodes_[arg]); });
  }

  bool contains_expensive_function(int id) const {
    const Node& node = nodes_[id];
    if (node.is_materialized) return false;
    const ElementwiseFunction* function = find_elementwise_function(node.function);
    return (function != nullptr && function->is_expensive) ||
           std::ranges::any_of(node.args,
                               [&](int arg) { return contains_expensive_function(arg); });
  }

  void plan_args(const Node& node) {
    for (const int arg : node.args) {
      const Node& value = nodes_[arg];
      if (node.section == Section::kPrologue) break;
      if (value.section == Section::kPrologue ? contains_expensive_function(arg)
                                              : value.segment != node.segment) {
        materialize_source(arg);
      }
    }
    if (node.args.empty()) return;
    Node& source = nodes_[node.args[0]];
    if (is_broadcast(node)) materialize_source(node.args[0]);
    if (node.op == Op::kStore || node.op == Op::kScatter ||
        (node.op == Op::kReshape && source.shape.size() > 1 && source.op != Op::kArray)) {
      source.is_materialized = source.op != Op::kConstant;
    }
    // A value that reads the base is computed first, so that the base can be updated in place.
    if (node.op == Op::kScatter && node.args[1] != node.args[0] &&
        std::ranges::contains(list_element_accesses(graph_, node.args[1]), node.args[0],
                              &Access::node)) {
      nodes_[node.args[1]].is_materialized = true;
    }
  }

  void plan_node(int id) {
    Node& node = nodes_[id];
    for (const int arg : node.args) {
      node.fused_size += nodes_[arg].is_materialized ? 1 : nodes_[arg].fused_size;
    }
    if (is_leaf(node)) return;
    const bool is_fusable =
        node.op == Op::kElementwise || node.op == Op::kIndex || node.op == Op::kReshape;
    node.is_materialized = !is_fusable || node.shape.empty() || node.fused_size > kMaxFusedSize;
    if (node.consumers.size() > 1 && !is_outer_product(node)) materialize_source(id);
  }

  Graph& graph_;
  std::vector<Node>& nodes_;
};

}  // namespace

void choose_materialized_nodes(Graph& graph) { FusionPlanner(graph).plan_nodes(); }

std::vector<Access> list_element_accesses(const Graph& graph, int id) {
  AccessCollector collector(graph);
  collector.visit(id, make_loop_index(graph.nodes[id].shape));
  return std::move(collector.accesses);
}

Affine get_scatter_position(const Node& scatter, const Shape& loop_shape) {
  return flatten_index(map_index(scatter, make_loop_index(loop_shape),
                                 [](int) { return make_symbol(kDynamicSymbol); }),
                       scatter.shape);
}

}  // namespace learnsim::compiler
