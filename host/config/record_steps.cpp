#include "host/config/record_steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

namespace learnsim {
namespace {

std::vector<std::int64_t> make_evenly_spaced_steps(const Settings& settings,
                                                   std::int64_t step_count) {
  const std::int64_t interval = settings.get_integer("record_every");
  const auto count_intervals = [&](std::int64_t size) {
    return step_count / size + (step_count % size != 0 ? 1 : 0);
  };
  const std::int64_t interval_count = count_intervals(interval);
  if (interval_count >= kMaxRecordCount) {
    settings.throw_key_error(
        "record_every",
        fmt::format("gives over {} records in {} steps; make it at least {}", kMaxRecordCount,
                    step_count, count_intervals(kMaxRecordCount - 1)));
  }
  std::vector<std::int64_t> records;
  records.reserve(interval_count + 1);
  for (std::int64_t record = 0; record < interval_count; ++record)
    records.push_back(record * interval);
  records.push_back(step_count);
  return records;
}

// The steps do not depend on the length of the run, so variants of any length share them.
std::vector<std::int64_t> make_log_spaced_steps(const Settings& settings, std::int64_t step_count) {
  const auto records_per_decade = static_cast<double>(settings.get_integer("record_log"));
  std::vector<std::int64_t> records = {0};
  for (int index = 0; records.back() < step_count; ++index) {
    const double step = std::round(std::pow(10.0, index / records_per_decade));
    records.push_back(step < static_cast<double>(step_count) ? static_cast<std::int64_t>(step)
                                                             : step_count);
  }
  records.erase(std::unique(records.begin(), records.end()), records.end());
  return records;
}

// Whether the key `steps` is set in a layer of higher precedence than `record_steps`, as with
// `--set steps=N`. In that case, listed steps beyond the last step are dropped instead of rejected.
bool has_higher_layer_step_count(const Settings& settings) {
  std::vector<Settings> all_settings = settings.get_phases();
  all_settings.push_back(settings);
  return std::ranges::any_of(all_settings, [&](const Settings& candidate) {
    return candidate.get_layer("steps") > settings.get_layer("record_steps");
  });
}

std::vector<std::int64_t> read_listed_steps(const Settings& settings, std::int64_t step_count) {
  std::vector<std::int64_t> records = settings.get_integer_list("record_steps");
  records.push_back(step_count);
  std::ranges::sort(records);
  records.erase(std::unique(records.begin(), records.end()), records.end());
  if (records.back() > step_count) {
    if (!has_higher_layer_step_count(settings)) {
      settings.throw_key_error(
          "record_steps",
          fmt::format("step {} is beyond the last step, {}; remove it, or raise steps",
                      records.back(), step_count));
    }
    std::erase_if(records, [&](std::int64_t step) { return step > step_count; });
    settings.set_resolved_value("record_steps", List(records.begin(), records.end()));
  }
  if (std::ssize(records) > kMaxRecordCount) {
    settings.throw_key_error("record_steps", fmt::format("{} records are too many; list at most {}",
                                                         records.size(), kMaxRecordCount));
  }
  return records;
}

}  // namespace

std::vector<std::int64_t> make_default_record_steps(std::int64_t step_count) {
  constexpr std::int64_t kDefaultRecordCount = 100;
  const std::int64_t interval = (step_count + kDefaultRecordCount - 1) / kDefaultRecordCount;
  std::vector<std::int64_t> records;
  for (std::int64_t step = 0; step < step_count; step += interval) records.push_back(step);
  records.push_back(step_count);
  return records;
}

std::optional<std::vector<std::int64_t>> get_requested_record_steps(const Settings& settings,
                                                                    std::int64_t step_count) {
  std::array<std::string_view, 3> keys = {"record_every", "record_log", "record_steps"};
  const auto get_key_layer = [&](std::string_view key) { return settings.get_layer(key); };
  std::ranges::stable_sort(keys, std::greater(), get_key_layer);
  if (!settings.is_specified(keys[0])) return std::nullopt;
  if (get_key_layer(keys[0]) == get_key_layer(keys[1])) {
    settings.throw_key_error(keys[1], fmt::format("{} is set too; remove one of them", keys[0]));
  }
  settings.mark_used(keys[1]);
  settings.mark_used(keys[2]);
  if (keys[0] == "record_every") return make_evenly_spaced_steps(settings, step_count);
  return keys[0] == "record_log" ? make_log_spaced_steps(settings, step_count)
                                 : read_listed_steps(settings, step_count);
}

}  // namespace learnsim
