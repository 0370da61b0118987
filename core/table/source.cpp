#include "core/table/source.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <iconv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <cstring>

#include "core/base/memory.hpp"
#include "talweg/error.hpp"

namespace talweg {

/// zlib passes on bytes that are not gzipped as they are.
class Source::Stream {
 public:
  Stream(int descriptor, std::string name, const std::string& encoding)
      : name_(std::move(name)), encoding_(encoding), file_(gzdopen(descriptor, "rb"), gzclose) {
    if (!file_) throw std::bad_alloc();
    gzbuffer(file_.get(), kPiece / 8);
    if (encoding.empty()) return;
    iconv_t opened = iconv_open("UTF-8", encoding.c_str());
    if (reinterpret_cast<std::intptr_t>(opened) == -1) {
      throw InputError(
          fmt::format("--encoding {} is unknown; `iconv --list` shows the names", encoding));
    }
    decoder_.reset(opened);
  }

  bool plain() const { return !decoder_ && gzdirect(file_.get()) == 1; }

  /// Returns false at the end.
  bool append_to(std::string& text) {
    std::string& bytes = decoder_ ? undecoded_ : text;
    const std::size_t before = bytes.size();
    bytes.resize(before + kPiece);
    const int count = gzread(file_.get(), bytes.data() + before, kPiece);
    bytes.resize(before + std::max(count, 0));
    int code = Z_OK;
    const std::string_view problem = gzerror(file_.get(), &code);
    if (code != Z_OK) {
      throw InputError(
          fmt::format("{} cannot be read: {}", name_, problem.substr(problem.find(": ") + 2)));
    }
    if (decoder_) decode(text, count == 0);
    return count > 0;
  }

 private:
  static constexpr unsigned kPiece = 1U << 18U;

  void decode(std::string& text, bool last) {
    const std::size_t before = text.size();
    std::size_t left = undecoded_.size();
    std::size_t room = 4 * left;
    text.resize(before + room);
    char* from = undecoded_.data();
    char* to = text.data() + before;
    const bool stopped =
        iconv(decoder_.get(), &from, &left, &to, &room) == static_cast<std::size_t>(-1);
    if (stopped && (errno == EILSEQ || last))
      throw InputError(fmt::format("{} is not in the encoding {}", name_, encoding_));
    text.resize(text.size() - room);
    undecoded_.erase(0, undecoded_.size() - left);
  }

  std::string name_;
  std::string encoding_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::unique_ptr<void, int (*)(iconv_t)> decoder_{nullptr, iconv_close};
  std::string undecoded_;
};

Source::Source(const std::string& path, const std::string& encoding)
    : name_(path == "-" ? "standard input" : path) {
  const int descriptor = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    throw InputError(fmt::format("{} cannot be opened: {}", name_, std::strerror(errno)));
  stream_ = std::make_unique<Stream>(descriptor, name_, encoding);
  struct stat status{};
  if (path == "-" || fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
      !stream_->plain())
    return;
  void* start = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) return;
  mapping_ = {static_cast<const char*>(start), static_cast<std::size_t>(status.st_size)};
  stream_.reset();
}

Source::~Source() {
  if (!mapping_.empty() && !scratch_) munmap(const_cast<char*>(mapping_.data()), mapping_.size());
}

std::string_view Source::peek(std::size_t bytes) {
  if (!stream_) return mapping_.substr(consumed_);
  while (buffer_.size() < bytes && stream_->append_to(buffer_))
    require_memory(2.0 * static_cast<double>(buffer_.size()), name_);
  return buffer_;
}

void Source::consume(std::size_t bytes) {
  if (stream_) {
    buffer_.erase(0, bytes);
    return;
  }
  release_pages(mapping_, mapping_.substr(consumed_, bytes));
  consumed_ += bytes;
}

std::string_view Source::whole_within(double most_bytes) {
  const auto most = static_cast<std::size_t>(std::max(most_bytes, 1.0));
  if (peek(most).size() < most || !stream_) return whole();
  scratch_ = std::make_unique<ScratchFile>();
  std::size_t size = 0;
  do {
    scratch_->write(size, std::as_bytes(std::span(buffer_)));
    size += buffer_.size();
    buffer_ = std::string();
  } while (stream_->append_to(buffer_));
  buffer_.shrink_to_fit();
  stream_.reset();
  return mapping_ = {scratch_->map(size), size};
}

}  // namespace talweg
