#include "host/execution/snapshot_collector.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ranges>
#include <utility>

#include "host/base/resource_limits.h"
#include "host/execution/snapshot_store.h"
#include "host/execution/state_encoding.h"

namespace learnsim {
namespace {

// The final records of a simulation with no earlier snapshot are stored only if it took this many
// times SnapshotPolicy::min_age_seconds, so that copying them is negligible.
constexpr double kMinAgeFactorForRecords = 10;

std::string format_discard_note(std::string_view reason) {
  return fmt::format("unfinished trials in the checkpoint restart from step 0, because {}", reason);
}

// Returns the reason why `snapshot` has another meaning on `device`, or an empty string.
std::string find_origin_mismatch(const Snapshot& snapshot, const Device& device) {
  if (snapshot.source_hash != get_source_hash())
    return "another version of learnsim stored their state";
  if (snapshot.device_name == device.get_name()) return "";
  return fmt::format("they began on {}, and this run is on {}", snapshot.device_name,
                     device.get_name());
}

// `records` must have its final size if the archive is saving.
void transfer_records(StateArchive& archive, Records& records, const TrialRequest& request) {
  std::visit([&](auto& values) { archive.transfer(values); }, records.values);
  if (request.weight_trial_count > 0)
    transfer_weight_arrays(archive, records.weights, request.weight_trial_count);
}

Records load_records(const Snapshot& snapshot, const Simulator& variant,
                     const TrialRequest& request, const Device& device) {
  const std::size_t value_count = variant.get_columns().size() * request.count;
  StateArchive::require(value_count * sizeof(double) <= snapshot.state->size());
  Records records = {request.count, {}};
  if (device.gpu) {
    records.values = gpu::Buffer<double>(value_count);
  } else {
    records.values = std::vector<double>(value_count);
  }
  if (request.weight_trial_count > 0) records.weights = variant.get_weight_arrays();
  load_state(*snapshot.state,
             [&](StateArchive& archive) { transfer_records(archive, records, request); });
  return records;
}

}  // namespace

// One attempt to simulate a batch.
class SnapshotCollector::Session final : public Snapshotter {
 public:
  Session(SnapshotCollector& collector, Tally& tally, std::span<const std::size_t> variants,
          TrialRange trials, const Device& device, const SnapshotPolicy& policy,
          std::optional<Snapshot> stored_snapshot)
      : collector_(collector),
        ensemble_(tally.get_ensemble()),
        store_(tally.get_snapshots()),
        variants_(variants),
        trials_(trials),
        device_(device),
        policy_(policy),
        stored_snapshot_(std::move(stored_snapshot)),
        has_snapshot_(stored_snapshot_.has_value()) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() override {
    if (!position_) return;
    const std::lock_guard lock(collector_.mutex_);
    collector_.sessions_.erase(*position_);
    collector_.session_responded_.notify_all();
  }

  std::vector<Records> simulate(Progress& progress) {
    TrialRequest request = ensemble_.make_request(trials_);
    request.snapshotter = this;
    const Simulator& first = ensemble_.get_variant(variants_.front());
    std::vector<Records> records;
    if (stored_snapshot_ && stored_snapshot_->is_finished) {
      records.push_back(load_records(*stored_snapshot_, first, request, device_));
      return records;
    }
    if (variants_.size() == 1) {
      records.push_back(first.simulate(request, device_, progress));
    } else {
      std::vector<const Simulator*> group;
      group.reserve(variants_.size());
      for (const std::size_t index : variants_) group.push_back(&ensemble_.get_variant(index));
      records = first.simulate_group(group, request, device_, progress);
    }
    if (position_ && ensemble_.size() > 1 &&
        (has_snapshot_ || is_requested() ||
         get_age_seconds() >= kMinAgeFactorForRecords * policy_.min_age_seconds)) {
      store_records(records, request);
    }
    return records;
  }

  void restore(const StateTransfer& transfer) override {
    if (const std::optional<Snapshot> snapshot = std::exchange(stored_snapshot_, std::nullopt))
      load_state(*snapshot->state, transfer);
    if (policy_.max_byte_count == 0 || position_) return;
    const std::lock_guard lock(collector_.mutex_);
    position_ = collector_.sessions_.insert(collector_.sessions_.end(), this);
  }

  void offer(double trial_steps, const StateTransfer& transfer) override {
    if (!is_requested()) return;
    store_snapshots(measure_state(transfer), [&] {
      return std::vector{make_snapshot(variants_, /*is_finished=*/false, trial_steps, transfer)};
    });
    const std::lock_guard lock(collector_.mutex_);
    is_requested_ = false;
    collector_.session_responded_.notify_all();
  }

  // The caller must hold the collector's mutex.
  void request_snapshot() {
    if (has_snapshot_ || get_age_seconds() >= policy_.min_age_seconds) is_requested_ = true;
  }
  bool is_requested() const { return is_requested_; }

 private:
  using Clock = std::chrono::steady_clock;

  double get_age_seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_time_).count();
  }

  Snapshot make_snapshot(std::span<const std::size_t> variants, bool is_finished,
                         double trial_steps, const StateTransfer& transfer) const {
    return {{std::from_range, variants},
            trials_,
            is_finished,
            trial_steps,
            device_.get_name(),
            std::string(get_source_hash()),
            std::make_shared<const std::string>(save_state(transfer))};
  }

  void store_snapshots(std::size_t byte_count,
                       const std::function<std::vector<Snapshot>()>& make_snapshots) {
    if (store_.replace_snapshots(variants_, trials_, byte_count, policy_.max_byte_count,
                                 make_snapshots)) {
      has_snapshot_ = true;
      return;
    }
    collector_.add_note(fmt::format(
        "the state of the running trials exceeds {}, so checkpoints omit some of them; set {} to "
        "raise the limit",
        format_byte_count(static_cast<double>(policy_.max_byte_count)), kSnapshotLimitVariable));
  }

  void store_records(std::vector<Records>& records, const TrialRequest& request) {
    const auto make_transfer = [&](std::size_t index) -> StateTransfer {
      return
          [&, index](StateArchive& archive) { transfer_records(archive, records[index], request); };
    };
    std::size_t byte_count = 0;
    for (std::size_t index = 0; index < records.size(); ++index)
      byte_count += measure_state(make_transfer(index));
    store_snapshots(byte_count, [&] {
      std::vector<Snapshot> snapshots;
      snapshots.reserve(records.size());
      for (std::size_t index = 0; index < records.size(); ++index) {
        snapshots.push_back(
            make_snapshot(variants_.subspan(index, 1), /*is_finished=*/true,
                          ensemble_.count_trial_steps(variants_[index], TrialSet(trials_)),
                          make_transfer(index)));
      }
      return snapshots;
    });
  }

  SnapshotCollector& collector_;
  const Ensemble& ensemble_;
  SnapshotStore& store_;
  std::span<const std::size_t> variants_;
  TrialRange trials_;
  const Device& device_;
  SnapshotPolicy policy_;
  std::optional<Snapshot> stored_snapshot_;  // until it is loaded
  std::atomic<bool> has_snapshot_;
  std::atomic<bool> is_requested_ = false;
  Clock::time_point start_time_ = Clock::now();
  std::optional<std::list<Session*>::iterator> position_;  // in collector_.sessions_
};

void SnapshotCollector::discard_unusable_snapshots(Tally& tally,
                                                   std::span<const TrialSet> requested_trials,
                                                   std::span<const Device> devices,
                                                   std::span<const BatchSizer> sizers) {
  const std::size_t baseline = tally.get_ensemble().get_baseline_index();
  // The trials of the last snapshot that was kept, and all the variants kept for those trials.
  TrialRange kept_trials;
  std::set<std::size_t> kept_variants;
  const auto fits_requested_trials = [&](const Snapshot& snapshot) {
    const auto is_requested = [&](std::size_t index) {
      return requested_trials[index].contains(snapshot.trials);
    };
    const auto is_kept = [&](std::size_t index) { return kept_variants.contains(index); };
    const auto is_split = [&](const TrialSet& trials) {
      return trials.overlaps(snapshot.trials) && !trials.contains(snapshot.trials);
    };
    if (std::ranges::contains(std::span(snapshot.variants).subspan(1), baseline)) return false;
    if (snapshot.trials == kept_trials) {
      if (std::ranges::any_of(snapshot.variants, is_kept)) return false;
    } else if (snapshot.trials.first < kept_trials.end ||
               std::ranges::any_of(requested_trials, is_split)) {
      return false;
    }
    return snapshot.variants == std::vector{baseline}
               ? std::ranges::any_of(std::views::iota(0UZ, requested_trials.size()), is_requested)
               : std::ranges::all_of(snapshot.variants, is_requested);
  };
  const auto find_problem = [&](const Snapshot& snapshot) -> std::string {
    if (!fits_requested_trials(snapshot)) return "their batch has trials that this run does not";
    if (std::ranges::none_of(devices, [&](const Device& device) {
          return find_origin_mismatch(snapshot, device).empty();
        })) {
      return find_origin_mismatch(snapshot, devices.front());
    }
    const auto can_run = [&](const BatchSizer& sizer) {
      return sizer.can_run_batch(snapshot.variants, snapshot.trials.size());
    };
    return std::ranges::all_of(sizers, can_run) ? "" : "their batch does not fit this device";
  };
  tally.get_snapshots().extract_if([&](const Snapshot& snapshot) {
    if (const std::string problem = find_problem(snapshot); !problem.empty()) {
      add_note(format_discard_note(problem));
      return true;
    }
    if (std::exchange(kept_trials, snapshot.trials) != snapshot.trials) kept_variants.clear();
    kept_variants.insert_range(snapshot.variants);
    return false;
  });
}

std::vector<Records> SnapshotCollector::simulate(Tally& tally,
                                                 std::span<const std::size_t> variants,
                                                 TrialRange trials, const Device& device,
                                                 Progress& progress, const SnapshotPolicy& policy) {
  if (std::optional<Snapshot> snapshot = tally.get_snapshots().find_snapshot(variants, trials)) {
    std::string problem = find_origin_mismatch(*snapshot, device);
    try {
      if (problem.empty()) {
        Session session(*this, tally, variants, trials, device, policy,
                        std::exchange(snapshot, std::nullopt));
        return session.simulate(progress);
      }
    } catch (const InvalidStateError&) {
      problem = "their stored state does not match this run's engine or memory layout";
    }
    add_note(format_discard_note(problem));
    tally.get_snapshots().extract_if([&](const Snapshot& stored) {
      return stored.trials == trials && std::ranges::equal(stored.variants, variants);
    });
  }
  return Session(*this, tally, variants, trials, device, policy, std::nullopt).simulate(progress);
}

bool SnapshotCollector::capture_snapshots(double timeout_seconds, const Poll& poll) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::duration<double>(timeout_seconds);
  std::unique_lock lock(mutex_);
  for (Session* session : sessions_) session->request_snapshot();
  const auto have_all_responded = [&] {
    return std::ranges::none_of(sessions_, &Session::is_requested);
  };
  if (have_all_responded()) return false;
  while (!session_responded_.wait_for(lock, std::chrono::milliseconds(100), have_all_responded) &&
         std::chrono::steady_clock::now() < deadline) {
    lock.unlock();
    if (poll) poll();
    lock.lock();
  }
  return true;
}

std::vector<std::string> SnapshotCollector::take_notes() {
  const std::lock_guard lock(mutex_);
  return std::exchange(new_notes_, {});
}

void SnapshotCollector::add_note(const std::string& note) {
  const std::lock_guard lock(mutex_);
  if (all_notes_.insert(note).second) new_notes_.push_back(note);
}

}  // namespace learnsim
