#pragma once

#include <cstdint>
#include <vector>

#include "cpu/kernels/tile.hpp"

namespace talweg::cpu {

/// Terms of which at most one is not zero in any row: the products of the terms of a parent group
/// with the columns of one slot. A pass treats it as one column whose term varies by row.
struct TermGroup {
  /// A term and its factor. Where a row has none, it is any of the terms with a factor of zero.
  struct Child {
    std::int32_t term;
    double scale;
    double offset;
  };

  /// One parent's children, for columns [first, first + count), and then the one for any other.
  struct Children {
    std::int32_t first = 0;
    std::uint32_t count = 0;
    std::size_t start = 0;
  };

  Index parent = kNone;
  Index offset = 0;  ///< Of the slot, in the matrix.
  /// Shifted terms are not zero where their column is, so each such column has its own group.
  Index shifted_column = kNone;
  std::vector<Index> terms;

  Index first_parent = kNone;
  std::vector<Children> by_parent;  ///< From `first_parent` on.
  std::vector<Child> children;
  /// Unless it is 0, the terms are a run of columns times this, and need no lists.
  double run_scale = 0;

  bool single() const { return terms.size() == 1; }
};

/// Parents stand before their children, and any intercept first.
std::vector<TermGroup> groups_of(const RowSource& source);

}  // namespace talweg::cpu
