#include "host/runs/value_bytes.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <utility>

namespace learnsim {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;
using protozero::pbf_writer;
using protozero::tag_and_type;

enum ValueField : protozero::pbf_tag_type {
  kBoolField = 1,
  kIntegerField,
  kDoubleField,
  kStringField,
  kListField,
  kTableField,
  kDoubleArrayField
};
// The fields of a list or table message.
enum ItemField : protozero::pbf_tag_type { kKey = 1, kItem };

constexpr int kMaxValueDepth = 64;

// Nested messages are encoded as strings, because protozero's submessage writer drops empty
// messages.
struct ProtobufEncoder {
  pbf_writer& message;

  void operator()(std::monostate) const {}
  void operator()(bool flag) const { message.add_bool(kBoolField, flag); }
  void operator()(std::int64_t integer) const { message.add_sint64(kIntegerField, integer); }
  void operator()(double number) const { message.add_double(kDoubleField, number); }
  void operator()(const std::string& text) const { message.add_bytes(kStringField, text); }
  void operator()(const DoubleArray& array) const {
    message.add_bytes(kDoubleArrayField, reinterpret_cast<const char*>(array.get_items().data()),
                      array.get_items().size_bytes());
  }
  void operator()(const List& list) const {
    std::string bytes;
    pbf_writer items(bytes);
    for (const Value& item : list) items.add_message(kItem, to_bytes(item));
    message.add_message(kListField, bytes);
  }
  void operator()(const Table& table) const {
    std::string bytes;
    pbf_writer items(bytes);
    for (const auto& [key, item] : table) {
      items.add_bytes(kKey, key);
      items.add_message(kItem, to_bytes(item));
    }
    message.add_message(kTableField, bytes);
  }
};

constexpr std::uint32_t make_delimited_tag(protozero::pbf_tag_type field) {
  return tag_and_type(field, pbf_wire_type::length_delimited);
}

Value decode_value(pbf_reader message, int depth);

// Decodes the items of a table or a list. For a list, the returned keys are empty.
Table decode_items(pbf_reader message, int depth) {
  Table items;
  std::string key;
  while (message.next()) {
    if (message.tag_and_type() == make_delimited_tag(kKey)) {
      key = message.get_bytes();
    } else if (message.tag_and_type() == make_delimited_tag(kItem)) {
      items.emplace_back(std::exchange(key, {}), decode_value(message.get_message(), depth + 1));
    } else {
      throw_malformed_metadata();
    }
  }
  return items;
}

Value decode_value(pbf_reader message, int depth) {
  if (depth > kMaxValueDepth) throw_malformed_metadata();
  if (!message.next()) return {};
  switch (message.tag_and_type()) {
    case tag_and_type(kBoolField, pbf_wire_type::varint):
      return message.get_uint64() != 0;
    case tag_and_type(kIntegerField, pbf_wire_type::varint):
      return message.get_sint64();
    case tag_and_type(kDoubleField, pbf_wire_type::fixed64):
      return message.get_double();
    case make_delimited_tag(kStringField):
      return message.get_bytes();
    case make_delimited_tag(kListField): {
      List list;
      for (auto& [key, item] : decode_items(message.get_message(), depth)) {
        list.push_back(std::move(item));
      }
      return list;
    }
    case make_delimited_tag(kTableField):
      return decode_items(message.get_message(), depth);
    case make_delimited_tag(kDoubleArrayField): {
      const auto numbers = message.get_packed_double();
      return DoubleArray({numbers.begin(), numbers.end()});
    }
    default:
      throw_malformed_metadata();
  }
}

}  // namespace

std::string to_bytes(const Value& value) {
  std::string bytes;
  pbf_writer message(bytes);
  std::visit(ProtobufEncoder{message}, value);
  return bytes;
}

Value value_from_bytes(std::string_view bytes) {
  try {
    return decode_value(pbf_reader(bytes.data(), bytes.size()), 0);
  } catch (const protozero::exception&) {
    throw_malformed_metadata();
  }
}

void throw_malformed_metadata() {
  throw InputError("its description of the experiment is malformed");
}

}  // namespace learnsim
