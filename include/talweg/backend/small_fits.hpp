#pragma once

#include "talweg/backend/sums.hpp"

// Many small groups of rows, each fitted whole by one vector lane or GPU thread.
namespace talweg {

/// What the groups' fits have in common. Its penalty is FitOptions'.
struct SmallProblem {
  LossFunction loss;
  Index size = 0;  ///< The count of terms.
  bool intercept = true;
  bool products =
      false;  ///< Some terms are products, and so were rounded before they were centred.
  double lambda = 0;
  double p = 2;
  double l1_share = 0;
  bool standardize = true;
  bool mean = true;  ///< The loss in J is a mean, not a sum.
  /// Up to which a term's RMS over its SD, times the root of the condition, leaves the rank clear.
  double max_offset = 0;

  /// Where each number of a group's answer is. After the first few come three for each term: its
  /// centre, its coefficient about that, and the variance of its coefficient as written.
  enum Place { kProved, kWeight, kLoss, kPenalty, kTargetCentre, kTargetSquares, kCentres };
  TALWEG_SHARED Index coefficients() const { return kCentres + size; }
  TALWEG_SHARED Index variances() const { return kCentres + 2 * size; }
  TALWEG_SHARED Index answer_size() const { return kCentres + 3 * size; }
  /// With the room that the fit works in.
  TALWEG_SHARED Index slots() const { return answer_size() + size * (size + 7); }
};

/// A stretch of a list of rows.
struct GroupRows {
  Index first;
  Index count;
};

struct SmallFits {
  const Basis& terms;  ///< As written.
  SmallProblem problem;
  std::span<const Index> rows;        ///< The list. Empty means every row, in order.
  std::span<const GroupRows> groups;  ///< Neighbours had best be of about one size.

  double row_count() const {
    Index count = 0;
    for (const GroupRows& group : groups) count += group.count;
    return static_cast<double>(count);
  }
};

}  // namespace talweg
