#pragma once

#include "core/solve/optimum.hpp"

// From the solver's units to the user's.
namespace talweg {

/// The coefficients of the terms as written. Throws InputError if float64 cannot hold one.
std::vector<double> written_coefficients(const Optimum& optimum);

/// sⱼ of the penalty, in the data's units: 0 for the intercept.
std::vector<double> penalty_scales(const Objective& objective);

/// A sum over rows in the basis's units, as a part of J.
double as_objective(const Problem& problem, const Basis& basis, double sum);

/// Sets the training metrics of squared loss, given totals in the units of `basis`. The optimum
/// supplies the target's variance and the rank. R² is `centred` if the terms span a constant.
void describe_least_squares(const Optimum& optimum, const Basis& basis, const RowTotals& totals,
                            bool centred, Fit& fit);

/// Those of any other loss. With a GPU, they come from the CPU's pass that checks it.
std::vector<Metric> scored_metrics(const Problem& problem, const Point& point);

/// The function that the optimum stands for.
Model model_of(const Optimum& optimum);

/// Fills in all that the automatic method found.
void describe_optimum(Optimum& optimum, Fit& fit);

/// For either method, once there is a model: adds the smearing, and warns of standard
/// errors that were asked for in vain.
void finish_fit(const Problem& problem, Fit& fit);

}  // namespace talweg
