#pragma once

#include <functional>
#include <span>
#include <vector>

#include "talweg/matrix_view.hpp"

namespace talweg {

using MatrixProduct = std::function<std::vector<double>(std::span<const double>)>;

/// The largest eigenvalue of a positive semidefinite matrix, by Lanczos iteration.
/// Not finite if the products overflow.
double largest_eigenvalue(const MatrixProduct& multiply, Index size);

/// A symmetric matrix times a vector.
std::vector<double> symmetric_product(std::span<const double> matrix,
                                      std::span<const double> vector);

/// Of a symmetric matrix, for its least eigenvalue.
std::vector<double> least_eigenvector(std::span<const double> matrix, Index size);

}  // namespace talweg
