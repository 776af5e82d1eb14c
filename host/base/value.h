// The value of a configuration key, whether it came from TOML, from --set, from Python or from a
// default.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace learnsim {

// An immutable array that may hold millions of numbers. Copies share the storage.
class DoubleArray {
 public:
  DoubleArray() = default;
  explicit DoubleArray(std::vector<double> values);

  std::span<const double> get_items() const { return items_ ? *items_ : std::span<const double>(); }
  std::uint32_t get_checksum() const { return checksum_; }
  bool operator==(const DoubleArray& other) const;

 private:
  std::shared_ptr<const std::vector<double>> items_;
  std::uint32_t checksum_ = 0;
};

struct Value;
using List = std::vector<Value>;
using Table = std::vector<std::pair<std::string, Value>>;  // in the order written

// A DoubleArray is accepted wherever a List of numbers is.
struct Value : std::variant<std::monostate, bool, std::int64_t, double, std::string, List, Table,
                            DoubleArray> {
  using variant::variant;
};

std::optional<double> to_number(const Value& value);                // also converts an integer
const Value* find_value(const Table& table, std::string_view key);  // null if `key` is missing

// Formats `value` as it would be written after `--set key=`: 17, 0.01, inf, tau, [1, 2]. A double
// has the shortest representation that round-trips. A long list of numbers is abbreviated, with a
// checksum that identifies it: `[1, 2, ..., 900] (900 numbers, #5d1c03aa)`.
std::string to_text(const Value& value);

}  // namespace learnsim
