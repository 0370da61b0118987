#pragma once

#include "talweg/fit.hpp"

namespace talweg::cli {

void print_summary(const Fit& fit);

/// Warnings, and why there is no answer if there is none, on standard error.
void print_complaints(const Fit& fit);

}  // namespace talweg::cli
