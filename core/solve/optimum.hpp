#pragma once

#include "core/dataset/loaded_rows.hpp"
#include "core/solve/directions/local_model.hpp"
#include "talweg/fit.hpp"

namespace talweg {

/// Where the automatic method ended. Sums are in the units of the basis's target.
struct Optimum {
  Status status = Status::not_converged;
  std::unique_ptr<Frame> frame;
  LossFunction loss;
  std::unique_ptr<LoadedRows> rows;
  std::unique_ptr<LocalModel> model;
  ExtendedVector state;
  Index steps = 0;
  Arithmetic arithmetic = Arithmetic::float64;  ///< Of the last pass.
  bool needs_hessians = false;                  ///< Conjugate gradients proved slow or unsafe.
  RowTotals totals;                             ///< From the last pass.
  std::vector<double> margins;                  ///< From the last pass, if it kept them.
  double penalty = 0;
  double gap = 0;
  std::vector<double> gaps;  ///< Before each step.
};

/// For squared loss. Descends on the optimum's model from its state, until the CPU's pass over the
/// original rows shows that the gap is closed, or that it will not close. `first` is the pass at
/// that state, if there is one.
void refine(const Problem& problem, Optimum& optimum, std::optional<Pass> first,
            std::optional<Index> most_steps);

/// For any other loss: Newton's method with a line search. It goes on from the optimum's state if
/// it has a frame.
void descend_by_newton(const Problem& problem, Optimum& optimum, std::optional<Index> most_steps);

/// The automatic method. It tries the cheapest Gram matrix first, and a more exact one if that
/// cannot give every digit. Along a path, `previous` is the optimum for the last λ.
Optimum find_optimum(const Problem& problem, std::optional<Index> most_steps,
                     Optimum previous = {});

/// Whether a float32 Gram matrix is worth trying. It takes half the time, and only steers: the
/// gradient stays float64.
bool rough_gram_pays(const Problem& problem);

inline bool wants_inference(const Problem& problem) {
  return problem.options.standard_errors && !problem.penalty.active() && !problem.wide() &&
         problem.options.loss != Loss::huber;
}

}  // namespace talweg
