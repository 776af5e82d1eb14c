// A strict reader for the messages of tally_encoding.h. Invalid input throws InputError or
// protozero::exception.
#pragma once

#include <algorithm>
#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "host/base/errors.h"

namespace learnsim {

using FieldTag = protozero::pbf_tag_type;
using Uint64Vector = std::vector<std::uint64_t>;

inline constexpr const char* kMalformedMessage = "its statistics are truncated or malformed";

inline void require_valid(bool condition, const char* error_message = kMalformedMessage) {
  if (!condition) throw InputError(error_message);
}

// Reads the fields of a Protocol Buffers message in the order in which they are stored.
class MessageReader {
 public:
  explicit MessageReader(std::string_view bytes)
      : reader_(bytes.data(), bytes.size()), has_field_(reader_.next()) {}

  bool is_at(FieldTag field) const { return has_field_ && reader_.tag() == field; }
  void require_end() const { require_valid(!has_field_); }

  std::uint64_t read_uint64(FieldTag field, std::uint64_t max_value = UINT64_MAX) {
    const auto value = read_field(field, WireType::varint, &Reader::get_uint64);
    require_valid(value <= max_value);
    return value;
  }

  double read_double(FieldTag field) {
    return read_field(field, WireType::fixed64, &Reader::get_double);
  }

  std::string_view read_bytes(FieldTag field) {
    const auto view = read_field(field, WireType::length_delimited, &Reader::get_view);
    return {view.data(), view.size()};
  }

  // Reads a short, printable ASCII string.
  std::string read_name(FieldTag field) {
    constexpr std::size_t kMaxNameLength = 300;
    const std::string_view name = read_bytes(field);
    require_valid(!name.empty() && name.size() <= kMaxNameLength &&
                  std::ranges::all_of(
                      name, [](char character) { return character >= ' ' && character <= '~'; }));
    return std::string(name);
  }

  Uint64Vector read_packed_varints(FieldTag field) {
    return read_packed(field, &Reader::get_packed_uint64);
  }
  Uint64Vector read_packed_fixed64(FieldTag field) {
    return read_packed(field, &Reader::get_packed_fixed64);
  }

 private:
  using Reader = protozero::pbf_reader;
  using WireType = protozero::pbf_wire_type;

  template <class Value>
  Value read_field(FieldTag field, WireType type, Value (Reader::*get)()) {
    require_valid(is_at(field) && reader_.wire_type() == type);
    const Value value = (reader_.*get)();
    has_field_ = reader_.next();
    return value;
  }

  template <class Range>
  Uint64Vector read_packed(FieldTag field, Range (Reader::*get)()) {
    Uint64Vector numbers;
    if (!is_at(field)) return numbers;
    for (const std::uint64_t element : read_field(field, WireType::length_delimited, get)) {
      numbers.push_back(element);
    }
    return numbers;
  }

  Reader reader_;
  bool has_field_;
};

}  // namespace learnsim
