// Assigns a buffer to each array by its live range. A segment is a run of instructions without
// control flow.
#include "host/compiler/buffers.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <tuple>

namespace learnsim::compiler {
namespace {

// A position is an index into `order`.
class BufferAssigner {
 public:
  BufferAssigner(Schedule& schedule, const std::vector<int>& order)
      : schedule_(schedule),
        nodes_(schedule.graph.nodes),
        order_(order),
        last_uses_(nodes_.size()),
        target_variables_(nodes_.size(), -1),
        store_positions_(schedule.graph.variables.size()) {}

  void assign_all() {
    schedule_.node_buffers.assign(nodes_.size(), -1);
    for (const Declaration& variable : schedule_.graph.variables) {
      add_buffer({variable.type, count_elements(variable.shape), true, -1, true});
    }
    find_last_uses();
    find_target_variables();
    for (int position = 0; position < std::ssize(order_); ++position) {
      const int id = order_[position];
      const Node& node = nodes_[id];
      if (node.shape.empty() && node.op != Op::kDraw) continue;
      const int buffer = choose_buffer(id, position);
      schedule_.node_buffers[id] = buffer;
      resident_nodes_[buffer].push_back(id);
    }
  }

 private:
  static constexpr int kEndOfProgram = std::numeric_limits<int>::max();

  int add_buffer(const Buffer& buffer) {
    schedule_.buffers.push_back(buffer);
    resident_nodes_.emplace_back();
    return static_cast<int>(resident_nodes_.size()) - 1;
  }

  // A value that a loop reads stays live until the loop ends.
  void find_last_uses() {
    std::vector<int> block_ends(order_.size());
    std::vector<int> open_blocks;
    for (int position = 0; position < std::ssize(order_); ++position) {
      const Op op = nodes_[order_[position]].op;
      if (op == Op::kWhen || op == Op::kLoop) open_blocks.push_back(position);
      if (op != Op::kEnd) continue;
      block_ends[open_blocks.back()] = position;
      open_blocks.pop_back();
    }
    std::vector<int> positions(nodes_.size());
    for (int position = 0; position < std::ssize(order_); ++position) {
      const Node& node = nodes_[order_[position]];
      positions[order_[position]] = last_uses_[order_[position]] = position;
      const auto add_use = [&](int id) {
        last_uses_[id] = std::max(last_uses_[id], position);
        if (nodes_[id].section != node.section) last_uses_[id] = kEndOfProgram;
        for (const int start : open_blocks) {
          if (nodes_[order_[start]].op == Op::kLoop && start > positions[id])
            last_uses_[id] = std::max(last_uses_[id], block_ends[start]);
        }
      };
      for (const Access& access : node.accesses) add_use(access.node);
      if (node.op == Op::kScatter) add_use(node.args[0]);
      if (node.op == Op::kStore) store_positions_[node.integer].insert(position);
      if (node.op == Op::kWhen || node.op == Op::kLoop) open_blocks.push_back(position);
      if (node.op == Op::kEnd) open_blocks.pop_back();
    }
  }

  // Whether a store to `variable` after `position` replaces node `id` while it is live.
  bool is_replaced_while_live(int id, std::int64_t variable, int position) const {
    const auto next_store = store_positions_[variable].upper_bound(position);
    return next_store != store_positions_[variable].end() && *next_store < last_uses_[id];
  }

  // A stored array, and the chain of scatters that leads to it, prefer the variable's own buffer.
  void find_target_variables() {
    for (int position = static_cast<int>(order_.size()) - 1; position >= 0; --position) {
      const Node& node = nodes_[order_[position]];
      if (node.op == Op::kStore && !is_replaced_while_live(node.args[0], node.integer, position)) {
        target_variables_[node.args[0]] = static_cast<int>(node.integer);
      } else if (node.op == Op::kScatter && last_uses_[node.args[0]] == position &&
                 nodes_[node.args[0]].segment == node.segment) {
        target_variables_[node.args[0]] = target_variables_[order_[position]];
      }
    }
  }

  // Whether `node`, which runs at `position`, may write to `buffer`.
  bool can_overwrite(int buffer, const Node& node, int position) {
    std::erase_if(resident_nodes_[buffer], [&](int id) { return last_uses_[id] < position; });
    const auto is_safe = [&](const Access& access) {
      return schedule_.node_buffers[access.node] != buffer ||
             (is_array_map(node) && is_identity_access(schedule_.graph, access, node.shape));
    };
    return std::ranges::all_of(resident_nodes_[buffer],
                               [&](int id) { return last_uses_[id] == position; }) &&
           std::ranges::all_of(node.accesses, is_safe);
  }

  int choose_buffer(int id, int position) {
    const Node& node = nodes_[id];
    const Buffer required = {node.type, count_elements(node.shape), node.is_varying,
                             node.op == Op::kDraw ? id : -1};
    if (node.op == Op::kDraw) return add_buffer(required);
    if (node.op == Op::kLoad && !is_replaced_while_live(id, node.integer, position))
      return static_cast<int>(node.integer);
    if (const int target = target_variables_[id];
        node.op != Op::kLoad && target >= 0 && can_overwrite(target, node, position)) {
      return target;
    }
    if (node.op == Op::kScatter) {
      const int base = schedule_.node_buffers[node.args[0]];
      if (!schedule_.is_variable(base) && can_overwrite(base, node, position)) return base;
    }
    std::vector<int>& candidates =
        temporaries_[{required.type, required.size, required.is_varying}];
    for (const int buffer : candidates) {
      if (can_overwrite(buffer, node, position)) return buffer;
    }
    return candidates.emplace_back(add_buffer(required));
  }

  Schedule& schedule_;
  const std::vector<Node>& nodes_;
  const std::vector<int>& order_;
  std::vector<int> last_uses_;                    // by node
  std::vector<int> target_variables_;             // by node
  std::vector<std::set<int>> store_positions_;    // by variable
  std::vector<std::vector<int>> resident_nodes_;  // by buffer: the nodes that it may still hold
  std::map<std::tuple<Type, std::int64_t, bool>, std::vector<int>> temporaries_;
};

}  // namespace

void assign_buffers(Schedule& schedule, const std::vector<int>& order) {
  BufferAssigner(schedule, order).assign_all();
}

}  // namespace learnsim::compiler
