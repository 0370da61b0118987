#pragma once

#include <functional>

#include "core/solve/sparse_columns.hpp"
#include "talweg/backend/host.hpp"

namespace talweg {

/// Moves a vector along some null vectors, to where a linear measure of it has the least norm.
class LeastNorm {
 public:
  using Measure = std::function<WideVector(const WideVector&)>;

  LeastNorm(const HostBackend& host, const std::vector<WideVector>& null_vectors, Measure measure);

  void apply(WideVector& vector) const;

 private:
  /// The measure of `vector`, then `vector`, so that one update serves both.
  WideVector stack(const WideVector& vector) const;
  void orthogonalise(WideVector& stacked) const;

  const HostBackend& host_;
  Measure measure_;
  std::vector<WideVector> directions_;  ///< Stacked, with orthonormal measures.
};

}  // namespace talweg
