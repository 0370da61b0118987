#include "core/table/source.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/base/memory.hpp"
#include "core/base/option.hpp"
#include "talweg/error.hpp"

namespace talweg {

class Source::Stream {
 public:
  Stream(const std::string& path, std::string name, const std::string& encoding)
      : name_(std::move(name)), encoding_(encoding) {
    if (!encoding.empty()) {
      iconv_t opened = iconv_open("UTF-8", encoding.c_str());
      if (reinterpret_cast<std::intptr_t>(opened) == -1) {
        throw InputError(fmt::format("{} is unknown; `iconv --list` shows the names",
                                     spelt(Option::encoding, encoding)));
      }
      decoder_.reset(opened);
    }
    descriptor_ = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor_ < 0)
      throw InputError(fmt::format("{} cannot be opened: {}", name_, std::strerror(errno)));
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() {
    close(descriptor_);
    inflateEnd(&inflater_);
  }

  int descriptor() const { return descriptor_; }

  /// Looks at the first bytes, and returns true if they need no unzipping or decoding.
  bool begin() {
    constexpr int kGzipOnly = MAX_WBITS + 16;
    zipped_ = member_follows();
    if (zipped_ && inflateInit2(&inflater_, kGzipOnly) != Z_OK) throw std::bad_alloc();
    return !zipped_ && !decoder_;
  }

  /// Returns false at the end.
  bool append_to(std::string& text) {
    std::string& bytes = decoder_ ? undecoded_ : text;
    const std::size_t before = bytes.size();
    if (zipped_) {
      while (bytes.size() == before && (inside_member_ || start_member())) inflate_to(bytes);
    } else {
      bytes += std::exchange(input_, {});
      read_to(bytes, kPiece);
    }
    const bool more = bytes.size() > before;
    if (decoder_) decode(text, !more);
    return more;
  }

 private:
  static constexpr unsigned kPiece = 1U << 18U;

  [[noreturn]] void fail(std::string_view problem) const {
    throw InputError(fmt::format("{} cannot be read: {}", name_, problem));
  }

  /// Appends `count` bytes, or what is left. Returns false if there is none.
  bool read_to(std::string& bytes, std::size_t count) {
    const std::size_t before = bytes.size();
    std::size_t size = before;
    for (bytes.resize(before + count); size < bytes.size() && !ended_;) {
      const ssize_t got = read(descriptor_, &bytes[size], bytes.size() - size);
      if (got < 0 && errno != EINTR) fail(std::strerror(errno));
      size += std::max<ssize_t>(got, 0);
      ended_ = got == 0;
    }
    bytes.resize(size);
    return size > before;
  }

  bool member_follows() {
    if (input_.size() < 2) read_to(input_, 2);
    return input_.starts_with("\x1F\x8B");
  }

  /// A gzip file may have several members, and then zeros that pad it. Returns false at its end.
  bool start_member() {
    inside_member_ = member_follows();
    if (inside_member_) return inflateReset(&inflater_) == Z_OK;
    do {
      if (input_.find_first_not_of('\0') != std::string::npos)
        fail("other bytes follow its gzip stream; unzip it, and join the parts as text");
      input_.clear();
    } while (read_to(input_, kPiece));
    return false;
  }

  void inflate_to(std::string& bytes) {
    if (input_.empty() && !read_to(input_, kPiece / 4)) fail("unexpected end of file");
    const std::size_t before = bytes.size();
    bytes.resize(before + kPiece);
    inflater_.next_in = reinterpret_cast<Bytef*>(input_.data());
    inflater_.avail_in = input_.size();
    inflater_.next_out = reinterpret_cast<Bytef*>(&bytes[before]);
    inflater_.avail_out = kPiece;
    const int code = inflate(&inflater_, Z_NO_FLUSH);
    if (code != Z_OK && code != Z_STREAM_END)
      fail(inflater_.msg != nullptr ? inflater_.msg : zError(code));
    inside_member_ = code == Z_OK;
    input_.erase(0, input_.size() - inflater_.avail_in);
    bytes.resize(bytes.size() - inflater_.avail_out);
  }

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
  int descriptor_ = -1;
  bool ended_ = false;
  std::string input_;  ///< Read, and not yet passed on.
  bool zipped_ = false;
  bool inside_member_ = false;
  z_stream inflater_{};
  std::unique_ptr<void, int (*)(iconv_t)> decoder_{nullptr, iconv_close};
  std::string undecoded_;
};

Source::Source(const std::string& path, const std::string& encoding)
    : name_(path == "-" ? "standard input" : path),
      stream_(std::make_unique<Stream>(path, name_, encoding)) {
  struct stat status{};
  if (!stream_->begin() || path == "-" || fstat(stream_->descriptor(), &status) != 0 ||
      !S_ISREG(status.st_mode))
    return;
  file_ = std::make_unique<MappedFile>(stream_->descriptor(), status.st_size, name_);
  rest_ = mapping_ = file_->bytes();
  if (!mapping_.empty()) stream_.reset();
}

Source::~Source() = default;

std::string_view Source::peek(std::size_t bytes) {
  if (!stream_) return rest_;
  while (buffer_.size() < bytes && stream_->append_to(buffer_))
    require_memory(2.0 * static_cast<double>(buffer_.size()), name_);
  return buffer_;
}

void Source::consume(std::size_t bytes) {
  if (stream_) {
    buffer_.erase(0, bytes);
    return;
  }
  release_pages(mapping_, rest_.substr(0, bytes));
  rest_.remove_prefix(bytes);
}

std::string_view Source::whole_within(double most_bytes) {
  const auto most = static_cast<std::size_t>(std::clamp(most_bytes, 1.0, 1e18));
  if (!stream_) return rest_;
  if (peek(most).size() < most) {
    stream_.reset();
    return rest_ = buffer_;
  }
  scratch_ = std::make_unique<ScratchFile>();
  std::size_t size = 0;
  do {
    scratch_->write(size, std::as_bytes(std::span(buffer_)));
    size += buffer_.size();
    buffer_ = std::string();
  } while (stream_->append_to(buffer_));
  buffer_.shrink_to_fit();
  stream_.reset();
  return rest_ = mapping_ = {scratch_->map(size), size};
}

}  // namespace talweg
