// The SIMT emulator must reproduce CUDA's results for correct kernels, and detect faulty ones.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/cuda/launch.cuh"
#include "tests/simt/control.h"
#include "tests/support/gpu.h"

// The following header needs the types of <cuda_runtime.h>.
#include <curand_philox4x32_x.h>

namespace learnsim {
namespace {

using gpu::kFullWarpMask;
using simt::Order;
using testing::Each;
using testing::HasSubstr;

class SelectedDevice : public testing::Environment {
  void SetUp() override { select_test_gpu(); }
};
const auto* const kSelectedDevice = testing::AddGlobalTestEnvironment(new SelectedDevice);

// Runs a kernel that writes one value per thread, and returns the values.
template <class T>
std::vector<T> run_kernel(void (*kernel)(T*), gpu::LaunchConfig launch_config) {
  const gpu::Buffer<T> out(std::size_t{launch_config.block_count} *
                           launch_config.threads_per_block);
  gpu::launch(kernel, launch_config, out.data());
  return out.download();
}

template <class Action>
std::string capture_fault(Action action) {
  try {
    action();
  } catch (const gpu::Error& error) {
    return error.what();
  }
  return "no fault";
}

std::string capture_launch_fault(void (*kernel)(), gpu::LaunchConfig launch_config) {
  return capture_fault([&] { gpu::launch(kernel, launch_config); });
}

__global__ void empty_kernel() {}

class Runner : public testing::TestWithParam<Order> {
  void SetUp() override {
    select_test_gpu();
    simt::get_settings().order = GetParam();
  }
  void TearDown() override { simt::get_settings() = {}; }
};
INSTANTIATE_TEST_SUITE_P(Orders, Runner,
                         testing::Values(Order::kForward, Order::kReverse, Order::kRandom));

__global__ void __launch_bounds__(1024) compute_block_sum(double* __restrict__ out) {
  auto* partial = gpu::get_shared_memory<double>();
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  double sum = index;
  for (int lane_mask = 16; lane_mask > 0; lane_mask /= 2)
    sum += __shfl_xor_sync(kFullWarpMask, sum, lane_mask);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
  __syncthreads();
  out[index] = std::accumulate(partial, partial + blockDim.x / 32, 0.0);
}

TEST_P(Runner, SumsOverABlock) {
  EXPECT_TRUE(is_gpu_emulated());
  for (const unsigned thread_count : {32, 96, 1024}) {
    const std::vector<double> sums =
        run_kernel(compute_block_sum, {3, thread_count, thread_count / 32 * sizeof(double)});
    for (unsigned i = 0; i < sums.size(); ++i) {
      const unsigned first = i - i % thread_count;
      ASSERT_EQ(sums[i], thread_count * (first + (thread_count - 1) / 2.0));
    }
  }
}

TEST_P(Runner, ShufflesWithinSegments) {
  const auto shuffled = run_kernel<int4>(
      [](int4* out) {
        const int lane = threadIdx.x;
        out[lane] = {__shfl_sync(kFullWarpMask, lane, 11, 8),
                     __shfl_up_sync(kFullWarpMask, lane, 3, 8),
                     __shfl_down_sync(kFullWarpMask, lane, 3, 8),
                     __shfl_xor_sync(kFullWarpMask, lane, 8, 8)};
      },
      {1, 32});
  for (int lane = 0; lane < 32; ++lane) {
    EXPECT_EQ(shuffled[lane].x, lane / 8 * 8 + 3);
    EXPECT_EQ(shuffled[lane].y, lane % 8 < 3 ? lane : lane - 3);
    EXPECT_EQ(shuffled[lane].z, lane % 8 > 4 ? lane : lane + 3);
    // A lane may read an earlier segment, but not a later one.
    EXPECT_EQ(shuffled[lane].w, lane & ~8);
  }
}

TEST_P(Runner, CountsVotesOfHalfWarpsAndBlocks) {
  const auto votes = run_kernel<uint4>(
      [](uint4* out) {
        const unsigned i = threadIdx.x;
        const unsigned half_warp_mask = i % 32 < 16 ? 0xffff : 0xffff0000;
        out[i] = make_uint4(__ballot_sync(half_warp_mask, i % 2 == 0), 0, 0, 0);
        out[i].y = __any_sync(half_warp_mask, i == 3) + __all_sync(half_warp_mask, i < 20);
        out[i].z = __syncthreads_count(i % 3 == 0);
        out[i].w = __syncthreads_or(i == 47);
      },
      {1, 48});
  for (unsigned i = 0; i < 48; ++i) {
    EXPECT_EQ(votes[i].x, i % 32 < 16 ? 0x5555 : 0x55550000);
    EXPECT_EQ(votes[i].y, i < 16 ? 2 : 0);
    EXPECT_EQ(votes[i].z, 16);
    EXPECT_EQ(votes[i].w, 1);
  }
}

TEST_P(Runner, ExposesAMissingBarrierInSomeOrder) {
  const auto observed = run_kernel<float>(
      [](float* out) {
        auto* shared = gpu::get_shared_memory<float>();
        if (threadIdx.x == 0) *shared = 1;
        __syncwarp();
        out[blockIdx.x * blockDim.x + threadIdx.x] = *shared;
      },
      {8, 256, sizeof(float)});
  // Block 0 runs last in reverse order, so this also checks that shared memory is poisoned for each
  // block.
  if (GetParam() == Order::kReverse) {
    EXPECT_THAT(observed[32], testing::IsNan());
  }
  EXPECT_EQ(std::accumulate(observed.begin(), observed.end(), 0.0) == 2048,
            GetParam() == Order::kForward);
}

TEST_P(Runner, DetectsDivergentBarriers) {
  const auto early_exit = [] {
    if (threadIdx.x < 40) __syncthreads();
  };
  EXPECT_THAT(capture_launch_fault(early_exit, {2, 64}), HasSubstr("40 of 64 threads wait at"));
  const auto two_barriers = [] {
    if (threadIdx.x < 32) __syncthreads();
    if (threadIdx.x >= 32) __syncthreads();
  };
  EXPECT_THAT(capture_launch_fault(two_barriers, {1, 64}), HasSubstr("divergent barrier"));
  const auto warp_and_block_barriers = [] {
    if (threadIdx.x == 5) __syncwarp();
    __syncthreads();
  };
  EXPECT_THAT(capture_launch_fault(warp_and_block_barriers, {1, 32}),
              HasSubstr("deadlock: thread 5 waits at " __FILE__));
  EXPECT_THAT(run_kernel(compute_block_sum, {1, 64, 16}), Each(2016));
}

TEST_P(Runner, DetectsInvalidMasks) {
  EXPECT_THAT(capture_launch_fault([] { __syncwarp(0x7fffffff); }, {1, 32}),
              HasSubstr("excludes lane 31"));
  EXPECT_THAT(capture_launch_fault([] { __shfl_sync(0xffff, 1, 20); }, {1, 16}),
              HasSubstr("excludes lane 20"));
  EXPECT_THAT(capture_launch_fault([] { __shfl_sync(kFullWarpMask, 1, 0, 12); }, {1, 32}),
              HasSubstr("width"));
  EXPECT_THAT(capture_launch_fault([] { __syncwarp(); }, {1, 48}),
              HasSubstr("lanes 0xffff0000 have exited"));
  const auto early_exit = [] {
    if (threadIdx.x != 4) __shfl_xor_sync(kFullWarpMask, 1.0, 1);
  };
  EXPECT_THAT(capture_launch_fault(early_exit, {1, 32}), HasSubstr("lanes 0x00000010 have exited"));
  const auto mismatched_masks = [] { __syncwarp(threadIdx.x == 0 ? 3 : kFullWarpMask); };
  EXPECT_THAT(capture_launch_fault(mismatched_masks, {1, 32}), HasSubstr("another mask"));
}

TEST(EmulatedGpu, EnforcesLaunchLimits) {
  EXPECT_THAT(capture_launch_fault(empty_kernel, {0, 32}), HasSubstr("invalid grid"));
  EXPECT_THAT(capture_launch_fault(empty_kernel, {1U << 31, 32}), HasSubstr("invalid grid"));
  EXPECT_THAT(capture_launch_fault(empty_kernel, {1, 0}), HasSubstr("invalid block"));
  EXPECT_THAT(capture_launch_fault(empty_kernel, {1, 1025}), HasSubstr("invalid block"));
  EXPECT_THAT(capture_launch_fault(empty_kernel, {1, 32, 65537}),
              HasSubstr("exceed the GPU's limit"));
  EXPECT_EQ(capture_launch_fault(empty_kernel, {1, 32, 65536}), "no fault");

  cudaLaunchConfig_t config = {};
  config.gridDim = config.blockDim = dim3(1);
  config.dynamicSmemBytes = 48 * 1024 + 1;
  const auto launch = [&] { return cudaLaunchKernelEx(&config, compute_block_sum, nullptr); };
  EXPECT_THAT(capture_fault([&] { LEARNSIM_CUDA_CHECK(launch()); }), HasSubstr("opt-in"));
}

TEST(EmulatedGpu, ErrorsNameTheCallAndItsLocation) {
  EXPECT_THAT(capture_fault([] { gpu::allocate(std::size_t{1} << 60); }),
              testing::ContainsRegex("cudaMallocFromPoolAsync.* at .*runtime.cu:[0-9]+"));
  EXPECT_THAT(capture_launch_fault(empty_kernel, {0, 32}),
              HasSubstr("cudaLaunchKernelEx at " __FILE__));
}

TEST(EmulatedGpu, LimitsOccupancyByThreadsAndSharedMemory) {
  EXPECT_EQ(gpu::get_max_resident_blocks(empty_kernel, 256, 0), 4);
  EXPECT_EQ(gpu::get_max_resident_blocks(empty_kernel, 32, 20000), 3);
}

TEST(EmulatedGpu, PoisonsAndBoundsChecksMemory) {
  simt::get_settings().memory_bytes = 1000;
  const gpu::Buffer<double> buffer(100);
  EXPECT_THAT(buffer.download(), Each(testing::IsNan()));
  EXPECT_EQ(gpu::get_free_memory(), 200);
  EXPECT_THAT(capture_fault([] { gpu::allocate(201); }), HasSubstr("out of memory"));
  simt::get_settings() = {};

  std::vector<double> host(100);
  EXPECT_THAT(capture_fault([&] { gpu::copy(host.data(), buffer.data() + 1, 800); }),
              HasSubstr("overruns"));
  EXPECT_THAT(capture_fault([&] { gpu::copy(buffer.data() + 100, host.data(), 8); }),
              HasSubstr("overruns"));
  EXPECT_THAT(capture_fault([&] { gpu::copy(host.data(), host.data() + 1, 8); }),
              HasSubstr("neither"));
}

TEST(EmulatedGpu, RunsCurandAndFastMathIntrinsics) {
  // The known answer of Philox4x32-10 for a zero counter and key.
  EXPECT_EQ(curand_Philox4x32_10(make_uint4(0, 0, 0, 0), make_uint2(0, 0)).x, 0x6627e8d5);
  float sine = 0;
  float cosine = 0;
  __sincosf(1, &sine, &cosine);
  EXPECT_FLOAT_EQ(__fdividef(sine, __cosf(1)), std::tan(1.0F));
  EXPECT_FLOAT_EQ(__log2f(rsqrtf(64)) + __logf(__expf(1)), -2);
}

TEST(EmulatedGpuDeathTest, AbortsOnAMisalignedVector) {
  const auto load = [](float4* out) {
    out[0] = *reinterpret_cast<const float4*>(gpu::get_shared_memory<float>() + 2);
  };
  EXPECT_DEATH(run_kernel<float4>(load, {1, 1, 32}), "");
}

#ifdef __SANITIZE_ADDRESS__
TEST(EmulatedGpuDeathTest, AbortsOnAnOverrun) {
  EXPECT_DEATH(run_kernel(compute_block_sum, {1, 64, sizeof(double)}), "heap-buffer-overflow");
  EXPECT_DEATH(run_kernel<int>([](int* out) { out[threadIdx.x + 1] = 0; }, {1, 3}),
               "heap-buffer-overflow");
}
#endif

}  // namespace
}  // namespace learnsim
