#pragma once

#include "core/objective/coordinates.hpp"
#include "core/objective/problem.hpp"
#include "core/objective/term_statistics.hpp"

namespace talweg {

/// A problem's loss and penalty, as a function of the solver's coefficients. Its values are sums
/// over rows, in the units of the basis's target.
struct Objective {
  Objective(const Problem& fitted, Basis stable, bool in_monomials)
      : problem(fitted),
        basis(std::move(stable)),
        coordinates(basis, in_monomials),
        loss(fitted.loss) {}

  /// The same terms, for other rows or another penalty.
  Objective(const Problem& fitted, const Objective& like)
      : problem(fitted),
        basis(like.basis),
        coordinates(like.coordinates),
        terms(like.terms),
        accurate(like.accurate),
        label_weights(like.label_weights),
        loss(like.loss) {}

  const Problem& problem;
  Basis basis;
  Coordinates coordinates;
  std::vector<TermStatistics> terms;
  bool accurate = true;  ///< False if cancellation left some SD with fewer than ten digits.
  std::vector<double> label_weights;  ///< Of a multinomial.
  LossFunction loss;
  /// For Huber's loss, a robust scale of the target. Outliers, however far, then loosen no
  /// tolerance.
  double target_spread = 0;

  Index size() const { return basis.size(); }
  /// The slopes that are not constant.
  std::vector<Index> varying_terms() const;

  /// On a standardised coefficient.
  TermPenalty standard_penalty() const {
    return problem.penalty.beside_sum(problem.divisor(), basis.target_scale);
  }
  /// The least and the greatest value of the solver's coefficient, or of the intercept in
  /// monomials.
  std::pair<double, double> bounds(Index j) const;
  /// Moves each coefficient to the nearest value within its bounds. Returns true if any moved.
  bool clamp(ExtendedVector& coefficients) const;
  /// On the solver's coefficient times `norm`. Throws InputError if it overflows.
  TermPenalty term_penalty(Index j, double norm = 1) const;
  double penalty_at(const ExtendedVector& coefficients) const;
  /// A ridge penalty's curvature in one coefficient.
  double ridge(Index j) const;
  InputError penalty_overflow(Index j) const;
};

/// The terms that the solver's slopes multiply, centred and scaled, as a backend can make them.
struct StandardisedTerms {
  /// Slope j's term, less `means[j]`, is multiplied by `factors[j]`.
  StandardisedTerms(const Objective& objective, std::vector<double> means,
                    std::vector<double> factors);
  /// By the terms' own means and penalty scales.
  explicit StandardisedTerms(const Objective& objective);

  Basis basis;
  TermScaling scaling;
};

}  // namespace talweg
