#pragma once

#include "talweg/many_fits.hpp"

namespace talweg {

/// Each row's η in its group, which is `rows.folds`; or for several targets, one after another for
/// each row. It is NaN in a group with no answer, or one that never had the row's level of a
/// category.
std::vector<double> set_margins(const Model& model, const RowBlock& rows, int threads);

}  // namespace talweg
