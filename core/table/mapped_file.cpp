#include "core/table/mapped_file.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>

#include "core/base/atomic_file.hpp"

namespace talweg {

/// One mapping, in a list that a signal handler can walk. Entries are reused and never freed.
struct MappedFile::Watch {
  std::atomic<const char*> begin;  ///< Null while the entry is free.
  std::atomic<const char*> end;
  std::string message;
  Watch* next = nullptr;

  static inline std::atomic<Watch*> first;
  static inline std::mutex mutex;
  static inline struct sigaction earlier_handler;

  static void on_bus_error(int signal, siginfo_t* fault, void* /*context*/) {
    static std::atomic_flag reported;
    const auto* address = static_cast<const char*>(fault->si_addr);
    for (const Watch* watch = first; watch != nullptr; watch = watch->next) {
      if (watch->begin == nullptr || address < watch->begin || address >= watch->end) continue;
      while (reported.test_and_set()) pause();  // Another thread is ending the process.
      remove_drafts();
      [[maybe_unused]] const ssize_t written =
          write(STDERR_FILENO, watch->message.data(), watch->message.size());
      _exit(2);
    }
    sigaction(signal, &earlier_handler, nullptr);
    raise(signal);
  }

  static Watch* claim(std::string_view bytes, const std::string& name) {
    const std::lock_guard lock(mutex);
    if (first == nullptr) {
      struct sigaction action{};
      action.sa_sigaction = on_bus_error;
      action.sa_flags = SA_SIGINFO;
      sigaction(SIGBUS, &action, &earlier_handler);
    }
    Watch* watch = first;
    while (watch != nullptr && watch->begin != nullptr) watch = watch->next;
    if (watch == nullptr) first = watch = new Watch{.next = first};
    watch->message = "error: " + name + " was cut short, or its disk failed, while it was read\n";
    watch->end = bytes.data() + bytes.size();
    watch->begin = bytes.data();
    return watch;
  }
};

MappedFile::MappedFile(int descriptor, std::size_t size, const std::string& name) {
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) return;
  bytes_ = {static_cast<const char*>(start), size};
  watch_ = Watch::claim(bytes_, name);
}

MappedFile::~MappedFile() {
  if (watch_ == nullptr) return;
  watch_->begin = nullptr;
  munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace talweg
