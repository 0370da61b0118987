#include "tools/cli/console.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdio>

namespace talweg::cli {
namespace {

std::atomic<bool> interrupt_requested = false;

void request_interrupt(int) { interrupt_requested = true; }

}  // namespace

std::string printable(std::string_view text) {
  std::string shown(text);
  for (char& byte : shown) {
    if ((static_cast<unsigned char>(byte) < ' ' && byte != '\n') || byte == '\x7f') byte = '?';
  }
  return shown;
}

std::string format_duration(double seconds) {
  if (seconds < 0.9995) return fmt::format("{:.3g} ms", seconds * 1e3);
  if (seconds < 99.5) return fmt::format("{:.3g} s", seconds);
  const double whole = std::round(seconds);
  if (whole < 3600)
    return fmt::format("{:.0f} min {:02.0f} s", std::floor(whole / 60), std::fmod(whole, 60));
  if (whole < 48 * 3600) {
    return fmt::format("{:.0f} h {:02.0f} min", std::floor(whole / 3600),
                       std::floor(std::fmod(whole, 3600) / 60));
  }
  return fmt::format("{:.0f} days", whole / 86400);
}

void print_error(std::string_view message) {
  std::fputs(("error: " + printable(message) + "\n").c_str(), stderr);
}

Console::Console(bool quiet) : quiet_(quiet), terminal_(isatty(STDERR_FILENO) != 0) {}

Console::~Console() {
  clear();
  std::signal(SIGINT, SIG_DFL);
}

void Console::clear() {
  if (bar_shown_) std::fputs("\r\x1b[K", stderr);
  bar_shown_ = false;
}

void Console::notice(std::string_view text) {
  clear();
  if (!quiet_) fmt::print(stderr, "note: {}\n", printable(text));
}

void Console::attach(FitOptions& options) {
  // A second Ctrl-C ends the program at once.
  struct sigaction action{};
  action.sa_handler = request_interrupt;
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  options.on_progress = [this](const Progress& progress) { return show(progress); };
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
  if (terminal_ && !quiet_) {
    const auto filled = static_cast<std::size_t>(share * kWidth);
    const auto steps = static_cast<double>(progress.steps);
    fmt::print(
        stderr, "\r{}\x1b[K",
        bounded
            ? fmt::format("[{:<{}}] {:3.0f}%  step {:.3g}  {} left", std::string(filled, '#'),
                          kWidth, std::floor(100 * share), steps, format_duration(std::ceil(left)))
            : fmt::format("step {:.3g}  {}", steps, format_duration(std::floor(progress.seconds))));
    bar_shown_ = true;
  }
  return !interrupt_requested;
}

}  // namespace talweg::cli
