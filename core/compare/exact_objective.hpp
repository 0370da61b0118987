#pragma once

#include "core/compare/extended_matrix.hpp"
#include "core/objective/problem.hpp"
#include "talweg/compare.hpp"

namespace talweg {

/// Any loss and penalty, worked out in double-double and long double by plain loops that share no
/// formula with the solver or the backends. It stands in where there is no closed form.
class ExactObjective {
 public:
  /// With the δ or shape that the fit used.
  ExactObjective(const Problem& problem, const Fit& fit);

  /// How far the fit is from meeting the optimality conditions, and from its own objective.
  std::vector<Check> optimality(const Fit& fit) const;

  /// The backend's loss, gradient and Hessian, halfway to the fit.
  std::vector<Check> sums(const Fit& fit, Backend& backend) const;

  /// The weights after plain steps.
  std::vector<double> replay(double step, Index steps) const;

  /// What rounding in the model's margins is relative to, over the target's spread.
  double reach(const Model& model) const;
  double spread() const { return spread_; }

 private:
  /// Each row's w ℓ′ and w ℓ″, over √w and w, and their Σ w ℓ, in the data's units. A multinomial
  /// has them for each label in turn.
  struct RowTerms {
    ExtendedVector slopes;
    std::vector<double> curvatures;
    std::vector<long double> residuals;  ///< η − y
    long double loss = 0;
  };

  RowTerms row_terms(const Basis& basis, std::span<const double> weights) const;
  ExtendedVector gradient(const Basis& basis, const RowTerms& rows) const;
  /// How far a proximal gradient step would move a standardised coefficient, over the spread.
  double largest_step(const Fit& fit, const RowTerms& rows) const;
  /// For the pinball loss: how far the subgradients are from adding up to 0.
  double imbalance(const Fit& fit, const RowTerms& rows) const;
  /// A free intercept takes up the terms' means.
  bool centres() const { return problem_.design.terms.intercept() && !problem_.penalty.bounded(0); }
  /// What standardises a coefficient.
  long double unit_of(Index j) const {
    return centres() ? deviations_[j] : std::hypot(deviations_[j], means_[j].hi);
  }
  long double proximal(long double value, long double strength) const;

  const Problem& problem_;
  LossFunction loss_;
  ExtendedVector means_;
  std::vector<double> deviations_;
  std::vector<double> scales_;
  double spread_ = 1;      ///< Of the rows' slopes before any fit.
  double mean_slope_ = 0;  ///< Of each of the two parts that cancel in one, under a log link.
};

}  // namespace talweg
