#include "tests/support/files.hpp"

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace talweg::test {

std::filesystem::path build_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}

std::string example_curve() { return build_folder() / "share/curve.csv"; }

std::filesystem::path reference_folder() {
  const char* folder = std::getenv("TALWEG_REFERENCE_DIR");
  return folder == nullptr ? "" : folder;
}

std::string read_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

Scratch::Scratch() {
  std::string pattern = std::filesystem::temp_directory_path() / "talweg-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make a scratch folder");
  folder_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string Scratch::write(std::string_view name, std::string_view contents) const {
  std::ofstream(path(name), std::ios::binary) << contents;
  return path(name);
}

}  // namespace talweg::test
