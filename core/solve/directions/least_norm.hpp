#pragma once

#include <functional>

#include "core/objective/sparse_columns.hpp"

namespace talweg {

/// Moves a vector along some null vectors, to where a linear measure of it has the least norm.
class LeastNorm {
 public:
  using Measure = std::function<ExtendedVector(const ExtendedVector&)>;

  LeastNorm(const std::vector<ExtendedVector>& null_vectors, Measure measure);

  void apply(ExtendedVector& vector) const;

 private:
  /// The measure of `vector`, then `vector`, so that one update serves both.
  ExtendedVector stack(const ExtendedVector& vector) const;
  void orthogonalise(ExtendedVector& stacked) const;

  Measure measure_;
  std::vector<ExtendedVector> directions_;  ///< Stacked, with orthonormal measures.
};

}  // namespace talweg
