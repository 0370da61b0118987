#include "core/base/atomic_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <random>

#include "talweg/error.hpp"

namespace talweg {

namespace {

/// The drafts that exist, where a signal handler can read them.
std::array<std::atomic<const char*>, 16> drafts;

void replace_draft(const char* listed, const char* replacement) {
  for (std::atomic<const char*>& slot : drafts) {
    if (const char* expected = listed; slot.compare_exchange_strong(expected, replacement)) return;
  }
}

bool same_file(const std::string& a, const std::string& b) {
  std::error_code missing;
  if (std::filesystem::exists(a, missing))
    return std::filesystem::is_regular_file(a) && std::filesystem::equivalent(a, b, missing);
  return std::filesystem::absolute(a).lexically_normal() ==
         std::filesystem::absolute(b).lexically_normal();
}

}  // namespace

AtomicFile::AtomicFile(const std::string& path) : name_(path) {
  struct stat older{};
  const bool exists = stat(path.c_str(), &older) == 0;
  if (exists && !S_ISREG(older.st_mode)) {
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else if (!exists || access(path.c_str(), W_OK) == 0) {
    path_ = exists ? std::filesystem::canonical(path) : std::filesystem::path(path);
    draft_ = path_.parent_path() / fmt::format(".talweg-{:08x}", std::random_device()());
    replace_draft(nullptr, draft_.c_str());
    descriptor_ = open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                       exists ? older.st_mode & 0777U : 0666U);
  }
  if (descriptor_ >= 0) return;
  replace_draft(draft_.c_str(), nullptr);
  fail();
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!draft_.empty()) unlink(draft_.c_str());
  replace_draft(draft_.c_str(), nullptr);
}

void remove_drafts() {
  for (const std::atomic<const char*>& slot : drafts) {
    if (const char* draft = slot.load()) unlink(draft);
  }
}

void AtomicFile::fail() const {
  throw InputError(fmt::format("{} cannot be written: {}", name_, std::strerror(errno)));
}

void AtomicFile::write(std::string_view bytes) {
  // The disk starts on a long file early, so that `commit` has little to wait for.
  constexpr std::size_t kStretch = std::size_t{2} << 20U;
  if (unsent_ >= kStretch && !draft_.empty()) {
    sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);
    unsent_ = 0;
  }
  unsent_ += bytes.size();
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail();
    if (written > 0) bytes.remove_prefix(written);
  }
}

void AtomicFile::commit() {
  if (draft_.empty()) return;
  if (fsync(descriptor_) != 0 || rename(draft_.c_str(), path_.c_str()) != 0) fail();
  replace_draft(draft_.c_str(), nullptr);
  draft_.clear();
}

void write_file(const std::string& path, std::string_view contents) {
  AtomicFile file(path);
  file.write(contents);
  file.commit();
}

void require_writable(const std::vector<std::string>& outputs, std::vector<std::string> taken) {
  for (const std::string& output : outputs) {
    if (output.empty()) continue;
    for (const std::string& other : taken) {
      const bool piped = other == "-";
      if (same_file(output, piped ? "/dev/stdin" : other))
        throw InputError(fmt::format(
            "writing {} would overwrite {}, which this command also uses; name another file",
            output, piped ? "standard input" : other));
    }
    taken.push_back(output);
    if (!std::filesystem::is_fifo(output)) const AtomicFile trial(output);
  }
}

}  // namespace talweg
