#pragma once

#include <cmath>

#include "talweg/backend/run.hpp"

/// The backends' losses and proximal step, for one number at a time.
namespace talweg::shared {

#include "talweg/backend/scalar_maths.inl"

#include "talweg/backend/losses.inl"
#include "talweg/backend/penalties.inl"

}  // namespace talweg::shared
