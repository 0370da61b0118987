#pragma once

#include "talweg/tune.hpp"

namespace talweg {

using FoldVisitor = std::function<void(const RowBlock&, std::span<const int> folds)>;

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

  /// Each fold trains on all the rows that it does not hold out, with the terms of `whole`.
  virtual bool partitions(const Design& whole) const = 0;
  /// If so, visits this process's rows, with the fold that holds out each, or kNone.
  virtual void for_each_block(const Design& whole, const FoldVisitor& visit) const = 0;
};

/// Both borrow their data. Logistic folds are stratified.
std::unique_ptr<Folds> table_folds(const Table& table, const TableTerms& terms,
                                   const FitOptions& options, const TuneOptions& tune_options);
std::unique_ptr<Folds> matrix_folds(const MatrixView& predictors, std::span<const double> target,
                                    const MatrixTerms& terms, const FitOptions& options,
                                    const TuneOptions& tune_options);

}  // namespace talweg
