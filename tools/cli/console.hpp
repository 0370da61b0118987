#pragma once

#include <string>
#include <string_view>

#include "talweg/options.hpp"

namespace talweg::cli {

/// Text with each control character but the line break replaced, so that names from a file cannot
/// steer the terminal.
std::string printable(std::string_view text);

/// Such as "3.2 ms" or "2 h 05 min".
std::string format_duration(double seconds);

void print_error(std::string_view message);

/// Notices and progress on standard error, and Ctrl-C, for as long as it lives.
class Console {
 public:
  explicit Console(bool quiet);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  void notice(std::string_view text);

  /// Routes the work's progress and notices here, and lets Ctrl-C stop it between bursts.
  void attach(FitOptions& options);

  /// Removes the progress bar.
  void clear();

 private:
  bool show(const Progress& progress);

  bool quiet_;
  bool terminal_;
  bool bar_shown_ = false;
  bool suggested_ = false;
};

}  // namespace talweg::cli
