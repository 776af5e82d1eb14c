#include "host/io/value_json.h"

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "host/base/errors.h"
#include "host/statistics/summary.h"

namespace learnsim {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kMaxJsonDepth = 32;

struct JsonEncoder {
  Json operator()(std::monostate) const { return nullptr; }
  Json operator()(bool flag) const { return flag; }
  Json operator()(std::int64_t integer) const { return integer; }
  Json operator()(const std::string& text) const { return text; }
  Json operator()(double number) const {
    if (std::isnan(number)) return nullptr;
    if (std::isinf(number)) return number > 0 ? "inf" : "-inf";
    return number;
  }
  Json operator()(const DoubleArray& double_array) const {
    Json array = Json::array();
    for (const double number : double_array.get_items()) array.push_back((*this)(number));
    return array;
  }
  Json operator()(const List& list) const {
    Json array = Json::array();
    for (const Value& item : list) array.push_back(std::visit(*this, item));
    return array;
  }
  // emplace_back() avoids a linear search for each key, and reserve() avoids deep copies on
  // reallocation.
  Json operator()(const Table& table) const {
    Json::object_t object;
    object.reserve(table.size());
    for (const auto& [key, item] : table) object.emplace_back(key, std::visit(*this, item));
    return object;
  }
};

// A SAX handler that builds the Value directly, with no intermediate JSON tree.
class ValueBuilder final : public nlohmann::json_sax<Json> {
 public:
  Value take_root() { return std::move(root_); }

  bool null() override { return add_value({}); }
  bool boolean(bool flag) override { return add_value(flag); }
  bool number_integer(std::int64_t integer) override { return add_value(integer); }
  bool number_unsigned(std::uint64_t count) override {
    return std::in_range<std::int64_t>(count) ? add_value(static_cast<std::int64_t>(count))
                                              : add_value(static_cast<double>(count));
  }
  bool number_float(double number, const std::string&) override { return add_value(number); }
  bool string(std::string& text) override {
    if (text == "inf" || text == "-inf") return add_value(text == "inf" ? kInfinity : -kInfinity);
    return add_value(text);
  }
  bool binary(binary_t&) override { return false; }
  bool start_object(std::size_t) override { return open_container(Table()); }
  bool start_array(std::size_t) override { return open_container(List()); }
  bool end_object() override { return close_container(); }
  bool end_array() override { return close_container(); }
  bool key(std::string& name) override {
    std::get<Table>(open_containers_.back()).emplace_back(name, Value());
    return true;
  }

  // Strips the library's error code from the start of its message, and the input excerpt from the
  // end.
  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    constexpr std::size_t kMaxMessageLength = 200;
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);
    throw InputError(
        std::string(message.substr(0, std::min(message.find("; "), kMaxMessageLength))));
  }

 private:
  bool add_value(Value value) {
    if (open_containers_.empty()) {
      root_ = std::move(value);
    } else if (auto* list = std::get_if<List>(&open_containers_.back())) {
      list->push_back(std::move(value));
    } else {
      std::get<Table>(open_containers_.back()).back().second = std::move(value);
    }
    return true;
  }

  bool open_container(Value empty_container) {
    if (open_containers_.size() == kMaxJsonDepth)
      throw InputError("its JSON arrays and objects are nested too deeply");
    open_containers_.push_back(std::move(empty_container));
    return true;
  }

  bool close_container() {
    Value container = std::move(open_containers_.back());
    open_containers_.pop_back();
    return add_value(std::move(container));
  }

  List open_containers_;
  Value root_;
};

}  // namespace

std::string to_json(const Value& value) {
  return std::visit(JsonEncoder(), value)
             .dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::ignore) +
         '\n';
}

Value value_from_json(std::string_view text) {
  ValueBuilder builder;
  Json::sax_parse(text, &builder);
  return builder.take_root();
}

}  // namespace learnsim
