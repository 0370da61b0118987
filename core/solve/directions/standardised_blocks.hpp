#pragma once

#include <functional>

#include "core/solve/directions/local_model.hpp"

namespace talweg {

/// With Z the monomials, centred, divided by their scales and multiplied by √w, calls `consume`
/// with successive blocks of rows of Zᵀ. Fills the frame's statistics.
void for_each_standardised_block(const Problem& problem, Frame& frame,
                                 const std::function<void(const RowBlock&)>& consume);

/// Writes monomial j's value in each row.
void write_monomial(const Problem& problem, const Coordinates& coordinates, Index j, double* to);

/// Each stored column as it is, with no intercept.
inline Basis plain_columns(Index count) {
  Basis basis;
  for (Index j = 0; j < count; ++j) basis.terms.push_back({kNone, j});
  return basis;
}

}  // namespace talweg
