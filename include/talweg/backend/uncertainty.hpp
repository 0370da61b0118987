#pragma once

#include "talweg/backend/sums.hpp"

// What standard errors and likelihoods need of the rows. With s = w ℓ′ a row's score, a sandwich
// covariance is H⁻¹ M H⁻¹, where the meat M is Σ s² φ φᵀ, or the same of each cluster's Σ s φ.
namespace talweg {

/// A matrix R with a column of `rank` entries for each term. If RᵀR is the inverse of the Gram
/// matrix, then w ℓ″ ‖R φ‖² is a row's leverage.
struct InverseRoot {
  std::span<const double> entries;
  Index rank = 0;
};

/// How each row counts in the meat.
struct MeatRule {
  bool counts = false;  ///< A row of weight w is w rows of weight 1.
  /// A row whose leverage is this close to 1 is fitted exactly, and says nothing of the noise.
  double min_freedom = 0;

  /// 1 − h, for one copy of the row.
  TALWEG_SHARED double freedom(const Row& row, double leverage) const {
    return 1 - (counts ? leverage / row.weight : leverage);
  }

  /// s² / (1 − h)². HC1 passes a leverage of 0.
  TALWEG_SHARED double weight(const LossFunction& loss, const Row& row, double leverage) const {
    if (!(row.weight > 0) || freedom(row, leverage) <= min_freedom) return 0;
    const double slope =
        scalar::weighted_loss(loss, row.margin, row.target, 1).slope / freedom(row, leverage);
    return (counts ? 1 : row.weight) * slope * (row.weight * slope);
  }
};

struct LeverageSummary {
  Index exact_rows = 0;    ///< Those that the rule left out.
  double min_freedom = 1;  ///< Of the others.

  static TALWEG_SHARED LeverageSummary of(const MeatRule& rule, const Row& row, double leverage) {
    if (!(row.weight > 0)) return {};
    const double freedom = rule.freedom(row, leverage);
    return freedom <= rule.min_freedom ? LeverageSummary{1, 1} : LeverageSummary{0, freedom};
  }

  TALWEG_SHARED LeverageSummary& operator+=(const LeverageSummary& other) {
    exact_rows += other.exact_rows;
    min_freedom = other.min_freedom < min_freedom ? other.min_freedom : min_freedom;
    return *this;
  }
};

struct MeatRequest {
  MeatRule rule;
  InverseRoot root;                             ///< Empty unless leverages count.
  Arithmetic arithmetic = Arithmetic::float64;  ///< Of the matrix.
  /// If given, only the matrix's product with this is made, as the gradient.
  std::span<const DoubleDouble> vector;
};

struct Meat {
  Sums sums;  ///< It is their Gram matrix.
  LeverageSummary leverages;

  Meat& operator+=(Meat other) {
    sums += std::move(other.sums);
    leverages += other.leverages;
    return *this;
  }
};

/// Clusters [first, first + count) of one of RowBlock::clusters.
struct ClusterRange {
  std::size_t way = 0;
  Index first = 0;
  Index count = 0;
};

struct LikelihoodRule {
  bool counts = false;
  double dispersion = 1;
  bool by_shape = false;  ///< Only the derivatives by the shape are wanted.
};

/// The log-likelihood is `saturated` − deviance / (2 × dispersion).
struct Likelihood {
  double pearson = 0;    ///< Σ w (y − μ)² / V(μ)
  double saturated = 0;  ///< The log-likelihood if every μ were its y.

  scalar::ShapeScore by_shape;

  static TALWEG_SHARED Likelihood of(const LossFunction& loss, const LikelihoodRule& rule,
                                     const Row& row) {
    if (!(row.weight > 0)) return {};
    using namespace scalar;
    if (rule.by_shape) {
      ShapeScore score;
      TALWEG_WITH_FAMILY(loss.kind, score = F::shape_score(row.margin, row.target, loss));
      return {0, 0, {row.weight * score.slope, row.weight * score.curvature}};
    }
    const double copies = rule.counts ? row.weight : 1;
    Likelihood own;
    TALWEG_WITH_FAMILY(loss.kind, own = {row.weight * F::pearson(row.margin, row.target, loss),
                                         copies * F::saturated(row.target, row.weight / copies,
                                                               rule.dispersion, loss)});
    return own;
  }

  TALWEG_SHARED Likelihood& operator+=(const Likelihood& other) {
    pearson += other.pearson;
    saturated += other.saturated;
    by_shape.slope += other.by_shape.slope;
    by_shape.curvature += other.by_shape.curvature;
    return *this;
  }
};

}  // namespace talweg
