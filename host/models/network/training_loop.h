// Runs a trainer's trials through every phase, and records their histories.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "host/models/network/recorder.h"

namespace learnsim {

class TrainingLoop {
 public:
  // `schedules` has one element for each of the trainer's variants, with the same phase boundaries
  // and record steps. `trial_count` is per variant. Each Trainer::train() call runs at most
  // `max_steps_per_call` steps, and its completed steps are reported to `progress`.
  TrainingLoop(const NetworkSetup& setup, std::span<const TrainingSchedule* const> schedules,
               std::unique_ptr<network::Trainer> trainer, std::size_t trial_count,
               std::int64_t max_steps_per_call, Progress& progress);

  // Returns the histories as [variant][trial]. Calls before_train(step) before each
  // Trainer::train() call.
  std::vector<History> run(const std::function<void(std::int64_t)>& before_train);

  // Saves within before_train(), or loads before run(), which then continues from that call.
  // `cell_count` is the size of History::Record::correct.
  void transfer_state(StateArchive& archive, std::size_t cell_count);

  const network::Trainer& get_trainer() const { return *trainer_; }

 private:
  void run_phase();
  void train_until(std::int64_t end);
  void record_scores();
  void record_measurements();
  void record_mechanism_measures();
  std::vector<network::OutputScale> get_output_scales() const;
  // The step until which each hidden unit's usage and weight change are measured, after the switch
  // to phase `phase_index`. It is the phase's start if they are not.
  std::int64_t get_mechanism_end(std::size_t phase_index) const;
  void transfer_history(StateArchive& archive, History& history, std::size_t cell_count) const;

  const NetworkSetup& setup_;
  std::span<const TrainingSchedule* const> schedules_;  // [variant]
  const TrainingSchedule& schedule_;                    // for what all variants share
  std::unique_ptr<network::Trainer> trainer_;
  Progress& progress_;
  std::int64_t max_steps_per_call_;
  std::function<void(std::int64_t)> before_train_;
  std::vector<History> histories_;
  network::UnitStates switch_states_;  // at the phase's start; empty from get_mechanism_end() on
  int phase_ = 0;                      // an index into schedule_.phases
  std::int64_t step_ = 0;              // from the start of training
  std::size_t record_index_ = 0;       // of the next entry of schedule_.record_steps
};

}  // namespace learnsim
