#include "core/inference/wald.hpp"

#include <Eigen/LU>
#include <Eigen/QR>
#include <boost/math/distributions/chi_squared.hpp>
#include <boost/math/distributions/fisher_f.hpp>
#include <map>

#include "core/solve/directions/dense_factor.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

double apply(const Functional& functional, const ExtendedVector& vector) {
  DoubleDouble sum{};
  for (const auto& entry : functional) sum += entry.value * vector[entry.row];
  return sum.hi;
}

/// vᵀ V⁻¹ v, unless V is singular or indefinite.
std::optional<double> inverse_form(const Eigen::MatrixXd& variance, const Eigen::VectorXd& values,
                                   int threads) {
  constexpr double kMaxCondition = 1e12;
  if (!(variance.diagonal().minCoeff() > 0)) return std::nullopt;
  const std::unique_ptr<Factor> factor =
      dense_factor({variance.data(), variance.data() + variance.size()}, values.size(), threads);
  if (!factor || !(factor->condition() <= kMaxCondition)) return std::nullopt;
  const ExtendedVector right = to_extended(std::span(values.data(), values.size()));
  const double form = dot(right, factor->solve(right)).hi;
  return std::isfinite(form) ? std::optional(std::max(form, 0.0)) : std::nullopt;
}

}  // namespace

WaldTests::WaldTests(const Optimum& optimum, const Covariance& covariance)
    : optimum_(optimum),
      covariance_(covariance),
      functionals_(coefficient_functionals(optimum.objective->coordinates.expansions())) {}

/// The same hypothesis with each of the terms in only one functional, which for a whole polynomial
/// says that its coefficients in the basis are zero. A term's functional has no earlier term.
std::vector<Functional> WaldTests::reduced(const std::vector<Index>& terms) const {
  std::vector<Functional> rows(terms.size());
  for (Index k = std::ssize(terms) - 1; k >= 0; --k) {
    std::map<Index, DoubleDouble> others;
    DoubleDouble pivot = to_extended(1.0);
    for (const auto& [term, value] : functionals_[terms[k]]) {
      const auto found = std::ranges::lower_bound(terms, term);
      if (term == terms[k]) {
        pivot = value;
      } else if (found == terms.end() || *found != term) {
        others[term] += value;
      } else {
        for (const auto& entry : std::span(rows[found - terms.begin()]).subspan(1))
          others[entry.row] -= value * entry.value;
      }
    }
    rows[k].push_back({terms[k], to_extended(1.0)});
    for (const auto& [term, value] : others) rows[k].push_back({term, value / pivot});
  }
  return rows;
}

/// A column for each combination of the functionals that is zero in all the directions. Unset if
/// each of them is.
std::optional<Eigen::MatrixXd> WaldTests::testable(
    const std::vector<Functional>& functionals,
    const std::vector<ExtendedVector>& directions) const {
  constexpr double kNegligible = 1e-5;  // Above the rounding of even float32 data.
  const auto norm = [&](Index j) {
    return optimum_.solver->norms[j] > 0 ? optimum_.solver->norms[j] : 1;
  };
  const Index count = std::ssize(functionals);
  Eigen::VectorXd scales = Eigen::VectorXd::Zero(count);
  for (Index k = 0; k < count; ++k) {
    for (const auto& entry : functionals[k])
      scales[k] = std::max(scales[k], std::abs(entry.value.hi) / norm(entry.row));
  }
  Eigen::MatrixXd changes(directions.size(), count);
  for (Index n = 0; n < changes.rows(); ++n) {
    double length = 0;
    for (Index j = 0; j < std::ssize(directions[n]); ++j)
      length = std::max(length, std::abs(directions[n][j].hi) * norm(j));
    for (Index k = 0; k < count; ++k)
      changes(n, k) = apply(functionals[k], directions[n]) / length / scales[k];
  }
  const double largest = changes.size() == 0 ? 0 : changes.cwiseAbs().maxCoeff();
  if (largest <= kNegligible) return std::nullopt;
  Eigen::FullPivLU<Eigen::MatrixXd> factor(changes);
  factor.setThreshold(kNegligible / largest);
  if (factor.dimensionOfKernel() == 0) return Eigen::MatrixXd(count, 0);
  return scales.cwiseInverse().asDiagonal() * Eigen::MatrixXd(factor.kernel());
}

TermTest WaldTests::test(std::string name, std::vector<Index> terms,
                         std::span<const double> spared) const {
  const int threads = optimum_.objective->problem.threads();
  std::erase_if(terms, [&](Index j) {
    return optimum_.objective->terms[j].constant || optimum_.objective->terms[j].fixed;
  });
  const std::vector<Functional> functionals = reduced(terms);
  Eigen::MatrixXd columns(covariance_.root.rows(), terms.size());
  Eigen::VectorXd values(terms.size());
  for (Index k = 0; k < values.size(); ++k) {
    columns.col(k) = whitened(covariance_.root, functionals[k]);
    values[k] = apply(functionals[k], optimum_.coefficients);
  }
  std::vector<ExtendedVector> directions = optimum_.solver->null_space;
  if (!spared.empty()) directions.push_back(to_extended(spared));
  if (const std::optional<Eigen::MatrixXd> combinations = testable(functionals, directions)) {
    if (combinations->cols() == 0) return {std::move(name)};
    columns = product(columns, *combinations, threads);
    values = combinations->transpose().lazyProduct(values).eval();
  }
  TermTest found{std::move(name), values.size()};
  const std::optional<double> freedom = covariance_.degrees_of_freedom;
  const auto df = static_cast<double>(found.df);
  const bool clustered = !optimum_.objective->problem.design.clusterings.empty();
  if (found.df == 0 || found.df > columns.rows() || (clustered && df > freedom)) return found;

  if (optimum_.solver->condition > 1e6) {  // Or the product below would square their condition.
    const Eigen::HouseholderQR<Eigen::MatrixXd> factor(columns);
    factor.matrixQR().topRows(found.df).transpose().triangularView<Eigen::Lower>().solveInPlace(
        values);
    columns = factor.householderQ() * Eigen::MatrixXd::Identity(columns.rows(), found.df);
  }
  const std::optional<double> form = inverse_form(
      product(columns.transpose(), covariance_.middle_times(columns, threads), threads), values,
      threads);
  if (!form) return found;
  found.statistic = freedom ? *form / df : *form;
  found.p_value = freedom ? cdf(complement(boost::math::fisher_f(df, *freedom), *form / df))
                          : cdf(complement(boost::math::chi_squared(df), *form));
  return found;
}

}  // namespace talweg
