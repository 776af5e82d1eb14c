// Orders the materialized (stored) nodes and groups them into loop nests. A segment is a run of
// instructions without control flow, and a map is an elementwise operation on an array.
#include "host/compiler/schedule.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "host/compiler/buffers.h"

namespace learnsim::compiler {
namespace {

// Bounds the depth of recursion, and the size of a statement.
constexpr std::size_t kMaxDeferredCount = 64;
constexpr std::size_t kMaxJoinedNodeCount = 16;

// Whether the result is too large for a further pass over it to be cheap.
bool is_large_reduction(const Node& node) {
  constexpr std::int64_t kMinSize = 4096;
  return node.op == Op::kReduce && count_elements(node.shape) >= kMinSize;
}

// Orders each segment: loads, draws, computations, stores. A map is deferred until it is needed,
// which puts maps of one shape next to each other, and an update of a variable after the reads of
// its old value, so that it can be made in place.
class NodeSorter {
 public:
  explicit NodeSorter(const Graph& graph) : nodes_(graph.nodes), is_added_(nodes_.size()) {}

  std::vector<int> sort_nodes() {
    std::map<std::pair<Section, int>, std::vector<int>> segments;
    for (int id = 0; id < std::ssize(nodes_); ++id) {
      const Node& node = nodes_[id];
      is_added_[id] = !node.is_materialized;
      if (node.is_materialized) segments[{node.section, node.segment}].push_back(id);
    }
    for (const auto& [key, ids] : segments) sort_segment(ids);
    return std::move(order_);
  }

 private:
  void sort_segment(const std::vector<int>& ids) {
    if (is_control(nodes_[ids[0]].op)) append_node(ids[0]);
    for (const Op op : {Op::kLoad, Op::kDraw}) {
      for (const int id : ids) {
        if (nodes_[id].op == op) append_node(id);
      }
    }
    for (const int id : ids) {
      if (nodes_[id].op == Op::kStore || is_added_[id]) continue;
      if (is_array_map(nodes_[id]) || is_large_reduction(nodes_[id]) ||
          nodes_[id].op == Op::kScatter) {
        deferred_.push_back(id);
        if (deferred_.size() > kMaxDeferredCount) append_deferred_nodes();
      } else {
        append_node(id);
      }
    }
    append_deferred_nodes();
    for (const int id : ids) append_node(id);
  }

  void append_deferred_nodes() {
    for (const int id : deferred_) append_node(id);
    deferred_.clear();
  }

  bool is_ready(const Node& node) const {
    return (node.op != Op::kScatter || is_added_[node.args[0]]) &&
           std::ranges::all_of(node.accesses,
                               [&](const Access& access) { return is_added_[access.node]; });
  }

  // Whether `reader` reads the old value of a variable to which `writer` is stored.
  bool reads_replaced_value(const Node& reader, const Node& writer) const {
    return std::ranges::any_of(writer.consumers, [&](int consumer) {
      return nodes_[consumer].op == Op::kStore &&
             std::ranges::any_of(reader.accesses, [&](const Access& access) {
               return nodes_[access.node].op == Op::kLoad &&
                      nodes_[access.node].integer == nodes_[consumer].integer;
             });
    });
  }

  void append_node(int id) {
    if (is_added_[id]) return;
    const Node& node = nodes_[id];
    if (node.op == Op::kScatter) append_node(node.args[0]);
    // A large reduction comes last, so that this node can join its loop.
    for (const bool is_last : {false, true}) {
      for (const Access& access : node.accesses) {
        if (is_large_reduction(nodes_[access.node]) == is_last) append_node(access.node);
      }
    }
    if (is_added_[id] || !visiting_.insert(id).second) return;
    for (const int reader : node.shape.empty() ? std::vector<int>() : deferred_) {
      if (!is_added_[reader] && is_ready(nodes_[reader]) &&
          reads_replaced_value(nodes_[reader], node)) {
        append_node(reader);
      }
    }
    visiting_.erase(id);
    is_added_[id] = true;
    order_.push_back(id);
  }

  const std::vector<Node>& nodes_;
  std::vector<bool> is_added_;
  std::vector<int> deferred_;
  std::set<int> visiting_;  // ready nodes that are waiting for the readers of a replaced value
  std::vector<int> order_;
};

bool can_join(const Schedule& schedule, const Statement& statement, int id) {
  const Node& node = schedule.get_node(id);
  const Node& first = schedule.get_node(statement.nodes[0]);
  if (!is_array_map(node) || !(is_array_map(first) || is_large_reduction(first)) ||
      node.shape != first.shape || node.segment != first.segment ||
      statement.nodes.size() == kMaxJoinedNodeCount) {
    return false;
  }
  std::vector<int> members = statement.nodes;
  members.push_back(id);
  std::set<int> written_buffers;
  for (const int member : members) written_buffers.insert(schedule.node_buffers[member]);
  for (const int member : members) {
    for (const Access& access : schedule.get_node(member).accesses) {
      if (written_buffers.contains(schedule.node_buffers[access.node]) &&
          (schedule.get_node(member).op == Op::kReduce ||
           !is_identity_access(schedule.graph, access, node.shape))) {
        return false;
      }
    }
  }
  return true;
}

// Whether the node only names memory that already holds its value.
bool is_alias(const Schedule& schedule, int id) {
  const Node& node = schedule.get_node(id);
  if (node.op == Op::kLoad) return schedule.node_buffers[id] == node.integer;
  return node.op == Op::kStore && schedule.node_buffers[node.args[0]] == node.integer;
}

void mark_used_buffers(Schedule& schedule) {
  const std::vector<Node>& nodes = schedule.graph.nodes;
  schedule.is_kept_in_register.resize(nodes.size());
  for (int id = 0; id < std::ssize(nodes); ++id) {
    const int buffer = schedule.node_buffers[id];
    schedule.is_kept_in_register[id] = (is_array_map(nodes[id]) || nodes[id].op == Op::kReduce) &&
                                       buffer >= 0 && !schedule.is_variable(buffer);
  }
  for (const std::vector<Statement>& section : schedule.sections) {
    for (const Statement& statement : section) {
      for (const int id : statement.nodes) {
        if (nodes[id].op == Op::kScatter) schedule.is_kept_in_register[nodes[id].args[0]] = false;
        for (const Access& access : nodes[id].accesses) {
          if (!std::ranges::contains(statement.nodes, access.node))
            schedule.is_kept_in_register[access.node] = false;
        }
      }
    }
  }
  for (int id = 0; id < std::ssize(nodes); ++id) {
    const int buffer = schedule.node_buffers[id];
    if (buffer >= 0 && !schedule.is_kept_in_register[id]) schedule.buffers[buffer].is_used = true;
  }
}

}  // namespace

bool is_array_map(const Node& node) {
  return !node.shape.empty() &&
         (node.op == Op::kElementwise || node.op == Op::kIndex || node.op == Op::kReshape);
}

bool is_identity_access(const Graph& graph, const Access& access, const Shape& loop_shape) {
  return count_elements(graph.nodes[access.node].shape) == count_elements(loop_shape) &&
         access.position == flatten_index(make_loop_index(loop_shape), loop_shape);
}

Schedule make_schedule(Graph graph) {
  Schedule schedule;
  schedule.graph = std::move(graph);
  const std::vector<int> order = NodeSorter(schedule.graph).sort_nodes();
  assign_buffers(schedule, order);
  for (const int id : order) {
    if (is_alias(schedule, id)) continue;
    std::vector<Statement>& section =
        schedule.sections[std::to_underlying(schedule.get_node(id).section)];
    if (section.empty() || !can_join(schedule, section.back(), id)) section.emplace_back();
    section.back().nodes.push_back(id);
  }
  mark_used_buffers(schedule);
  return schedule;
}

}  // namespace learnsim::compiler
