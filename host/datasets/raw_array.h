// A multidimensional array as an IDX file, a .npy file, a CSV table or NumPy supplies it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace learnsim {

inline constexpr uint64_t kMaxDataFileBytes = uint64_t{1} << 31;  // per decompressed array

// Called often during loading, and only on the calling thread. It may throw to cancel the load.
using LoadPoll = std::function<void()>;

struct ElementType {
  char kind = 'u';  // as in NumPy: b, u, i and f are numeric, and U and S are text
  size_t size = 1;  // in bytes
  bool big_endian = false;

  // Parses NumPy's type string, such as "<f4". An unsupported type is neither numeric nor text.
  static ElementType parse(std::string_view type_string);

  bool is_numeric() const { return std::string_view("buif").contains(kind); }
  bool is_text() const { return kind == 'U' || kind == 'S'; }
  bool operator==(const ElementType&) const = default;
};

inline constexpr ElementType kByteType = {'u', 1};
inline constexpr ElementType kDoubleType = {'f', sizeof(double)};

struct RawArray {
  std::string name;  // the prefix of error messages
  ElementType type = {};
  std::vector<size_t> shape = {};
  bool fortran_order = false;
  std::vector<uint8_t> storage = {};
  std::span<const uint8_t> borrowed = {};  // the elements, if `storage` is empty
  std::shared_ptr<const void> owner = {};  // optionally keeps `borrowed` alive

  std::span<const uint8_t> get_bytes() const { return storage.empty() ? borrowed : storage; }
  size_t get_row_count() const { return shape.empty() ? 0 : shape.front(); }
  size_t get_row_size() const;  // the product of the other dimensions
  std::string format_shape() const;
  // Formats the element at the flat row-major `index` as a subscript, such as "x[3, 0, 2]".
  std::string format_element(size_t index) const;
};

// The array's size in bytes. Throws InputError if it exceeds kMaxDataFileBytes.
size_t get_checked_byte_count(const RawArray& array);

// Throws InputError, which begins with `name`, if the process cannot allocate `byte_count` bytes.
void check_available_memory(size_t byte_count, std::string_view name);

// Calls visit(index of the first row, values) for consecutive blocks of whole rows of a numeric
// array, in row-major order. Stops and returns false if `visit` returns false.
bool for_each_row_block(const RawArray& array, const LoadPoll& poll,
                        const std::function<bool(size_t, std::span<const double>)>& visit);

// These copy part of an array, and keep its element type.
RawArray select_rows(const RawArray& array, std::span<const uint32_t> rows, const LoadPoll& poll);
RawArray select_columns(const RawArray& matrix, std::span<const size_t> columns,
                        const LoadPoll& poll);

// Returns a matrix of doubles whose columns are `columns`. These must be numeric arrays of equal
// length, each with one element per row.
RawArray stack_columns(std::span<const RawArray> columns, const LoadPoll& poll);

}  // namespace learnsim
