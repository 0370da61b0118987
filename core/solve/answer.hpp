#pragma once

#include "core/model/scorer.hpp"
#include "core/solve/optimum.hpp"

namespace talweg {

/// The coefficients of the terms as written. Throws InputError if float64 cannot hold one.
std::vector<double> written_coefficients(const Problem& problem, const Optimum& optimum);

/// sⱼ of the penalty, in the data's units: 0 for the intercept.
std::vector<double> penalty_scales(const Problem& problem, const Optimum& optimum);

/// A sum over rows in the basis's units, as a part of J.
double as_objective(const Problem& problem, const Basis& basis, double sum);

/// The training metrics of squared loss, given a pass in the units of `basis`. The optimum supplies
/// the target's variance and the rank.
std::vector<Metric> training_metrics(const Problem& problem, const Optimum& optimum,
                                     const Basis& basis, const RowTotals& totals);

/// The metrics of any other loss. `margins` are the rows' in the model's basis, if they are at
/// hand.
std::vector<Metric> scored_metrics(const Problem& problem, const Model& model,
                                   std::span<const double> margins = {});

/// The function that the optimum stands for.
Model model_of(const Optimum& optimum);

/// Fills in all that the automatic method found.
void describe_optimum(const Problem& problem, Optimum& optimum, Fit& fit);

}  // namespace talweg
