// Records the GPU back end's tasks (tasks.cuh) and GEMMs, and launches them in chunks. A chunk
// takes one upload of the tasks' arguments. A chunk of training steps whose kernels and grids have
// occurred before then takes one launch of a CUDA graph.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include "kernels/common/assert.h"
#include "kernels/cuda/graph.cuh"
#include "kernels/cuda/resource_cache.h"
#include "kernels/network/layered/cuda/task_kernel.cuh"

namespace learnsim::network {

class CommandQueue {
 public:
  // `group_size` is the batch count of every GEMM. There must be arenas for whole groups.
  CommandQueue(const GpuArenas& arenas, int group_size)
      : arenas_(arenas),
        group_size_(group_size),
        recordings_(arenas.variant_count),
        targets_(recordings_) {}

  // Calls body(variant) for each variant. The commands that it adds apply to that variant alone,
  // and must differ between variants only in the tasks' arguments. Other commands apply to all.
  template <class Body>
  void for_each_variant(const Body& body) {
    LEARNSIM_EXPECT(!is_in_variant_loop_);
    is_in_variant_loop_ = true;
    for (std::size_t variant = 0; variant < recordings_.size(); ++variant) {
      targets_ = std::span(recordings_).subspan(variant, 1);
      body(static_cast<int>(variant));
    }
    targets_ = recordings_;
    is_in_variant_loop_ = false;
  }

  template <class Task>
  void add_task(const Task& task, int item_count, std::size_t shared_bytes = 0) {
    add(make_command<Task>(item_count, shared_bytes), std::as_bytes(std::span(&task, 1)));
  }

  // `gemm` describes the first group of networks. Its operands are in their arenas.
  void add_gemm(const gpu::BatchedGemmArgs& gemm) { add({.gemm = gemm}, {}); }

  // Like add_gemm(), but all groups write to the same gemm.c, which `task` reads after each group.
  template <class Task>
  void add_gemm(const gpu::BatchedGemmArgs& gemm, const Task& task, int item_count) {
    Command command = make_command<Task>(item_count, 0);
    command.gemm = gemm;
    add(command, std::as_bytes(std::span(&task, 1)));
  }

  // Whether the recorded arguments fill a chunk.
  bool is_table_full() const { return get_table_bytes() >= kMaxTableBytes; }

  // Launches the recorded commands one by one.
  [[gnu::noinline]] void flush() {
    if (recordings_.front().commands.empty()) return;
    upload_table();
    launch_commands();
    clear_recordings();
  }

  // Like flush(), for commands that are likely to recur. Their first occurrence is launched
  // directly, so that a chunk that occurs once is not captured, and so that the libraries load
  // their kernels outside a capture.
  void flush_as_graph() {
    upload_table();
    const std::vector<Command>& commands = recordings_.front().commands;
    const auto chunk = std::ranges::find(chunks_, commands, &Chunk::commands);
    if (chunk == chunks_.end()) {
      if (chunks_.size() == kMaxChunkCount) chunks_.erase(chunks_.begin());
      chunks_.push_back({commands, std::nullopt});
      launch_commands();
    } else {
      if (!chunk->graph) chunk->graph.emplace([&] { launch_commands(); });
      chunk->graph->launch();
    }
    clear_recordings();
  }

 private:
  static constexpr std::size_t kMaxTableBytes = std::size_t{8} << 20;
  // An upload waits for the previous chunk, so this bounds the work that an interruption waits for
  // outside training.
  static constexpr std::size_t kMaxPendingCommandCount = 64;
  // An epoch's short last batch can be at any position of a chunk, so a phase has several chunks.
  static constexpr std::size_t kMaxChunkCount = 48;
  // A task with more threads per network runs alone, in several blocks per network.
  static constexpr std::size_t kMaxFusedThreadCount = std::size_t{4} * kOpThreadsPerBlock;
  // The threads of a large task take several items each, to amortize loading its arguments.
  static constexpr std::size_t kMaxItemsPerThread = 4;
  static constexpr std::size_t kMaxGridHeight = 65535;

  // A GEMM, a task, or both.
  struct Command {
    std::optional<gpu::BatchedGemmArgs> gemm = {};
    void (*kernel)(TaskList) = nullptr;
    TaskEntry task = {};
    std::size_t task_bytes = 0;
    std::size_t thread_count = 0;  // per network
    std::size_t shared_bytes = 0;

    bool is_fusable() const { return !gemm && thread_count <= kMaxFusedThreadCount; }
    bool operator==(const Command&) const = default;
  };

  struct Recording {
    std::vector<Command> commands;
    std::vector<std::byte> arguments;  // the variant's row of the table
  };

  struct Chunk {
    std::vector<Command> commands;
    std::optional<gpu::Graph> graph;
  };

  template <class Task>
  static Command make_command(int item_count, std::size_t shared_bytes) {
    static_assert(std::is_trivially_copyable_v<Task> && alignof(Task) <= kTaskAlignment);
    using Types = KernelTasks<Task>;
    return {std::nullopt,
            run_tasks<Types>,
            {boost::mp11::mp_find<typename Types::List, Task>::value, item_count, 0},
            round_up(sizeof(Task), kTaskAlignment),
            static_cast<std::size_t>(item_count) * Task::kThreadsPerItem,
            shared_bytes};
  }

  // Inlining this at every call would double the compile time.
  [[gnu::noinline]] void add(Command command, std::span<const std::byte> arguments) {
    if (command.gemm && !blas_) blas_ = gpu::WorkerResources::get_blas();
    for (Recording& recording : targets_) {
      command.task.offset = static_cast<std::uint32_t>(recording.arguments.size());
      recording.commands.push_back(command);
      recording.arguments.insert(recording.arguments.end(), arguments.begin(), arguments.end());
      recording.arguments.resize(command.task.offset + command.task_bytes);
    }
    if (!is_in_variant_loop_ && targets_.front().commands.size() >= kMaxPendingCommandCount)
      flush();
  }

  std::size_t get_table_pitch() const { return recordings_.front().arguments.size(); }
  std::size_t get_table_bytes() const { return get_table_pitch() * recordings_.size(); }

  void upload_table() {
    LEARNSIM_EXPECT(!is_in_variant_loop_);
    host_table_.clear();
    for (const Recording& recording : recordings_) {
      LEARNSIM_EXPECT(recording.commands == recordings_.front().commands);
      host_table_.insert(host_table_.end(), recording.arguments.begin(), recording.arguments.end());
    }
    if (host_table_.size() > table_.size()) {
      chunks_.clear();  // the graphs have the table's address
      table_ = gpu::Buffer<std::byte>(host_table_.size());
    }
    gpu::copy(table_.data(), host_table_.data(), host_table_.size());
  }

  void clear_recordings() {
    for (Recording& recording : recordings_) {
      recording.commands.clear();
      recording.arguments.clear();
    }
  }

  void launch_commands() const {
    for (std::span<const Command> commands = recordings_.front().commands; !commands.empty();) {
      const std::size_t count = count_fused_commands(commands);
      if (commands.front().gemm) {
        launch_gemm(commands.front());
      } else {
        launch_tasks(commands.first(count), 0, arenas_.get_network_count());
      }
      commands = commands.subspan(count);
    }
  }

  // Returns the number of leading commands that share a launch.
  static std::size_t count_fused_commands(std::span<const Command> commands) {
    const Command& first = commands.front();
    const std::size_t max_count =
        first.is_fusable() ? std::min<std::size_t>(commands.size(), TaskList::kMaxCount) : 1;
    std::size_t count = 1;
    while (count < max_count && commands[count].kernel == first.kernel &&
           commands[count].is_fusable()) {
      ++count;
    }
    return count;
  }

  void launch_gemm(const Command& command) const {
    const bool has_task = command.kernel != nullptr;
    gpu::BatchedGemmArgs gemm = *command.gemm;
    for (unsigned first = 0; first < arenas_.get_network_count(); first += group_size_) {
      if (first > 0) {
        gemm.a.data += group_size_ * gemm.a.batch_stride;
        gemm.b.data += group_size_ * gemm.b.batch_stride;
        if (!has_task) gemm.c.data += group_size_ * gemm.c.batch_stride;
      }
      blas_->gemm_strided_batched(gemm);
      if (has_task) {
        launch_tasks({&command, 1}, first,
                     std::min(group_size_, arenas_.get_network_count() - first));
      }
    }
  }

  void launch_tasks(std::span<const Command> commands, unsigned first_network,
                    unsigned network_count) const {
    TaskList list = {arenas_, first_network, table_.data(), get_table_pitch(), 0, {}};
    std::size_t thread_count = 1;
    std::size_t shared_bytes = 0;
    for (const Command& command : commands) {
      list.entries[list.count++] = command.task;
      thread_count = std::max(thread_count, command.thread_count);
      shared_bytes = std::max(shared_bytes, command.shared_bytes);
    }
    const std::size_t block_size = std::min<std::size_t>(
        round_up<std::size_t>(thread_count, gpu::kWarpSize), kOpThreadsPerBlock);
    const std::size_t items_per_thread =
        std::clamp<std::size_t>(thread_count / kMaxFusedThreadCount, 1, kMaxItemsPerThread);
    const std::size_t blocks_per_network =
        list.count > 1
            ? 1
            : std::min(ceil_div(thread_count, items_per_thread * block_size), kMaxGridHeight);
    gpu::launch(commands.front().kernel,
                {network_count, static_cast<unsigned>(block_size), shared_bytes,
                 static_cast<unsigned>(blocks_per_network)},
                list);
  }

  GpuArenas arenas_;
  unsigned group_size_;
  std::optional<gpu::Blas> blas_;      // cuBLAS is loaded only for a GEMM
  std::vector<Recording> recordings_;  // [variant]
  std::span<Recording> targets_;       // the recordings to which add() appends
  bool is_in_variant_loop_ = false;
  std::vector<std::byte> host_table_;
  gpu::Buffer<std::byte> table_;
  std::vector<Chunk> chunks_;  // oldest first
};

}  // namespace learnsim::network
