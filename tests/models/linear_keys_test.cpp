// Tests the resolution and validation of the linear model's configuration keys.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>

#include "host/base/errors.h"
#include "host/io/table_csv.h"
#include "host/models/linear/keys.h"
#include "tests/support/study.h"

namespace learnsim {
namespace {

using testing::HasSubstr;

Value get_resolved_linear_value(const std::string& toml, std::string_view key) {
  const Table keys = parse_study(toml).get_experiment().variants[0].settings.get_resolved_values();
  const Value* value = find_value(keys, key);
  return value ? *value : Value();
}

double get_resolved_linear_number(const std::string& toml, std::string_view key) {
  return to_number(get_resolved_linear_value(toml, key)).value_or(kNoValue);
}

Schedule parse_linear_schedule(const std::string& toml) {
  return read_linear_setup(parse_study(toml).get_experiment().variants[0].settings)
      .problem.schedule;
}

std::string get_linear_input_error(const std::string& toml) {
  try {
    parse_study(toml);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(LinearKeys, DefaultsToDoublePrecisionWhenFloatWouldLoseUpdates) {
  for (const char* toml :
       {"", "outputs = 1024\ninputs = 1024", "decay_time = 50\nadapt_rate = false",
        "rate = 1e-9\nprecision = 'single'", "rule = 'weight'\noutputs = 1024\ninputs = 1024",
        "inputs = 2\ninput_spectrum = [1, 0.01]", "rate = [0.004, 0, 1e-30]", "sigma = [1, 1e-6]",
        "schedule = 'error'\nadapt_rate = false",
        "rule = 'gradient'\nschedule = 'error'\nadapt_rate = false",
        "schedule = 'power'\ndecay_time = 50\nadapt_rate = false"}) {
    EXPECT_EQ(get_resolved_linear_value(toml, "precision"), Value("single")) << toml;
  }
  for (const char* toml :
       {"rate = 1e-9", "decay_time = 1e5\nadapt_rate = false\nsteps = 2e6",
        "rule = 'gradient'\nrate = 2e-6", "inputs = 2\ninput_spectrum = [1, 1e-5]",
        "inputs = 2\ninput_spectrum = [1e8, 1e8]", "rate = [1e-9, 1e-9]", "sigma = [1, 1e-20]",
        "schedule = 'error'\nadapt_rate = false\nsteps = 1e7",
        "rule = 'gradient'\nschedule = 'error'\nadapt_rate = false\nerror_window = 3000",
        "schedule = 'error'\nreward_noise = 1e20",
        "schedule = 'power'\ndecay_time = 50\nadapt_rate = false\nsteps = 1e6"}) {
    EXPECT_EQ(get_resolved_linear_value(toml, "precision"), Value("double")) << toml;
  }
}

TEST(LinearKeys, OptimalRateAndTimeConstantDependOnRuleNoiseAndSpectrum) {
  EXPECT_EQ(get_resolved_linear_number("rule = 'weight'", "rate"), 1.0 / (172 * 12));
  EXPECT_EQ(get_resolved_linear_number("rule = 'gradient'\nrate = '0.5*optimal'", "rate"),
            1.0 / 24);
  EXPECT_EQ(get_resolved_linear_number("baseline_noise = 1", "rate"), 1.0 / (36 * 12));
  // The optimal rate is the reciprocal of the largest eigenvalue of [[3·4, 1], [4, 3·1]].
  EXPECT_NEAR(
      get_resolved_linear_number("rule = 'gradient'\ninputs = 2\ninput_spectrum = [4, 1]", "rate"),
      2 / (15 + std::sqrt(97)), 1e-14);
  EXPECT_NEAR(get_resolved_linear_number("decay_time = '20*tau'", "decay_time"),
              -20 / std::log(227.0 / 228), 1e-8);
  EXPECT_DOUBLE_EQ(get_resolved_linear_number("rate = 0.1\ndecay_time = 'tau'", "decay_time"),
                   1 / std::log(1 - 0.2 + 228 * 0.01));  // the time constant of divergence
}

TEST(LinearKeys, ListSetsStepCountAndOverridesSchedule) {
  EXPECT_EQ(get_resolved_linear_number("sigma = [0.1, 0.2, 0.05]", "steps"), 3);
  EXPECT_DOUBLE_EQ(
      parse_linear_schedule("sigma = [0.1, 0.2]\nrate = 0.01\nadapt_rate = false").compute_gain(1),
      0.04);
  const Schedule list_schedule =
      parse_linear_schedule("rate = [0, 0.002]\nsigma = 1\ndecay_time = 0.5");
  EXPECT_EQ(list_schedule.compute_gain(1), 0.002);
  EXPECT_DOUBLE_EQ(std::exp2(list_schedule.compute_log2_sigma(1)), std::exp(-1));
  EXPECT_DOUBLE_EQ(
      parse_linear_schedule("rule = 'gradient'\nrate = 0.1\nschedule = 'power'\ndecay_time = 2\n"
                            "adapt_rate = false")
          .compute_gain(6),
      0.025);
}

TEST(LinearKeys, RejectsInvalidValuesAndNamesTheKey) {
  const std::string unused_key_message = "no variant uses it";
  const std::vector<std::array<std::string, 3>> cases = {
      {"sigma = [0.1, 0.2]\nsteps = 3", "sigma", "needs 3 and has 2"},
      {"sigma = [0.1, 0.2]\nrate = [1e-3, 0, 0]", "sigma", "[sweep]"},
      {"sigma = [0.1, nan]", "sigma", "nan"},
      {"sigma = [0.1, 0]", "sigma", "1e-100"},
      {"sigma = [1e-9, 1]\nadapt_rate = false", "sigma", "the gain follows"},
      {"rate = []", "rate", "empty"},
      {"rate = 0", "rate", "at least 1e-15"},
      {"input_spectrum = [1, 2]", "input_spectrum", "needs 10 and has 2"},
      {"inputs = 2\ninput_spectrum = [1, 0]", "input_spectrum", "1e-20"},
      {"rate = [0.001]\ndecay_time = 'tau'", "decay_time", "set it to a number"},
      {"schedule = 'power'", "schedule", "set decay_time"},
      {"schedule = 'error'\nrate = [0.001]", "rate", "single rate"},
      {"schedule = 'error'\ninitial_error = 0", "initial_error", "above 0"},
      {"schedule = 'error'\nsigma = 1e-11", "sigma", "1e-20"},
      {"schedule = 'error'\ndecay_time = 5", "decay_time", unused_key_message},
      {"decay_power = 2", "decay_power", unused_key_message},
      {"error_window = 2", "error_window", unused_key_message},
      {"sigma = [0.1]\ndecay_time = 5", "decay_time", unused_key_message},
      {"rate = [0.001]\nadapt_rate = false", "adapt_rate", unused_key_message},
      {"rule = 'weight'\nbaseline_noise = 1", "baseline_noise", unused_key_message},
      {"rule = 'gradient'\nreward_noise = 1", "reward_noise", unused_key_message},
      {"rule = 'gradient'\nsigma = 1", "sigma", unused_key_message},
      {"rule = 'gradient'\ndecay_time = 5", "decay_time", unused_key_message}};
  for (const auto& [toml, key, text] : cases) {
    const std::string message = get_linear_input_error(toml);
    EXPECT_THAT(message, HasSubstr(key + ":")) << toml;
    EXPECT_THAT(message, HasSubstr(text)) << toml;
  }
  EXPECT_EQ(get_linear_input_error("sigma = 1\ndecay_time = 5\nsweep.rule = ['gradient', 'node']"),
            "accepted");
}

TEST(LinearKeys, AddsNotesForLikelyMistakes) {
  const auto get_notes = [](const std::string& toml) {
    return parse_study(toml).get_experiment().notes;
  };
  EXPECT_THAT(get_notes("reward_noise = 1e-4\ndecay_time = 9"),
              testing::ElementsAre(HasSubstr("without bound")));
  EXPECT_THAT(get_notes("sigma = [0.01, 0.1]"), testing::ElementsAre(HasSubstr("[sweep]")));
  EXPECT_TRUE(get_notes("reward_noise = 1e-4\ndecay_time = 9\nadapt_rate = false").empty());
}

TEST(LinearKeys, TheoryColumnsAlignForVariantsWithAndWithoutTheory) {
  const std::string csv =
      to_csv(parse_study(
                 "steps = 1\n[[variant]]\nname = 'a'\nschedule = 'error'\n[[variant]]\nname = 'b'\n"
                 "[[variant]]\nname = 'c'\nrule = 'gradient'")
                 .make_theory_table());
  EXPECT_THAT(csv, HasSubstr("\na,0,error,,,"));
  EXPECT_THAT(csv, HasSubstr("\nc,0,error,1,"));
  const std::string header = csv.substr(0, csv.find('\n'));
  EXPECT_EQ(std::ranges::count(csv, ','), 7 * std::ranges::count(header, ','));
}

}  // namespace
}  // namespace learnsim
