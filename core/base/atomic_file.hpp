#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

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
  std::size_t unsent_ = 0;
};

/// Deletes the files that are not yet whole. A handler of a fatal signal may call it.
void remove_drafts();

void write_file(const std::string& path, std::string_view contents);

/// Throws InputError, before any work is lost, if an output cannot be written, or is the same file
/// as another or as one of those `taken`, where "-" is standard input. Empty names are let be.
void require_writable(const std::vector<std::string>& outputs, std::vector<std::string> taken);

}  // namespace talweg
