#pragma once

#include "core/solve/optimum.hpp"

namespace talweg {

/// The steps that a plain run takes unless a stop rule ends it sooner.
Index plain_steps(const FitOptions& options);

/// Whether plain steps use the Gram matrix, given the shape of the design.
bool steps_from_gram(const Design& design, const FitOptions& options);

/// The weights from which a plain run starts. Throws InputError for a list of the wrong length.
std::vector<double> start_weights(const FitOptions& options, Index size);

/// The textbook loop on the terms as written.
void fit_plain(const Problem& problem, Fit& fit);

}  // namespace talweg
