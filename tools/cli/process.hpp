#pragma once

#include "core/output/report/page.hpp"
#include "talweg/ranks.hpp"
#include "tools/cli/problem_options.hpp"

namespace talweg::cli {

/// What is true of this whole run of the program.
struct Process {
  std::vector<std::string> arguments;
  std::shared_ptr<Ranks> ranks;  ///< Set by --mpi.
};

Process& process();

/// Keeps closed streams and fatal signals from spoiling files. Call it before any is opened.
void guard_process();

/// This is the only process, or the first rank. It alone prints results and saves them.
bool leads();

/// A command line that a POSIX shell splits back into these words.
std::string shell_words(const std::vector<std::string>& words);

void save_page(report::Page page, const OutputOptions& output);

}  // namespace talweg::cli
