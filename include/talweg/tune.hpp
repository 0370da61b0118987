#pragma once

#include "talweg/fit.hpp"

namespace talweg {

enum class Rule {
  least_error,
  /// Of the candidates within one standard error of the least, the lowest degree, and then the
  /// largest λ.
  one_standard_error,
};

/// Rows of a matrix.
struct Split {
  std::vector<Index> training;
  std::vector<Index> held_out;
};

/// Every combination of the lists is tried. An empty list stands for the one value in the fit's
/// options or terms, except that no `lambdas` means a path of 100. That path goes on while its end
/// is winning, and ends in no penalty where that has an answer.
struct TuneOptions {
  std::vector<double> lambdas;
  std::vector<double> ps;
  std::vector<double> l1_ratios;
  std::vector<int> degrees;
  std::vector<double> step_sizes;  ///< For plain steps.

  int folds = 5;
  std::optional<double> holdout;  ///< In place of folds, the share of rows to hold out once.
  std::vector<Split> splits;      ///< In place of either, for a matrix.
  Rule rule = Rule::least_error;
  bool keep_fold_models = false;
  bool leave_one_out = false;  ///< In place of folds.
  /// With several targets, each has a winner of its own. Otherwise their mean error picks one.
  bool per_target = true;
};

struct Candidate {
  int degree = 1;
  double lambda = 0;
  double p = 2;
  double l1_ratio = 0;
  std::optional<double> step;

  Status status = Status::converged;  ///< Unusable if it was so in any fold.
  /// The mean over folds of the held-out mean squared error, or deviance.
  std::optional<double> error;
  std::optional<double> error_se;
  std::vector<double> fold_errors;
  std::vector<Model> fold_models;
};

struct Tuning {
  /// The winner, refitted on all rows. If no candidate won, only its status and message are set.
  Fit fit;
  std::vector<Candidate> candidates;
  std::optional<std::size_t> best;
  int folds = 0;
  bool leave_one_out = false;  ///< The folds are the rows, and candidates have no `fold_errors`.
  /// The winner's metrics on held-out rows. The fit's own are on the rows that it was trained on.
  std::vector<Metric> held_out;
};

/// Nothing that is learnt from a held-out row reaches its fold's model. Throws as `fit` does.
Tuning tune(const Table& table, const TableTerms& terms, const FitOptions& options = {},
            const TuneOptions& tune_options = {});
Tuning tune(const MatrixView& predictors, std::span<const double> target,
            const MatrixTerms& terms = {}, const FitOptions& options = {},
            const TuneOptions& tune_options = {});

Tuning tune(const MatrixView& predictors, const MatrixView& targets, const MatrixTerms& terms = {},
            const FitOptions& options = {}, const TuneOptions& tune_options = {});

/// Throws InputError, naming the option, its value and the rule.
void validate(const FitOptions& options, const TuneOptions& tune_options);

/// One design's optimum for each λ, each started from the one before. Empty where there is none.
std::vector<std::vector<double>> coefficient_path(const Design& design, const FitOptions& options,
                                                  std::span<const double> lambdas);

}  // namespace talweg
