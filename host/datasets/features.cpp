#include "host/datasets/features.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "host/base/errors.h"
#include "kernels/common/huge_pages.h"

namespace learnsim {
namespace {

constexpr int kMaxByte = 255;

// Returns the array's values times `scale` as bytes, or nullopt unless every product is within
// rounding error of an integer from 0 to 255.
std::optional<std::vector<uint8_t>> convert_to_bytes(const RawArray& array, int scale,
                                                     const LoadPoll& poll) {
  // The tolerances apply to the scaled value. They allow for single-precision rounding, and for
  // fractions printed with six decimals.
  double tolerance = scale == 1 ? 4e-5 : 1e-3;
  if (scale > 1 && array.type.size == 2) tolerance = 0x1p-12 * scale;
  std::vector<uint8_t> bytes;
  const bool converted =
      for_each_row_block(array, poll, [&](size_t first_row, std::span<const double> values) {
        bytes.resize(bytes.size() + values.size());
        uint8_t* target = &bytes[bytes.size() - values.size()];
        size_t mismatch_count = 0;
        for (const double value : values) {
          // The value is never negative, and std::lround would not vectorize.
          // NOLINTNEXTLINE(bugprone-incorrect-roundings)
          const int level = static_cast<int>(std::clamp<double>(value * scale, 0, kMaxByte) + 0.5);
          // A small nonzero value is a feature on a small scale, and not a rounded 0.
          mismatch_count += std::abs(value * scale - level) > (level == 0 ? 0 : tolerance) ? 1 : 0;
          *target++ = level;
        }
        if (mismatch_count == 0 && first_row == 0) {
          check_available_memory(array.get_row_count() * array.get_row_size(), array.name);
          bytes.reserve(array.get_row_count() * array.get_row_size());
          request_huge_pages(bytes.data(), bytes.capacity());
        }
        return mismatch_count == 0;
      });
  return converted ? std::optional(std::move(bytes)) : std::nullopt;
}

bool is_row_major_bytes(const RawArray& array) {
  return array.type == kByteType && !array.fortran_order && !array.storage.empty();
}

// Returns false if the features cannot be stored as bytes. A scale of 255 is tried before a scale
// of 1, so that data of only 0.0 and 1.0 is stored as 0 (black) and 255 (white).
bool store_as_bytes(std::array<RawArray, 2>& arrays, Dataset& dataset, const LoadPoll& poll) {
  if (std::ranges::all_of(arrays, is_row_major_bytes)) {
    dataset.train.pixels = std::move(arrays[0].storage);
    dataset.test.pixels = std::move(arrays[1].storage);
    return true;
  }
  const bool may_be_fractions = std::ranges::all_of(arrays, [](const RawArray& array) {
    return array.type.kind == 'f' || array.type.kind == 'b';
  });
  for (const int scale : {kMaxByte, 1}) {
    if (scale > 1 && !may_be_fractions) continue;
    auto train = convert_to_bytes(arrays[0], scale, poll);
    auto test = train ? convert_to_bytes(arrays[1], scale, poll) : std::nullopt;
    if (!test) continue;
    dataset.train.pixels = std::move(*train);
    dataset.test.pixels = std::move(*test);
    dataset.byte_scale = scale;
    return true;
  }
  return false;
}

// Returns the row count and the column count of one example. An example that is not a
// single-channel image has one row.
std::pair<int, int> get_example_shape(const RawArray& array, bool is_bytes) {
  const auto size = static_cast<int>(array.get_row_size());
  std::vector<size_t> axes(array.shape.begin() + 1, array.shape.end());
  if (axes.size() == 3 && (axes.front() == 1 || axes.back() == 1)) {
    axes.erase(axes.back() == 1 ? axes.end() - 1 : axes.begin());
  }
  if (axes.size() == 2) return {axes[0], axes[1]};
  const auto side = static_cast<int>(std::sqrt(size));
  if (axes.size() == 1 && is_bytes && side * side == size) return {side, side};
  return {1, size};
}

}  // namespace

void validate_features(const RawArray& array, const LoadPoll& poll) {
  if (!array.type.is_numeric()) {
    throw InputError(fmt::format(
        "{} is not an array of real numbers; convert it with astype(float)", array.name));
  }
  if (array.shape.size() < 2) {
    throw InputError(
        fmt::format("{} has shape {}; features need (count, features) or (count, rows, columns)",
                    array.name, array.format_shape()));
  }
  if (array.get_row_count() == 0) throw InputError(fmt::format("{} is empty", array.name));
  const size_t row_size = array.get_row_size();
  if (row_size == 0 || row_size > kMaxImagePixels) {
    throw InputError(fmt::format("{} has shape {}, but an example may have 1 to {} features",
                                 array.name, array.format_shape(), kMaxImagePixels));
  }
  if (array.get_row_count() >= kMaxDataFileBytes / row_size) {
    throw InputError(
        fmt::format("{} has shape {}, beyond the limit of 2^31 values. Use fewer examples",
                    array.name, array.format_shape()));
  }
  if (array.type.kind != 'f') return;
  for_each_row_block(array, poll, [&](size_t first_row, std::span<const double> values) {
    const auto invalid = std::ranges::find_if_not(
        values, [](double value) { return std::abs(value) <= std::numeric_limits<float>::max(); });
    if (invalid == values.end()) return true;
    throw InputError(
        fmt::format("{} is {}; correct it, or remove that example and its label",
                    array.format_element(first_row * row_size + (invalid - values.begin())),
                    std::isnan(*invalid) ? "NaN" : "infinite in single precision"));
  });
}

void store_features(std::array<RawArray, 2> arrays, Dataset& dataset, const LoadPoll& poll) {
  const bool is_bytes = store_as_bytes(arrays, dataset, poll);
  const auto& [train, test] = arrays;
  std::tie(dataset.row_count, dataset.column_count) = get_example_shape(train, is_bytes);
  if (const auto [rows, columns] = get_example_shape(test, is_bytes);
      rows != dataset.row_count || columns != dataset.column_count) {
    throw InputError(fmt::format(
        "{} has examples of {} x {} features, but {} has {} x {}. Take both from the same dataset",
        test.name, rows, columns, train.name, dataset.row_count, dataset.column_count));
  }
  dataset.train.example_count = train.get_row_count();
  dataset.test.example_count = test.get_row_count();
  if (is_bytes) return;
  dataset.train.values = std::move(arrays[0]);
  dataset.test.values = std::move(arrays[1]);
}

}  // namespace learnsim
