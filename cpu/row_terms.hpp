#pragma once

#include "cpu/kernels/tile.hpp"
#include "cpu/machine.hpp"
#include "talweg/backend/uncertainty.hpp"

// Passes that need each row's terms apart from the other rows'. They read no target.
namespace talweg::cpu {

/// Each row's w ‖R φ‖².
std::vector<double> weighted_forms(const Machine& machine, const RowSource& source,
                                   InverseRoot root);

/// Adds w × factor × φ of each row in the range to its cluster's stretch of `sums`, in an order
/// that the threads do not change.
void add_by_cluster(const Machine& machine, const RowSource& source,
                    std::span<const double> factors, ClusterRange range, std::span<double> sums);

}  // namespace talweg::cpu
