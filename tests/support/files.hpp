#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace talweg::test {

/// The folder that holds bin/ and lib/, wherever it has been moved.
std::filesystem::path build_folder();

std::string example_curve();

/// Empty if TALWEG_REFERENCE_DIR is not set.
std::filesystem::path reference_folder();

#define TALWEG_NEEDS_REFERENCE() \
  if (talweg::test::reference_folder().empty()) GTEST_SKIP() << "TALWEG_REFERENCE_DIR is not set"

std::string read_file(const std::filesystem::path& path);

/// A folder that is removed with all it holds.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string path(std::string_view name) const { return folder_ / name; }
  /// Returns the file's path.
  std::string write(std::string_view name, std::string_view contents) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace talweg::test
