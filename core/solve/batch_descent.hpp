#pragma once

#include "core/solve/optimum.hpp"
#include "talweg/backend/batch.hpp"

namespace talweg {

/// One fit of a batch. Its optimum has a solver, with a Hessian near its own, and an iterate with
/// the coefficients to start from. All members' objectives have one basis and one loss.
struct Member {
  BatchFit fit;
  Optimum optimum;
};

/// The descent for many fits at once, with one pass over the rows for a step of each. It neither
/// searches along a line nor renews a Hessian: a member whose steps do not shrink fast is left
/// `not_converged`, for a descent of its own. Returns false if the problem's caller stopped it.
/// Of `all_fits` in the whole command, the CPU checks a few.
bool descend_together(const Problem& whole, std::span<Member> members, Index all_fits);

/// How many members to step at once, so that they take bounded memory, and a pass under a second.
Index batch_size(const Problem& whole, bool own_hessians);

}  // namespace talweg
