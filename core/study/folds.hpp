#pragma once

#include "talweg/tune.hpp"

namespace talweg {

/// Some data, split for cross-validation.
class Folds {
 public:
  virtual ~Folds() = default;

  virtual int count() const = 0;
  /// What the calls below make terms for.
  virtual void set_degree(int degree) = 0;

  virtual Design whole() const = 0;
  virtual Design training(int fold) const = 0;
  virtual Design held_out(int fold, const Design& trained) const = 0;

  /// The rows of `whole` that each fold holds out, if it trains on all the others with the same
  /// terms. Otherwise empty.
  virtual std::vector<std::vector<Index>> partition() const = 0;
};

/// Both borrow their data. Logistic folds are stratified.
std::unique_ptr<Folds> table_folds(const Table& table, const TableTerms& terms,
                                   const FitOptions& options, const TuneOptions& tune_options);
std::unique_ptr<Folds> matrix_folds(const MatrixView& predictors, std::span<const double> target,
                                    const MatrixTerms& terms, const FitOptions& options,
                                    const TuneOptions& tune_options);

}  // namespace talweg
