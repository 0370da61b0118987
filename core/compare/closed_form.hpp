#pragma once

#include "core/compare/extended_matrix.hpp"
#include "core/objective/problem.hpp"

namespace talweg {

/// The problem, reduced by QR in double-double to a triangle with the same least squares.
///
/// It uses none of the solver's machinery. Its terms are plain monomials of each column less its
/// mid-range, over its half-range.
class ClosedForm {
 public:
  explicit ClosedForm(const Problem& problem);

  /// The least-squares or ridge optimum, for the terms as written.
  const ExtendedVector& optimum() const { return optimum_; }

  /// By how much the data's rounding can be magnified in the optimum.
  double condition() const { return condition_; }

  /// The penalty's curvature in each coefficient, for sums over rows.
  std::vector<double> ridge() const;

  /// The root mean square of each term as written.
  const std::vector<double>& sizes() const { return sizes_; }

  /// The root mean square of the target.
  double target_size() const { return target_size_; }

  /// The weights in this class's basis of the function with these coefficients.
  ExtendedVector weights_of(const ExtendedVector& coefficients) const;

  /// The optimum's. Even in double-double, coefficients of high powers of years would lose them.
  const ExtendedVector& optimal_weights() const { return weights_; }

  /// J, from both descriptions of one function.
  double objective(const ExtendedVector& coefficients, ExtendedVector weights) const;

  /// One for each row.
  std::vector<double> predictions(const ExtendedVector& weights) const;

 private:
  void choose_basis();
  void relate_terms();
  void describe_terms();
  void solve_least_squares();
  void solve_ridge();

  const Problem& problem_;
  Index size_;
  Basis basis_;
  std::vector<double> offsets_;  ///< How many times larger than its range each term's columns are.
  ExtendedMatrix triangle_;
  ExtendedMatrix written_;  ///< Column j is term j as written, in the basis.
  std::vector<double> scales_;
  std::vector<double> sizes_;
  std::vector<bool> constant_;
  double target_size_ = 0;
  ExtendedVector optimum_;
  ExtendedVector weights_;
  double condition_ = 1;
};

}  // namespace talweg
