#pragma once

#include "cpu/buffer.hpp"
#include "talweg/backend/rows.hpp"

namespace talweg::cpu {

/// Kernels work on tiles of rows, stored by columns, and padded with rows of weight 0 to a
/// multiple of this.
inline constexpr Index kTileUnit = 4 * kMaxLanes;

/// Rows and their basis, with what the kernels would otherwise work out at every pass.
struct RowSource {
  RowSource(const RowBlock& block, const Basis& terms)
      : rows(block), basis(terms), linear(terms.linear()) {}

  RowBlock rows;
  const Basis& basis;
  bool linear;
};

}  // namespace talweg::cpu
