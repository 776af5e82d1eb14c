// A fixture with an empty cache and temporary directory, which restores the environment afterwards.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <vector>

#include "tests/support/scratch.h"

namespace learnsim::compiler {

class ToolchainFixture : public ScratchDirectoryFixture {
 protected:
  void SetUp() override {
    ScratchDirectoryFixture::SetUp();
    std::filesystem::create_directory("tmp");
    set_variable("XDG_CACHE_HOME", std::filesystem::absolute("cache"));
    set_variable("TMPDIR", std::filesystem::absolute("tmp"));
  }

  void TearDown() override {
    for (const auto& [name, value] : original_variables_) assign_variable(name, value);
    ScratchDirectoryFixture::TearDown();
  }

  // An empty `value` unsets the variable.
  void set_variable(const std::string& name, const std::string& value) {
    const char* original = std::getenv(name.c_str());
    original_variables_.try_emplace(name, original != nullptr ? original : "");
    assign_variable(name, value);
  }

  static std::vector<std::filesystem::path> list_files(const std::filesystem::path& directory) {
    return {std::filesystem::directory_iterator(directory), {}};
  }

  static std::string read_file(const std::filesystem::path& path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  static constexpr const char* kCacheDirectory = "cache/learnsim/compiled";

 private:
  static void assign_variable(const std::string& name, const std::string& value) {
    value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
  }

  std::map<std::string, std::string> original_variables_;
};

}  // namespace learnsim::compiler
