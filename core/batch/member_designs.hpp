#pragma once

#include "talweg/design.hpp"

// The design of one member of a batch, for a fit of its own. Each borrows the whole design's rows.
namespace talweg {

Design target_design(const Design& design, Index target);

/// Reads the whole at each pass, so this suits only a group too large to hold.
Design streamed_group_design(const Design& design, int group, Index rows);

/// Sums of squares about zero lose the digits of a fit whose residuals are small beside its
/// offsets.
bool squares_with_offsets(const Design& design, Loss loss);

/// A copy of those rows of a design that is in memory.
Design group_design(const Design& design, std::span<const Index> rows);

/// What sets a replicate's resample apart. It is never 0.
std::uint64_t resample_key(std::uint64_t seed, Index replicate);

/// Each row, cluster or counted copy is there `resample_count` times. Lower ranks hold
/// `rows_before`.
Design resampled_design(const Design& design, std::uint64_t key, Index rows_before);

}  // namespace talweg
