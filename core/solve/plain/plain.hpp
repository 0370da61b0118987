#pragma once

#include "core/solve/optimum.hpp"

namespace talweg {

/// The coefficients from which a plain run starts. Throws InputError for a list of the wrong
/// length.
std::vector<double> start_coefficients(const FitOptions& options, Index size);

/// The textbook loop on the terms as written.
void fit_plain(const Problem& problem, Fit& fit);

}  // namespace talweg
