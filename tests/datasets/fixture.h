// The shared fixture of the dataset tests: an isolated environment and a small set of files.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <zlib.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "host/base/errors.h"
#include "host/datasets/dataset.h"
#include "host/datasets/idx.h"
#include "tests/support/idx.h"

namespace learnsim {

inline std::string compress_gzip(std::string bytes) {
  constexpr int kGzipWindowBits = 15 + 16;
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindowBits, 8, Z_DEFAULT_STRATEGY);
  std::string compressed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(compressed.data());
  stream.avail_out = compressed.size();
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  compressed.resize(stream.total_out);
  deflateEnd(&stream);
  return compressed;
}

inline void expect_same_data(const Dataset& actual, const Dataset& expected) {
  EXPECT_EQ(actual.row_count, expected.row_count);
  EXPECT_EQ(actual.column_count, expected.column_count);
  EXPECT_EQ(actual.classes, expected.classes);
  for (const auto split : {&Dataset::train, &Dataset::test}) {
    EXPECT_EQ((actual.*split).example_count, (expected.*split).example_count);
    EXPECT_EQ((actual.*split).pixels, (expected.*split).pixels);
    EXPECT_EQ((actual.*split).labels, (expected.*split).labels);
  }
}

// Expects an `Error` whose message holds each of `expected_substrings`, and returns the message.
template <class Error, class Action>
std::string expect_error(const Action& action,
                         const std::vector<std::string>& expected_substrings) {
  try {
    action();
  } catch (const Error& error) {
    for (const std::string& expected_substring : expected_substrings)
      EXPECT_THAT(error.what(), testing::HasSubstr(expected_substring));
    return error.what();
  }
  ADD_FAILURE() << "no error; expected " << testing::PrintToString(expected_substrings);
  return "";
}

// Redirects the environment, so that even a failing test cannot access the user's files or a real
// mirror.
class DatasetTest : public testing::Test {
 protected:
  void SetUp() override {
    set_environment("HOME", scratch_ / "home");
    set_environment("XDG_CACHE_HOME", scratch_ / "cache");
    set_environment("LEARNSIM_DATA", scratch_ / "data");
    set_environment("LEARNSIM_MIRROR", "file://" + (scratch_ / "no-mirror").string());
    for (const char* name :
         {"http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"}) {
      set_environment(name, std::nullopt);
    }
  }

  void TearDown() override {
    for (const auto& [name, value] : saved_environment_) assign_environment(name, value);
  }

  void set_environment(const std::string& name, const std::optional<std::string>& value) {
    const char* old_value = std::getenv(name.c_str());
    saved_environment_.try_emplace(
        name, old_value == nullptr ? std::nullopt : std::optional<std::string>(old_value));
    assign_environment(name, value);
  }

  void restore_environment(const std::string& name) {
    assign_environment(name, saved_environment_.at(name));
  }

  const ScratchDirectory scratch_;
  const Dataset data_ = make_learnable_dataset();
  const std::vector<NamedBytes> files_ = encode_idx_files(data_);

 private:
  static void assign_environment(const std::string& name, const std::optional<std::string>& value) {
    value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  std::map<std::string, std::optional<std::string>> saved_environment_;
};

}  // namespace learnsim
