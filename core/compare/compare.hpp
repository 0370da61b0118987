#pragma once

#include <memory>

#include "talweg/backend/backend.hpp"
#include "talweg/compare.hpp"

namespace talweg {

/// `compare`, between the CPU, `other` if it is not null, and the closed form.
Comparison compare_with(const std::shared_ptr<Backend>& other, const Design& design,
                        const FitOptions& options, const Fit* against = nullptr);

/// Throws InputError for a design that is streamed, or has too many terms.
void require_comparable(const Design& design);

}  // namespace talweg
