#pragma once

#include <cstdint>

#include "talweg/backend/hashing.hpp"
#include "talweg/backend/sums.hpp"

// Many fits that share rows and terms, for which a pass is two matrix products.
namespace talweg {

/// What sets one fit of a batch apart, besides its coefficients.
struct BatchFit {
  Index target = kNone;     ///< A column of RowBlock::targets, in place of the rows' own target.
  double target_shift = 0;  ///< For that column, in place of the basis's.
  int left_out = kNone;     ///< A fold.
  /// Unless it is 0, the key by which each row's weight is multiplied by its `resample_count`.
  std::uint64_t resample = 0;
  Index leverage = 0;  ///< Its column of Leverages::factors.
};

struct Batch {
  const Basis& basis;
  LossFunction loss;
  std::span<const BatchFit> fits;
  std::span<const double> coefficients;  ///< A column for each fit. Empty means all zero.
  bool with_totals = true;
  Index first_row = 0;  ///< The number of the block's first row among all, for resamples.
  /// The gradients only steer, so a backend may make them in float32. The totals are then all zero.
  bool steers = false;

  Index size() const { return std::ssize(fits); }
};

/// Adds a part's entries to a total's, which is empty at first.
template <class T>
void add_each(std::vector<T>& total, const std::vector<T>& part) {
  total.resize(std::max(total.size(), part.size()));
  for (std::size_t k = 0; k < part.size(); ++k) total[k] += part[k];
}

struct BatchSums {
  std::vector<double> gradients;  ///< A column for each fit.
  std::vector<RowTotals> totals;  ///< Zeros, if they were not asked for.

  BatchSums& operator+=(const BatchSums& other) {
    add_each(gradients, other.gradients);
    add_each(totals, other.totals);
    return *this;
  }
};

/// For leaving one row out. A row with the terms φ has the leverage w Σₖ (φ · vₖ)² fₖ, where the vₖ
/// are the columns of `directions`, and f is a column of `factors`.
struct Leverages {
  std::span<const double> directions;  ///< Square.
  std::span<const double> factors;
};

struct BatchScore {
  Score score;
  double max_leverage = 0;

  TALWEG_SHARED BatchScore& operator+=(const BatchScore& other) {
    score += other.score;
    max_leverage = other.max_leverage > max_leverage ? other.max_leverage : max_leverage;
    return *this;
  }
};

/// How often a resample has a row: a Poisson draw with mean 1. It needs no other row's count, so it
/// is the same on every thread, rank and backend. Both keys must be well mixed.
TALWEG_SHARED int resample_count(std::uint64_t resample, std::uint32_t row_low,
                                 std::uint32_t row_high) {
  // 32-bit products vectorise on every instruction set.
  std::uint32_t bits = (row_low ^ static_cast<std::uint32_t>(resample)) * 0x9E3779B1U;
  bits = ((bits ^ bits >> 15U) + (row_high ^ static_cast<std::uint32_t>(resample >> 32U))) *
         0x85EBCA6BU;
  bits = (bits ^ bits >> 13U) * 0xC2B2AE35U;
  const auto draw = static_cast<int>((bits ^ bits >> 16U) >> 1U);
  // 2³¹ times the chance of a count above 0, 1, 2, …
  return (draw < 1357468564) + (draw < 567453479) + (draw < 172445937) + (draw < 40776756) +
         (draw < 7859461) + (draw < 1276002) + (draw < 178759) + (draw < 22010) + (draw < 2416) +
         (draw < 239) + (draw < 22) + (draw < 2);
}

TALWEG_SHARED int resample_count(std::uint64_t resample, Index row) {
  const std::uint64_t key = mixed(static_cast<std::uint64_t>(row));
  return resample_count(resample, static_cast<std::uint32_t>(key),
                        static_cast<std::uint32_t>(key >> 32U));
}

}  // namespace talweg
