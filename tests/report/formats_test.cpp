// The CSV, JSON, terminal and HTML forms of the results.
#include <gmock/gmock.h>

#include <bit>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

#include "host/base/format.h"
#include "host/io/csv.h"
#include "host/io/result_tables.h"
#include "host/io/summary_json.h"
#include "host/io/table_csv.h"
#include "host/report/html.h"
#include "host/report/terminal_table.h"
#include "tests/report/sample.h"

namespace learnsim {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(CsvOutput, NumbersReadBackExactly) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 10000; ++i) {
    const auto number = std::bit_cast<double>(random());
    if (std::isnan(number)) continue;
    const std::string cell = format_number_cell(number);
    double parsed = kNoValue;
    std::from_chars(cell.data(), cell.data() + cell.size(), parsed);
    ASSERT_EQ(parsed, number) << cell;
  }
  EXPECT_EQ(format_number_cell(0.1), "0.1");
  EXPECT_EQ(format_number_cell(-kInfinity), "-inf");
  EXPECT_EQ(format_number_cell(kNoValue), "");
}

TEST(CsvOutput, QuotesTextAndEscapesSpreadsheetFormulas) {
  EXPECT_EQ(format_text_cell("T = τ"), "T = τ");
  EXPECT_EQ(format_text_cell("a,\"b\"\n"), "\"a,\"\"b\"\"\n\"");
  for (const std::string formula : {"=1+1", "+A1", "-1+A1", "@SUM(A1)", "\t=A1"}) {
    EXPECT_EQ(format_text_cell(formula), "'" + formula);
  }
  EXPECT_EQ(format_text_cell("-1.5"), "-1.5");
}

TEST(CsvOutput, FilesHaveTheDocumentedColumns) {
  Results format_3 = make_sample_results();
  format_3.has_interval_columns = false;
  EXPECT_EQ(to_csv(make_curves_table(format_3)),
            "variant,step,metric,trials,mean,sem,sd,q05,median,q95,theory,theory_sd,z,diverged,"
            "survivor_mean,decay_time\n"
            "constant,0,error,16,1,0.025,0.1,0.8,0.99,1.2,1,0.11,0,0,,inf\n"
            "constant,50,error,16,0.5,0.05,0.2,0.25,0.4,0.9,0.6,0.2,-2,0,,inf\n"
            "adaptive,0,error,16,1,0.025,0.1,0.8,0.99,1.2,1,0.11,0,0,,10\n"
            "adaptive,50,error,16,0.5,0.05,0.2,0.25,0.4,0.9,0.6,0.2,-2,0,,10\n");
  EXPECT_EQ(to_csv(make_comparisons_table(make_sample_results())),
            "variant,baseline,step,metric,trials,missing,baseline_mean,variant_mean,difference,"
            "sem,ci_low,ci_high,theory,diverged,final,decay_time\n"
            "adaptive,constant,50,error,16,0,0.5,0.375,0.125,0.01,0.1,0.15,0.12,0,true,10\n"
            "adaptive,constant,,half_life,14,2,20,23,3,0.5,2,4,,0,false,10\n");
}

TEST(Json, IsStrictAndFlattensTheConstants) {
  Results results = make_sample_results();
  results.title = "not UTF-8: \xff";
  results.variants[0].measures = {{"half_life", {16, 2, 0, 20, 1, 4}}};
  const auto summary = nlohmann::json::parse(format_summary_json(results, {}));
  EXPECT_EQ(summary.at("format_version"), 4);
  EXPECT_EQ(summary.at("seconds"), 0.25);
  const auto& variant = summary.at("variants").at(0);
  EXPECT_EQ(variant.at("name"), "constant");
  EXPECT_EQ(variant.at("verdict"), "agrees");
  EXPECT_EQ(variant.at("judged_steps").dump(), "[0,50]");
  EXPECT_EQ(variant.at("tau"), 227.5);
  EXPECT_EQ(variant.at("unstable"), false);
  EXPECT_TRUE(variant.at("residual_error").is_null());
  EXPECT_EQ(variant.at("settings").at("decay_time"), "inf");
  // Student's t with 15 degrees of freedom has its 97.5% point at 2.131.
  EXPECT_NEAR(variant.at("measures").at("half_life").at("ci_high").get<double>(), 22.131, 1e-3);
}

TEST(Text, ShortensByCharactersAndKeepsBothEnds) {
  EXPECT_EQ(sanitize_line("αβγδεζη", 5), "αβ…ζη");
  EXPECT_EQ(sanitize_line("αβγδε", 5), "αβγδε");
  EXPECT_EQ(sanitize_line("a\x1b[0m\n\xff"), "a [0m ");
}

TEST(SummaryTable, AlignsColumnsAndExplainsVerdictsOtherThanAgreement) {
  Results results = make_sample_results();
  VariantResults& diverging = results.variants[1];
  diverging.name = "T = τ";
  diverging.diverged_count = 3;
  diverging.constants = {{"unstable", true}};
  diverging.curve.back().summary.mean = kInfinity;
  diverging.verdict = {VerdictOutcome::kInconclusive, "Trials diverged.", {}, {}};
  EXPECT_EQ(format_summary_table(results),
            "variant   step  mean error ± sem  theory  max |z|  diverged  stability  verdict\n"
            "constant    50        0.5 ± 0.05     0.6     2.00         -  -          agrees\n"
            "T = τ       50               inf     0.6        -         3  unstable   inconclusive\n"
            "\n"
            "T = τ: Trials diverged.\n"
            "3 of 16 trials diverged in “T = τ”.\n");
  EXPECT_THAT(format_summary_table(make_sample_results()), Not(HasSubstr("diverged")));
}

TEST(SummaryTable, LimitsLengthButIncludesTheDisagreeingVariant) {
  Results results = make_sample_results();
  results.variants.assign(3000, make_sample_variant("correct", 1));
  results.variants[2222].name = "faulty";
  results.variants[2222].verdict.outcome = VerdictOutcome::kDisagrees;
  for (const std::string& text : {format_summary_table(results), render_report_html(results, {})}) {
    EXPECT_THAT(text, HasSubstr("faulty"));
    EXPECT_THAT(text, HasSubstr("agrees: 2,999, disagrees: 1"));
    EXPECT_LT(text.size(), 30000);
  }
}

TEST(SummaryTable, SortsASweepBestFirstWithDistinctNames) {
  Results results = make_sample_results();
  const std::string name = "decay_time=10, adapt_rate=false, schedule=exponential, inputs=";
  results.variants.clear();
  for (int i = 0; i <= 190; ++i) {
    results.variants.push_back(make_sample_variant(name + std::to_string(i), 1));
    CurvePoint& last = results.variants.back().curve.back();
    last.theory = last.summary.mean = 1 + i * 7 % 191;  // a permutation, since 191 is prime
  }
  const std::string table = format_summary_table(results);
  std::size_t offset = 0;
  for (int rank = 0; rank < 20; ++rank) {
    offset =
        table.find(name + std::to_string(rank * 82 % 191) + ' ', offset);  // 82 × 7 ≡ 1 (mod 191)
    ASSERT_NE(offset, std::string::npos) << rank;
  }
}

TEST(Html, ShowsTheLastComparisonsAndTheSettings) {
  Results results = make_sample_results();
  std::vector<Comparison>& comparisons = results.variants[1].comparisons;
  comparisons.insert(comparisons.begin(), {"error", 0, 1, 1, {}, {7, 8}});
  const std::string html = render_report_html(results, {});
  EXPECT_THAT(html, HasSubstr(">0.1 to 0.15<"));
  EXPECT_THAT(html, Not(HasSubstr(">7 to 8<")));
  EXPECT_THAT(html, HasSubstr("<dt>rule</dt><dd>node</dd>"));
  EXPECT_THAT(html, HasSubstr(">decay_time</th>"));
}

TEST(Html, ListsManyDifferingSettingsAsRows) {
  Results results = make_sample_results();
  for (char key = 'a'; key < 'm'; ++key)
    results.variants[1].settings.emplace_back(std::string(1, key), 0.5);
  EXPECT_THAT(
      render_report_html(results, {}),
      HasSubstr(R"(<tr><td>c</td><td class="number">-</td><td class="number">0.5</td></tr>)"));
}

TEST(Html, EscapesUserText) {
  const std::string markup = "<u>\"a\" & b";
  Results results = make_sample_results();
  results.title = results.description = results.compare_to = results.device = markup;
  results.data_hashes = {{markup, markup}};
  VariantResults& variant = results.variants[1];
  variant.name = variant.verdict.reason = markup;
  variant.settings = {{markup, markup}};
  const std::string html =
      render_report_html(results, std::vector<RenderedFigure>{{markup, "", markup}});
  EXPECT_THAT(html, Not(HasSubstr("<u>")));
  EXPECT_THAT(html, HasSubstr("<h1>&lt;u&gt;&quot;a&quot; &amp; b</h1>"));
}

}  // namespace
}  // namespace learnsim
