#pragma once

#include "core/base/rounding.hpp"
#include "core/base/stopwatch.hpp"
#include "core/dataset/dataset.hpp"
#include "core/objective/family.hpp"
#include "core/objective/penalty.hpp"
#include "talweg/options.hpp"

namespace talweg {

/// The rows, or all the copies that they stand for.
inline double observations(const Design& design, const Census& census) {
  return design.counts ? census.total_weight() : static_cast<double>(census.used_rows);
}

/// Standard errors need a dense Hessian, which a multinomial of more coefficients never makes.
inline constexpr Index kMaxMultinomialErrors = 2500;

/// One fit's terms, options and rows.
struct Problem {
  /// The design gives the terms and their names; the dataset has its rows, or some of them. Throws
  /// InputError if their weights are all zero, or out of range.
  Problem(const Design& fitted, const FitOptions& chosen, Dataset& dataset)
      : Problem(fitted, chosen, dataset, dataset.census()) {}
  Problem(const Design& fitted, const FitOptions& chosen, Dataset& dataset, const Census& census);

  const Design& design;
  const FitOptions& options;
  Dataset& data;
  const Family& family;
  LossFunction loss;  ///< The options', before any δ or shape is estimated.
  Penalty penalty;    ///< The options', until a path changes it.
  bool on_path = false;
  /// For squared loss: the sums at zero, with the Gram matrix, which then stand in for the rows.
  const Sums* sufficient = nullptr;
  Stopwatch clock;
  Index rows;
  Index used_rows;  ///< Those with a weight above zero.
  double total_weight;
  double min_weight;
  double observations;

  /// The count of coefficients.
  Index size() const { return design.terms.size() * std::max(loss.labels, 1); }
  bool multinomial() const { return loss.labels > 0; }
  /// The same terms, with one margin for each row.
  Problem for_one_label() const {
    Problem own = *this;
    own.loss.labels = 0;
    return own;
  }
  int threads() const;
  /// Σ w ℓ divided by this is the loss in J.
  double divisor() const { return options.reduction == Reduction::mean ? total_weight : 1; }
  /// More terms than rows, so that it pays to work with the rows' products.
  bool wide() const {
    return !design.stream && !multinomial() && size() > std::max<Index>(rows, 64) &&
           !design.terms.chain();
  }

  /// Sparse terms that are too many for a Gram matrix, which would grow as their square.
  bool skips_gram() const;

  bool bounds_intercept() const { return design.terms.intercept() && penalty.bounded(0); }
  /// The bounds allow slopes of 0 beside any intercept, as the shortcuts of a batch assume.
  bool zero_is_feasible() const;
  /// The loss may keep falling as some unpenalised coefficients grow for ever.
  bool can_separate() const;

  /// The share of a term's variation that may be its data's rounding, if the values are `offset`
  /// times as large as that variation. A term that is so close to others depends on them, and from
  /// 1 on it is constant.
  double rounding_share(double offset) const;

  /// Unpenalised and unbounded, with standard errors asked for and defined.
  bool wants_inference() const {
    return options.standard_errors && !penalty.active() && (!wide() || design.absorbed_terms > 0) &&
           family.dispersion != Dispersion::undefined &&
           (!multinomial() || size() <= kMaxMultinomialErrors);
  }

  Sums evaluate(const Point& point, Curvature curvature = {}) const;

  /// Reports progress. Returns false if the caller wants to stop.
  bool proceed(Index steps, Index total_steps = 0, bool can_fast_forward = false) const {
    return !options.on_progress ||
           options.on_progress({steps, total_steps, clock.seconds(), can_fast_forward});
  }
};

/// Squared loss at some coefficients, from its sums at zero.
Sums squared_loss_at(const Sums& at_zero, std::span<const DoubleDouble> coefficients);

}  // namespace talweg
