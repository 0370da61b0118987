#pragma once

#include "talweg/backend/host.hpp"

namespace talweg {

/// Each row's η, in the basis's units.
inline std::vector<double> margins_of(HostBackend& host, RowBlock rows, const Basis& basis,
                                      std::span<const DoubleDouble> weights,
                                      Arithmetic arithmetic = Arithmetic::float64) {
  // With a target of zero, the residual is the margin.
  std::vector<double> margins(rows.columns.rows);
  rows.target = {};
  if (!margins.empty())
    host.audit(rows, {basis.terms, 0, basis.target_scale}, {}, weights, arithmetic, margins);
  return margins;
}

}  // namespace talweg
