#include "tests/support/oracle.hpp"

#include <boost/multiprecision/cpp_bin_float.hpp>
#include <numeric>
#include <utility>

namespace talweg::test {
namespace {

using Big = boost::multiprecision::number<boost::multiprecision::cpp_bin_float<450>,
                                          boost::multiprecision::et_off>;
using BigVector = std::vector<Big>;

BigVector terms_of(const Design& design, Index row) {
  BigVector values;
  for (const Term& term : design.terms.terms) {
    const Big parent = term.parent == kNone ? Big(1) : values[term.parent];
    values.push_back(term.column == kNone ? parent
                                          : parent * design.rows.columns(row, term.column));
  }
  return values;
}

/// Gauss-Jordan elimination, which needs no pivoting on a positive definite matrix.
void invert(std::vector<BigVector>& matrix) {
  for (std::size_t k = 0; k < matrix.size(); ++k) {
    const Big inverse = 1 / std::exchange(matrix[k][k], 1);
    for (Big& entry : matrix[k]) entry *= inverse;
    for (std::size_t i = 0; i < matrix.size(); ++i) {
      if (i == k) continue;
      const Big factor = std::exchange(matrix[i][k], 0);
      for (std::size_t j = 0; j < matrix.size(); ++j) matrix[i][j] -= factor * matrix[k][j];
    }
  }
}

}  // namespace

Truth oracle(const Design& design, const FitOptions& options, double vanishing) {
  const RowBlock& rows = design.rows;
  const Index size = design.terms.size();
  const auto weight = [&](Index row) { return rows.weights.empty() ? 1 : rows.weights[row]; };
  std::vector<BigVector> gram(size, BigVector(size));
  BigVector moment(size);
  Big total = 0;
  Index counted = 0;
  for (Index row = 0; row < rows.columns.rows; ++row) {
    const BigVector terms = terms_of(design, row);
    total += weight(row);
    counted += weight(row) > 0 ? 1 : 0;
    for (Index i = 0; i < size; ++i) {
      const Big weighted = terms[i] * weight(row);
      moment[i] += weighted * rows.target[row];
      for (Index j = 0; j <= i; ++j) gram[j][i] = gram[i][j] += weighted * terms[j];
    }
  }

  const Big divisor = options.reduction == Reduction::mean ? total : Big(1);
  BigVector scale_squares(size);
  for (Index j = design.terms.first_slope(); j < size; ++j) {
    const Big mean = design.terms.intercept() ? gram[0][j] / total : Big(0);
    const Big variance = gram[j][j] / total - mean * mean;
    scale_squares[j] = options.standardize && variance > 1e-250 * mean * mean ? variance : Big(1);
    gram[j][j] += divisor * scale_squares[j] * (options.lambda > 0 ? options.lambda : vanishing);
  }
  invert(gram);

  Truth truth;
  BigVector coefficients;
  Big penalty = 0;
  for (Index j = 0; j < size; ++j) {
    coefficients.push_back(
        std::inner_product(moment.begin(), moment.end(), gram[j].begin(), Big(0)));
    truth.coefficients.push_back(static_cast<double>(coefficients[j]));
    penalty += options.lambda * scale_squares[j] * coefficients[j] * coefficients[j] / 2;
  }
  Big squares = 0;
  for (Index row = 0; row < rows.columns.rows; ++row) {
    const BigVector terms = terms_of(design, row);
    const Big prediction =
        std::inner_product(terms.begin(), terms.end(), coefficients.begin(), Big(0));
    truth.predictions.push_back(static_cast<double>(prediction));
    squares += weight(row) * (prediction - rows.target[row]) * (prediction - rows.target[row]);
  }
  truth.objective = static_cast<double>(squares / 2 / divisor + penalty);
  for (Index j = 0; j < size && counted > size; ++j) {
    truth.standard_errors.push_back(
        static_cast<double>(sqrt(gram[j][j] * squares / (counted - size))));
  }
  return truth;
}

}  // namespace talweg::test
