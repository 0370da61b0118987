#pragma once

#include <span>
#include <vector>

#include "talweg/backend/backend.hpp"
#include "talweg/backend/double_double.hpp"

namespace talweg {

/// Up to this many terms, a float64 Gram matrix is summed in registers, and a rough one is no
/// faster.
inline constexpr Index kNarrowGramTerms = 12;

enum class Arithmetic { float64, double_double };

/// Weighted sums over rows, with t the target as the basis maps it.
struct RowTotals {
  double weight = 0;          ///< Σ w
  double loss = 0;            ///< Σ w ℓ
  double absolute = 0;        ///< Σ w |ℓ′|
  double target = 0;          ///< Σ w t
  double target_squares = 0;  ///< Σ w t²

  RowTotals& operator+=(const RowTotals& other) {
    weight += other.weight;
    loss += other.loss;
    absolute += other.absolute;
    target += other.target;
    target_squares += other.target_squares;
    return *this;
  }
};

struct Audit {
  RowTotals totals;
  std::vector<DoubleDouble> gradient;
};

/// Squared loss at weights of zero, with two sums for each term in place of a Gram matrix.
struct TermMoments {
  Sums at_zero;
  std::vector<double> sums;     ///< Σ w φ
  std::vector<double> squares;  ///< Σ w φ²
};

/// The CPU backend. Besides descending, it checks and refines what any backend answered.
class HostBackend : public Backend {
 public:
  virtual int threads() const = 0;

  /// One pass over the caller's own rows. Only squared loss has double-double arithmetic. If
  /// `by_row` is not empty, it receives each row's η − t for squared loss, and η for any other.
  virtual Audit audit(const RowBlock& rows, const Basis& basis, LossFunction loss,
                      std::span<const DoubleDouble> weights, Arithmetic arithmetic,
                      std::span<double> by_row) = 0;

  virtual TermMoments term_moments(const RowBlock& rows, const Basis& basis) = 0;

  /// The shared step rule, for a caller that has made the sums at the run's weights itself.
  virtual void step(Run& run, const Sums& sums) const = 0;

  /// Σ w φ φᵀ, both triangles. It has twice the digits of float64, so it tells rank as well as a
  /// float64 QR factorisation does.
  virtual std::vector<DoubleDouble> extended_gram(const RowBlock& rows, const Basis& basis) = 0;

  /// Overwrites the upper triangle of a column-major matrix with R, where matrix = RᵀR.
  /// Returns false if it is not positive definite. Products are made in the given precision.
  virtual bool cholesky(std::span<double> matrix, Index size, Precision precision) = 0;

  virtual DoubleDouble dot(const DoubleDouble* a, const DoubleDouble* b, Index count) const = 0;
  /// y += factor × x
  virtual void add_scaled(DoubleDouble* y, DoubleDouble factor, const DoubleDouble* x,
                          Index count) const = 0;
  virtual void add_scaled(double* y, double factor, const double* x, Index count) const = 0;
};

}  // namespace talweg
