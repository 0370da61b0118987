#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/table/mapped_file.hpp"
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

  /// As `whole`, but text beyond `most_bytes` is moved to a scratch file. The view stays valid.
  std::string_view whole_within(double most_bytes);
  /// After `whole_within`: ends the source after this many more bytes.
  void end_after(std::size_t bytes) { rest_ = rest_.substr(0, bytes); }

  /// Empty unless the contents lie in a file.
  std::string_view mapping() const { return mapping_; }

 private:
  class Stream;

  std::string name_;
  std::unique_ptr<Stream> stream_;  ///< Null once all the contents are at hand.
  std::unique_ptr<MappedFile> file_;
  std::unique_ptr<ScratchFile> scratch_;
  std::string buffer_;
  std::string_view mapping_;
  std::string_view rest_;  ///< What is not consumed, once there is no stream.
};

}  // namespace talweg
