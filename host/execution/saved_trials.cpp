#include "host/execution/saved_trials.h"

#include <bit>
#include <cstring>
#include <span>
#include <stdexcept>
#include <utility>

namespace learnsim {
namespace {

static_assert(std::endian::native == std::endian::little, "rows are stored in native byte order");

std::size_t count_elements_per_trial(const Array& array) {
  std::size_t count = 1;
  for (const std::size_t size : std::span(array.shape).subspan(1)) count *= size;
  return count;
}

std::size_t count_bytes_per_trial(const Array& array) {
  return count_elements_per_trial(array) *
         std::visit([](const auto& values) { return sizeof(values[0]); }, array.values);
}

std::span<const std::byte> get_array_bytes(const Array& array) {
  return std::visit([](const auto& values) { return std::as_bytes(std::span(values)); },
                    array.values);
}

void copy_rows(void* destination, std::size_t destination_pitch, const void* source,
               std::size_t source_pitch, std::size_t byte_count, std::size_t row_count) {
  for (std::size_t row = 0; row < row_count && byte_count > 0; ++row) {
    std::memcpy(static_cast<char*>(destination) + row * destination_pitch,
                static_cast<const char*>(source) + row * source_pitch, byte_count);
  }
}

}  // namespace

RowFormat::RowFormat(const Ensemble& ensemble, std::size_t variant)
    : columns_(ensemble.get_variant(variant).get_columns()),
      row_bytes_(sizeof(double) * columns_.size()) {
  if (ensemble.get_save_options().include_weights)
    weights_ = ensemble.get_variant(variant).get_weight_arrays();
  for (const Array& array : weights_) row_bytes_ += count_bytes_per_trial(array);
}

std::string RowFormat::pack(const Records& records, std::size_t trial_count) const {
  // Downloads only the saved trials, since the GPU buffer may hold many more.
  std::vector<double> downloaded;
  const auto* values = std::get_if<std::vector<double>>(&records.values);
  if (values == nullptr) {
    downloaded.resize(columns_.size() * trial_count);
    gpu::copy_rows(downloaded.data(), std::get<gpu::Buffer<double>>(records.values).data(),
                   sizeof(double) * records.trial_count, sizeof(double) * trial_count,
                   columns_.size());
    values = &downloaded;
  }
  const std::size_t stride = values == &downloaded ? trial_count : records.trial_count;

  std::string rows(row_bytes_ * trial_count, '\0');
  char* destination = rows.data();
  for (std::size_t column = 0; column < columns_.size(); ++column, destination += sizeof(double)) {
    copy_rows(destination, row_bytes_, &(*values)[column * stride], sizeof(double), sizeof(double),
              trial_count);
  }
  for (std::size_t k = 0; k < weights_.size(); ++k) {
    const std::size_t byte_count = count_bytes_per_trial(weights_[k]);
    if (k >= records.weights.size() ||
        get_array_bytes(records.weights[k]).size() != byte_count * trial_count) {
      throw std::invalid_argument(
          "the size of records.weights differs from the simulator's declared weight arrays");
    }
    copy_rows(destination, row_bytes_, get_array_bytes(records.weights[k]).data(), byte_count,
              byte_count, trial_count);
    destination += byte_count;
  }
  return rows;
}

std::vector<Array> RowFormat::unpack(const std::string& rows) const {
  const std::size_t trial_count = rows.size() / row_bytes_;
  std::vector<Array> arrays;
  std::map<std::string_view, std::vector<std::size_t>> columns_by_metric;
  for (std::size_t index = 0; index < columns_.size(); ++index) {
    std::vector<std::size_t>& indices = columns_by_metric[columns_[index].metric];
    if (indices.empty()) arrays.push_back({columns_[index].metric, {trial_count}, {}});
    indices.push_back(index);
  }
  for (Array& array : arrays) {
    const std::vector<std::size_t>& indices = columns_by_metric[array.name];
    if (columns_[indices[0]].step) array.shape.push_back(indices.size());
    std::vector<double> values(trial_count * indices.size());
    for (std::size_t k = 0; k < indices.size(); ++k) {
      copy_rows(&values[k], sizeof(double) * indices.size(), &rows[sizeof(double) * indices[k]],
                row_bytes_, sizeof(double), trial_count);
    }
    array.values = std::move(values);
  }

  const char* source = rows.data() + sizeof(double) * columns_.size();
  for (Array array : weights_) {
    const std::size_t byte_count = count_bytes_per_trial(array);
    array.shape[0] = trial_count;
    std::visit(
        [&](auto& values) {
          values.resize(trial_count * count_elements_per_trial(array));
          copy_rows(values.data(), byte_count, source, row_bytes_, byte_count, trial_count);
        },
        array.values);
    source += byte_count;
    arrays.push_back(std::move(array));
  }
  return arrays;
}

std::string SavedTrials::concatenate_rows() const {
  std::size_t size = 0;
  for (const auto& [first, block] : blocks_) size += block.size();
  std::string rows;
  rows.reserve(size);
  for (const auto& [first, block] : blocks_) rows += block;
  return rows;
}

}  // namespace learnsim
