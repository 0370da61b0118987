#pragma once

#include "core/output/report/page.hpp"
#include "talweg/talweg.hpp"

// Some of these fit again, so every rank must make the page.
namespace talweg::report {

/// The same objective, for the automatic method.
inline FitOptions to_optimum(FitOptions options) {
  options.method = Method::automatic;
  options.plain = {};
  options.steps.reset();
  return options;
}

/// The design must be of that table.
Page fit_page(const Fit& fit, const Design& design, const Table& table);
Page tune_page(const Tuning& tuning, const Table& table, TableTerms terms);
Page explore_page(const Exploration& exploration, const Table& table, const std::string& command);
Page minimize_page(const Minimum& minimum, const std::string& expression);

}  // namespace talweg::report
