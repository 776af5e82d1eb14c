// Tests reading results from their files. The samples in stored/ were written by earlier releases:
// never regenerate them.
#include <gmock/gmock.h>

#include <fstream>
#include <map>
#include <sstream>

#include "host/base/errors.h"
#include "host/io/read_results.h"
#include "host/io/result_files.h"
#include "host/models/network/figures/measures.h"
#include "host/report/terminal_table.h"
#include "tests/report/random_results.h"
#include "tests/report/sample.h"

namespace learnsim {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

using Files = std::map<std::string, std::string>;

Files render_files(const Results& results) {
  Files files;
  make_result_files(
      results, [&](const std::string& name, std::string_view content) { files[name] = content; });
  return files;
}

Results parse_files(const Files& files) {
  return read_results(
      [&](const std::string& name) {
        return files.contains(name) ? std::optional(files.at(name)) : std::nullopt;
      },
      "out");
}

std::string get_read_error(const Files& files) {
  try {
    parse_files(files);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

std::filesystem::path get_sample_directory(const char* sample) {
  return std::filesystem::path(STORED_RESULTS) / sample;
}

Files load_sample_files(const char* sample) {
  Files files;
  for (const auto& entry : std::filesystem::directory_iterator(get_sample_directory(sample))) {
    files[entry.path().filename()] =
        (std::ostringstream() << std::ifstream(entry.path()).rdbuf()).str();
  }
  return files;
}

Files replace_in_file(Files files, const char* name, const std::string& from,
                      const std::string& to) {
  std::string& text = files.at(name);
  EXPECT_THAT(text, HasSubstr(from));
  for (std::size_t offset = 0; (offset = text.find(from, offset)) != std::string::npos;
       offset += to.size()) {
    text.replace(offset, from.size(), to);
  }
  return files;
}

// Results that produce every kind of output file.
Results make_full_sample() {
  Results results = make_sample_results();
  VariantResults& variant = results.variants[1];
  variant.measures = {{"half_life", {14, 2, 0, 23, 1, 4}}};
  variant.settings.emplace_back("sigma", DoubleArray(std::vector(50, 0.25)));
  variant.swept_values = {
      std::string("inf")};  // a string that the JSON reader converts to a number
  variant.saved_trials = {0, 1};
  variant.saved_arrays = {{"error", {2, 2}, std::vector{1.0, 0.5, 1.25, kInfinity}}};
  return results;
}

TEST(StoredResults, RandomResultsRoundTrip) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const Results results = RandomResults(seed).generate();
    const Files files = render_files(results);
    const Results reloaded = parse_files(files);
    ASSERT_EQ(render_files(reloaded), files);
    ASSERT_EQ(format_summary_table(reloaded), format_summary_table(results));
  }
}

TEST(StoredResults, LinearSampleOfFormat1LoadsCompletely) {
  const Results results = read_results(get_sample_directory("format1-linear"));
  ASSERT_EQ(results.variants.size(), 4);
  EXPECT_EQ(results.variants[0].name, "=plain, \"T\" = ∞, rate=optimal");
  EXPECT_THAT(results.variants[0].swept_values, ElementsAre(Value(std::string("optimal"))));
  const VariantResults& diverging = results.variants[3];
  EXPECT_EQ(diverging.name, "'τ' <b>, rate=5");
  EXPECT_EQ(diverging.trial_count, 256);
  EXPECT_THAT(diverging.swept_values, ElementsAre(Value(5.0)));
  EXPECT_TRUE(diverging.curve[0].is_judged && !diverging.curve[1].is_judged);
  EXPECT_EQ(diverging.curve[2].summary.diverged_count, 0);
  EXPECT_EQ(diverging.curve[3].summary.diverged_count, 256);
  EXPECT_THAT(render_files(results).at("learning_curves.svg"), HasSubstr("first trials diverged"));
}

TEST(StoredResults, NetworkSampleOfFormat1RecoversItsPhases) {
  const Results results = read_results(get_sample_directory("format1-network"));
  const std::vector<PhaseOutline>& phases = results.variants.at(1).phases;
  ASSERT_EQ(phases.size(), 2);
  EXPECT_THAT(phases[0].new_classes, ElementsAre(1, 2));
  EXPECT_THAT(phases[0].old_classes, IsEmpty());
  EXPECT_EQ(std::pair(phases[1].start_step, phases[1].end_step), std::pair(100L, 130L));
  EXPECT_THAT(phases[1].classes, ElementsAre(7));
  EXPECT_THAT(phases[1].old_classes, ElementsAre(1, 2));
  const Files files = render_files(results);
  for (const char* figure : {"class_accuracy", "after_switch", "old_against_new", "mechanism"}) {
    EXPECT_TRUE(files.contains(figure + std::string(".svg"))) << figure;
  }
}

TEST(StoredResults, ShardSampleOfFormat2LoadsItsSavedTrials) {
  const Results results =
      read_results(get_sample_directory("format2-shard"));  // the run saves 6 of its 8 trials
  EXPECT_EQ(results.shard, "2/2");
  EXPECT_THAT(results.variants.at(0).saved_trials, ElementsAre(4, 5));
  EXPECT_THAT(results.variants[0].saved_arrays.at(0).shape, ElementsAre(2, 3));
}

TEST(StoredResults, SampleOfFormat3HasDivergedCensoredAndFinalRows) {
  const Results results = read_results(get_sample_directory("format3-network"));
  EXPECT_FALSE(results.has_legacy_format);
  const VariantResults& slow = results.variants.at(1);
  const Summary& half_life = *find_measure(slow, "half_life_phase_2");
  EXPECT_EQ(half_life.censored_count, 4);
  EXPECT_EQ(half_life.restricted_mean, 20);  // the length of its phase 2
  EXPECT_TRUE(slow.comparisons.back().is_final && !slow.comparisons.back().step);
  const VariantResults& diverging = results.variants.at(2);
  EXPECT_EQ(diverging.curve.front().summary.diverged_count, 0);
  EXPECT_EQ(diverging.curve.back().summary.diverged_count, 4);
}

TEST(StoredResults, EarlierFormatsKeepTheirVersionAndGetANotice) {
  const Files files = render_files(parse_files(load_sample_files("format1-network")));
  EXPECT_THAT(files.at(kSummaryFile), HasSubstr("\"format_version\": 1"));
  EXPECT_THAT(files.at(kReportFile), HasSubstr("Written before format 3"));
  EXPECT_THAT(render_files(parse_files(load_sample_files("format2-shard"))).at(kSummaryFile),
              HasSubstr("\"format_version\": 2"));
  EXPECT_THAT(render_files(parse_files(load_sample_files("format3-custom"))).at(kSummaryFile),
              HasSubstr("\"format_version\": 3"));
}

TEST(StoredResults, CsvFilesOfEverySampleRoundTrip) {
  for (const auto& directory : std::filesystem::directory_iterator(STORED_RESULTS)) {
    const Files sample = load_sample_files(directory.path().filename().c_str());
    const Files reloaded = render_files(parse_files(sample));
    for (const auto& [name, content] : sample) {
      if (!name.ends_with(".csv")) continue;
      EXPECT_EQ(reloaded.at(name), content) << directory.path() << name;
    }
  }
}

TEST(StoredResults, ErrorNamesAMissingOrTruncatedFile) {
  for (const Files& complete_files :
       {render_files(make_full_sample()), load_sample_files("format1-linear"),
        load_sample_files("format1-network")}) {
    for (const auto& [name, content] : complete_files) {
      if (name.ends_with(".svg") || name == kReportFile) continue;
      Files files = complete_files;
      files.erase(name);
      EXPECT_THAT(get_read_error(files), StartsWith("out/" + name + " is missing"));
      // Truncate at regular offsets, and at the ends of the last lines, where the remainder is well
      // formed.
      std::vector<std::size_t> lengths = {content.rfind('\n', content.size() - 2) + 1};
      lengths.push_back(content.rfind('\n', lengths[0] - 2) + 1);
      for (std::size_t part = 0; part < 8; ++part) lengths.push_back(content.size() * part / 8);
      for (const std::size_t length : lengths) {
        files[name] = content.substr(0, length);
        EXPECT_THAT(get_read_error(files), StartsWith("out/" + name + ": ")) << length;
      }
    }
  }
}

TEST(StoredResults, ToleratesCsvReformattingBySpreadsheets) {
  for (const Files& clean :
       {render_files(make_full_sample()), load_sample_files("format1-linear")}) {
    const Files expected = render_files(parse_files(clean));
    for (const auto& [from, to] : std::vector<std::pair<std::string, std::string>>{
             {"variant,step", "\xef\xbb\xbf\"variant\",step"},
             {"\n", "\r\n"},
             {"\n", "\r"},
             {"\n", "\n\n,,,\n"},
             {",inf", ",Inf"},
             {",0,error", ",0.0,\"error\""}}) {
      EXPECT_EQ(render_files(parse_files(replace_in_file(clean, kCurvesFile, from, to))), expected)
          << to;
    }
  }
}

TEST(StoredResults, ErrorExplainsEachInvalidEdit) {
  const Files files = render_files(make_full_sample());
  const struct {
    const char *file, *from, *to, *cause;
  } edits[] = {
      {kSummaryFile, "\"format_version\": 4", "\"format_version\": 5", "install a newer learnsim"},
      {kSummaryFile, "\"learnsim\"", "\"other\"", "program should be learnsim"},
      {kSummaryFile, "\"diverged\": 0", "\"diverged\": -1", "variants[0].diverged should be"},
      {kSummaryFile, "\"seed\"", "\"sead\"", "experiment.seed is missing"},
      {kSummaryFile, "\"adaptive\"", "\"constant\"", "variants[1].name should be unique"},
      {kSummaryFile, "\"linear\"", "\"network\"", "at least one phase"},
      {kCurvesFile, ",", ";", "with a comma after it"},
      {kCurvesFile, "sem,sd", "sd,sem", "column 6 is named \"sd\""},
      {kCurvesFile, "adaptive", "\xe9", "row 4: summary.json has no variant"},
      {kCurvesFile, "0.025", "\"0,025\"", "row 2: sem is \"0,025\", not a number"},
      {kCurvesFile, "0.025", "0.03", "rounded"},
      {kCurvesFile, "adaptive,0,", "adaptive,60,", "row 5: the rows are out of order"},
      {kCurvesFile, "adaptive,0,", "adaptive,-1,", "not a non-negative integer"},
      {kCurvesFile, "adaptive,50", "\"adaptive,50", "quotation mark"},
      {kComparisonsFile, ",0.12,", ",", "15 cells, not 16"},
      {kComparisonsFile, "true", "yes", "not true or false"},
      {kMeasuresFile, ",23,", ",24,", "another run"},
      {kTrialsFile, "1/error", "7/error", "does not belong"},
      {kTrialsFile, "\xf4\x3f", "\xf5\x3f", "damaged"},
      {kSettingsFile, "0.npy", "0.txt", "not a row-major .npy array"},
  };
  for (const auto& edit : edits) {
    EXPECT_THAT(get_read_error(replace_in_file(files, edit.file, edit.from, edit.to)),
                AllOf(StartsWith(std::string("out/") + edit.file), HasSubstr(edit.cause)));
  }
}

TEST(StoredResults, SavedTrialsRoundTrip) {
  const Results results = parse_files(render_files(make_full_sample()));
  EXPECT_THAT(results.variants[0].saved_arrays, IsEmpty());
  EXPECT_THAT(results.variants[1].saved_trials, ElementsAre(0, 1));
  const Array& errors = results.variants[1].saved_arrays.at(0);
  EXPECT_EQ(errors.name, "error");
  EXPECT_THAT(errors.shape, ElementsAre(2, 2));
  EXPECT_THAT(std::get<std::vector<double>>(errors.values), ElementsAre(1, 0.5, 1.25, kInfinity));
}

TEST(StoredResults, ALongListIsStoredOnceAndNeverInlined) {
  constexpr std::size_t kScheduleLength = 100'000;
  const DoubleArray schedule(std::vector(kScheduleLength, 0.123456789));
  Results results = make_sample_results();
  for (int i = 0; i < 200; ++i) {
    results.variants.push_back(make_sample_variant(std::to_string(i), i));
    results.variants.back().settings.emplace_back("sigma", schedule);
  }
  const Files files = render_files(results);
  EXPECT_LT(files.at(kSettingsFile).size(), kScheduleLength * sizeof(double) + 1000);
  EXPECT_LT(files.at(kSummaryFile).size(), 300'000);
  EXPECT_LT(files.at(kReportFile).size(), 150'000);
  const Results reloaded = parse_files(files);
  const auto& first = std::get<DoubleArray>(reloaded.variants[2].settings.back().second);
  EXPECT_EQ(first, schedule);
  EXPECT_EQ(
      std::get<DoubleArray>(reloaded.variants.back().settings.back().second).get_items().data(),
      first.get_items().data());
}

TEST(IncompleteResults, AreLabeledInEveryOutput) {
  Results results = make_sample_results();
  for (const auto& [name, content] : render_files(results)) {
    EXPECT_THAT(content, AllOf(Not(HasSubstr("Partial")), Not(HasSubstr("Shard")))) << name;
  }
  results.is_partial = true;
  results.shard = "2/3";
  results.trial_count = 64;
  results.variants.push_back(make_sample_variant("waiting", 20));
  results.variants.back().trial_count = 0;
  results.variants.back().curve.clear();
  Files files = render_files(results);
  EXPECT_THAT(files.at(kSummaryFile),
              AllOf(HasSubstr("\"format_version\": 4"), HasSubstr("\"partial\": true"),
                    HasSubstr("\"shard\": \"2/3\"")));
  std::erase_if(files, [](const auto& file) {
    return !file.first.ends_with(".svg") && file.first != kReportFile;
  });
  ASSERT_GE(files.size(), 3);
  files["terminal"] = format_summary_table(results);
  for (const auto& [name, content] : files) {
    EXPECT_THAT(content, AllOf(HasSubstr("Partial result: the run stopped after 0 to 16 of 64"),
                               HasSubstr("Shard 2/3")))
        << name;
  }
  EXPECT_THAT(files["terminal"], HasSubstr("\nwaiting        0     -  "));
}

TEST(Report, NotesMixedDevicesAndWhetherTargetRelSemWasMet) {
  Results results = make_sample_results();
  results.devices = {"cpu (avx2)", "cuda (H100)"};
  results.target_rel_sem = 0.01;
  for (const bool met : {false, true}) {
    results.is_target_met = met;
    for (const std::string& text : {format_summary_table(results), render_report_html(results)}) {
      EXPECT_THAT(text, HasSubstr("cpu (avx2); cuda (H100)"));
      EXPECT_THAT(text, HasSubstr(met ? "0.01 was met with 16" : "0.01 was not met with 16"));
    }
  }
}

}  // namespace
}  // namespace learnsim
