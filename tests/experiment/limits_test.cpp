// Size limits of an experiment, and numbers that are given as text.
#include <fmt/format.h>

#include <random>

#include "host/config/toml_limits.h"
#include "tests/experiment/test_schema.h"

namespace learnsim {
namespace {

std::string repeat_text(std::string_view text, std::size_t count) {
  std::string repeated;
  for (std::size_t index = 0; index < count; ++index) repeated += text;
  return repeated;
}

TEST(TomlLimits, RejectDeepKeysWhereverTheyAppear) {
  for (const char* part : {"a.", "'a' . ", "\"a\"."}) {
    const std::string key = repeat_text(part, 40'000) + "z";
    for (const std::string& toml :
         {key + " = 1", "[" + key + "]", "[[" + key + "]]", "x = [{" + key + " = 1}]"}) {
      expect_input_error([&] { parse_test_experiment("\n" + toml); },
                         {"a.toml:2", "more than 16 parts"});
    }
    expect_input_error([&] { parse_test_experiment("", {"sweep={" + key + " = 1}"}); },
                       {"--set: sweep"});
  }
}

TEST(TomlLimits, RejectDeepNestingAndTooManyKeys) {
  expect_input_error([] { parse_test_experiment("x = " + repeat_text("[{a = ", 200)); },
                     {"nested more than 16"});
  expect_input_error([] { parse_test_experiment(repeat_text("[[variant]]\n", 20'001)); },
                     {"20000 tables"});
  expect_input_error([] { parse_test_experiment(repeat_text("a.b = 1\n", 60'001)); },
                     {"120000 keys"});
  expect_input_error(
      [] {
        parse_test_experiment(std::string(1'000'000, 'a') + " = [" + repeat_text("{},", 100) + "]");
      },
      {"full names"});
}

TEST(TomlLimits, SkipStringsAndCommentsAndCheckTheFollowingText) {
  const std::string filler = repeat_text(".[{", 20);
  const std::vector<std::string> lines = {
      "# ' " + filler,
      "a = '" + filler + "\\'",
      "a = \"\\\"" + filler + "#\\\\\"",
      "a = \"\"\"\n\"\"" + filler + "\"\"\"\"",
      "a = '''" + filler + "\n'''''",
      "a = ['', \"\", " + repeat_text("0.5, ", 40) + "\n[1.5],\n[2.5]]",
  };
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string toml;
    for (int count = 0; count < 4; ++count) toml += lines[random() % lines.size()] + "\n";
    EXPECT_FALSE(find_limit_violation(toml)) << toml;
    EXPECT_TRUE(find_limit_violation(toml + repeat_text("a.", 16) + "a = 1")) << toml;
  }
}

TEST(SweepLimits, BoundTotalListSizeAndPhaseCount) {
  const std::string sweep = "sweep.rate = {start = 1, stop = 2, count = 10000}\n";
  expect_input_error(
      [&] { parse_test_experiment(sweep + "record_steps = " + format_integer_list(1001)); },
      {"record_steps", "limit is 10000000"});
  expect_input_error(
      [&] {
        parse_test_experiment("model = 'network'\n" + sweep + repeat_text("[[phase]]\n", 11));
      },
      {"100000 phases"});
  expect_input_error(
      [] { parse_test_experiment("record_steps = [" + repeat_text("1,", 100'001) + "]"); },
      {"limit is 100000"});
}

TEST(NumericText, IsParsedAsNumberInScalarsListsAndRanges) {
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    const double number = std::exp(std::uniform_real_distribution(-9.0, 0.0)(random));
    const std::string text =
        round % 2 == 0 ? fmt::format("'{}'", number) : fmt::format("' {:+.16E} '", number);
    EXPECT_EQ(parse_first_variant("rate = " + text).get_number("rate"), number);
    EXPECT_EQ(parse_first_variant("sigma = [1, " + text + "]").get_double_array("sigma"),
              DoubleArray({1, number}));
    EXPECT_EQ(parse_first_variant("sweep.rate = [" + text + "]").get_number("rate"), number);
    EXPECT_EQ(parse_first_variant("sweep.rate = {start = " + text + ", stop = '2', count = '3'}")
                  .get_number("rate"),
              number);
  }
  EXPECT_EQ(parse_test_experiment("trials = '1e6'").trial_count, 1'000'000);
  EXPECT_EQ(parse_test_experiment("seed = '9007199254740993'").seed, 9'007'199'254'740'993);
  EXPECT_EQ(parse_first_variant("record_steps = ['1e2', 3]").get_integer_list("record_steps"),
            (std::vector<std::int64_t>{100, 3}));
  EXPECT_EQ(parse_test_experiment("title = '1e3'").title, "1e3");
  for (const char* text : {"nan", "", " ", "1,5", "1e", "+-1", "0x1", "1 2"}) {
    expect_input_error([&] { parse_test_experiment(fmt::format("rate = '{}'", text)); },
                       {"rate", "not the text"});
  }
}

}  // namespace
}  // namespace learnsim
