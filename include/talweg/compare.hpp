#pragma once

#include <optional>
#include <string>
#include <vector>

#include "talweg/tune.hpp"

namespace talweg {

/// One relative difference between two answers.
struct Check {
  std::string quantity;
  double difference = 0;
  double tolerance = 0;
  std::string source;  ///< Where the tolerance comes from.

  bool passed() const { return difference <= tolerance; }
};

struct Pair {
  std::string a;
  std::string b;
  std::vector<Check> checks;

  /// The check that is nearest to failing, or fails by most.
  const Check& worst() const;
};

struct Contender {
  std::string name;  ///< cpu, cuda, closed_form or model.
  std::string device;
  Status status = Status::not_converged;
  double seconds = 0;
  std::optional<double> objective;
  std::vector<double> coefficients;
  std::optional<double> distance;   ///< Of a plain run from the optimum, as in Fit.
  std::vector<double> predictions;  ///< Of the closed form, for each row, without any offset.
};

struct NotChecked {
  std::string name;
  std::string reason;
};

struct Comparison {
  /// Something was compared, every run gave a usable answer, and every check passed.
  bool agree = false;
  bool interrupted = false;
  std::vector<std::string> terms;
  std::vector<Contender> contenders;
  std::vector<Pair> pairs;
  std::vector<NotChecked> not_checked;
  std::vector<std::string> warnings;
};

struct CompareOptions {
  /// Throws BackendError if CUDA is unavailable, where it would otherwise be left out.
  bool require_cuda = false;
  /// A fit from elsewhere, such as a loaded model, to compare with the CPU's. It is borrowed.
  const Fit* against = nullptr;
};

/// Runs one problem on each available backend, with no falling back, and against a closed form
/// that shares no solver with them. Where there is none, it checks the optimality conditions, or
/// replays the first plain steps, in extended precision. `options.backend` can narrow the backends
/// to the CPU. Groups, targets and resamples are compared with fits of one at a time, which are
/// checked in that way.
Comparison compare(const Design& design, const FitOptions& options = {},
                   const CompareOptions& compare_options = {});

/// The held-out errors of `tune` on each backend, against one fit at a time on the CPU.
Comparison compare(const Table& table, const TableTerms& terms, const FitOptions& options,
                   const TuneOptions& tune_options, const CompareOptions& compare_options = {});

}  // namespace talweg
