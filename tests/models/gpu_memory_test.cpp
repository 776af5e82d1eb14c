// The GPU memory that a run uses, and the GPU state after the run.
#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <string>
#include <thread>

#include "host/execution/local_runner.h"
#include "host/study/selftest.h"
#include "tests/simt/control.h"
#include "tests/support/gpu.h"
#include "tests/support/idx.h"
#include "tests/support/study.h"

namespace learnsim {
namespace {

class GpuMemory : public testing::Test {
 protected:
  void SetUp() override {
    if (select_test_gpu() && !is_gpu_emulated())
      GTEST_SKIP() << "only the emulator's memory can be inspected";
  }
  void TearDown() override { simt::get_settings() = {}; }
};

TEST_F(GpuMemory, RunFitsMemoryLimitOfOneTrialGroupOn_cuda) {
  DatasetCache dataset_cache;
  dataset_cache.add_dataset(make_learnable_dataset());
  const Study study = parse_study(
      "model = 'network'\ndataset = 'generated'\nhidden = [40, 40]\noptimizer = 'adam'\n"
      "batch = 2\nsteps = 1\nrecord_steps = [1]\ntrials = 8",
      dataset_cache);
  const Device device = choose_device("cuda", 4);
  const Workload workload = study.get_model(0).get_workload(device);
  simt::get_settings().memory_bytes = workload.bytes_per_trial * workload.trial_multiple * 3 / 2;
  EXPECT_EQ(study.run(device).variants[0].trial_count, 8);
}

TEST_F(GpuMemory, RunTrimsMemoryPoolAndPreservesCallerDeviceOn_cuda) {
  std::jthread([] {
    const Study study = make_synthetic_study("trials = 100\nsteps = 3\nsweep.sigma = [0.1, 0.2]");
    EXPECT_EQ(study.run(choose_devices("cuda")).variants[1].trial_count, 100);
    EXPECT_FALSE(simt::thread_selected_device);
  }).join();
  EXPECT_EQ(simt::pool_bytes, 0);
}

TEST_F(GpuMemory, RunUploadsTheDatasetOnceAndKeepsItsBlasHandlesOn_cuda) {
  // The images must outweigh all other uploads.
  const Dataset dataset = make_learnable_dataset(
      {.rows = 10, .columns = 10, .train_per_class = 20'000, .test_per_class = 2});
  DatasetCache dataset_cache;
  dataset_cache.add_dataset(dataset);
  // Each variant is a separate batch, and the batch size selects the engine.
  const Study study = parse_study(
      "model = 'network'\ndataset = 'generated'\nrecord_steps = [1]\ntrials = 2\nhidden = 2\n"
      "sweep.steps = [1, 2]\nsweep.batch = [1, 2]",
      dataset_cache);
  {
    constexpr int kThreadCount = 2;
    LocalRunner runner(study.get_ensemble(), choose_devices("cuda", kThreadCount));
    Tally tally(study.get_ensemble());
    simt::uploaded_bytes = 0;
    simt::blas_handle_count = 0;
    runner.run({0, 1}, tally, {});
    EXPECT_LE(simt::blas_handle_count, kThreadCount + 1);  // the probe has its own thread
    runner.run({1, 2}, tally, {});
    EXPECT_EQ(simt::uploaded_bytes / dataset.train.pixels.size(), 1);
  }
  EXPECT_EQ(simt::pool_bytes, 0);
}

TEST_F(GpuMemory, UploadCacheEvictsOnlyUnusedCopiesOn_cuda) {
  const std::array<std::array<std::byte, 8>, 3> arrays = {};
  gpu::UploadCache cache;
  const gpu::SharedBuffer used = cache.upload(arrays[0]);
  const std::weak_ptr unused = cache.upload(arrays[1]);
  EXPECT_FALSE(unused.expired());
  cache.upload(arrays[2]);
  EXPECT_TRUE(unused.expired());
  EXPECT_EQ(cache.upload(arrays[0]), used);
}

}  // namespace
}  // namespace learnsim
