// The part of the results that only a model from the user's source code has. A metric's name
// does not determine its unit, or whether lower is better.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace learnsim {

// Returns `name` for `name[i]` or `name[i,j]`, and any other metric unchanged.
inline std::string_view get_declared_name(std::string_view metric) {
  if (!metric.ends_with(']')) return metric;
  const std::size_t bracket = metric.find_last_not_of("0123456789,", metric.size() - 2);
  const bool has_index = bracket > 0 && bracket < metric.size() - 2 && metric[bracket] == '[';
  return has_index ? metric.substr(0, bracket) : metric;
}

struct UserModel {
  std::string name;              // of the source
  std::string main_metric = {};  // the one that summary tables show, and that ranks the variants
  // Each of these names also covers the elements of an array, `name[i]`. A paired difference is
  // baseline - variant, except for a metric in `higher_is_better`.
  std::vector<std::string> lower_is_better = {};
  std::vector<std::string> higher_is_better = {};
  std::string source_text = {};
  std::string programs_json = {};  // the IR of each traced program

  bool is_lower_better(std::string_view metric) const { return covers(lower_is_better, metric); }
  bool is_higher_better(std::string_view metric) const { return covers(higher_is_better, metric); }
  bool has_direction(std::string_view metric) const {
    return is_lower_better(metric) || is_higher_better(metric);
  }

 private:
  static bool covers(const std::vector<std::string>& names, std::string_view metric) {
    return std::ranges::contains(names, metric) ||
           std::ranges::contains(names, get_declared_name(metric));
  }
};

}  // namespace learnsim
