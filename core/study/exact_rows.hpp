#pragma once

#include <functional>

#include "core/solve/problem.hpp"
#include "core/study/wide_matrix.hpp"

namespace talweg {

/// Calls `visit` with successive blocks of rows of √w × [terms | target − offset], made in
/// double-double by plain loops that share nothing with a backend's kernels.
void for_each_exact_block(const Problem& problem, const Basis& basis,
                          const std::function<void(WideMatrix&)>& visit);

/// The cross products of those columns: the Gram matrix, bordered by the target's.
WideMatrix exact_moments(const Problem& problem, const Basis& basis);

/// Thrown by for_each_exact_block if the caller's progress callback asks to stop.
struct Interruption : std::exception {};

}  // namespace talweg
