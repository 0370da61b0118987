#pragma once

#include <functional>

#include "core/objective/coordinates.hpp"
#include "core/solve/problem.hpp"

namespace talweg {

/// What the penalty and the rank decision need to know of each monomial.
struct TermStatistics {
  struct Entry {
    /// sⱼ in the monomial's units. It is 0 for the intercept, and positive for all others.
    double scale = 0;
    /// It varies by no more than rounding, so its coefficient is 0.
    bool constant = false;
    /// The weighted mean of what its slope in the state multiplies, and the deviation from that.
    /// Without an intercept, the mean counts as 0.
    double mean = 0;
    double deviation = 0;
    double norm = 0;  ///< Of *basis* term j, over the rows.
    /// How many times more than that norm's rounding the data's own rounding can be.
    double noise = 1;
  };

  std::vector<Entry> terms;
  /// False if cancellation left some deviation with fewer than ten digits.
  bool accurate = true;
};

/// `gram` gives entries of the basis's Gram matrix, whose relative error is `epsilon`.
TermStatistics term_statistics(const Problem& problem, const Basis& basis,
                               const Coordinates& coordinates,
                               const std::function<DoubleDouble(Index, Index)>& gram,
                               double epsilon);

/// The entry for a monomial with the given deviation and root mean square.
TermStatistics::Entry describe_monomial(const Problem& problem, int exponent, double deviation,
                                        double root_mean_square);

}  // namespace talweg
