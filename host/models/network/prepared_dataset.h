// A dataset that is split and arranged for the training engines, and shared by all variants that
// use it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "host/base/value.h"
#include "host/base/workers.h"
#include "host/datasets/arrays.h"
#include "host/datasets/dataset.h"
#include "host/datasets/normalization.h"
#include "host/models/network/setup.h"
#include "kernels/network/core/data.h"

namespace learnsim {

// How a dataset's features are converted to inputs. If the features are bytes and the normalization
// only divides them by an integer up to 255, the engines do the division and nothing is copied.
struct NormalizedFeatures {
  int divisor = network::kMaxPixelValue;
  float max_magnitude = 1;        // the largest |input|, but at least 1
  std::vector<float> train = {};  // empty if the engines read the bytes
  std::vector<float> test = {};
};

// The real targets of each split, as [example][target]. Both are empty if the labels are classes.
struct NormalizedTargets {
  std::vector<float> train = {};
  std::vector<float> test = {};
};

struct PreparedDataset {
  // If `validation_share` is 0, evaluation uses the test images. A nonempty `scored_labels`
  // restricts evaluation to images with those labels. `balances_classes` is as in DataChoice.
  PreparedDataset(
      std::shared_ptr<const Dataset> images, double validation_share,
      std::shared_ptr<const NormalizedFeatures> normalized = std::make_shared<NormalizedFeatures>(),
      const std::set<std::int64_t>& scored_labels = {}, const Poll& poll = [] {},
      bool balances_classes = false, NormalizedTargets normalized_targets = {});

  // Returns the number of evaluation images of a class or a cell, which is a (task, class) pair
  // (see training_schedule.h).
  std::uint32_t get_image_count(int cell) const {
    const int k = cell % data.get_class_count();
    return data.evaluation.class_starts[k + 1] - data.evaluation.class_starts[k];
  }

  std::shared_ptr<const Dataset> dataset;
  std::shared_ptr<const NormalizedFeatures> features;
  std::shared_ptr<const NormalizedTargets> targets;
  network::TrainingData data;
};

// Loads each dataset once.
class DatasetCache {
 public:
  // `poll` is called during loading, on the calling thread, and may throw to cancel it.
  explicit DatasetCache(
      DownloadProgress progress = {}, Poll poll = [] {})
      : progress_(std::move(progress)), poll_(std::move(poll)) {}

  // Each of these registers a dataset under its name, which the `dataset` key can then refer to.
  void add_dataset(Dataset dataset);
  void add_arrays(ArraySet arrays);
  void add_path(const std::string& name, const std::string& path);

  // Also resolves the settings that depend on the data, such as the fitted normalization.
  std::shared_ptr<const PreparedDataset> get_prepared_dataset(const NetworkSetup& setup);

  // Returns the hash of every file loaded so far, keyed by "dataset/file".
  Table get_file_hashes() const;

 private:
  using Loader = std::function<std::shared_ptr<const Dataset>(const TableOptions&, const Poll&)>;

  struct Entry {
    std::shared_ptr<const PreparedDataset> prepared;
    Table resolved_settings;
  };

  std::shared_ptr<const Dataset> get_dataset(const NetworkSetup& setup);
  Entry make_entry(const NetworkSetup& setup);

  DownloadProgress progress_;
  Poll poll_;
  std::map<std::string, Loader> loaders_;
  std::map<std::pair<std::string, TableOptions>, std::shared_ptr<const Dataset>> datasets_;
  std::map<std::pair<const Dataset*, Normalization>, std::shared_ptr<const NormalizedFeatures>>
      features_;
  std::map<DataChoice, Entry> entries_;
};

}  // namespace learnsim
