// Converts a trainer's output to a trial's columns: first the curves (metrics at each recorded
// step), then the measures (scalars that are computed once per trial). A "cell" is a (task, class)
// pair; see training_schedule.h.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "host/execution/simulator.h"
#include "host/models/network/training_schedule.h"
#include "host/statistics/statistics.h"

namespace learnsim {

// The raw results of one trial.
struct History {
  struct Record {
    std::vector<int> correct;  // the number of correctly classified images, indexed by cell
    double loss;               // summed over the images of the tasks that have active outputs

    bool has_diverged() const { return std::isinf(loss); }
  };
  struct PhaseEnd {
    network::CusumDetector detector;
    // Each of these vectors is indexed by hidden unit. Empty for the first phase, and for all
    // phases if switch measures are disabled.
    std::vector<float> values_at_switch;
    std::vector<double> usage;
    std::vector<double> weight_change;
  };

  std::vector<Record> records;  // empty without evaluation
  std::vector<PhaseEnd> phases;
  std::vector<double> metric_values = {};  // [record][metric of list_training_metrics()]
};

class Recorder {
 public:
  // `setup`, `prepared` and `schedule` must outlive the Recorder.
  Recorder(const NetworkSetup& setup, const PreparedDataset& prepared,
           const TrainingSchedule& schedule);

  std::vector<Column> get_columns() const;
  // A lower bound on the number of columns of each record, which is cheap for any record count.
  std::size_t estimate_columns_per_record() const;

  // Stores column c at values[c * stride].
  void write_columns(const History& history, double* values, std::size_t stride) const;

  // See Model::find_legacy_conflict().
  std::string find_legacy_conflict(const Statistics& values) const;

 private:
  // Defines the columns and their order: calls visit(name, step, traits, value) for each.
  template <class Visit>
  void visit_columns(const History& history, const Visit& visit) const;
  template <class Visit>
  void visit_record(const History::Record& record, std::int64_t step, std::size_t phase,
                    const Visit& visit) const;
  template <class Visit>
  void visit_transfer(const History& history, const Visit& visit) const;
  template <class Visit>
  void visit_switches(const History& history, const Visit& visit) const;
  template <class Visit>
  void visit_forgetting(const History& history, std::size_t phase, const Visit& visit) const;

  // Both return NaN if there are no images. The first weights all cells equally, and the second
  // weights all images equally.
  double compute_mean_accuracy(const History::Record& record, std::span<const int> cells) const;
  double compute_pooled_accuracy(const History::Record& record, std::span<const int> cells) const;
  std::vector<double> compute_task_accuracies(const History::Record& record) const;

  const NetworkSetup& setup_;
  const PreparedDataset& prepared_;
  const TrainingSchedule& schedule_;
  std::vector<Column> training_metrics_;
  std::vector<int> cells_;  // all evaluated cells
  std::map<int, std::vector<int>> cells_by_class_;
  std::vector<double> loss_image_counts_;  // per phase, the number of images in Record::loss
  bool has_task_metrics_;
  // True if the tasks share their outputs and differ in size. An unweighted mean over such tasks
  // would score a constant prediction far above chance.
  bool is_final_accuracy_pooled_;
};

}  // namespace learnsim
