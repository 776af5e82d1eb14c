#include "host/datasets/raw_array.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <numeric>

#include "host/base/errors.h"
#include "host/base/resource_limits.h"

namespace learnsim {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kBlockElements = size_t{1} << 16;

// Calls visit(Number()) with the C++ type of a numeric element.
void visit_numeric_type(ElementType type, const auto& visit) {
  const auto visit_by_size = [&]<class... Numbers>(Numbers... numbers) {
    ((type.size == sizeof(Numbers) ? visit(numbers) : void()), ...);
  };
  if (type.kind == 'f') return visit_by_size(_Float16(), float(), double());
  if (type.kind == 'i') return visit_by_size(int8_t(), int16_t(), int32_t(), int64_t());
  visit_by_size(uint8_t(), uint16_t(), uint32_t(), uint64_t());
}

template <class Number, bool kBigEndian>
double decode_number(const uint8_t* data) {
  std::array<uint8_t, sizeof(Number)> bytes{};
  std::memcpy(bytes.data(), data, sizeof(Number));
  if constexpr (kBigEndian) std::ranges::reverse(bytes);
  return static_cast<double>(std::bit_cast<Number>(bytes));
}

// For each element of a row of a Fortran-order array, its offset from the row's first element.
std::vector<size_t> get_fortran_offsets(const RawArray& array) {
  std::vector<size_t> offsets = {0};
  size_t stride = array.get_row_count();
  for (const size_t length : std::span(array.shape).subspan(1)) {
    std::vector<size_t> expanded;
    for (const size_t offset : offsets) {
      for (size_t index = 0; index < length; ++index) expanded.push_back(offset + index * stride);
    }
    offsets = std::move(expanded);
    stride *= length;
  }
  return offsets;
}

template <class Number, bool kBigEndian>
void decode_rows(const RawArray& array, std::span<const size_t> fortran_offsets, size_t first_row,
                 std::span<double> values) {
  const size_t row_size = array.get_row_size();
  const uint8_t* data = array.get_bytes().data();
  if (!array.fortran_order) {
    data += first_row * row_size * sizeof(Number);
    for (size_t index = 0; index < values.size(); ++index) {
      values[index] = decode_number<Number, kBigEndian>(data + index * sizeof(Number));
    }
    return;
  }
  for (size_t column = 0; column < row_size; ++column) {
    const uint8_t* element = data + (fortran_offsets[column] + first_row) * sizeof(Number);
    for (size_t index = column; index < values.size(); index += row_size) {
      values[index] = decode_number<Number, kBigEndian>(element);
      element += sizeof(Number);
    }
  }
}

// Views the array as [outer][length][inner bytes], and keeps `indices` along the middle axis.
template <class Index>
RawArray select_along_axis(const RawArray& array, size_t axis, std::span<const Index> indices,
                           const LoadPoll& poll) {
  RawArray result = {array.name, array.type, array.shape, array.fortran_order};
  result.shape[axis] = indices.size();
  const size_t slice_element_count = axis == 0 ? array.get_row_size() : array.get_row_count();
  const bool is_outermost = (axis == 0) != array.fortran_order;
  const size_t outer_count = is_outermost ? 1 : slice_element_count;
  const size_t inner_bytes = array.type.size * (is_outermost ? slice_element_count : 1);
  const size_t byte_count = outer_count * indices.size() * inner_bytes;
  check_available_memory(byte_count, array.name);
  result.storage.reserve(byte_count);
  size_t next_poll_offset = 0;
  for (size_t outer = 0; outer < outer_count; ++outer) {
    for (size_t first = 0, end = 0; first < indices.size(); first = end) {
      // Adjacent indices are copied as one run.
      for (end = first + 1; end < indices.size() && indices[end] == indices[end - 1] + 1 &&
                            (end - first) * inner_bytes < kBlockElements;) {
        ++end;
      }
      result.storage.append_range(array.get_bytes().subspan(
          (outer * array.shape[axis] + indices[first]) * inner_bytes, (end - first) * inner_bytes));
      if (result.storage.size() < next_poll_offset) continue;
      next_poll_offset = result.storage.size() + kBlockElements;
      poll();
    }
  }
  return result;
}

}  // namespace

ElementType ElementType::parse(std::string_view type_string) {
  constexpr ElementType kUnsupported = {'O', 0};
  if (type_string.size() < 3) return kUnsupported;
  ElementType type = {type_string[1], 0, type_string[0] == '>'};
  uint16_t length = 0;
  const char* end = std::to_address(type_string.end());
  if (std::from_chars(&type_string[2], end, length).ptr != end || length == 0) return kUnsupported;
  type.size = size_t{length} * (type.kind == 'U' ? sizeof(char32_t) : 1);
  if (type.size == 1) type.big_endian = false;
  bool is_supported = type.is_text();
  if (type.is_numeric()) visit_numeric_type(type, [&](auto /*number*/) { is_supported = true; });
  return is_supported ? type : kUnsupported;
}

size_t RawArray::get_row_size() const {
  if (shape.empty()) return 0;
  return std::accumulate(shape.begin() + 1, shape.end(), size_t{1}, std::multiplies());
}

std::string RawArray::format_shape() const {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

std::string RawArray::format_element(size_t index) const {
  std::vector<size_t> indices(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    indices[axis] = index % shape[axis];
  }
  return fmt::format("{}[{}]", name, fmt::join(indices, ", "));
}

size_t get_checked_byte_count(const RawArray& array) {
  if (std::ranges::contains(array.shape, 0)) return 0;
  size_t byte_count = array.type.size;
  for (const size_t length : array.shape) {
    if (!__builtin_mul_overflow(byte_count, length, &byte_count) &&
        byte_count <= kMaxDataFileBytes) {
      continue;
    }
    throw InputError(fmt::format(
        "{} has a header that claims shape {}, beyond the limit of {} GiB for an array. Use fewer "
        "examples or a narrower type, or replace the file if it is damaged",
        array.name, array.format_shape(), kMaxDataFileBytes >> 30));
  }
  return byte_count;
}

void check_available_memory(size_t byte_count, std::string_view name) {
  constexpr size_t kMinCheckedBytes = size_t{16} << 20;
  if (byte_count < kMinCheckedBytes) return;
  const AvailableMemory memory = get_available_memory();
  if (byte_count <= memory.bytes) return;
  throw InputError(fmt::format("{} needs {} of memory, and {}. Use fewer examples", name,
                               format_byte_count(static_cast<double>(byte_count)),
                               memory.describe()));
}

bool for_each_row_block(const RawArray& array, const LoadPoll& poll,
                        const std::function<bool(size_t, std::span<const double>)>& visit) {
  const size_t row_size = array.get_row_size();
  const size_t row_count = array.get_row_count();
  if (row_size == 0 || row_count == 0) return true;
  const size_t rows_per_block = std::clamp<size_t>(kBlockElements / row_size, 1, row_count);
  const auto offsets = array.fortran_order ? get_fortran_offsets(array) : std::vector<size_t>();
  std::vector<double> block(rows_per_block * row_size);
  for (size_t first = 0; first < row_count; first += rows_per_block) {
    poll();
    const auto values =
        std::span(block).first(std::min(rows_per_block, row_count - first) * row_size);
    visit_numeric_type(array.type, [&]<class Number>(Number) {
      (array.type.big_endian ? decode_rows<Number, true>
                             : decode_rows<Number, false>)(array, offsets, first, values);
    });
    if (!visit(first, values)) return false;
  }
  return true;
}

RawArray select_rows(const RawArray& array, std::span<const uint32_t> rows, const LoadPoll& poll) {
  return select_along_axis(array, 0, rows, poll);
}

RawArray select_columns(const RawArray& matrix, std::span<const size_t> columns,
                        const LoadPoll& poll) {
  return select_along_axis(matrix, 1, columns, poll);
}

RawArray stack_columns(std::span<const RawArray> columns, const LoadPoll& poll) {
  RawArray matrix = {"x", kDoubleType, {columns.front().get_row_count(), columns.size()}, true};
  const size_t byte_count = matrix.shape[0] * columns.size() * sizeof(double);
  check_available_memory(byte_count, "the table");
  matrix.storage.reserve(byte_count);
  for (const RawArray& column : columns) {
    for_each_row_block(column, poll, [&](size_t /*first_row*/, std::span<const double> values) {
      matrix.storage.append_range(
          std::span(reinterpret_cast<const uint8_t*>(values.data()), values.size_bytes()));
      return true;
    });
  }
  return matrix;
}

}  // namespace learnsim
