#pragma once

#include "core/objective/sparse_columns.hpp"

namespace talweg {

/// A factorised symmetric matrix H that is positive semidefinite.
class Factor {
 public:
  virtual ~Factor() = default;

  /// An x with H x = right, which is zero in the terms that the factorisation set aside.
  virtual ExtendedVector solve(const ExtendedVector& right) const = 0;

  /// L⁻¹ a, where H = L Lᵀ. Its squares add up to aᵀ H⁻¹ a.
  virtual std::vector<double> whiten(std::span<const SparseColumns::Entry> a) const = 0;

  /// About the norm of H⁻¹, once H is scaled to a unit diagonal.
  virtual double condition() const = 0;
};

}  // namespace talweg
