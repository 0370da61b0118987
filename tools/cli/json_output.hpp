#pragma once

#include "talweg/talweg.hpp"

namespace talweg::cli {

/// Each prints one JSON object, whose numbers read back exactly.
void print_json(const Fit& fit, const Design& design, double read_seconds, double solve_seconds);
void print_json(const Comparison& comparison);
void print_json(const std::vector<BackendStatus>& backends);

}  // namespace talweg::cli
