// Built-in datasets: their search paths and their download.
#include "host/datasets/builtin_datasets.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "tests/datasets/fixture.h"
#include "tests/datasets/server.h"

namespace learnsim {
namespace {

namespace fs = std::filesystem;

// The tests use a generated dataset, with its own manifest entry, in place of MNIST.
class BuiltinDataset : public DatasetTest {
 protected:
  void SetUp() override {
    DatasetTest::SetUp();
    write_dataset(scratch_ / "original", data_);
    const Dataset original = load_dataset((scratch_ / "original").string(), {});
    for (size_t part = 0; part < kDatasetPartCount; ++part) {
      entry_.files[part] = {files_[part].name, files_[part].bytes.size(),
                            original.hashes[part].second};
    }
    set_environment("LEARNSIM_MIRROR", server_.get_url() + "/good");
  }

  // The first component of `path` selects the mirror's behavior.
  std::string make_response(const std::string& path) const {
    const std::string mirror = fs::path(path).parent_path().filename();
    const auto file = std::ranges::find(files_, fs::path(path).stem().string(), &NamedBytes::name);
    if (file == files_.end() || !path.ends_with(".gz"))
      return make_http_response("", "404 Not Found");
    std::string bytes = file->bytes;
    std::string valid_response = make_http_response(compress_gzip(bytes));
    if (mirror == "good" || (mirror == "train_only" && file->name.starts_with("train")))
      return valid_response;
    if (mirror == "uncompressed") return make_http_response(bytes);
    if (mirror == "truncated") return valid_response.substr(0, valid_response.size() - 20);
    if (mirror == "html") return make_http_response("\n<!DOCTYPE html><title>Sign in</title>");
    if (mirror == "oversized")
      return "HTTP/1.1 200 OK\r\n\r\n" + std::string(size_t{2} << 20, '\0');
    if (mirror == "corrupted") {
      bytes.back() ^= 1;
      return make_http_response(compress_gzip(bytes));
    }
    if (mirror == "moved")
      return make_http_response("", "302 Found\r\nLocation: /good/" + file->name + ".gz");
    if (mirror == "redirect_loop") return make_http_response("", "302 Found\r\nLocation: " + path);
    if (mirror == "file_redirect") {
      const fs::path copy = scratch_ / "original" / file->name;
      return make_http_response("", "302 Found\r\nLocation: file://" + copy.string());
    }
    return make_http_response("<html>No</html>", "403 Forbidden");
  }

  void start_server() {
    server_.serve([this](const std::string& path) { return make_response(path); });
  }

  void use_mirror(const std::string& name) {
    set_environment("LEARNSIM_MIRROR", server_.get_url() + "/" + name);
  }

  Dataset load_test_dataset(const DownloadProgress& progress = {}) const {
    return load_builtin_dataset(entry_, progress);
  }

  size_t count_cached_files() const {
    return std::distance(fs::directory_iterator(cache_), fs::directory_iterator());
  }

  const fs::path cache_ = scratch_ / "cache/learnsim/toy-set";
  LoopbackServer server_;
  ManifestEntry entry_{"toy-set", "nobody", {server_.get_url() + "/replaced/"}, {}};
};

TEST_F(BuiltinDataset, DownloadsOnceAndReportsProgress) {
  start_server();
  std::map<std::string, std::pair<uint64_t, uint64_t>> last_progress;
  const Dataset actual =
      load_test_dataset([&](std::string_view file, uint64_t received_bytes, uint64_t total_bytes) {
        last_progress[std::string(file)] = {received_bytes, total_bytes};
      });
  expect_same_data(actual, data_);
  EXPECT_EQ(actual.name, "toy-set");
  EXPECT_EQ(actual.path, cache_);
  for (const auto& [name, bytes] : files_) {
    const uint64_t size = compress_gzip(bytes).size();
    EXPECT_EQ(last_progress[name + ".gz"], std::pair(size, size));
  }
  expect_same_data(load_test_dataset(), data_);
  EXPECT_EQ(server_.get_requests().size(), 4);
  EXPECT_EQ(count_cached_files(), 4);
}

TEST_F(BuiltinDataset, FollowsRedirectsAndAcceptsUncompressedFiles) {
  start_server();
  for (const char* mirror : {"moved/", "uncompressed"}) {
    use_mirror(mirror);
    expect_same_data(load_test_dataset(), data_);
    EXPECT_EQ(fs::remove_all(cache_), 5);
  }
}

TEST_F(BuiltinDataset, TriesEachFailingMirrorOnceAndThenTheNext) {
  start_server();
  const LoopbackServer refusing_server;
  std::string mirrors = refusing_server.get_url();
  for (const char* name : {"forbidden", "truncated", "html", "corrupted", "good"}) {
    mirrors += ", " + server_.get_url() + "/" + name;
  }
  set_environment("LEARNSIM_MIRROR", mirrors);
  expect_same_data(load_test_dataset(), data_);
  EXPECT_EQ(server_.get_requests().size(), 4 + 4);
  EXPECT_EQ(count_cached_files(), 4);
}

TEST_F(BuiltinDataset, ReportsFailingMirrorAndLeavesNoFiles) {
  start_server();
  const std::map<std::string, std::string> causes = {
      {"forbidden", "403"},         {"truncated", "20 bytes"},      {"html", "web page"},
      {"corrupted", "SHA-256"},     {"redirect_loop", "redirects"}, {"oversized", "larger than"},
      {"file_redirect", "\"file\""}};
  for (const auto& [mirror, cause] : causes) {
    use_mirror(mirror);
    expect_error<MachineError>([&] { load_test_dataset(); },
                               {mirror + "/train-images-idx3-ubyte.gz", cause});
    EXPECT_EQ(count_cached_files(), 0) << mirror;
  }
}

TEST_F(BuiltinDataset, OfflineErrorListsMissingFilesAndDirectory) {
  std::vector<std::string> expected_substrings = {cache_, "LEARNSIM_DATA", entry_.mirrors[0]};
  for (const NamedBytes& file : files_) expected_substrings.push_back("\n  " + file.name + ".gz");
  expect_error<MachineError>([&] { load_test_dataset(); }, expected_substrings);
  write_dataset(cache_, data_);
  expect_same_data(load_test_dataset(), data_);
}

TEST_F(BuiltinDataset, RetryDownloadsOnlyMissingFiles) {
  start_server();
  use_mirror("train_only");
  const std::string message =
      expect_error<MachineError>([&] { load_test_dataset(); }, {"t10k-labels"});
  EXPECT_EQ(message.find("train-"), std::string::npos);
  use_mirror("good");
  expect_same_data(load_test_dataset(), data_);
  EXPECT_EQ(server_.get_requests().size(), 3 + 2);
}

TEST_F(BuiltinDataset, ProgressCallbackCancelsStalledDownload) {
  server_.listen();
  EXPECT_THROW(load_test_dataset([](std::string_view, uint64_t, uint64_t) { throw Interrupted(); }),
               Interrupted);
  EXPECT_EQ(count_cached_files(), 0);
}

TEST_F(BuiltinDataset, AnUnwritableCacheIsAMachineError) {
  write_bytes(scratch_ / "cache", "a file, where a directory should be");
  expect_error<MachineError>([&] { load_test_dataset(); },
                             {"cannot write", cache_, "XDG_CACHE_HOME"});
  set_environment("XDG_CACHE_HOME", std::nullopt);
  set_environment("HOME", std::nullopt);
  expect_error<MachineError>([&] { load_test_dataset(); }, {"Set HOME"});
}

TEST_F(BuiltinDataset, ConcurrentDownloadsLeaveValidCache) {
  server_.listen();
  std::array<pid_t, 2> children{};
  for (pid_t& child : children) {
    std::array<int, 2> start_pipe{};
    ASSERT_EQ(pipe(start_pipe.data()), 0);
    child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      bool has_signaled = false;
      try {
        const Dataset actual = load_test_dataset([&](std::string_view, uint64_t, uint64_t) {
          if (!std::exchange(has_signaled, true)) close(start_pipe[1]);
        });
        _exit(actual.train.pixels == data_.train.pixels ? 0 : 1);
      } catch (...) {
        _exit(2);
      }
    }
    // The pipe closes when the child begins to download. The server starts responding only
    // after both children have begun.
    close(start_pipe[1]);
    char byte = 0;
    EXPECT_EQ(read(start_pipe[0], &byte, 1), 0);
    close(start_pipe[0]);
  }
  start_server();
  for (const pid_t child : children) {
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
  }
  EXPECT_EQ(count_cached_files(), 4);
  expect_same_data(load_test_dataset(), data_);
  EXPECT_EQ(server_.get_requests().size(), 2 * 4);
}

TEST_F(BuiltinDataset, SearchesDataDirectoryBeforeCache) {
  set_environment("XDG_CACHE_HOME", std::nullopt);
  const fs::path home_cache = scratch_ / "home/.cache/learnsim/toy-set";
  write_dataset(home_cache, data_);
  EXPECT_EQ(load_test_dataset().path, home_cache);
  set_environment("XDG_CACHE_HOME", scratch_ / "cache");
  write_dataset(cache_, data_);
  EXPECT_EQ(load_test_dataset().path, cache_);
  write_dataset(scratch_ / "data/ToySet/raw", data_);
  EXPECT_EQ(load_test_dataset().path, scratch_ / "data/ToySet/raw");
  write_dataset(scratch_ / "data/toy-set", data_);
  EXPECT_EQ(load_test_dataset().path, scratch_ / "data/toy-set");
}

TEST_F(BuiltinDataset, RejectsChecksumMismatch) {
  const fs::path directory = scratch_ / "data/mnist";
  write_dataset(directory, data_);
  const std::string file = directory / files_[0].name;
  for (const char* name : {"mnist", "MNIST"}) {
    expect_error<InputError>([&] { load_dataset(name, {}); },
                             {file, "SHA-256", "dataset = \"" + directory.string() + "\""});
  }
  expect_same_data(load_dataset(directory.string(), {}), data_);
  write_bytes(file, files_[0].bytes.substr(0, 99));
  expect_error<InputError>([&] { load_dataset("mnist", {}); }, {file, "truncated", "delete it"});
}

TEST_F(BuiltinDataset, ListsInstalledDirectories) {
  write_dataset(scratch_ / "data/FashionMNIST/raw", data_);
  const std::vector<BuiltinDatasetInfo> datasets = list_builtin_datasets();
  ASSERT_EQ(datasets.size(), 2);
  EXPECT_EQ(datasets[0].name, "mnist");
  EXPECT_EQ(datasets[1].name, "fashion-mnist");
  EXPECT_THAT(datasets[1].credit, testing::HasSubstr("Zalando"));
  EXPECT_EQ(datasets[1].path, scratch_ / "data/FashionMNIST/raw");
}

class InstalledDataset : public DatasetTest, public testing::WithParamInterface<size_t> {};

TEST_P(InstalledDataset, MatchesTheManifestAndItsPublishedShape) {
  restore_environment("LEARNSIM_DATA");
  const ManifestEntry& entry = get_dataset_manifest().at(GetParam());
  if (!list_builtin_datasets().at(GetParam()).path)
    GTEST_SKIP() << entry.name << " is not installed";
  const Dataset data = load_dataset(entry.name, {});
  EXPECT_EQ(data.row_count, 28);
  EXPECT_EQ(data.column_count, 28);
  EXPECT_EQ(data.train.example_count, 60'000);
  EXPECT_EQ(data.test.example_count, 10'000);
  EXPECT_EQ(data.classes, (std::vector<int32_t>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
  EXPECT_EQ(entry.files[kTrainImages].byte_count, 16 + data.train.pixels.size());
  EXPECT_EQ(entry.files[kTrainLabels].byte_count, 8 + data.train.labels.size());
  EXPECT_EQ(entry.files[kTestImages].byte_count, 16 + data.test.pixels.size());
  EXPECT_EQ(entry.files[kTestLabels].byte_count, 8 + data.test.labels.size());
}

INSTANTIATE_TEST_SUITE_P(RealData, InstalledDataset,
                         testing::Range<size_t>(0, get_dataset_manifest().size()));

}  // namespace
}  // namespace learnsim
