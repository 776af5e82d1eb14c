#include "host/datasets/assemble.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "host/base/errors.h"
#include "host/datasets/byte_reader.h"
#include "host/datasets/features.h"
#include "host/datasets/idx.h"
#include "host/datasets/sha256.h"

namespace learnsim {
namespace {

// Rejects features whose first or last column is the label, as in the rows of MNIST's CSV files. A
// network would learn to copy that column.
void check_label_leak(const RawArray& features, const LabelColumn& labels, const LoadPoll& poll) {
  const size_t width = features.get_row_size();
  const auto side = static_cast<size_t>(std::sqrt(width - 1));
  if (features.shape.size() != 2 || width < 3 || side * side != width - 1) return;
  for (const size_t column : {size_t{0}, width - 1}) {
    const auto equals_labels = [&](double scale) {
      return for_each_row_block(features, poll, [&](size_t row, std::span<const double> values) {
        for (size_t index = column; index < values.size(); index += width) {
          if (std::abs(values[index] * scale - labels.values[row++]) > 1e-3) return false;
        }
        return true;
      });
    };
    if (!equals_labels(1) && !equals_labels(255)) continue;
    throw InputError(fmt::format("the {} column of {} is the label; pass {}[:, {}]",
                                 column == 0 ? "first" : "last", features.name, features.name,
                                 column == 0 ? "1:" : ":-1"));
  }
}

void hash_idx_header(Sha256& digest, ElementType type, const std::vector<size_t>& shape) {
  const std::vector<uint8_t> header = encode_idx_header(type, shape);
  digest.update(std::as_bytes(std::span(header)));
}

// Real values are hashed as little-endian doubles, whatever their type.
std::string hash_features(const Dataset& dataset, const DatasetSplit& images,
                          const LoadPoll& poll) {
  Sha256 digest;
  hash_idx_header(digest, dataset.is_real_valued() ? ElementType{'f', 8, true} : kByteType,
                  {images.example_count, static_cast<size_t>(dataset.row_count),
                   static_cast<size_t>(dataset.column_count)});
  for_each_row_block(images.values, poll,
                     [&](size_t /*first_row*/, std::span<const double> values) {
                       digest.update(std::as_bytes(values));
                       return true;
                     });
  for (auto remaining = std::as_bytes(std::span(images.pixels)); !remaining.empty();) {
    poll();
    const size_t size = std::min(remaining.size(), ByteReader::kChunkBytes);
    digest.update(remaining.first(size));
    remaining = remaining.subspan(size);
  }
  return digest.finish();
}

// Real targets are hashed like real features.
std::string hash_labels(const Dataset& dataset, const DatasetSplit& split) {
  Sha256 digest;
  if (dataset.target_count > 0) {
    hash_idx_header(digest, {'f', 8, true}, {split.example_count, dataset.target_count});
    digest.update(std::as_bytes(std::span(split.targets)));
    return digest.finish();
  }
  const std::vector<int32_t>& labels = split.labels;
  const bool needs_int32 = std::ranges::max(labels) > UINT8_MAX;
  std::vector<uint8_t> bytes;
  for (const int32_t label : labels) {
    for (int shift = needs_int32 ? 24 : 0; shift >= 0; shift -= 8) bytes.push_back(label >> shift);
  }
  hash_idx_header(digest, needs_int32 ? ElementType{'i', 4, true} : kByteType, {labels.size()});
  digest.update(std::as_bytes(std::span(bytes)));
  return digest.finish();
}

// Formats the sorted `classes` as ranges, such as "0 to 3, 5, 7 to 9".
std::string describe_classes(const std::vector<int32_t>& classes) {
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < classes.size(); first = ++last) {
    while (last + 1 < classes.size() && classes[last + 1] - 1 == classes[last]) ++last;
    ranges.push_back(first == last ? fmt::to_string(classes[first])
                                   : fmt::format("{} to {}", classes[first], classes[last]));
  }
  return fmt::to_string(fmt::join(ranges, ", "));
}

}  // namespace

size_t get_class_index(const Dataset& dataset, int64_t label, std::string_view origin) {
  const auto match = std::ranges::lower_bound(dataset.classes, label);
  if (match != dataset.classes.end() && *match == label) return match - dataset.classes.begin();
  const std::string labels = dataset.hashes.empty() || !std::filesystem::is_directory(dataset.path)
                                 ? dataset.name
                                 : (dataset.path / dataset.hashes[kTrainLabels].first).string();
  throw InputError(fmt::format("{} names class {}, which the training data lacks: {} holds only {}",
                               origin, label, labels, describe_classes(dataset.classes)));
}

LabeledArray attach_labels(RawArray features, const RawArray& labels, TargetKind kind,
                           const LoadPoll& poll) {
  validate_features(features, poll);
  LabelColumn column = read_labels(labels, poll, kind);
  if (features.get_row_count() != column.values.size()) {
    throw InputError(fmt::format(
        "{} holds {} examples, but {} holds {} labels. Take both from the same dataset and split",
        features.name, features.get_row_count(), labels.name, column.values.size()));
  }
  if (kind == TargetKind::kClasses) check_label_leak(features, column, poll);
  return {std::move(features), std::move(column)};
}

Dataset assemble_dataset(std::array<LabeledArray, 2> splits, const LoadPoll& poll) {
  auto& [train, test] = splits;
  Dataset dataset;
  store_features({std::move(train.features), std::move(test.features)}, dataset, poll);
  unify_text_labels(train.labels, test.labels);
  dataset.classes = find_distinct_labels(train.labels);
  dataset.class_names = train.labels.texts;
  dataset.name = train.labels.name;  // used in the error message of get_class_index()
  for (const int32_t label : test.labels.values) get_class_index(dataset, label, test.labels.name);
  dataset.target_count = train.labels.get_target_count();
  if (test.labels.get_target_count() != dataset.target_count) {
    throw InputError(fmt::format(
        "{} has {} targets for each example, but {} has {}. Take both from the same dataset",
        test.labels.name, test.labels.get_target_count(), train.labels.name, dataset.target_count));
  }
  dataset.train.targets = std::move(train.labels.targets);
  dataset.test.targets = std::move(test.labels.targets);
  dataset.train.labels = std::move(train.labels.values);
  dataset.test.labels = std::move(test.labels.values);
  return dataset;
}

void hash_dataset(Dataset& dataset, const LoadPoll& poll) {
  dataset.hashes = {{"x_train", hash_features(dataset, dataset.train, poll)},
                    {"y_train", hash_labels(dataset, dataset.train)},
                    {"x_test", hash_features(dataset, dataset.test, poll)},
                    {"y_test", hash_labels(dataset, dataset.test)}};
}

}  // namespace learnsim
