#pragma once

#include <functional>
#include <span>
#include <vector>

#include "talweg/matrix_view.hpp"

namespace talweg {

/// A column's number in a row, or NaN.
using NumberAt = std::function<double(Index row)>;

/// Those of the `labelled` rows that hold sums: of all other rows, or of the rows since the last
/// labelled one, or up to the next.
std::vector<Index> rows_of_totals(std::span<const Index> labelled, std::span<const NumberAt> columns, Index rows);

}  // namespace talweg
