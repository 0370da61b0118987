#include "core/table/scratch_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "core/base/option.hpp"
#include "talweg/error.hpp"

namespace talweg {

// /tmp is often memory.
ScratchFile::ScratchFile()
    : folder_(std::getenv("TMPDIR") != nullptr ? std::getenv("TMPDIR") : "/var/tmp") {
  std::string name = fmt::format("{}/talweg-XXXXXX", folder_);
  descriptor_ = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) fail(errno);
  unlink(name.c_str());
}

ScratchFile::~ScratchFile() {
  if (!mapping_.empty()) munmap(mapping_.data(), mapping_.size());
  close(descriptor_);
}

void ScratchFile::fail(int error) const {
  throw InputError(
      fmt::format("the data do not fit in {}, and a scratch file in {} cannot be written: "
                  "{}; set TMPDIR to a disk with room",
                  Option::memory, folder_, std::strerror(error)));
}

void ScratchFile::write(std::size_t place, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t written =
        pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(place));
    if (written < 0) fail(errno);
    bytes = bytes.subspan(written);
    place += written;
  }
}

char* ScratchFile::map(std::size_t bytes) {
  if (const int error = posix_fallocate(descriptor_, 0, static_cast<off_t>(bytes)); error != 0)
    fail(error);
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
  if (start == MAP_FAILED) fail(errno);
  mapping_ = {static_cast<char*>(start), bytes};
  return mapping_.data();
}

void release_pages(std::string_view mapping, std::string_view part) {
  // One fault can map this much around the page that was wanted.
  constexpr std::size_t kAround = std::size_t{2} << 20U;
  if (mapping.empty() || part.data() < mapping.data() ||
      part.data() >= mapping.data() + mapping.size())
    return;
  const auto offset = static_cast<std::size_t>(part.data() - mapping.data());
  const std::size_t first = offset / kAround * kAround;
  const std::size_t last =
      std::min(mapping.size(), (offset + part.size()) / kAround * kAround + kAround);
  madvise(const_cast<char*>(mapping.data()) + first, last - first, MADV_DONTNEED);
}

}  // namespace talweg
