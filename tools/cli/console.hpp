#pragma once

#include <string>
#include <string_view>

#include "core/output/text_table.hpp"
#include "talweg/options.hpp"

namespace talweg::cli {

/// To standard output. Throws if it cannot be written.
void print_output(std::string_view text);
void print_error(std::string_view message);
void print_warning(std::string_view message);

/// Notices and progress on standard error, and Ctrl-C, for as long as it lives.
class Console {
 public:
  explicit Console(bool quiet);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  void notice(std::string_view text);

  /// A callback that shows progress, and lets Ctrl-C stop the work between bursts.
  std::function<bool(const Progress&)> progress();

  /// Routes the work's progress, counted in `unit`s, and its notices here.
  void attach(FitOptions& options, std::string_view unit = "step");

  /// Removes the progress bar.
  void clear();

 private:
  bool show(const Progress& progress);

  bool quiet_;
  bool terminal_;
  bool bar_shown_ = false;
  bool suggested_ = false;
  double last_shown_ = 0;
  std::string_view unit_ = "step";
};

}  // namespace talweg::cli
