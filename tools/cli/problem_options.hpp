#pragma once

#include "talweg/talweg.hpp"
#include "tools/cli/arguments.hpp"
#include "tools/cli/console.hpp"

namespace talweg::cli {

/// How files are read.
struct FileOptions {
  ReadOptions read;
  std::vector<std::string> given;  ///< As they would be typed again.

  void declare(Arguments& arguments);
};

/// What is printed and drawn.
struct OutputOptions {
  bool json = false;
  bool quiet = false;
  std::string report;
  std::string plots;

  void declare(Arguments& arguments, bool with_report);
  bool draws() const { return !report.empty() || !plots.empty(); }

  /// Before the work starts, throws InputError if a result could not be kept, or would overwrite
  /// an input or another result.
  void check(const std::vector<std::string>& inputs, std::vector<std::string> other_outputs) const;

  template <class Result>
  void print(const Result& result) const {
    print_output(json ? to_json(result) : summary(result));
  }
};

/// The options that the commands which fit share.
struct ProblemOptions {
  std::vector<std::string> files;
  FileOptions file;
  TableTerms terms;
  FitOptions fit;
  bool mpi = false;

  /// With `lists`, the options that tune can vary go there.
  void declare(Arguments& arguments, TuneOptions* lists = nullptr);

  /// Joins the other ranks, if there are any, and reads the columns that the terms use.
  Table read();
};

}  // namespace talweg::cli
