#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/table/scratch_file.hpp"

namespace talweg {

/// A file's contents, unzipped and, if it has an encoding, turned into UTF-8.
class Source {
 public:
  /// "-" is standard input. Throws InputError.
  Source(const std::string& path, const std::string& encoding);
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source();

  const std::string& name() const { return name_; }

  /// What has been read and not yet consumed. At least `bytes` of it, unless the file ends first.
  std::string_view peek(std::size_t bytes);
  std::string_view whole() { return peek(std::string_view::npos); }
  void consume(std::size_t bytes);

  /// As `whole`, but text beyond `most_bytes` is moved to a scratch file.
  std::string_view whole_within(double most_bytes);

  /// Empty unless the contents lie in a file.
  std::string_view mapping() const { return mapping_; }

 private:
  class Stream;

  std::string name_;
  std::unique_ptr<Stream> stream_;  ///< Null if the file is mapped.
  std::unique_ptr<ScratchFile> scratch_;
  std::string buffer_;
  std::string_view mapping_;
  std::size_t consumed_ = 0;
};

}  // namespace talweg
