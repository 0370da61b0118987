#pragma once

#include "core/solve/directions/local_model.hpp"

namespace talweg {

/// Fills the frame's statistics from sums of squared loss at zero, of which only the diagonal and
/// the intercept's row are read if the basis is linear. Returns false if they show that scaling by
/// a sample left values that overflow or underflow.
bool describe_terms(const Problem& problem, Frame& frame, double loss,
                    const std::function<double(Index, Index)>& gram);

/// Fills them from a double-double Gram matrix, which it returns.
ExtendedVector describe_terms_exactly(const Problem& problem, Frame& frame);

/// A frame with its statistics, made with no Gram matrix where that can be done.
struct Survey {
  std::unique_ptr<Frame> frame;
  std::optional<Pass> at_zero;  ///< Of squared loss, if it came at no cost.
};

Survey survey(const Problem& problem);

}  // namespace talweg
