// Tests compiling and loading generated source, for the CPU and for a GPU. MachineError reports a
// failure of the environment, not of the input.
#include "host/compiler/toolchain.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <csignal>
#include <future>
#include <numbers>
#include <thread>

#include "host/base/errors.h"
#include "host/compiler/shared_library.h"
#include "kernels/cuda/nvrtc.h"
#include "tests/compiler/fixture.h"
#include "tests/support/gpu.h"

namespace learnsim::compiler {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class Toolchain : public ToolchainFixture {
 protected:
  static std::string make_source(const std::string& expression) {
    return fmt::format("extern \"C\" int learnsim_advance() {{ return {}; }}", expression);
  }

  static int evaluate(const std::string& expression, Isa isa = Isa::kScalar) {
    return reinterpret_cast<int (*)()>(load_cpu_entry(make_source(expression), isa, {}))();
  }

  // Sets CXX to a script that prints the file `version`, or else runs `commands`.
  void install_compiler_script(const std::string& commands) {
    std::ofstream("my compiler") << "#!/bin/sh\n[ \"$1\" = --version ] && exec cat version\n"
                                 << commands << "\n";
    std::ofstream("version") << "1";
    std::filesystem::permissions("my compiler", std::filesystem::perms::owner_all);
    set_variable("CXX", std::filesystem::absolute("my compiler"));
  }
};

TEST_F(Toolchain, EnablesOnlyTheRequestedInstructionSet) {
  const std::string expression = R"(0
#ifdef __SSE4_2__
+ 1
#endif
#if defined(__AVX2__) && defined(__FMA__)
+ 1
#endif
#ifdef __AVX512DQ__
+ 1
#endif
)";
  for (const Isa isa : get_supported_isas())
    EXPECT_EQ(evaluate(expression, isa), std::to_underlying(isa));
  EXPECT_THAT(list_files("tmp"), testing::IsEmpty());
}

TEST_F(Toolchain, LinksScalarAndVectorMathFunctions) {
  const std::string source = R"(
typedef double Vector __attribute__((vector_size(16)));
extern "C" Vector _ZGVbN2v_exp(Vector);
extern "C" double erf(double);
extern "C" double learnsim_advance(double x) { return _ZGVbN2v_exp(Vector{0, x})[1] + erf(x); })";
  const auto function =
      reinterpret_cast<double (*)(double)>(load_cpu_entry(source, Isa::kScalar, {}));
  EXPECT_NEAR(function(1), std::numbers::e + std::erf(1.0), 1e-14);
}

TEST_F(Toolchain, ConcurrentThreadsShareOneLibrary) {
  const auto load = [] { return load_cpu_entry(make_source("41"), Isa::kScalar, {}); };
  std::future<void*> other = std::async(std::launch::async, load);
  void* entry = load();
  EXPECT_EQ(entry, other.get());
}

TEST_F(Toolchain, RecompilesOnlyIfTheSourceFlagsOrCompilerVersionChange) {
  install_compiler_script("printf x >> compilations; exec c++ \"$@\"");
  const auto count_compilations = [](const char* expression, const char* flag) {
    build_shared_library(make_source(expression), {{flag}}, {});
    return read_file("compilations").size();
  };
  EXPECT_EQ(count_compilations("1", "-O0"), 1);
  EXPECT_EQ(count_compilations("1", "-O0"), 1);
  EXPECT_EQ(count_compilations("2", "-O0"), 2);
  EXPECT_EQ(count_compilations("1", "-O1"), 3);
  std::ofstream("version") << "2";
  EXPECT_EQ(count_compilations("1", "-O0"), 4);
}

TEST_F(Toolchain, ReportsMissingAndFailingCompilers) {
  EXPECT_THAT([] { evaluate("undeclared_name"); },
              ThrowsMessage<MachineError>(HasSubstr("undeclared_name")));
  set_variable("CXX", "missing-compiler");
  EXPECT_THAT([] { evaluate("42"); },
              ThrowsMessage<MachineError>(
                  testing::AllOf(HasSubstr("missing-compiler"), HasSubstr("install g++"))));
  set_variable("CXX", "env c++");
  EXPECT_EQ(evaluate("42"), 42);
}

TEST_F(Toolchain, WorksInAProcessThatIgnoresSigchld) {
  const auto original_handler = std::signal(SIGCHLD, SIG_IGN);
  EXPECT_EQ(evaluate("43"), 43);
  EXPECT_THROW(evaluate("undeclared_name"), MachineError);
  std::signal(SIGCHLD, original_handler);
}

TEST_F(Toolchain, AnExceptionFromPollKillsTheCompilerAndItsDescendants) {
  install_compiler_script("sleep 600 & echo $! > pid; wait");
  const auto poll = [] {
    if (read_file("pid").ends_with('\n')) throw Interrupted();
  };
  EXPECT_THROW(load_cpu_entry(make_source("44"), Isa::kScalar, poll), Interrupted);
  const std::string executable = fmt::format("/proc/{}/exe", std::stoi(read_file("pid")));
  std::error_code ignored;
  for (int attempt = 0; attempt < 1000 && std::filesystem::exists(executable, ignored); ++attempt)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_FALSE(std::filesystem::exists(executable, ignored));
  EXPECT_THAT(list_files("tmp"), testing::IsEmpty());
}

class GpuToolchain : public ToolchainFixture {
 protected:
  static constexpr int kThreadCount = 64;
  static constexpr int kBlockCount = 6;

  void SetUp() override {
    ToolchainFixture::SetUp();
    device = select_test_gpu().value_or(gpu::DeviceInfo());
  }

  static std::string make_kernel(const std::string& body) {
    return R"(struct Launch { double* output; double scale; };
extern "C" __global__ void __launch_bounds__(64) learnsim_advance(const Launch launch) {
#ifdef LEARNSIM_SIMT
  double* shared = (double*)learnsim::simt::get_shared_memory();
#else
  extern __shared__ double shared[];
#endif
  double& output = launch.output[(blockIdx.y * 3 + blockIdx.x) * 64 + threadIdx.x];
)" + body + "}";
  }

  std::vector<double> run_kernel(const std::string& body) const {
    const gpu::Buffer<double> output(std::size_t{kBlockCount} * kThreadCount);
    const struct {
      double* output;
      double scale;
    } launch = {output.data(), 0.5};
    load_gpu_entry(make_kernel(body), device, {})
        .launch(3, 2, kThreadCount, kThreadCount * sizeof(double), &launch);
    return output.download();
  }

  gpu::DeviceInfo device;
};

TEST_F(GpuToolchain, RunsBarriersShufflesAndMathFunctions_cuda) {
  set_variable("LEARNSIM_SIMT_NVRTC", "1");
  const std::vector<double> output = run_kernel(R"(
  shared[threadIdx.x] = launch.scale * threadIdx.x;
  __syncthreads();
  const double one = __hiloint2double(__double2hiint(2 * launch.scale), 0);
  static_assert(sizeof(exp(1.0f)) == 4 && sizeof(pow(1.0, 1.0)) == 8);
  output = __shfl_xor_sync(~0u, shared[63 - threadIdx.x], 1, 32) * one + erf(launch.scale) +
           __shfl_sync(~0u, (long long)threadIdx.x, 2, 8);)");
  for (int index = 0; index < kBlockCount * kThreadCount; ++index) {
    const int thread = index % kThreadCount;
    const int shuffled_thread = thread / 8 * 8 + 2;
    ASSERT_NEAR(output[index], 0.5 * (63 - (thread ^ 1)) + std::erf(0.5) + shuffled_thread, 1e-12);
  }
}

TEST_F(GpuToolchain, TheEmulatorDetectsFaults_cuda) {
  if (!is_gpu_emulated()) GTEST_SKIP() << "needs the emulator";
  EXPECT_TRUE(std::isnan(run_kernel("output = shared[0];").front()));
  EXPECT_THAT([&] { run_kernel("if (threadIdx.x) __syncthreads();\nelse __syncthreads();"); },
              ThrowsMessage<gpu::Error>(HasSubstr("divergent barrier")));
#ifndef __SANITIZE_ADDRESS__
  EXPECT_THAT([&] { run_kernel("shared[threadIdx.x + 1] = 0;"); },
              ThrowsMessage<gpu::Error>(HasSubstr("past the end of shared memory")));
#endif
}

TEST_F(GpuToolchain, ReportsNvrtcErrors_cuda) {
  set_variable("LEARNSIM_SIMT_NVRTC", "1");
  EXPECT_THAT([&] { run_kernel("(void)simt_hooks;"); },
              ThrowsMessage<MachineError>(HasSubstr("\"simt_hooks\" is undefined")));
}

TEST_F(GpuToolchain, AnExceptionFromPollCancelsNvrtc_cuda) {
  EXPECT_THROW(gpu::compile_cubin(make_kernel("output = 1;"), device.compute_capability,
                                  [] { throw Interrupted(); }),
               Interrupted);
}

}  // namespace
}  // namespace learnsim::compiler
