#include "host/models/network/prepared_dataset.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "host/base/errors.h"
#include "kernels/common/assert.h"

namespace learnsim {
namespace {

// Groups the images by class. If `take_tail`, selects the last `tail_fraction` of each class,
// rounded up; otherwise selects the images before those. A nonempty `labels` restricts the classes.
// With real targets the tail is evenly spaced rows instead, because a table may be sorted by them.
network::ExampleSet select_examples_by_class(const Dataset& dataset, const DatasetSplit& images,
                                             double tail_fraction, bool take_tail,
                                             const std::set<std::int64_t>& labels = {}) {
  std::vector<std::vector<std::uint32_t>> classes(dataset.classes.size());
  for (std::uint32_t image = 0; image < images.example_count; ++image) {
    if (!labels.empty() && !labels.contains(images.labels[image])) continue;
    const auto label = std::ranges::lower_bound(dataset.classes, images.labels[image]);
    classes[label - dataset.classes.begin()].push_back(image);
  }
  network::ExampleSet examples = {images.pixels, {}, {0}};
  for (std::vector<std::uint32_t>& image_indices : classes) {
    const auto split =
        image_indices.end() -
        static_cast<std::ptrdiff_t>(std::ceil(tail_fraction * image_indices.size() * (1 - 1e-12)));
    if (dataset.target_count > 0) {
      const std::size_t row_count = image_indices.size();
      const std::size_t tail_count = image_indices.end() - split;
      std::ranges::stable_partition(image_indices, [&](std::size_t row) {
        return (row + 1) * tail_count / row_count == row * tail_count / row_count;
      });
    }
    examples.order.insert(examples.order.end(), take_tail ? split : image_indices.begin(),
                          take_tail ? image_indices.end() : split);
    examples.class_starts.push_back(examples.size());
  }
  return examples;
}

// Keeps the first n examples of each class of `labels`, where n is the smallest of their sizes. An
// empty `labels` means every class.
network::ExampleSet balance_classes(const Dataset& dataset, const network::ExampleSet& examples,
                                    const std::set<std::int64_t>& labels) {
  const auto is_kept = [&](std::size_t k) {
    return labels.empty() || labels.contains(dataset.classes[k]);
  };
  const std::vector<std::uint32_t>& starts = examples.class_starts;
  std::uint32_t class_size = UINT32_MAX;
  for (std::size_t k = 0; k < dataset.classes.size(); ++k) {
    if (is_kept(k)) class_size = std::min(class_size, starts[k + 1] - starts[k]);
  }
  network::ExampleSet balanced = {examples.bytes, {}, {0}};
  for (std::size_t k = 0; k < dataset.classes.size(); ++k) {
    if (is_kept(k))
      balanced.order.append_range(std::span(examples.order).subspan(starts[k], class_size));
    balanced.class_starts.push_back(balanced.size());
  }
  return balanced;
}

// Returns the examples for training, or else for evaluation. The parameters are those of
// PreparedDataset's constructor.
network::ExampleSet select_examples(bool is_training, const Dataset& dataset,
                                    double validation_share, const NormalizedFeatures& features,
                                    const NormalizedTargets& targets,
                                    const std::set<std::int64_t>& scored_labels,
                                    bool balances_classes) {
  const bool uses_test_split = !is_training && validation_share == 0;
  network::ExampleSet examples =
      is_training
          ? select_examples_by_class(dataset, dataset.train, validation_share, false)
          : select_examples_by_class(dataset, uses_test_split ? dataset.test : dataset.train,
                                     uses_test_split ? 1 : validation_share, true, scored_labels);
  if (balances_classes) examples = balance_classes(dataset, examples, scored_labels);
  examples.values = uses_test_split ? features.test : features.train;
  if (!examples.values.empty()) examples.bytes = {};
  examples.targets = uses_test_split ? targets.test : targets.train;
  return examples;
}

NormalizedFeatures normalize_features(const Dataset& dataset, const Normalization& normalization,
                                      const Poll& poll) {
  const double scale = normalization.scales.front();
  if (!dataset.is_real_valued() && normalization == Normalization{{0}, {std::floor(scale)}} &&
      scale <= network::kMaxPixelValue) {
    NormalizedFeatures features = {static_cast<int>(scale)};
    for (const DatasetSplit* split : {&dataset.train, &dataset.test}) {
      if (features.divisor == network::kMaxPixelValue) break;
      features.max_magnitude = std::max(
          features.max_magnitude, static_cast<float>(std::ranges::max(split->pixels) / scale));
    }
    return features;
  }
  NormalizedFeatures features = {1};
  features.train =
      apply_normalization(dataset, dataset.train, normalization, features.max_magnitude, poll);
  features.test =
      apply_normalization(dataset, dataset.test, normalization, features.max_magnitude, poll);
  return features;
}

// Replaces each list of `fitted` with that of `configured`, unless that is empty. `noun` is
// "feature" or "target", with which the keys begin, and an example has `value_count` of them.
void override_fitted(const Settings& settings, std::string_view noun, std::size_t value_count,
                     const Normalization& configured, Normalization& fitted) {
  for (const auto& [suffix, member] :
       {std::pair{"offset", &Normalization::offsets}, {"scale", &Normalization::scales}}) {
    const std::vector<double>& numbers = configured.*member;
    if (numbers.empty()) continue;
    if (numbers.size() != 1 && numbers.size() != value_count) {
      settings.throw_key_error(
          fmt::format("{}_{}", noun, suffix),
          fmt::format("has {} numbers, but the data has {} {}s; give one number, or one for each",
                      numbers.size(), value_count, noun));
    }
    fitted.*member = numbers;
  }
}

Value to_number_or_list(const std::vector<double>& numbers) {
  return numbers.size() == 1 ? Value(numbers.front()) : Value(DoubleArray(numbers));
}

// The training engines square their inputs and errors, so a square must be finite in single
// precision. `key` controls the normalization that gave `max_magnitude`.
void check_magnitude(const Settings& settings, std::string_view key, const Dataset& dataset,
                     float max_magnitude, std::string_view quantity, std::string_view source) {
  if (std::isfinite(max_magnitude * max_magnitude)) return;
  settings.throw_key_error(
      key, fmt::format("it gives {} {} of {:g}, whose square overflows single precision; rescale "
                       "the {}, or remove the outlier",
                       dataset.name, quantity, max_magnitude, source));
}

// Standardizes the real targets by their statistics over the training examples `rows`, unless the
// keys say otherwise. Appends the keys' values to `resolved`.
NormalizedTargets normalize_targets(const NetworkSetup& setup, const Dataset& dataset,
                                    std::span<const std::uint32_t> rows, Table& resolved,
                                    const Poll& poll) {
  // A data set whose features are the targets.
  Dataset view = {dataset.name, {}, 1, static_cast<int>(dataset.target_count), {}, {}, {}, {}};
  for (const auto split : {&Dataset::train, &Dataset::test}) {
    const std::span<const double> targets = (dataset.*split).targets;
    (view.*split).example_count = (dataset.*split).example_count;
    (view.*split).values = {
        .name = dataset.name,
        .type = kDoubleType,
        .shape = {(dataset.*split).example_count, dataset.target_count},
        .borrowed = {reinterpret_cast<const std::uint8_t*>(targets.data()), targets.size_bytes()}};
  }
  Normalization normalization =
      fit_normalization(view, NormalizationMethod::kStandardize, rows, poll);
  override_fitted(setup.settings, "target", dataset.target_count,
                  setup.data.configured_target_normalization, normalization);
  resolved.emplace_back("target_offset", to_number_or_list(normalization.offsets));
  resolved.emplace_back("target_scale", to_number_or_list(normalization.scales));
  float max_magnitude = 0;
  NormalizedTargets targets = {
      apply_normalization(view, view.train, normalization, max_magnitude, poll),
      apply_normalization(view, view.test, normalization, max_magnitude, poll)};
  check_magnitude(setup.settings, "target_scale", dataset, max_magnitude, "a target", "targets");
  return targets;
}

}  // namespace

PreparedDataset::PreparedDataset(std::shared_ptr<const Dataset> images, double validation_share,
                                 std::shared_ptr<const NormalizedFeatures> normalized,
                                 const std::set<std::int64_t>& scored_labels, const Poll& poll,
                                 bool balances_classes, NormalizedTargets normalized_targets)
    : dataset(std::move(images)),
      features(std::move(normalized)),
      targets(std::make_shared<NormalizedTargets>(std::move(normalized_targets))),
      data(dataset->row_count * dataset->column_count,
           select_examples(/*is_training=*/true, *dataset, validation_share, *features, *targets,
                           scored_labels, balances_classes),
           select_examples(/*is_training=*/false, *dataset, validation_share, *features, *targets,
                           scored_labels, balances_classes),
           poll) {}

void DatasetCache::add_dataset(Dataset dataset) {
  const auto shared = std::make_shared<const Dataset>(std::move(dataset));
  loaders_[shared->name] = [shared](const TableOptions& /*options*/, const Poll& /*poll*/) {
    return std::shared_ptr(shared);
  };
}

void DatasetCache::add_arrays(ArraySet arrays) {
  Loader& loader = loaders_[arrays.name];
  loader = [set = std::move(arrays)](const TableOptions& options, const Poll& poll) {
    return std::make_shared<const Dataset>(load_arrays(set, options, poll));
  };
}

void DatasetCache::add_path(const std::string& name, const std::string& path) {
  loaders_[name] = [name, path](const TableOptions& options, const Poll& poll) {
    Dataset dataset = load_dataset(path, {}, poll, options);
    dataset.name = name;
    return std::make_shared<const Dataset>(std::move(dataset));
  };
}

std::shared_ptr<const Dataset> DatasetCache::get_dataset(const NetworkSetup& setup) {
  const DataChoice& choice = setup.data;
  std::shared_ptr<const Dataset>& dataset = datasets_[{choice.dataset, choice.table}];
  if (dataset) return dataset;
  try {
    const auto loader = loaders_.find(choice.dataset);
    dataset = loader != loaders_.end() ? loader->second(choice.table, poll_)
                                       : std::make_shared<Dataset>(load_dataset(
                                             choice.dataset, progress_, poll_, choice.table));
  } catch (const InputError& error) {
    setup.settings.throw_key_error("dataset", error.what());
  }
  return dataset;
}

DatasetCache::Entry DatasetCache::make_entry(const NetworkSetup& setup) {
  const DataChoice& choice = setup.data;
  const Settings& settings = setup.settings;
  const std::shared_ptr<const Dataset> dataset = get_dataset(setup);
  LEARNSIM_EXPECT(choice.has_real_targets() == (dataset->target_count > 0));
  if (dataset->classes.size() < 2 && !choice.has_real_targets()) {
    settings.throw_key_error(
        "dataset",
        fmt::format("every example in {} has the same label; a network needs two classes or more",
                    dataset->name));
  }
  const std::vector<std::uint32_t> rows =
      select_examples_by_class(*dataset, dataset->train, choice.validation_share, false).order;
  const NormalizationMethod method =
      choice.method ? *choice.method : choose_normalization(*dataset, rows, poll_);
  Normalization normalization = fit_normalization(*dataset, method, rows, poll_);
  override_fitted(settings, "feature",
                  static_cast<std::size_t>(dataset->row_count) * dataset->column_count,
                  choice.configured_normalization, normalization);
  std::shared_ptr<const NormalizedFeatures>& features = features_[{dataset.get(), normalization}];
  if (!features)
    features =
        std::make_shared<NormalizedFeatures>(normalize_features(*dataset, normalization, poll_));
  check_magnitude(settings, "normalize", *dataset, features->max_magnitude, "an input", "features");

  Table resolved = {{"normalize", std::string(kNormalizationNames[std::to_underlying(method)])},
                    {"feature_offset", to_number_or_list(normalization.offsets)},
                    {"feature_scale", to_number_or_list(normalization.scales)}};
  if (dataset->test_fraction) resolved.emplace_back("test_share", *dataset->test_fraction);
  if (dataset->target_index)
    resolved.emplace_back("target_column", static_cast<std::int64_t>(*dataset->target_index));
  if (!dataset->class_names.empty()) {
    resolved.emplace_back("class_names",
                          List(dataset->class_names.begin(), dataset->class_names.end()));
  }
  NormalizedTargets targets;
  if (choice.has_real_targets())
    targets = normalize_targets(setup, *dataset, rows, resolved, poll_);
  return {std::make_shared<PreparedDataset>(dataset, choice.validation_share, features,
                                            choice.scored_labels, poll_, choice.balances_classes,
                                            std::move(targets)),
          std::move(resolved)};
}

std::shared_ptr<const PreparedDataset> DatasetCache::get_prepared_dataset(
    const NetworkSetup& setup) {
  Entry& entry = entries_[setup.data];
  if (!entry.prepared) entry = make_entry(setup);
  for (const auto& [key, value] : entry.resolved_settings)
    setup.settings.set_resolved_value(key, value);
  for (const auto& [key, reason] : {std::pair{"test_share", "already has a test split"},
                                    {"target_column", "stores its labels separately"}}) {
    if (!setup.settings.is_specified(key) || find_value(entry.resolved_settings, key) != nullptr)
      continue;
    setup.settings.throw_key_error(key, fmt::format("is for a single table, and {} {}; remove it",
                                                    entry.prepared->dataset->name, reason));
  }
  return entry.prepared;
}

// All splits of one table contain the same values, so only the first split's hashes are reported.
Table DatasetCache::get_file_hashes() const {
  Table table;
  std::set<std::string_view> names;
  for (const auto& [key, dataset] : datasets_) {
    if (!names.insert(key.first).second) continue;
    for (const auto& [file, hash] : dataset->hashes) {
      table.emplace_back(fmt::format("{}/{}", dataset->name, file), hash);
    }
  }
  return table;
}

}  // namespace learnsim
