// Encodes and decodes the messages to and from the tracer, which converts a model's Python code to
// IR.
#include "host/models/custom/tracer_message.h"

#include <cstdint>
#include <stdexcept>
#include <utility>

#include "host/base/errors.h"

namespace learnsim {
namespace {

// Each value is a tag byte followed by its little-endian contents.
struct TracerMessageEncoder {
  std::string& message;

  void append_field(char tag, auto field) const {
    message += tag;
    message.append(reinterpret_cast<const char*>(&field), sizeof(field));
  }

  void operator()(std::monostate) const { throw std::logic_error("a message has an empty value"); }
  void operator()(bool flag) const { append_field('b', flag); }
  void operator()(std::int64_t integer) const { append_field('i', integer); }
  void operator()(double number) const { append_field('d', number); }
  void operator()(const std::string& text) const {
    append_field('s', text.size());
    message += text;
  }
  void operator()(const DoubleArray& array) const {
    const std::span<const double> items = array.get_items();
    append_field('a', items.size());
    message += std::string_view(reinterpret_cast<const char*>(items.data()), items.size_bytes());
  }
  void operator()(const List& list) const {
    append_field('l', list.size());
    for (const Value& item : list) std::visit(*this, item);
  }
  void operator()(const Table& table) const {
    append_field('t', table.size());
    for (const auto& [name, item] : table) {
      (*this)(name);
      std::visit(*this, item);
    }
  }
};

struct TracerMessageDecoder {
  std::string_view remaining;

  std::string_view read_bytes(std::size_t item_count, std::size_t item_size = 1) {
    if (item_count > remaining.size() / item_size) throw_malformed_trace();
    const std::size_t size = item_count * item_size;
    return std::exchange(remaining, remaining.substr(size)).substr(0, size);
  }

  template <typename Field>
  Field read_field() {
    Field field{};
    read_bytes(sizeof(field)).copy(reinterpret_cast<char*>(&field), sizeof(field));
    return field;
  }

  Value read_value() {
    const char tag = read_field<char>();
    if (tag == 'b') return read_field<char>() != 0;
    if (tag == 'i') return read_field<std::int64_t>();
    if (tag == 'd') return read_field<double>();
    const auto size = read_field<std::size_t>();
    if (tag == 's') return std::string(read_bytes(size));
    if (tag == 'a') {
      const std::string_view bytes = read_bytes(size, sizeof(double));
      std::vector<double> numbers(size);
      bytes.copy(reinterpret_cast<char*>(numbers.data()), bytes.size());
      return DoubleArray(std::move(numbers));
    }
    if (tag == 'l') {
      List list;
      while (list.size() < size) list.push_back(read_value());
      return list;
    }
    if (tag != 't') throw_malformed_trace();
    Table table;
    while (table.size() < size) {
      const Value name = read_value();
      table.emplace_back(get_traced_value<std::string>(&name), read_value());
    }
    return table;
  }
};

}  // namespace

std::string encode_tracer_message(const Value& value) {
  std::string message;
  std::visit(TracerMessageEncoder{message}, value);
  return message;
}

Value decode_tracer_message(std::string_view message) {
  return TracerMessageDecoder{message}.read_value();
}

void throw_malformed_trace() {
  throw InputError("the trace of the model is malformed; run it again from its source");
}

}  // namespace learnsim
