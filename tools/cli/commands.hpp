#pragma once

#include "tools/cli/problem_options.hpp"

namespace talweg::cli {

inline constexpr int kExitNoAnswer = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitInterrupted = 130;

inline int exit_code(Status status) {
  if (status == Status::interrupted) return kExitInterrupted;
  return usable(status) ? 0 : kExitNoAnswer;
}

/// Prints the fit's warnings, and why there is no answer if there is none. If there is one, it
/// saves the model to `model_path`, unless that is empty. Returns the exit code.
int conclude(const Fit& fit, const std::string& model_path, const std::string& coefficients_path);
/// Throws InputError for a report or plots of groups or several targets.
void require_drawable(const OutputOptions& output, const TableTerms& terms);
/// From a count, or "loo".
void set_folds(const std::string& value, TuneOptions& options);

std::function<int()> declare_fit(Arguments& arguments);
std::function<int()> declare_predict(Arguments& arguments);
std::function<int()> declare_export(Arguments& arguments);
std::function<int()> declare_tune(Arguments& arguments);
std::function<int()> declare_compare(Arguments& arguments);
std::function<int()> declare_explore(Arguments& arguments);
std::function<int()> declare_minimize(Arguments& arguments);
std::function<int()> declare_devices(Arguments& arguments);

}  // namespace talweg::cli
