// Compiles generated source for the CPU or a GPU, and loads each source once per process.
#include "host/compiler/toolchain.h"

#include <fmt/format.h>

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "host/base/errors.h"
#include "host/compiler/cache.h"
#include "host/compiler/shared_library.h"

namespace learnsim::compiler {
namespace {

// Loaded code by target and source. Different sources load concurrently, and each loads once.
template <class Code>
class LoadedCodeTable {
 public:
  const Code& get_or_load(int target, const std::string& source, const std::function<Code()>& load,
                          const Poll& poll) {
    std::unique_lock table_lock(mutex_);
    Entry& entry = entries_[{target, source}];
    table_lock.unlock();
    std::unique_lock entry_lock(entry.mutex, std::defer_lock);
    while (!entry_lock.try_lock()) {
      if (poll) poll();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    if (!entry.code) entry.code = load();
    return *entry.code;
  }

 private:
  struct Entry {
    std::mutex mutex;
    std::optional<Code> code;
  };

  std::mutex mutex_;
  std::map<std::pair<int, std::string>, Entry> entries_;
};

// The instruction sets are named, because unlike nodes may share the cache that -march=native would
// fill. They are those that Highway requires of each Isa.
CompilerFlags make_cpu_flags(Isa isa) {
  CompilerFlags flags = {
      .common = {"-O2", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast", "-fwrapv",
                 "-fno-strict-aliasing", "-fno-tree-vectorize", "-fno-stack-protector",
                 "-march=x86-64"},
      .gcc_only = {"-fno-tree-loop-distribute-patterns", "--param=avoid-fma-max-bits=0"}};
  const auto add_flags = [&](Isa min_isa, const std::vector<std::string>& isa_flags) {
    if (isa >= min_isa) flags.common.append_range(isa_flags);
  };
  add_flags(Isa::kSse4, {"-msse4.2"});
  add_flags(Isa::kAvx2, {"-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mf16c"});
  add_flags(Isa::kAvx512,
            {"-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw", "-mprefer-vector-width=512"});
  return flags;
}

std::string build_cubin(const std::string& source, int compute_capability, const Poll& poll,
                        const gpu::NvrtcOptions& options) {
  const std::string key =
      fmt::format("{}\n{}", gpu::describe_nvrtc(compute_capability, options), source);
  return get_or_compile(
      key, [&] { return gpu::compile_cubin(source, compute_capability, poll, options); }, poll);
}

}  // namespace

void* load_cpu_entry(const std::string& source, Isa isa, const Poll& poll) {
  static LoadedCodeTable<void*> entries;
  const auto load = [&] {
    return load_library_symbol(build_shared_library(source, make_cpu_flags(isa), poll), kEntryName);
  };
  return entries.get_or_load(std::to_underlying(isa), source, load, poll);
}

const gpu::Module& load_gpu_entry(const std::string& source, const gpu::DeviceInfo& device,
                                  const Poll& poll, const gpu::NvrtcOptions& options) {
  static LoadedCodeTable<gpu::Module> modules;
  const auto load = [&] {
    return gpu::Module(source, kEntryName, [&] {
      return build_cubin(source, device.compute_capability, poll, options);
    });
  };
  try {
    return modules.get_or_load(device.compute_capability, source, load, poll);
  } catch (const gpu::Error& error) {
    throw MachineError(error.what());
  }
}

}  // namespace learnsim::compiler
