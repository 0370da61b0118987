#include "tools/cli/console.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdio>

#include "tools/cli/process.hpp"

namespace talweg::cli {
namespace {

constexpr int kLineWidth = 70;

std::atomic<bool> interrupt_requested = false;

struct sigaction earlier_interrupt{};

void request_interrupt(int) {
  interrupt_requested = true;
  sigaction(SIGINT, &earlier_interrupt, nullptr);
}

void print_marked(std::string_view mark, std::string_view colour, std::string_view message) {
  const char* refusal = std::getenv("NO_COLOR");
  const bool coloured = isatty(STDERR_FILENO) != 0 && (refusal == nullptr || *refusal == 0);
  const std::string start =
      coloured ? fmt::format("\x1b[1;{}m{}:\x1b[0m", colour, mark) : fmt::format("{}:", mark);
  std::fputs(fmt::format("{} {}\n", start, printable(message)).c_str(), stderr);
}

}  // namespace

void print_output(std::string_view text) {
  if (leads() && (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() ||
                  std::fflush(stdout) != 0)) {
    throw fmt::system_error(errno, "the output could not be written");
  }
}

void print_error(std::string_view message) { print_marked("error", "31", message); }

void print_warning(std::string_view message) { print_marked("warning", "33", message); }

Console::Console(bool quiet) : quiet_(quiet || !leads()), terminal_(isatty(STDERR_FILENO) != 0) {
  sigaction(SIGINT, nullptr, &earlier_interrupt);
}

Console::~Console() {
  clear();
  sigaction(SIGINT, &earlier_interrupt, nullptr);
}

void Console::clear() {
  if (bar_shown_) std::fputs(fmt::format("\r{:{}}\r", "", kLineWidth).c_str(), stderr);
  bar_shown_ = false;
}

void Console::notice(std::string_view text) {
  clear();
  if (!quiet_) fmt::print(stderr, "note: {}\n", printable(text));
}

std::function<bool(const Progress&)> Console::progress() {
  // A second Ctrl-C ends the program at once. So does the first among ranks, which cannot stop
  // alone.
  struct sigaction action{};
  action.sa_handler = request_interrupt;
  action.sa_flags = SA_RESTART;
  if (!process().ranks) sigaction(SIGINT, &action, nullptr);
  return [this](const Progress& progress) { return show(progress); };
}

void Console::attach(FitOptions& options, std::string_view unit) {
  unit_ = unit;
  options.on_progress = progress();
  options.on_notice = [this](const std::string& text) { notice(text); };
}

bool Console::show(const Progress& progress) {
  constexpr double kQuietSeconds = 0.5;
  constexpr int kWidth = 24;
  if (progress.seconds < kQuietSeconds || progress.steps == 0) return !interrupt_requested;
  const bool bounded = progress.total_steps > 0;
  const double share =
      bounded ? static_cast<double>(progress.steps) / static_cast<double>(progress.total_steps) : 0;
  const double left = bounded ? progress.seconds * (1 - share) / share : 0;
  if (progress.can_fast_forward && !suggested_ && progress.seconds + left > 5) {
    suggested_ = true;
    notice("--fast-forward gives the result of these steps at once");
  }
  if (terminal_ && !quiet_ && std::abs(progress.seconds - last_shown_) >= 0.04) {
    last_shown_ = progress.seconds;
    const auto filled = static_cast<std::size_t>(share * kWidth);
    const auto steps = static_cast<double>(progress.steps);
    fmt::print(
        stderr, "\r{1:<{0}}", kLineWidth,
        bounded
            ? fmt::format("[{:<{}}] {:3.0f}%  {} {:.3g}  {} left", std::string(filled, '#'), kWidth,
                          std::floor(100 * share), unit_, steps, format_duration(std::ceil(left)))
            : fmt::format("step {:.3g}  {}", steps, format_duration(std::floor(progress.seconds))));
    bar_shown_ = true;
  }
  return !interrupt_requested;
}

}  // namespace talweg::cli
