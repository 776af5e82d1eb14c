// IDX datasets in directories: supported layouts and error messages.
#include "host/datasets/idx_discovery.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <sstream>

#include "tests/datasets/fixture.h"

namespace learnsim {
namespace {

namespace fs = std::filesystem;

class IdxDirectory : public DatasetTest {
 protected:
  void expect_loads(const fs::path& path) const {
    expect_same_data(load_dataset(path.string(), {}), data_);
  }

  static std::string expect_load_error(const fs::path& path,
                                       const std::vector<std::string>& expected_substrings) {
    return expect_error<InputError>([&] { load_dataset(path.string(), {}); }, expected_substrings);
  }

  // Replaces one file of a valid dataset, and expects an error that contains its path and `cause`.
  void expect_bad_file(DatasetPart part, const std::string& bytes, const std::string& cause) const {
    write_dataset(directory_, data_);
    write_bytes(directory_ / files_[part].name, bytes);
    expect_load_error(directory_, {(directory_ / files_[part].name).string(), cause});
  }

  const fs::path directory_ = scratch_ / "set";
  const Dataset other_dataset_ = make_learnable_dataset({.seed = 2});
};

// The bytes were written by hand from the IDX format's specification, and the hashes come from
// sha256sum.
TEST_F(IdxDirectory, ReadsFilesWrittenByHand) {
  using namespace std::string_view_literals;
  const auto images = "\0\0\x08\x03\0\0\0\x02\0\0\0\x01\0\0\0\x03\x01\x02\x03\x00\x80\xFF"sv;
  const auto labels = "\0\0\x08\x01\0\0\0\x02\xC8\x07"sv;
  for (size_t part = 0; part < kDatasetPartCount; ++part) {
    write_bytes(
        directory_ / (files_[part].name + ".gz"),
        compress_gzip(std::string(get_idx_kind(part) == IdxKind::kImages ? images : labels)));
  }
  const Dataset actual = load_dataset(directory_.string(), {});
  const DatasetSplit expected{2, {1, 2, 3, 0, 128, 255}, {200, 7}};
  expect_same_data(actual, {"", "", 1, 3, expected, expected, {7, 200}, {}});
  EXPECT_EQ(actual.name, directory_.string());
  EXPECT_EQ(actual.path, directory_);
  ASSERT_EQ(actual.hashes.size(), 4);
  EXPECT_EQ(actual.hashes[0].first, "train-images-idx3-ubyte");
  EXPECT_EQ(actual.hashes[0].second,
            "2e3a47918705d67a41aef93230506634cef0866161ec2f6659319dd4c243dd8d");
  EXPECT_EQ(actual.hashes[3].first, "t10k-labels-idx1-ubyte");
  EXPECT_EQ(actual.hashes[3].second,
            "442fa479805f0ef60c9e1996f77a534f6a34040fdd006a3c47d9431b82e4f226");
}

TEST_F(IdxDirectory, RoundTripsRandomShapesLabelsAndCompression) {
  std::mt19937 random(1);
  for (uint32_t round = 0; round < 60; ++round) {
    LearnableDatasetSpec spec{.rows = 1 + static_cast<int>(random() % 40),
                              .columns = 1 + static_cast<int>(random() % 40),
                              .labels = std::vector<int32_t>(1 + random() % 8),
                              .train_per_class = 1 + random() % 9,
                              .test_per_class = 1 + random() % 3,
                              .seed = round};
    const int32_t first_label = std::array{0, 1, 248, 255, 32'765, INT32_MAX - 8}[round % 6];
    std::iota(spec.labels.begin(), spec.labels.end(), first_label);
    std::ranges::shuffle(spec.labels, random);
    const Dataset data = make_learnable_dataset(spec);
    const fs::path directory = scratch_ / std::to_string(round);
    // The extension and the compression vary independently, so some ".gz" files are uncompressed.
    for (const auto& [name, bytes] : encode_idx_files(data)) {
      const std::string extension = random() % 2 == 0 ? ".gz" : "";
      write_bytes(directory / (name + extension), random() % 2 == 0 ? compress_gzip(bytes) : bytes);
    }
    expect_same_data(load_dataset(directory.string(), {}), data);
  }
}

TEST_F(IdxDirectory, ReadsMaxSizeImagesFromHighlyCompressedFile) {
  const Dataset data = make_learnable_dataset(
      {.rows = 255, .columns = 257, .train_per_class = 8, .test_per_class = 1, .sparsity = 0.999});
  for (const auto& [name, bytes] : encode_idx_files(data))
    write_bytes(directory_ / name, compress_gzip(bytes));
  expect_same_data(load_dataset(directory_.string(), {}), data);
}

TEST_F(IdxDirectory, AcceptsAlternativeFileNames) {
  write_bytes(directory_ / "train-images.idx3-ubyte", files_[0].bytes);
  write_bytes(directory_ / "TRAIN-LABELS.IDX1-UBYTE.GZ", compress_gzip(files_[1].bytes));
  write_bytes(directory_ / "test_images_idx3_ubyte", files_[2].bytes);
  write_bytes(directory_ / "t10k-labels-idx1-int", files_[3].bytes);
  write_bytes(directory_ / "._train-images-idx3-ubyte", "a metadata file from macOS");
  write_bytes(directory_ / "train-images-idx3-ubyte.gz.part", "half a download");
  expect_loads(directory_);
}

TEST_F(IdxDirectory, FindsTorchvisionLayout) {
  write_dataset(directory_ / "MNIST/raw", data_);
  for (const auto& [name, bytes] : files_) {
    write_bytes(directory_ / "MNIST/raw" / (name + ".gz"), compress_gzip(bytes));
  }
  fs::create_directory_symlink(directory_, directory_ / "MNIST/loop");
  fs::create_directory_symlink(directory_ / "MNIST", directory_ / "alias");
  expect_loads(directory_);
  expect_loads(directory_ / "MNIST/");
  EXPECT_TRUE(fs::equivalent(load_dataset(directory_.string(), {}).path, directory_ / "MNIST/raw"));
}

TEST_F(IdxDirectory, FindsFilesInSameNamedDirectories) {
  for (const auto& [name, bytes] : files_) write_bytes(directory_ / name / name, bytes);
  expect_loads(directory_);
}

TEST_F(IdxDirectory, ExpandsALeadingTilde) {
  write_dataset(scratch_ / "home/digits", data_);
  expect_loads("~/digits");
}

TEST_F(IdxDirectory, PrefixSelectsEmnistSplit) {
  const Dataset letters = make_learnable_dataset({.labels = {1, 2, 3, 4}});
  const std::array names = {"train-images-idx3", "train-labels-idx1", "test-images-idx3",
                            "test-labels-idx1"};
  for (size_t part = 0; part < kDatasetPartCount; ++part) {
    write_bytes(directory_ / ("emnist-letters-" + std::string(names[part]) + "-ubyte.gz"),
                compress_gzip(encode_idx_files(letters)[part].bytes));
  }
  expect_same_data(load_dataset(directory_.string(), {}), letters);

  write_dataset(directory_, data_, "emnist-digits-");
  const std::vector<std::string> choices = {directory_ / "emnist-digits",
                                            directory_ / "emnist-letters"};
  expect_load_error(directory_, {"several datasets", choices[0], choices[1]});
  expect_load_error(directory_ / "emnist", choices);
  expect_loads(directory_ / "emnist-digits");
  expect_loads(directory_ / "EMNIST-Digits-");
  expect_same_data(load_dataset(choices[1], {}), letters);
}

TEST_F(IdxDirectory, LoadsEverySuggestedPath) {
  write_dataset(directory_ / "a", data_);
  write_dataset(directory_ / "a", data_, "more_");
  write_dataset(directory_ / "b/raw", data_);
  std::istringstream message(expect_load_error(directory_, {"several datasets"}));
  std::string line;
  std::getline(message, line);
  int choice_count = 0;
  for (; std::getline(message >> std::ws, line); ++choice_count) expect_loads(line);
  EXPECT_EQ(choice_count, 3);
}

TEST_F(IdxDirectory, PrefersIncompleteTopLevelSetToSubdirectory) {
  write_dataset(directory_, data_);
  write_dataset(directory_ / "old", other_dataset_);
  expect_loads(directory_);
  fs::remove(directory_ / files_[kTestLabels].name);
  expect_load_error(directory_, {directory_.string() + " is missing t10k-labels-idx1-ubyte"});
}

TEST_F(IdxDirectory, LimitsSearchDepthAndEntryCount) {
  write_dataset(directory_ / "1/2/3/4", data_);
  expect_loads(directory_ / "1");
  expect_load_error(directory_, {"no IDX files", "train-images-idx3-ubyte"});
  write_bytes(directory_ / "photo", "");
  for (size_t i = 0; i < kMaxSearchEntries; ++i) {
    fs::create_hard_link(directory_ / "photo", directory_ / std::to_string(10 + i));
  }
  expect_load_error(directory_, {"more than 20000 entries"});
}

TEST_F(IdxDirectory, UnknownNameErrorListsBuiltinDatasets) {
  expect_load_error("mnsit", {"\"mnsit\"", "mnist, fashion-mnist"});
  expect_load_error("", {"mnist, fashion-mnist"});
  expect_load_error(scratch_ / "nowhere/at/all", {"there is no directory"});
}

TEST_F(IdxDirectory, IdentifiesNonIdxContent) {
  expect_bad_file(kTrainImages, "<!DOCTYPE html><title>403</title>", "web page");
  expect_bad_file(kTestLabels, compress_gzip("\xEF\xBB\xBF\r\n\r\n  <html></html>"), "web page");
  expect_bad_file(kTestImages, "", "is empty");
  expect_bad_file(kTrainLabels, compress_gzip(compress_gzip(files_[kTrainLabels].bytes)),
                  "compressed twice");
  expect_bad_file(kTrainLabels, "PK\x03\x04", "zip archive");
  expect_bad_file(kTrainLabels, "version 1\noid sha256:0\n", "Git LFS");
  expect_bad_file(kTrainLabels, "label,pixel0\n", "not an IDX file");
}

TEST_F(IdxDirectory, ReportsTruncationAtAnyByte) {
  const fs::path path = scratch_ / "labels";
  const std::string& uncompressed = files_[kTestLabels].bytes;
  for (const std::string& full_content : {uncompressed, compress_gzip(uncompressed)}) {
    for (size_t size = 1; size < full_content.size(); ++size) {
      write_bytes(path, full_content.substr(0, size));
      expect_error<InputError>([&] { read_idx(path, IdxKind::kLabels, "labels"); },
                               {"labels is truncated"});
    }
  }
  const std::string& images = files_[kTrainImages].bytes;
  expect_bad_file(kTrainImages, images.substr(0, images.size() - 1), "120 rows, but it holds 119");
  expect_bad_file(kTrainImages, images + "x", "more than the 120 rows");
}

TEST_F(IdxDirectory, BitFlipInCompressedDataIsRejectedOrHarmless) {
  const fs::path path = scratch_ / "images";
  const std::string valid_bytes = compress_gzip(files_[kTestImages].bytes);
  std::mt19937 random(1);
  int rejected_count = 0;
  for (size_t i = 0; i < valid_bytes.size(); ++i) {
    std::string bytes = valid_bytes;
    bytes[i] = static_cast<char>(bytes[i] ^ (1 << random() % 8));
    write_bytes(path, bytes);
    try {
      EXPECT_EQ(read_idx(path, IdxKind::kImages, "images").array.storage, data_.test.pixels) << i;
    } catch (const InputError&) {
      ++rejected_count;
    }
  }
  EXPECT_GT(rejected_count, valid_bytes.size() / 2);
}

TEST_F(IdxDirectory, RejectsMismatchedFiles) {
  expect_bad_file(kTrainImages, files_[kTrainLabels].bytes, "holds labels, not images");
  expect_bad_file(kTestLabels, files_[kTestImages].bytes, "holds images, not labels");
  expect_bad_file(kTrainLabels, files_[kTestLabels].bytes, "holds 30 labels");
  expect_bad_file(kTestImages, files_[kTrainImages].bytes, "holds 120 examples");
  expect_bad_file(kTestImages, encode_idx_images(data_.test, 5, 6), "5 x 6 features");
  expect_bad_file(kTestLabels, encode_idx_labels(std::vector<int32_t>(30, 7)), "names class 7");
}

TEST_F(IdxDirectory, RejectsInvalidHeaders) {
  const std::string pixels(100, '\1');
  expect_bad_file(kTrainImages, encode_idx_header(8, {4'000'000'000, 28, 28}) + pixels,
                  "claims shape (4000000000, 28, 28), beyond the limit");
  expect_bad_file(kTrainLabels, encode_idx_header(8, {UINT32_MAX}) + pixels, "beyond the limit");
  expect_bad_file(kTrainImages, compress_gzip(encode_idx_header(8, {2'000'000, 28, 28}) + pixels),
                  "claims 2000000 rows, but it holds 0");
  expect_bad_file(kTrainImages, encode_idx_header(8, {1, 256, 256}) + std::string(65'536, '\1'),
                  "1 to 65535");
  expect_bad_file(kTrainImages, encode_idx_header(8, {1, 0x8000'0001, 2}), "beyond the limit");
  expect_bad_file(kTrainImages, encode_idx_header(8, {1, 0, 28}), "(1, 0, 28)");
  expect_bad_file(kTrainImages, encode_idx_header(8, {0, 28, 28}), "is empty");
  expect_bad_file(kTrainLabels, encode_idx_header(8, {}), "0 dimensions");
  expect_bad_file(kTrainImages, encode_idx_header(0x0F, {1, 5, 5}) + pixels, "type 0x0f");
  expect_bad_file(kTrainLabels, encode_idx_labels({0, -1}), "[1] is -1");
}

TEST_F(IdxDirectory, ReadsTheClassFromColumn0OfQmnistLabels) {
  for (const auto& [split, images] : {std::pair{"train", data_.train}, {"test", data_.test}}) {
    std::string labels = encode_idx_header(0x0C, {images.example_count, 8});
    for (const int32_t label : images.labels) {
      labels += encode_big_endian(label, 4);
      for (uint32_t column = 1; column < 8; ++column) labels += encode_big_endian(100 * column, 4);
    }
    const std::string prefix = std::string("qmnist-") + split;
    write_bytes(directory_ / (prefix + "-labels-idx2-int.gz"), compress_gzip(labels));
    write_bytes(directory_ / (prefix + "-images-idx3-ubyte"),
                encode_idx_images(images, data_.row_count, data_.column_count));
  }
  expect_loads(directory_);
}

TEST_F(IdxDirectory, ListsUnrecognizedFileNames) {
  write_bytes(directory_ / "digits.bin", files_[0].bytes);
  write_bytes(directory_ / "notes.md", "");
  for (const fs::path& path : {directory_, directory_ / "digits.bin"}) {
    expect_load_error(path, {R"("digits.bin" and "notes.md")", "train-images-idx3-ubyte"});
  }
}

TEST_F(IdxDirectory, LimitsClassCount) {
  LearnableDatasetSpec spec{
      .labels = std::vector<int32_t>(1025), .train_per_class = 1, .test_per_class = 1};
  std::iota(spec.labels.begin(), spec.labels.end(), 0);
  write_dataset(directory_, make_learnable_dataset(spec));
  expect_load_error(directory_, {"train-labels-idx1-ubyte", "more than 1024"});
  spec.labels.pop_back();
  write_dataset(directory_, make_learnable_dataset(spec));
  EXPECT_EQ(load_dataset(directory_.string(), {}).classes, spec.labels);
}

TEST_F(IdxDirectory, MissingClassErrorListsAvailableClasses) {
  write_dataset(directory_, make_learnable_dataset({.labels = {9, 1, 2, 3, 5, 8}}));
  const Dataset data = load_dataset(directory_.string(), {});
  EXPECT_EQ(get_class_index(data, 1, "key"), 0);
  EXPECT_EQ(get_class_index(data, 9, "key"), 5);
  for (const int64_t label : {0L, 4L, 10L, (1L << 32) + 1}) {
    expect_error<InputError>([&] { get_class_index(data, label, "phase.2.classes"); },
                             {"phase.2.classes names class " + std::to_string(label),
                              directory_ / "train-labels-idx1-ubyte", "1 to 3, 5, 8 to 9"});
  }
}

}  // namespace
}  // namespace learnsim
