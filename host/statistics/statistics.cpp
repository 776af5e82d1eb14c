#include "host/statistics/statistics.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "host/statistics/accumulator.h"
#include "kernels/statistics/reduce.h"

namespace learnsim {
namespace {

bool is_on_gpu(const Records& records) {
  return std::holds_alternative<gpu::Buffer<double>>(records.values);
}

void add_from_host(Accumulator& column, statistics::Column source, std::size_t trial_count) {
  if (source.subtrahend == nullptr) return column.add(std::span(source.minuend, trial_count));
  std::array<double, 256> differences;
  for (std::size_t first = 0; first < trial_count; first += differences.size()) {
    const std::size_t count = std::min(differences.size(), trial_count - first);
    for (std::size_t i = 0; i < count; ++i) {
      differences[i] =
          statistics::compute_difference(source.minuend[first + i], source.subtrahend[first + i]);
    }
    column.add(std::span(differences).first(count));
  }
}

}  // namespace

struct LockedAccumulator {
  std::mutex mutex;
  Accumulator accumulator;
};

// Allocates lazily, so that the worker threads construct a sweep's many columns in parallel.
class Statistics::Columns {
 public:
  explicit Columns(std::size_t size) : size_(size) {}

  std::size_t size() const { return size_; }

  const Accumulator& get_accumulator(std::size_t index) const {
    static const Accumulator kEmpty;
    return slots_.empty() ? kEmpty : slots_.at(index).accumulator;
  }

  std::span<LockedAccumulator> get_slots() {
    const std::lock_guard lock(mutex_);
    if (slots_.empty()) slots_ = std::vector<LockedAccumulator>(size_);
    return slots_;
  }

 private:
  std::size_t size_;
  std::mutex mutex_;
  std::vector<LockedAccumulator> slots_;
};

Statistics::Statistics(std::size_t column_count)
    : columns_(std::make_unique<Columns>(column_count)) {}
Statistics::Statistics(Statistics&&) noexcept = default;
Statistics& Statistics::operator=(Statistics&&) noexcept = default;
Statistics::~Statistics() = default;

std::size_t Statistics::size() const { return columns_->size(); }
const Accumulator& Statistics::get_column(std::size_t index) const {
  return columns_->get_accumulator(index);
}
Summary Statistics::compute_summary(std::size_t index, const Ranking& ranking) const {
  return get_column(index).compute_summary(ranking);
}

void Statistics::set_column(std::size_t index, Accumulator column) {
  columns_->get_slots()[index].accumulator = std::move(column);
}

void Statistics::merge(const Statistics& other) {
  for (std::size_t k = 0; LockedAccumulator& slot : columns_->get_slots())
    slot.accumulator.merge(other.get_column(k++));
}

struct StatisticsUpdate::Source {
  LockedAccumulator* target;
  statistics::Column values;
};

StatisticsUpdate::StatisticsUpdate() = default;
StatisticsUpdate::~StatisticsUpdate() = default;

const double* StatisticsUpdate::get_column_data(const Records& records, std::size_t column) {
  if (first_records_ == nullptr) first_records_ = &records;
  if (records.trial_count != first_records_->trial_count ||
      is_on_gpu(records) != is_on_gpu(*first_records_)) {
    throw std::invalid_argument(
        "all records must have the same trial count, and be all on the host or all on the GPU");
  }
  return std::visit(
      [&](const auto& values) -> const double* {
        if ((column + 1) * records.trial_count > values.size()) {
          throw std::invalid_argument("the column index is out of range for the records");
        }
        return values.data() + column * records.trial_count;
      },
      records.values);
}

void StatisticsUpdate::add_records(Statistics& target, const Records& records) {
  for (std::size_t k = 0; LockedAccumulator& slot : target.columns_->get_slots()) {
    sources_.push_back({&slot, {get_column_data(records, k++)}});
  }
}

void StatisticsUpdate::add_differences(Statistics& target, const Records& baseline,
                                       const Records& variant,
                                       std::span<const Statistics::ColumnPair> pairs) {
  if (pairs.size() != target.size())
    throw std::invalid_argument("pairs.size() differs from target.size()");
  for (std::size_t k = 0; LockedAccumulator& slot : target.columns_->get_slots()) {
    const Statistics::ColumnPair& pair = pairs[k++];
    statistics::Column values = {get_column_data(baseline, pair.baseline),
                                 get_column_data(variant, pair.variant)};
    if (!pair.lower_is_better) std::swap(values.minuend, values.subtrahend);
    sources_.push_back({&slot, values});
  }
}

void StatisticsUpdate::reduce() {
  if (sources_.empty() || !is_on_gpu(*first_records_)) return;
  std::vector<statistics::Column> columns;
  for (const Source& source : sources_) {
    const std::lock_guard lock(source.target->mutex);
    const int shift = source.target->accumulator.get_shift();
    reduced_.emplace_back(shift);
    columns.push_back({source.values.minuend, source.values.subtrahend, shift});
  }
  statistics::reduce_columns(columns, first_records_->trial_count,
                             [this](std::size_t index, const statistics::ReducedChunk& chunk) {
                               reduced_[index].add(chunk);
                             });
}

void StatisticsUpdate::commit() {
  for (std::size_t k = 0; k < sources_.size(); ++k) {
    auto& [mutex, accumulator] = *sources_[k].target;
    const std::lock_guard lock(mutex);
    if (is_on_gpu(*first_records_)) {
      accumulator.merge(reduced_.at(k));
    } else {
      add_from_host(accumulator, sources_[k].values, first_records_->trial_count);
    }
  }
}

}  // namespace learnsim
