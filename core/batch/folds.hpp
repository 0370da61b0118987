#pragma once

#include "talweg/backend/backend.hpp"
#include "talweg/tune.hpp"

namespace talweg {

/// Some data, split for cross-validation.
class Folds {
 public:
  virtual ~Folds() = default;

  virtual int count() const = 0;
  /// What the calls below make terms for.
  virtual void set_degree(int degree) = 0;

  /// Its rows say which fold holds each out, if the folds are a partition.
  virtual Design whole() const = 0;
  /// Each fold trains on all the rows that it does not hold out.
  virtual bool partition() const { return true; }
  /// One side of a fold, among the rows of `whole`.
  virtual Selection side(int fold, bool held_out) const {
    return {.fold = fold, .held_out = held_out};
  }

  struct Designs {
    Design training;
    Design held_out;
  };
  /// A formula learns scales, limits or levels from each fold's rows, so `whole` cannot serve them.
  virtual bool have_own_designs() const { return false; }
  /// Apart from a row whose level is in no other, `whole` has each fold's terms.
  virtual bool learn_only_levels() const { return !have_own_designs(); }
  virtual Designs own_designs(int) const { return {}; }
};

/// Both borrow their data. Logistic folds are stratified.
std::unique_ptr<Folds> table_folds(const Table& table, const TableTerms& terms,
                                   const FitOptions& options, const TuneOptions& tune_options);
std::unique_ptr<Folds> matrix_folds(const MatrixView& predictors, std::span<const double> target,
                                    const MatrixTerms& terms, const FitOptions& options,
                                    const TuneOptions& tune_options);

std::unique_ptr<Folds> matrix_folds(const MatrixView& predictors, const MatrixView& targets,
                                    const MatrixTerms& terms, const FitOptions& options,
                                    const TuneOptions& tune_options);

}  // namespace talweg
