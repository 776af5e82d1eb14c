#include "tests/simt/grid.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <random>
#include <string_view>
#include <utility>
#include <vector>

#include "tests/simt/control.h"
#include "tests/simt/fiber.h"

namespace learnsim::simt {
namespace {

// The poisoned bytes after shared memory, which no thread may write. AddressSanitizer has its own.
#ifdef __SANITIZE_ADDRESS__
constexpr std::ptrdiff_t kRedZoneBytes = 0;
#else
constexpr std::ptrdiff_t kRedZoneBytes = 1024;
#endif

// One thread's pending call of a warp collective.
struct WarpCall {
  Collective kind = Collective::kSync;
  unsigned mask = 0;
  unsigned source = 0;
  std::uint64_t value = 0;
  std::uint64_t result = 0;
  CallSite call_site;
};

// Each field is a bit mask of lanes: those that have not exited (`alive`), are runnable (`ready`),
// or are blocked in a warp collective (`calling`).
struct Warp {
  unsigned alive = 0;
  unsigned ready = 0;
  unsigned calling = 0;
  // The pending WarpOperation, and the operands of the lanes that have reached it.
  WarpOperation operation = nullptr;
  unsigned operand_count = 0;
  std::array<const void*, kLanesPerWarp> operands = {};
};

std::optional<Order> get_configured_order() {
  if (get_settings().order) return get_settings().order;
  const char* variable = std::getenv("LEARNSIM_SIMT_ORDER");
  const std::string_view name = variable == nullptr ? "forward" : variable;
  if (name == "forward") return Order::kForward;
  if (name == "reverse") return Order::kReverse;
  if (name == "random") return Order::kRandom;
  return std::nullopt;
}

unsigned get_element_count(dim3 size) { return size.x * size.y * size.z; }

uint3 to_coordinates(std::uint64_t index, dim3 size) {
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

std::string format_call_site(CallSite call_site) {
  return fmt::format("{}:{}", call_site.file, call_site.line);
}

// A lane whose source is outside its segment of `width` lanes keeps its own value.
unsigned get_source_lane(Collective kind, unsigned lane, unsigned operand, unsigned width) {
  const unsigned first = lane & ~(width - 1);
  switch (kind) {
    case Collective::kShuffle:
      return first + (operand & (width - 1));
    case Collective::kShuffleXor:
      return (lane ^ operand) < first + width ? lane ^ operand : lane;
    case Collective::kShuffleUp:
      return lane >= first + operand ? lane - operand : lane;
    case Collective::kShuffleDown:
      return lane + operand < first + width ? lane + operand : lane;
    default:
      return lane;
  }
}

// A thread runs until it blocks, and then yields to the next. In the forward and reverse orders, a
// warp therefore runs as far ahead of the others as the barriers allow, which exposes races.
class Scheduler {  // NOLINT(bugprone-random-generator-seed): each launch seeds it
 public:
  std::string run(const cudaLaunchConfig_t& config, const std::function<void()>& kernel) {
    const std::optional<Order> order = get_configured_order();
    if (!order) return "LEARNSIM_SIMT_ORDER must be forward, reverse or random";
    order_ = *order;
    random_.seed(get_settings().seed);
    kernel_ = &kernel;
    fault_.clear();
    grid_size = config.gridDim;
    block_size = config.blockDim;
    thread_count_ = get_element_count(block_size);
    for (unsigned i = 0; i < thread_count_; ++i) indices_[i] = to_coordinates(i, block_size);
    // Reallocated for each launch, so that AddressSanitizer knows its exact size.
    shared_ = std::vector<char>(config.dynamicSmemBytes + kRedZoneBytes);

    const std::uint64_t block_count = std::uint64_t{grid_size.x} * grid_size.y * grid_size.z;
    const std::uint64_t first = order_ == Order::kRandom ? random_() : 0;
    for (std::uint64_t i = 0; i < block_count; ++i) {
      const std::uint64_t block =
          order_ == Order::kReverse ? block_count - 1 - i : (first + i) % block_count;
      run_block(block);
      if (!fault_.empty()) return fmt::format("block {}: {}", block, fault_);
    }
    return {};
  }

  void* get_shared_memory() { return shared_.data(); }

  int synchronize_block(bool vote, CallSite call_site) {
    if (waiting_thread_count_ == 0) barrier_site_ = call_site;
    if (call_site.line != barrier_site_.line ||
        std::strcmp(call_site.file, barrier_site_.file) != 0) {
      fault_ =
          fmt::format("divergent barrier: thread {} is at {}, and others at {}", running_thread_,
                      format_call_site(call_site), format_call_site(barrier_site_));
      abort_grid();
    }
    vote_count_ += vote ? 1 : 0;
    if (++waiting_thread_count_ == thread_count_) {
      last_vote_count_ = std::exchange(vote_count_, 0);
      waiting_thread_count_ = 0;
      for (unsigned warp = 0; warp * kLanesPerWarp < thread_count_; ++warp)
        mark_ready(warp, warps_[warp].alive);
    }
    yield_to_next();
    return last_vote_count_;
  }

  std::uint64_t synchronize_warp(Collective kind, unsigned mask, std::uint64_t value,
                                 unsigned operand, unsigned width, CallSite call_site) {
    const unsigned lane = running_thread_ % kLanesPerWarp;
    if (width > kLanesPerWarp || !std::has_single_bit(width)) {
      fault_ = fmt::format("a shuffle's width is {} at {}", width, format_call_site(call_site));
      abort_grid();
    }
    const unsigned source = get_source_lane(kind, lane, operand % kLanesPerWarp, width);
    for (const unsigned required_lane : {lane, source}) {
      if ((mask >> required_lane & 1) == 0) {
        fault_ = fmt::format("mask {:#010x} excludes lane {}, which thread {} needs at {}", mask,
                             required_lane, running_thread_, format_call_site(call_site));
        abort_grid();
      }
    }
    WarpCall& call = calls_[running_thread_];
    call = {kind, mask, source, value, 0, call_site};
    Warp& warp = warps_[running_thread_ / kLanesPerWarp];
    warp.calling |= 1U << lane;
    if ((warp.calling & mask) == mask)
      try_complete_collective(running_thread_ / kLanesPerWarp, kind, mask);
    yield_to_next();
    return call.result;
  }

  void run_warp_operation(WarpOperation operation, const void* operands, CallSite call_site) {
    Warp& warp = warps_[running_thread_ / kLanesPerWarp];
    if (warp.operand_count > 0 && warp.operation != operation) {
      fault_ = fmt::format("divergent warp: thread {} is at {}, and others at another instruction",
                           running_thread_, format_call_site(call_site));
      abort_grid();
    }
    warp.operation = operation;
    warp.operands[running_thread_ % kLanesPerWarp] = operands;
    warp.operand_count = (warp.operand_count + 1) % kLanesPerWarp;
    if (warp.operand_count == 0) operation(warp.operands);
    synchronize_warp(Collective::kOperation, ~0U, 0, 0, kLanesPerWarp, call_site);
  }

  void check_shared_access(const void* address, std::size_t bytes, CallSite call_site) {
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(address) -
                               reinterpret_cast<std::uintptr_t>(shared_.data());
    const std::size_t size = shared_.size() - kRedZoneBytes;
    if (offset % bytes == 0 && offset < size && offset + bytes <= size) return;
    fault_ = fmt::format("thread {} has a misaligned address, or one outside shared memory, at {}",
                         running_thread_, format_call_site(call_site));
    abort_grid();
  }

  void run_thread() {
    (*kernel_)();
    warps_[running_thread_ / kLanesPerWarp].alive &= ~(1U << running_thread_ % kLanesPerWarp);
    yield_to_next(true);
  }

 private:
  void run_block(std::uint64_t block);

  void mark_ready(unsigned warp, unsigned lanes) {
    warps_[warp].ready |= lanes;
    ready_warps_ |= 1U << warp;
  }

  // Does nothing if a lane of `mask` is blocked in a different collective, since that lane may
  // still reach this one later.
  void try_complete_collective(unsigned warp, Collective kind, unsigned mask) {
    WarpCall* const calls = &calls_[std::size_t{warp} * kLanesPerWarp];
    unsigned ballot = 0;
    for (unsigned remaining_lanes = mask; remaining_lanes != 0;
         remaining_lanes &= remaining_lanes - 1) {
      const int lane = std::countr_zero(remaining_lanes);
      if (calls[lane].mask != mask || calls[lane].kind != kind) return;
      ballot |= (calls[lane].value != 0 ? 1U : 0U) << lane;
    }
    for (unsigned remaining_lanes = mask; remaining_lanes != 0;
         remaining_lanes &= remaining_lanes - 1) {
      WarpCall& call = calls[std::countr_zero(remaining_lanes)];
      call.result = kind == Collective::kVote ? ballot : calls[call.source].value;
    }
    warps_[warp].calling &= ~mask;
    mark_ready(warp, mask);
  }

  unsigned select_bit(unsigned candidate_bits) {
    if (order_ == Order::kForward) return std::countr_zero(candidate_bits);
    if (order_ == Order::kReverse) return std::bit_width(candidate_bits) - 1;
    const int rotation = static_cast<int>(random_() >> 8) % kLanesPerWarp;
    return (std::countr_zero(std::rotr(candidate_bits, rotation)) + rotation) % kLanesPerWarp;
  }

  // Returns the host's fiber if no thread is runnable.
  Fiber& select_next_fiber() {
    if (ready_warps_ == 0) return host_;
    // Usually stay in the same warp: choosing a random warp at every switch would keep all warps
    // nearly in lockstep.
    unsigned warp = running_thread_ / kLanesPerWarp;
    const bool keeps_warp =
        order_ == Order::kRandom && warps_[warp].ready != 0 && random_() % 64 != 0;
    if (!keeps_warp) warp = select_bit(ready_warps_);
    const unsigned lane = select_bit(warps_[warp].ready);
    warps_[warp].ready &= ~(1U << lane);
    if (warps_[warp].ready == 0) ready_warps_ &= ~(1U << warp);
    running_thread_ = warp * kLanesPerWarp + lane;
    thread_index = indices_[running_thread_];
    return fibers_[running_thread_];
  }

  void yield_to_next(bool is_final = false) {
    Fiber& self = fibers_[running_thread_];
    Fiber& next = select_next_fiber();
    if (&next != &self) self.switch_to(next, is_final);
  }

  // The fiber's stack is not unwound, so the caller must already have stored its message in fault_.
  void abort_grid() { fibers_[running_thread_].switch_to(host_, true); }

  // When no thread is runnable, describes why threads are still blocked. Returns "" if none is.
  std::string describe_deadlock() const {
    for (unsigned thread = 0; thread < thread_count_; ++thread) {
      const Warp& warp = warps_[thread / kLanesPerWarp];
      if ((warp.calling >> thread % kLanesPerWarp & 1) == 0) continue;
      const WarpCall& call = calls_[thread];
      const unsigned exited_lanes = call.mask & ~warp.alive;
      return fmt::format(
          "deadlock: thread {} waits at {} with mask {:#010x}, {}", thread,
          format_call_site(call.call_site), call.mask,
          exited_lanes != 0
              ? fmt::format("but lanes {:#010x} have exited or do not exist", exited_lanes)
              : "but some of those lanes wait elsewhere or with another mask");
    }
    if (waiting_thread_count_ == 0) return {};
    return fmt::format("divergent barrier: {} of {} threads wait at {}, and the rest have exited",
                       waiting_thread_count_, thread_count_, format_call_site(barrier_site_));
  }

  Order order_ = Order::kForward;
  std::minstd_rand random_;
  const std::function<void()>* kernel_ = nullptr;
  std::string fault_;
  std::vector<char> shared_;

  Fiber host_;
  std::array<Fiber, kMaxThreadsPerSimtBlock> fibers_;
  std::array<uint3, kMaxThreadsPerSimtBlock> indices_ = {};
  std::array<WarpCall, kMaxThreadsPerSimtBlock> calls_;
  std::array<Warp, kMaxThreadsPerSimtBlock / kLanesPerWarp> warps_;
  unsigned thread_count_ = 0;
  unsigned running_thread_ = 0;
  unsigned ready_warps_ = 0;

  CallSite barrier_site_;
  unsigned waiting_thread_count_ = 0;
  int vote_count_ = 0;
  int last_vote_count_ = 0;  // the vote count of the last completed barrier
};

Scheduler scheduler;

void Scheduler::run_block(std::uint64_t block) {
  block_index = to_coordinates(block, grid_size);
  std::fill(shared_.begin(), shared_.end(), static_cast<char>(kPoison));
  warps_ = {};
  ready_warps_ = waiting_thread_count_ = vote_count_ = 0;
  running_thread_ = random_() % thread_count_;
  for (unsigned thread = 0; thread < thread_count_; ++thread) {
    fibers_[thread].restart([] { scheduler.run_thread(); }, thread);
    warps_[thread / kLanesPerWarp].alive |= 1U << thread % kLanesPerWarp;
    mark_ready(thread / kLanesPerWarp, 1U << thread % kLanesPerWarp);
  }
  host_.switch_to(select_next_fiber());
  if (fault_.empty()) fault_ = describe_deadlock();
  if (std::count(shared_.end() - kRedZoneBytes, shared_.end(), static_cast<char>(kPoison)) !=
      kRedZoneBytes)
    fault_ = "a thread wrote past the end of shared memory";
}

}  // namespace

std::string run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& kernel) {
  return scheduler.run(config, kernel);
}

void* get_shared_memory() { return scheduler.get_shared_memory(); }

int synchronize_block(bool vote, CallSite call_site) {
  return scheduler.synchronize_block(vote, call_site);
}

std::uint64_t synchronize_warp(Collective kind, unsigned mask, std::uint64_t value,
                               unsigned operand, unsigned width, CallSite call_site) {
  return scheduler.synchronize_warp(kind, mask, value, operand, width, call_site);
}

void run_warp_operation(WarpOperation operation, const void* operands, CallSite call_site) {
  scheduler.run_warp_operation(operation, operands, call_site);
}

void check_shared_access(const void* address, std::size_t bytes, CallSite call_site) {
  scheduler.check_shared_access(address, bytes, call_site);
}

}  // namespace learnsim::simt

// To detect stack use after return, AddressSanitizer would map a second stack for each fiber that
// starts, which is fifty times slower. Test programs without the emulator keep that check.
extern "C" const char* __asan_default_options() { return "detect_stack_use_after_return=0"; }
