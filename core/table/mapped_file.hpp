#pragma once

#include <string>
#include <string_view>

namespace talweg {

/// A file's bytes in memory. If the file shrinks, reading the lost part is a fatal signal, so this
/// first says which file it was, and then ends the process with the code for bad input.
class MappedFile {
 public:
  MappedFile(int descriptor, std::size_t size, const std::string& name);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  /// Empty if the file cannot be mapped.
  std::string_view bytes() const { return bytes_; }

 private:
  struct Watch;

  std::string_view bytes_;
  Watch* watch_ = nullptr;
};

}  // namespace talweg
