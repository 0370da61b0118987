#pragma once

#include <functional>

#include "core/compare/extended_matrix.hpp"
#include "core/objective/problem.hpp"

namespace talweg {

/// How many parts the rows are cut into, for threads to share. It depends only on the shape.
Index exact_parts(const Problem& problem);

struct ExactBlock {
  Index part;
  Index first_row;
  ExtendedMatrix rows;  ///< √w × [terms | target − offset]
};

/// Less its offset, in the basis's units.
DoubleDouble exact_target(const RowBlock& rows, const Basis& basis, Index row);

/// Calls `visit` with each part's blocks in order, and with several parts at once. They are made in
/// double-double, by plain loops that share nothing with a backend's kernels.
void in_exact_parts(const Problem& problem, const Basis& basis, Index parts,
                    const std::function<void(ExactBlock&)>& visit);

/// All the blocks in order.
inline void for_each_exact_block(const Problem& problem, const Basis& basis,
                                 const std::function<void(const ExtendedMatrix&)>& visit) {
  in_exact_parts(problem, basis, 1, [&](const ExactBlock& block) { visit(block.rows); });
}

/// The cross products of those columns: the Gram matrix, bordered by the target's.
ExtendedMatrix exact_moments(const Problem& problem, const Basis& basis);

/// Thrown by these if the caller's progress callback asks to stop.
struct Interruption : std::exception {};

/// The offsets' root mean square, or 0. Float64 rounds each residual by ε times its offset, however
/// much of that the target cancels.
double offset_size(const Problem& problem);

}  // namespace talweg
