#pragma once

#include "talweg/talweg.hpp"
#include "tools/cli/arguments.hpp"
#include "tools/cli/console.hpp"

namespace talweg::cli {

/// The options that the commands which fit share.
struct ProblemOptions {
  std::vector<std::string> files;
  ReadOptions read;
  TableTerms terms;
  FitOptions fit;
  bool json = false;
  bool quiet = false;

  void declare(Arguments& arguments);

  /// Reads the files, and tells the console what was left out.
  Design load(Console& console) const;
};

}  // namespace talweg::cli
