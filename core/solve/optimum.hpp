#pragma once

#include "core/solve/local_model.hpp"
#include "talweg/fit.hpp"

namespace talweg {

/// Where the automatic method ended. Sums are in the units of the basis's target.
struct Optimum {
  Status status = Status::not_converged;
  std::unique_ptr<Frame> frame;
  std::unique_ptr<LocalModel> model;
  WideVector state;
  Index steps = 0;
  Arithmetic arithmetic = Arithmetic::float64;  ///< Of the last pass.
  RowTotals totals;                             ///< From the last pass.
  double penalty = 0;
  double gap = 0;
};

/// Descends from zero on the optimum's model, until the CPU's pass over the original rows shows
/// that the gap is closed, or that it will not close. `first` is the pass at zero, if there is one.
void refine(const Problem& problem, Optimum& optimum, std::optional<Pass> first,
            std::optional<Index> most_steps);

/// The automatic method. It tries the cheapest Gram matrix first, and a more exact one if that
/// cannot give every digit.
Optimum find_optimum(const Problem& problem, std::optional<Index> most_steps);

}  // namespace talweg
