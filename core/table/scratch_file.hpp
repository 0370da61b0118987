#pragma once

#include <span>
#include <string_view>

namespace talweg {

/// A file with no name, so that no way of ending the program leaves it behind. It lies in TMPDIR,
/// or else in /var/tmp. Throws InputError if the disk is full.
class ScratchFile {
 public:
  ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  /// Threads may write different parts at once.
  void write(std::size_t place, std::span<const std::byte> bytes) const;

  /// Claims the disk for all of it, so that no later write can fail. Call it once.
  char* map(std::size_t bytes);

 private:
  [[noreturn]] void fail(int error) const;

  const char* folder_;
  int descriptor_;
  std::span<char> mapping_;
};

/// Takes part of a file's mapping out of this process's memory. Its contents stay in the file.
void release_pages(std::string_view mapping, std::string_view part);

}  // namespace talweg
