// A fixture that runs each test in an empty temporary working directory.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

namespace learnsim {

class ScratchDirectoryFixture : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(scratch_directory_.data()), nullptr);
    std::filesystem::current_path(scratch_directory_);
  }
  void TearDown() override {
    std::filesystem::current_path(original_directory_);
    std::filesystem::remove_all(scratch_directory_);
  }

 private:
  std::filesystem::path original_directory_ = std::filesystem::current_path();
  std::string scratch_directory_ = testing::TempDir() + "learnsim-test-XXXXXX";
};

}  // namespace learnsim
