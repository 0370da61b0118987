#pragma once

#include <cstdint>
#include <cstring>

#include "talweg/backend/scalar_maths.hpp"

// Summaries of rows. Each is made `of` one row and merged by +=, in the same way on both backends,
// across blocks and across ranks.
namespace talweg::scalar {

/// One row at some point.
struct Row {
  Index index;
  double margin;  ///< η. For squared loss it is η − t, which keeps its digits, and the target is 0.
  double target;
  double weight;
};

/// Rows and their weights, before any fit.
struct Census {
  Index rows = 0;
  Index used_rows = 0;     ///< Those with a weight above zero.
  Index invalid_rows = 0;  ///< By their weight, target or offset.
  DoubleDouble weight{};
  double min_weight = HUGE_VAL;  ///< Of the used rows.
  double max_weight = 0;
  Index heaviest = -1;         ///< A row of that weight, drawn at random among equals.
  std::uint64_t priority = 0;  ///< In that draw.

  static TALWEG_SHARED Census of(const LossFunction& loss, Index row, double target, double weight,
                                 double offset) {
    bool admitted = true;
    TALWEG_WITH_FAMILY(loss.kind, admitted = F::admits(target, loss));
    const bool valid =
        weight >= 0 && weight < HUGE_VAL && fabs(offset) < HUGE_VAL && (admitted || weight == 0);
    if (!valid || weight == 0) return {1, 0, valid ? 0 : 1};
    std::uint64_t draw = static_cast<std::uint64_t>(row + 1) * 0x9E3779B97F4A7C15U;
    draw = (draw ^ draw >> 31U) * 0xBF58476D1CE4E5B9U;
    return {1, 1, 0, {weight, 0}, weight, weight, row, draw};
  }

  TALWEG_SHARED Census& operator+=(const Census& other) {
    rows += other.rows;
    used_rows += other.used_rows;
    invalid_rows += other.invalid_rows;
    const DoubleDouble sum = two_sum(weight.hi, other.weight.hi);
    weight = {sum.hi, weight.lo + (sum.lo + other.weight.lo)};
    min_weight = other.min_weight < min_weight ? other.min_weight : min_weight;
    if (other.max_weight > max_weight ||
        (other.max_weight == max_weight && other.priority > priority)) {
      max_weight = other.max_weight;
      heaviest = other.heaviest;
      priority = other.priority;
    }
    return *this;
  }

  double total_weight() const { return weight.hi + weight.lo; }
};

/// Of a column's values in the used rows. NaN is passed over.
struct Range {
  double min = HUGE_VAL;
  double max = -HUGE_VAL;

  TALWEG_SHARED Range& operator+=(const Range& other) {
    min = other.min < min ? other.min : min;
    max = other.max > max ? other.max : max;
    return *this;
  }
};

/// The rows' deviances, in the units of the basis's target.
struct Score {
  double weight = 0;
  double deviance = 0;  ///< Σ w d
  double squares = 0;   ///< Σ w d²
  double correct = 0;   ///< Of a multinomial: the weight of the rows whose label is the likeliest.

  static TALWEG_SHARED Score of(const LossFunction& loss, const Row& row) {
    if (row.weight == 0) return {};
    double deviance = 0;
    TALWEG_WITH_FAMILY(loss.kind, deviance = F::deviance(row.margin, row.target, loss));
    return {row.weight, row.weight * deviance, row.weight * deviance * deviance};
  }

  TALWEG_SHARED Score& operator+=(const Score& other) {
    weight += other.weight;
    deviance += other.deviance;
    squares += other.squares;
    correct += other.correct;
    return *this;
  }
};

/// Turns one row's margins into a multinomial's probabilities.
struct Normaliser {
  Index likeliest = 0;
  double top = 0;
  double excess = 0;  ///< Of log Σ exp(ηₖ) over the top margin.

  static TALWEG_SHARED Normaliser of(const double* margins, Index labels) {
    Index likeliest = 0;
    for (Index k = 1; k < labels; ++k) likeliest = margins[k] > margins[likeliest] ? k : likeliest;
    double rest = 0;
    for (Index k = 0; k < labels; ++k)
      rest += k == likeliest ? 0 : exp(margins[k] - margins[likeliest]);
    return {likeliest, margins[likeliest], log1p(rest)};
  }

  TALWEG_SHARED double log_probability(double margin) const { return margin - top - excess; }
};

/// The largest margins in size.
struct Extremes {
  double open = 0;      ///< Of those on a side on which the row's loss keeps falling.
  double closed = 0;    ///< Of all others.
  Index farthest = -1;  ///< The first row with that one.

  static TALWEG_SHARED Extremes of(const LossFunction& loss, const Row& row) {
    if (row.weight == 0) return {};
    int side = 0;
    TALWEG_WITH_FAMILY(loss.kind, side = F::open_side(row.target));
    if (row.margin * side > 0) return {fabs(row.margin), 0, -1};
    return {0, fabs(row.margin), row.index};
  }

  TALWEG_SHARED Extremes& operator+=(const Extremes& other) {
    open = other.open > open ? other.open : open;
    if (other.closed > closed || (other.closed == closed && other.farthest < farthest)) {
      closed = other.closed;
      farthest = other.farthest;
    }
    return *this;
  }
};

enum class MedianOf { values, sizes, sizes_above_zero };

/// One pass of a radix selection: a histogram of the next digit of the margins whose keys start
/// with a prefix. Weights are counted in fixed point, so that they add in any order.
struct RadixDigit {
  static constexpr std::uint64_t kSign = std::uint64_t{1} << 63U;

  MedianOf kind;
  double unit;           ///< What a weight of 1 counts as.
  unsigned bits;         ///< Of the digit.
  unsigned shift;        ///< The bits that follow it.
  std::uint64_t prefix;  ///< The digits that are known, in their places.

  TALWEG_SHARED std::uint64_t bins() const { return std::uint64_t{1} << bits; }

  /// At least `bins()` if the margin is not counted. Keys are in the order of their doubles.
  TALWEG_SHARED std::uint64_t bin(double margin) const {
    if (kind == MedianOf::sizes_above_zero && margin == 0) return bins();
    const double value = kind == MedianOf::values ? margin : fabs(margin);
    std::uint64_t key = 0;
    memcpy(&key, &value, sizeof key);
    return ((key >= kSign ? ~key : key | kSign) ^ prefix) >> shift;
  }

  TALWEG_SHARED std::uint64_t count(double weight) const {
    return static_cast<std::uint64_t>(static_cast<std::int64_t>(weight * unit));
  }
};

}  // namespace talweg::scalar

namespace talweg {

using scalar::Census;
using scalar::Extremes;
using scalar::MedianOf;
using scalar::Normaliser;
using scalar::RadixDigit;
using scalar::Range;
using scalar::Row;
using scalar::Score;

}  // namespace talweg
