#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace talweg {

/// A file that takes the place of any older one only once it is whole. Throws InputError.
class AtomicFile {
 public:
  explicit AtomicFile(const std::string& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::string name_;
  std::filesystem::path path_;
  std::filesystem::path draft_;  ///< Empty for a device or a pipe, which is written directly.
  int descriptor_ = -1;
};

void write_file(const std::string& path, std::string_view contents);

}  // namespace talweg
