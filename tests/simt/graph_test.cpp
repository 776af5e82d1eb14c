// gpu::Graph, and the emulator's checks of stream capture.
#include "kernels/cuda/graph.cuh"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <thread>
#include <vector>

#include "kernels/cuda/blas.h"
#include "tests/simt/control.h"

namespace learnsim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

__global__ void add_to_value(float* value, float increment) { *value += increment; }

TEST(Graph, ReplaysKernelsAndProductsWithTheirCapturedArguments) {
  const gpu::Buffer<float> values(std::vector<float>{1, 2, 0});
  const gpu::Blas blas;
  const auto get_matrix = [&](int index) {
    return gpu::StridedBatch{values.data() + index, 1, 1, false};
  };
  float increment = 3;
  const gpu::Graph graph([&] {
    gpu::launch(add_to_value, {1, 1}, values.data(), increment);
    blas.gemm_strided_batched({1, 1, 1, 1, get_matrix(0), get_matrix(1), get_matrix(2)});
  });
  EXPECT_THAT(values.download(), ElementsAre(1, 2, 0));
  increment = 100;
  simt::launch_count = simt::host_call_count = 0;
  graph.launch();
  graph.launch();
  EXPECT_EQ(simt::launch_count, 4);
  EXPECT_EQ(simt::host_call_count, 2);
  EXPECT_THAT(values.download(), ElementsAre(7, 2, 14));
}

TEST(Graph, RejectsProhibitedCallsAndRecovers) {
  const gpu::Buffer<float> value(std::vector<float>{0});
  const std::function<void()> prohibited_calls[] = {
      [] { gpu::synchronize(); }, [] { gpu::Buffer<float>(1); }, [&] { value.download(); },
      [&] { gpu::clear(value.data(), 1); }, [] { gpu::Blas(); }};
  for (const std::function<void()>& call : prohibited_calls) {
    EXPECT_THAT([&] { gpu::Graph{call}; },
                ThrowsMessage<gpu::Error>(HasSubstr("not permitted during a stream capture")));
    gpu::launch(add_to_value, {1, 1}, value.data(), 1.0F);
  }
  EXPECT_THAT(value.download(), ElementsAre(std::size(prohibited_calls)));
}

TEST(Graph, AllowsOtherThreadsToSynchronizeTheirStreamsButNotTheDevice) {
  EXPECT_NO_THROW(gpu::Graph([] { std::thread(gpu::synchronize).join(); }));
  EXPECT_THAT([] { gpu::Graph([] { std::thread(cudaDeviceSynchronize).join(); }); },
              ThrowsMessage<gpu::Error>(HasSubstr("ended the capture")));
}

}  // namespace
}  // namespace learnsim
