#include "tools/cli/process.hpp"

#include <fcntl.h>

#include <csignal>

#include "core/base/atomic_file.hpp"
#include "core/base/option.hpp"

namespace talweg::cli {
namespace {

void end_without_drafts(int signal) {
  remove_drafts();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void guard_process() {
  // A file that took a closed stream's descriptor would get that stream's text. Standard input and
  // output are opened the wrong way round, so that using them still fails.
  for (const auto& [descriptor, mode] : {std::pair{0, O_WRONLY}, {1, O_RDONLY}, {2, O_WRONLY}}) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", mode);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size is then an error like a full disk.
  for (const int signal : {SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM}) {
    if (std::signal(signal, end_without_drafts) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

Process& process() {
  static Process instance;
  return instance;
}

bool leads() { return !process().ranks || process().ranks->rank() == 0; }

std::string shell_words(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + shell_word(word);
  return line;
}

void save_page(report::Page page, const OutputOptions& output) {
  if (!leads()) return;
  page.heading("The command that made this page");
  page.code(shell_words(process().arguments));
  page.save(output.report, output.plots);
}

}  // namespace talweg::cli
