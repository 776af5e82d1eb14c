#include "host/io/output_directory.h"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <thread>

#include "host/base/errors.h"
#include "tests/report/sample.h"
#include "tests/support/scratch.h"

namespace learnsim {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

using Output = ScratchDirectoryFixture;

void write_test_file(const fs::path& file, std::string_view text) {
  fs::create_directories(fs::absolute(file).parent_path());
  std::ofstream(file) << text;
}

std::map<std::string, std::string> read_directory_files(const fs::path& directory) {
  std::map<std::string, std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory)) {
    std::ostringstream text;
    text << std::ifstream(entry.path()).rdbuf();
    files[entry.path().filename()] = text.str();
  }
  return files;
}

void write_sample_output(const fs::path& directory, bool force,
                         const Results& results = make_sample_results()) {
  OutputDirectory(directory, "", force).write_results(results);
}

std::string get_open_error(const fs::path& directory, bool force) {
  try {
    const OutputDirectory output(directory, "", force);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

// Makes writes fail beyond a size, as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    getrlimit(RLIMIT_FSIZE, &previous_limit_);
    const rlimit limit{bytes, previous_limit_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &previous_limit_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit previous_limit_{};
  void (*handler_)(int) = std::signal(SIGXFSZ, SIG_IGN);
};

TEST_F(Output, WritesEveryFileAndNothingElse) {
  write_sample_output("a/b/", false);
  auto files = read_directory_files("a/b");
  EXPECT_THAT(
      files, ElementsAre(testing::Key("comparisons.csv"), testing::Key("curves.csv"),
                         testing::Key("learning_curves.svg"), testing::Key("paired_difference.svg"),
                         testing::Key("report.html"), testing::Key("summary.json")));
  EXPECT_THAT(files["report.html"], HasSubstr(files["learning_curves.svg"]));
}

TEST_F(Output, ConcurrentRunsGetDistinctDirectories) {
  std::vector<fs::path> paths(8);
  {
    std::vector<std::jthread> runs;
    runs.reserve(paths.size());
    for (fs::path& path : paths) {
      runs.emplace_back([&path] {
        OutputDirectory output(std::nullopt, "../my run", false);
        output.write_results(make_sample_results());
        path = output.get_path();
      });
    }
  }
  const std::set<fs::path> distinct(paths.begin(), paths.end());
  EXPECT_EQ(distinct.size(), 8);
  EXPECT_TRUE(distinct.contains("results/my-run"));
  EXPECT_TRUE(distinct.contains("results/my-run-8"));
}

TEST_F(Output, RemovesOnlyTheEmptyDirectoriesThatItCreated) {
  fs::create_directory("mine");
  EXPECT_EQ(get_open_error("mine/a/b", false), "accepted");
  EXPECT_EQ(get_open_error("mine", false), "accepted");
  EXPECT_TRUE(fs::is_empty("mine"));
}

TEST_F(Output, RejectsABadDestinationAndChangesNothing) {
  write_sample_output("earlier", false);
  const auto earlier = read_directory_files("earlier");
  write_test_file("other/notes.txt", "mine");
  fs::create_directories("blocked/curves.csv");
  EXPECT_THAT(get_open_error("earlier", false),
              HasSubstr("earlier holds earlier results; add --force"));
  EXPECT_THAT(get_open_error("other", false), HasSubstr("other is not empty"));
  EXPECT_THAT(get_open_error("other/notes.txt", true),
              HasSubstr("a path component is not a directory"));
  EXPECT_THAT(get_open_error("other/notes.txt/below", true),
              HasSubstr("a path component is not a directory"));
  EXPECT_THAT(get_open_error("blocked", true), HasSubstr("curves.csv is a directory"));
  EXPECT_THAT(get_open_error("", true), HasSubstr("--out is empty"));
  EXPECT_EQ(read_directory_files("earlier"), earlier);
  EXPECT_THAT(read_directory_files("other"), ElementsAre(testing::Pair("notes.txt", "mine")));
}

TEST_F(Output, DetectsAnUnwritableDirectoryByWriting) {
  std::string message;
  {
    const FileSizeLimit limit(0);
    message = get_open_error("out", false);
  }
  EXPECT_THAT(message, HasSubstr("cannot write results to out"));
  EXPECT_FALSE(fs::exists("out"));
}

TEST_F(Output, RejectsASecondRunWhileLocked) {
  {
    OutputDirectory first("out", "", false);
    EXPECT_THAT(get_open_error("out", true), HasSubstr("another run is writing to out"));
    first.write_results(make_sample_results());
  }
  EXPECT_EQ(get_open_error("out", true), "accepted");
}

TEST_F(Output, ForceRemovesStaleFiguresAndKeepsTheUsersFiles) {
  write_sample_output("out", false);
  write_test_file("out/mine.svg", "mine");
  Results single_variant = make_sample_results();
  single_variant.variants.pop_back();
  write_sample_output("out", true, single_variant);
  auto files = read_directory_files("out");
  EXPECT_FALSE(files.contains("paired_difference.svg"));
  EXPECT_EQ(files["mine.svg"], "mine");
  EXPECT_THAT(files["curves.csv"], testing::Not(HasSubstr("adaptive")));
}

TEST_F(Output, ForceDeletesOnlyBareFileNamesListedByLearnsim) {
  write_test_file("outside.txt", "mine");
  write_test_file("out/mine.txt", "mine");
  write_test_file("out/sub/mine.txt", "mine");
  for (const char* summary :
       {R"({"program": "learnsim", "files": ["../outside.txt", "sub/mine.txt", "sub", "", ".."]})",
        R"({"program": "another", "files": ["mine.txt"]})", R"({"files": ["mine.txt"]})",
        R"({"program": "learnsim", "files": ["mine.txt")", ""}) {
    write_test_file("out/summary.json", summary);
    write_sample_output("out", true);
    for (const char* file : {"outside.txt", "out/mine.txt", "out/sub/mine.txt"}) {
      EXPECT_TRUE(fs::exists(file)) << file << " after " << summary;
    }
  }
}

TEST_F(Output, FailedWritePreservesExistingFiles) {
  write_sample_output("out", false);
  const auto earlier = read_directory_files("out");
  Results renamed = make_sample_results();
  renamed.variants[0].name = "renamed";
  {
    const FileSizeLimit limit(2000);  // enough for the CSV files, but not for a figure
    EXPECT_THROW(write_sample_output("out", true, renamed), MachineError);
  }
  EXPECT_EQ(read_directory_files("out"), earlier);
}

TEST_F(Output, IgnoresTemporaryFilesOfAKilledRun) {
  write_test_file("out/.learnsim-draft-curves.csv", "half a line");
  write_sample_output("out", false);
  EXPECT_EQ(read_directory_files("out").size(), 6);
}

}  // namespace
}  // namespace learnsim
