#include "host/execution/tally_encoding.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <protozero/pbf_writer.hpp>
#include <ranges>
#include <utility>

#include "host/base/errors.h"
#include "host/base/workers.h"
#include "host/execution/snapshot_encoding.h"
#include "host/statistics/accumulator.h"

namespace learnsim {
namespace {

using protozero::pbf_writer;

constexpr std::uint64_t kTallyFormatVersion = 3;

enum TallyField : FieldTag {
  kVersion = 1,
  kSeed,
  kNanoseconds,
  kDevices,
  kVariants,
  kColumns,
  kLibraries,
  kSnapshots
};
enum VariantField : FieldTag { kColumnCount = 1, kDifferenceCount, kCompletedRanges, kSavedRows };
enum ColumnField : FieldTag { kSpecialCounts = 1, kMin, kMax, kSum, kSquares, kShift, kBuckets };
enum IntegerField : FieldTag { kNegative = 1, kFirst, kWords };

void write_integer(pbf_writer writer, const ExactSum::Digits& integer) {
  writer.add_uint64(kNegative, integer.is_negative ? 1 : 0);
  writer.add_uint64(kFirst, integer.first);
  writer.add_packed_fixed64(kWords, integer.words.begin(), integer.words.end());
}

void write_column(pbf_writer writer, const Accumulator::State& state) {
  writer.add_packed_uint64(kSpecialCounts, state.special_counts.begin(),
                           state.special_counts.end());
  if (state.buckets.empty()) return;
  writer.add_double(kMin, state.min);
  writer.add_double(kMax, state.max);
  write_integer({writer, kSum}, state.sum);
  write_integer({writer, kSquares}, state.sum_of_squares);
  writer.add_uint64(kShift, state.histogram_shift);
  protozero::packed_field_uint64 buckets(writer, kBuckets);
  std::uint64_t previous = 0;
  for (const Histogram::Bucket bucket : state.buckets) {
    const std::uint64_t bucket_index = bucket.key >> state.histogram_shift;
    buckets.add_element(2 * (bucket_index - std::exchange(previous, bucket_index)) +
                        (bucket.count > 1 ? 1 : 0));
    if (bucket.count > 1) buckets.add_element(bucket.count);
  }
}

std::string encode_columns(const Tally& tally, std::size_t variant) {
  std::string bytes;
  if (tally.get_completed_trials(variant).empty()) return bytes;
  pbf_writer writer(bytes);
  for (const Statistics* statistics :
       {&tally.get_values(variant), &tally.get_differences(variant)}) {
    for (std::size_t k = 0; k < statistics->size(); ++k) {
      write_column({writer, kColumns}, statistics->get_column(k).get_state());
    }
  }
  return bytes;
}

void write_variant(pbf_writer writer, const Tally& tally, std::size_t variant) {
  writer.add_uint64(kColumnCount, tally.get_values(variant).size());
  writer.add_uint64(kDifferenceCount, tally.get_differences(variant).size());
  Uint64Vector bounds;
  for (const TrialRange& range : tally.get_completed_trials(variant).get_ranges()) {
    bounds.insert(bounds.end(), {range.first, range.end});
  }
  writer.add_packed_uint64(kCompletedRanges, bounds.begin(), bounds.end());
  writer.add_bytes(kSavedRows, tally.get_saved_trials(variant).concatenate_rows());
}

constexpr const char* kOtherExperimentMessage = "it belongs to another experiment";

ExactSum::Digits read_integer(MessageReader message) {
  ExactSum::Digits integer = {message.read_uint64(kNegative, 1) == 1,
                              static_cast<int>(message.read_uint64(kFirst, INT16_MAX)),
                              message.read_packed_fixed64(kWords)};
  message.require_end();
  return integer;
}

std::vector<Histogram::Bucket> read_buckets(const Uint64Vector& numbers, int shift) {
  std::vector<Histogram::Bucket> buckets;
  buckets.reserve(numbers.size());
  std::uint64_t bucket_index = 0;
  for (std::size_t i = 0; i < numbers.size();) {
    bucket_index += numbers[i] / 2;
    const bool has_count = numbers[i++] % 2 == 1;
    require_valid(bucket_index <= UINT32_MAX >> shift && (!has_count || i < numbers.size()));
    buckets.push_back(
        {static_cast<std::uint32_t>(bucket_index << shift), has_count ? numbers[i++] : 1});
  }
  return buckets;
}

Accumulator read_column(MessageReader message, std::uint64_t trial_count, bool is_legacy) {
  Accumulator::State state;
  const Uint64Vector special_counts = message.read_packed_varints(kSpecialCounts);
  require_valid(special_counts.size() ==
                (is_legacy ? statistics::kUndefined : statistics::kSpecialBucketCount));
  std::ranges::copy(special_counts, state.special_counts.begin());
  if (message.is_at(kMin)) {
    state.min = message.read_double(kMin);
    state.max = message.read_double(kMax);
    state.sum = read_integer(MessageReader(message.read_bytes(kSum)));
    state.sum_of_squares = read_integer(MessageReader(message.read_bytes(kSquares)));
    state.histogram_shift = static_cast<int>(message.read_uint64(kShift, statistics::kFinestBits));
    state.buckets = read_buckets(message.read_packed_varints(kBuckets), state.histogram_shift);
    require_valid(!state.buckets.empty());
  }
  message.require_end();
  require_valid(state.is_valid_for_count(trial_count), "its statistics contradict each other");
  return Accumulator(std::move(state));
}

std::size_t count_stored_pairs(const Ensemble& ensemble, std::size_t index, bool is_legacy) {
  return std::ranges::count_if(ensemble.get_pairs(index), [&](const Statistics::ColumnPair& pair) {
    return !is_legacy || ensemble.is_aligned(index, pair);
  });
}

// Converts saved trials from format version 1. See Column::duplicate_of.
std::string upgrade_rows(std::string rows, std::size_t row_bytes, std::span<const Column> columns) {
  for (const auto& [index, column] : std::views::enumerate(columns)) {
    for (std::size_t row = 0; column.duplicate_of && row < rows.size(); row += row_bytes) {
      std::memcpy(&rows[row + index * sizeof(double)],
                  &rows[row + *column.duplicate_of * sizeof(double)], sizeof(double));
    }
  }
  return rows;
}

// Fills in the statistics that format version 1 (`is_legacy` in this file) lacks or defines
// differently. See tally_encoding.h.
void upgrade_statistics(const Ensemble& ensemble, std::size_t index, Tally::Variant& variant) {
  const std::vector<Column>& columns = ensemble.get_variant(index).get_columns();
  const std::vector<Column>& baseline_columns =
      ensemble.get_variant(ensemble.get_baseline_index()).get_columns();
  for (const auto& [k, column] : std::views::enumerate(columns)) {
    if (column.duplicate_of)
      variant.value_statistics.set_column(
          k, variant.value_statistics.get_column(*column.duplicate_of));
  }
  Accumulator::State all_missing;
  all_missing.special_counts[statistics::kMissing] = variant.completed_trials.size();
  const auto pairs = ensemble.get_pairs(index);
  const auto stored_pairs = pairs.first(count_stored_pairs(ensemble, index, /*is_legacy=*/true));
  for (const auto& [k, pair] : std::views::enumerate(pairs)) {
    const std::size_t variant_column = columns[pair.variant].duplicate_of.value_or(pair.variant);
    const std::size_t baseline_column =
        baseline_columns[pair.baseline].duplicate_of.value_or(pair.baseline);
    if (k < std::ssize(stored_pairs) && variant_column == pair.variant &&
        baseline_column == pair.baseline)
      continue;
    const auto source =
        std::ranges::find_if(stored_pairs, [&](const Statistics::ColumnPair& stored) {
          return stored.variant == variant_column && stored.baseline == baseline_column;
        });
    variant.difference_statistics.set_column(
        k, source == stored_pairs.end()
               ? Accumulator(all_missing)
               : variant.difference_statistics.get_column(source - stored_pairs.begin()));
  }
}

void read_variant(MessageReader message, const Ensemble& ensemble, std::size_t index,
                  bool is_legacy, Tally::Variant& variant) {
  require_valid(
      message.read_uint64(kColumnCount) == variant.value_statistics.size() &&
          message.read_uint64(kDifferenceCount) == count_stored_pairs(ensemble, index, is_legacy),
      kOtherExperimentMessage);
  const Uint64Vector bounds = message.read_packed_varints(kCompletedRanges);
  require_valid(bounds.size() % 2 == 0 &&
                std::ranges::adjacent_find(bounds, std::ranges::greater_equal()) == bounds.end() &&
                (bounds.empty() || bounds.back() <= kTrialIndexLimit));
  std::string_view rows = message.read_bytes(kSavedRows);
  message.require_end();

  const std::size_t row_bytes = RowFormat(ensemble, index).get_row_bytes();
  constexpr const char* kSaveMismatchMessage =
      "the size of its saved trials does not match save_trials and save_weights";
  for (std::size_t i = 0; i < bounds.size(); i += 2) {
    const TrialRange range = {bounds[i], bounds[i + 1]};
    variant.completed_trials.add(range);
    const std::size_t saved_count = ensemble.get_saved_range(range).size();
    if (saved_count == 0) continue;
    require_valid(saved_count <= rows.size() / row_bytes, kSaveMismatchMessage);
    std::string range_rows(rows.substr(0, saved_count * row_bytes));
    if (is_legacy)
      range_rows =
          upgrade_rows(std::move(range_rows), row_bytes, ensemble.get_variant(index).get_columns());
    variant.saved_rows.add(range.first, std::move(range_rows));
    rows.remove_prefix(saved_count * row_bytes);
  }
  require_valid(rows.empty(), kSaveMismatchMessage);
}

}  // namespace

std::string serialize_tally(const Tally& tally, int thread_count) {
  tally.require_consistent();
  const Ensemble& ensemble = tally.get_ensemble();
  std::string bytes;
  pbf_writer writer(bytes);
  writer.add_uint64(kVersion, kTallyFormatVersion);
  writer.add_uint64(kSeed, ensemble.get_seed());
  writer.add_uint64(kNanoseconds, tally.get_time().count());
  for (const std::string& device : tally.get_device_names()) writer.add_string(kDevices, device);
  for (std::size_t index = 0; index < ensemble.size(); ++index) {
    write_variant({writer, kVariants}, tally, index);
  }
  // Protobuf fields can be concatenated, so the variants' columns are encoded in parallel.
  std::vector<std::string> columns(ensemble.size());
  const auto encode_variant = [&](std::size_t index, const Poll& /*poll*/) {
    columns[index] = encode_columns(tally, index);
  };
  run_tasks(columns.size(), thread_count, encode_variant, {});
  std::size_t size = bytes.size();
  for (const std::string& part : columns) size += part.size();
  bytes.reserve(size);
  for (std::string& part : columns) bytes += std::exchange(part, {});
  for (const auto& [library, version] : tally.get_library_versions()) {
    writer.add_string(kLibraries, library);
    writer.add_string(kLibraries, version);
  }
  write_snapshots(writer, kSnapshots, tally.get_snapshots());
  return bytes;
}

Tally deserialize_tally(std::string_view bytes, const Ensemble& ensemble,
                        std::span<const std::size_t> variant_indices) try {
  const std::vector<std::size_t> indices =
      variant_indices.empty() ? std::vector(std::from_range, std::views::iota(0UZ, ensemble.size()))
                              : std::vector(std::from_range, variant_indices);
  MessageReader message(bytes);
  const std::uint64_t format = message.read_uint64(kVersion);
  require_valid(format > 0);
  if (format > kTallyFormatVersion) {
    throw InputError(fmt::format(
        "its statistics have format {}, and this release reads up to {}; use a later release",
        format, kTallyFormatVersion));
  }
  const bool is_legacy = format == 1;
  require_valid(message.read_uint64(kSeed) == ensemble.get_seed(),
                "its seed differs from the experiment's seed");
  Tally tally(ensemble);
  tally.set_time(std::chrono::nanoseconds(message.read_uint64(kNanoseconds, INT64_MAX)));
  while (message.is_at(kDevices)) tally.device_names_.insert(message.read_name(kDevices));
  for (const std::size_t index : indices) {
    read_variant(MessageReader(message.read_bytes(kVariants)), ensemble, index, is_legacy,
                 tally.variants_[index]);
  }
  require_valid(!message.is_at(kVariants), kOtherExperimentMessage);
  for (const std::size_t index : indices) {
    Tally::Variant& variant = tally.variants_[index];
    const std::uint64_t trial_count = variant.completed_trials.size();
    if (trial_count == 0) continue;
    const auto read_columns = [&](Statistics& statistics, std::size_t count) {
      for (std::size_t k = 0; k < count; ++k) {
        statistics.set_column(
            k, read_column(MessageReader(message.read_bytes(kColumns)), trial_count, is_legacy));
      }
    };
    read_columns(variant.value_statistics, variant.value_statistics.size());
    read_columns(variant.difference_statistics, count_stored_pairs(ensemble, index, is_legacy));
    if (is_legacy) upgrade_statistics(ensemble, index, variant);
  }
  while (message.is_at(kLibraries)) {
    std::string library = message.read_name(kLibraries);
    tally.library_versions_.emplace(std::move(library), message.read_name(kLibraries));
  }
  read_snapshots(message, kSnapshots, indices, tally.get_snapshots());
  message.require_end();
  return tally;
} catch (const protozero::exception&) {
  throw InputError(kMalformedMessage);
}

}  // namespace learnsim
