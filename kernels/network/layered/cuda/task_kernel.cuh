// The kernel that runs a list of tasks (tasks.cuh). It reads their arguments from a table in GPU
// memory, so that one launch serves several variants, and one CUDA graph serves many steps.
#pragma once

#include <boost/mp11/algorithm.hpp>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "kernels/network/layered/batch_pass.h"
#include "kernels/network/layered/cuda/arenas.h"
#include "kernels/network/layered/cuda/tasks.cuh"
#include "kernels/network/layered/sampling_ops.h"

namespace learnsim::network {

inline constexpr std::size_t kTaskAlignment = 16;

struct TaskEntry {
  int type;  // an index into the kernel's list of task types
  int item_count;
  std::uint32_t offset;  // in bytes, of the task in a variant's row of the table

  bool operator==(const TaskEntry&) const = default;
};

struct TaskList {
  static constexpr int kMaxCount = 24;

  GpuArenas arenas;
  unsigned first_network;
  const std::byte* table;  // [variant][byte]
  std::size_t table_pitch;
  int count;
  TaskEntry entries[kMaxCount];
};

template <class Task>
__device__ __forceinline__ void run_task(const std::byte* arguments, const TrialArena& trial,
                                         int item_count) {
  // The copy keeps the arguments in registers, since stores to the arena might alias the table.
  const Task task = *reinterpret_cast<const Task*>(arguments);
  const int stride = gridDim.y * blockDim.x / Task::kThreadsPerItem;
#pragma unroll 1
  for (int item = (blockIdx.y * blockDim.x + threadIdx.x) / Task::kThreadsPerItem;
       item < item_count; item += stride) {
    task.run(trial, item);
  }
}

// Inlining all the tasks of a long list into one kernel would multiply the compile time.
template <class Task>
__device__ __attribute__((noinline)) void call_task(const std::byte* arguments, TrialArena trial,
                                                    int item_count) {
  run_task<Task>(arguments, trial, item_count);
}

template <class... Tasks>
__device__ __forceinline__ void dispatch_task(boost::mp11::mp_list<Tasks...>* /*types*/, int type,
                                              const std::byte* arguments, const TrialArena& trial,
                                              int item_count) {
  if constexpr (sizeof...(Tasks) == 1) {
    run_task<Tasks...>(arguments, trial, item_count);
  } else {
    static_cast<void>(
        ((type-- == 0 && (call_task<Tasks>(arguments, trial, item_count), true)) || ...));
  }
}

// blockIdx.x selects the network, and blockIdx.y a part of the items. A task may read what the
// previous one wrote, so a list of several tasks needs gridDim.y = 1.
template <class Types>
__global__ void __launch_bounds__(kOpThreadsPerBlock)
    run_tasks(const __grid_constant__ TaskList list) {
  const unsigned network = list.first_network + blockIdx.x;
  const TrialArena trial = list.arenas.get_trial(network);
  const std::byte* row = list.table + list.arenas.get_variant(network) * list.table_pitch;
#pragma unroll 1
  for (int index = 0; index < list.count; ++index) {
    if (index > 0) __syncthreads();
    const TaskEntry entry = list.entries[index];
    dispatch_task(static_cast<typename Types::List*>(nullptr), entry.type, row + entry.offset,
                  trial, entry.item_count);
  }
}

template <class Task>
struct SingleTask {
  using List = boost::mp11::mp_list<Task>;
};

// The tasks that share one kernel, so that consecutive ones can run in one launch. Any other task
// gets a kernel of its own, so this list affects only the speed.
struct FusableTasks {
  template <class... Types>
  using ListOf = boost::mp11::mp_list<Types...>;
  template <class Entries, template <class...> class Make>
  using ForEach = boost::mp11::mp_transform<Make, boost::mp11::mp_rename<Entries, ListOf>>;

  template <class Gate>
  using HasExampleMasks = std::bool_constant<has_per_example_masks(Gate::kRequirements)>;
  using ExampleGates =
      boost::mp11::mp_copy_if<boost::mp11::mp_rename<Gates, ListOf>, HasExampleMasks>;

  using AllLosses =
      boost::mp11::mp_push_back<boost::mp11::mp_rename<Losses, ListOf>, SquaredResidual>;

  using ItemOps = boost::mp11::mp_append<
      ListOf<DrawBatch, DrawUniforms, DrawNormals, SmallBatchForward, UpdateDetector, LoadEvalBatch,
             AccumulateScores, AccumulateOnlineScores, SubtractTargets, SumCoefficients,
             AccumulateTerms>,
      ForEach<AllLosses, ComputeOutputDeltas>, ForEach<AllLosses, EstimateOutputDeltas>,
      ForEach<AllLosses, ScoreExamples>>;
  using MatrixOps = boost::mp11::mp_append<
      ListOf<UpdateUnitValues<NaiveSummation>, UpdateUnitValues<KahanSummation>,
             ScaleDeltas<OptimizerStep<Sgd, NaiveSummation>>, CopyMatrix, PerturbInputs,
             MoveBiasNoise, MarkLiveUnits>,
      ForEach<ExampleGates, FillMasks>, ForEach<Activations, Activate>,
      ForEach<Activations, PerturbHiddenLayer>>;
  using ReductionOps = ListOf<SmallBatchBackward, BackpropagateDeltas, EstimateHiddenDeltas,
                              ProjectOutputDeltas, ComputeRowProducts>;

  using List =
      boost::mp11::mp_append<ListOf<LoadImagesTask, CheckSgdStepTask>, ForEach<Gates, GateTask>,
                             ForEach<ItemOps, ItemTask>, ForEach<MatrixOps, MatrixTask>,
                             ForEach<ReductionOps, ReductionTask>>;
};

// The list of task types of the kernel that runs Task.
template <class Task>
using KernelTasks = std::conditional_t<boost::mp11::mp_contains<FusableTasks::List, Task>::value,
                                       FusableTasks, SingleTask<Task>>;

}  // namespace learnsim::network
