#include "core/inference/covariance.hpp"

#include <boost/math/distributions/students_t.hpp>

#include "core/base/if_finite.hpp"
#include "core/base/option.hpp"
#include "core/base/threads.hpp"
#include "core/formula/recoding.hpp"
#include "core/model/absorbed.hpp"
#include "core/objective/family.hpp"
#include "talweg/backend/host_maths.hpp"
#include "talweg/error.hpp"
#include "talweg/fit.hpp"

namespace talweg {

Eigen::MatrixXd product(const Eigen::MatrixXd& left, const Eigen::MatrixXd& right, int threads) {
  Eigen::MatrixXd result = Eigen::MatrixXd::Zero(left.rows(), right.cols());
  if (result.size() == 0 || left.cols() == 0) return result;
  add_product(result.data(), 1, MatrixView::by_columns(left.data(), left.rows(), left.cols()),
              MatrixView::by_columns(right.data(), right.rows(), right.cols()),
              thread_count(threads));
  return result;
}

Eigen::MatrixXd Covariance::middle_times(const Eigen::MatrixXd& whitened, int threads) const {
  if (middle.size() == 0) return dispersion * whitened;
  return product(middle, whitened, threads);
}

double Covariance::critical_value(double level) const {
  const boost::math::students_t distribution(degrees_of_freedom.value_or(HUGE_VAL));
  return -quantile(distribution, (1 - level) / 2);
}

double Covariance::p_value(double statistic) const {
  const boost::math::students_t distribution(degrees_of_freedom.value_or(HUGE_VAL));
  return 2 * cdf(distribution, -std::abs(statistic));
}

const Covariance& covariance_of(const Model& model) {
  if (model.covariance) return *model.covariance;
  if (family_of(model.loss).dispersion == Dispersion::undefined) {
    throw InputError(
        fmt::format("{} loss has no covariance, and so no intervals", name_of(model.loss)));
  }
  if (model.basis.size() > kMaxSavedCovarianceTerms) {
    throw InputError(fmt::format(
        "the model holds no covariance, which intervals need: a model file keeps that of at most "
        "{} terms, and this has {}",
        kMaxSavedCovarianceTerms, model.basis.size()));
  }
  throw InputError(
      "the model holds no covariance, which intervals need: it is from talweg 0.1, or its fit had "
      "no standard errors; refit it with them, and with no penalty");
}

std::vector<Functional> coefficient_functionals(const SparseColumns& expansions) {
  std::vector<Functional> functionals(expansions.size());
  for (Index j = 0; j < expansions.size(); ++j) {
    for (const auto& entry : expansions.column(j))
      functionals[entry.row].push_back({j, entry.value});
  }
  return functionals;
}

std::vector<WrittenFunctional> written_functionals(const Basis& basis,
                                                   const Coordinates& coordinates,
                                                   const Recipe* recipe) {
  std::vector<Functional> own = coefficient_functionals(coordinates.expansions());
  std::vector<WrittenFunctional> all(own.size());
  for (Index j = 0; j < std::ssize(all); ++j) {
    auto& [functional, exponent] = all[j];
    if (!is_recoded(recipe)) {
      all[j] = {std::move(own[j]), coordinates.exponent(j)};
    } else {
      exponent = coordinates.exponent(recipe->recoding[j].front());
      std::map<Index, DoubleDouble> sum;
      for (const Index part : recipe->recoding[j]) {
        for (const auto& [row, value] : own[part])
          sum[row] += times_power_of_two(value, coordinates.exponent(part) - exponent);
      }
      for (const auto& [row, value] : sum) functional.push_back({row, value});
    }
    double largest = 0;  // So that no square overflows.
    for (const auto& entry : functional) largest = std::max(largest, std::abs(entry.value.hi));
    const int size = std::ilogb(largest);
    for (auto& entry : functional) entry.value = times_power_of_two(entry.value, -size);
    exponent += size - std::ilogb(basis.target_scale);
  }
  return all;
}

Eigen::VectorXd whitened(const Eigen::MatrixXd& root, const Functional& functional) {
  Eigen::VectorXd sum = Eigen::VectorXd::Zero(root.rows());
  for (const auto& entry : functional) sum += entry.value.hi * root.col(entry.row);
  return sum;
}

std::vector<double> covariance(const Fit& fit) {
  const Covariance& held = covariance_of(fit.model);
  const Index size = fit.model.basis.size();
  const std::vector<WrittenFunctional> written = written_functionals(
      fit.model.basis, Coordinates(fit.model.basis, false), fit.model.recipe.get());
  Eigen::MatrixXd columns(held.root.rows(), size);
  for (Index j = 0; j < size; ++j) columns.col(j) = whitened(held.root, written[j].functional);
  const int threads = fit.options.threads;
  const Eigen::MatrixXd scaled =
      product(columns.transpose(), held.middle_times(columns, threads), threads);
  const Index first = hidden_terms(fit.model);
  const Index listed = size - first;
  std::vector<double> matrix(listed * listed, NAN);
  for (Index j = 0; j < std::ssize(fit.inference); ++j) {
    for (Index i = 0; i <= j; ++i) {
      if (!fit.inference[i] || !fit.inference[j]) continue;
      matrix[j * listed + i] = matrix[i * listed + j] = std::ldexp(
          scaled(first + i, first + j), written[first + i].exponent + written[first + j].exponent);
    }
  }
  return matrix;
}

std::string_view ratio_name(const Fit& fit) { return family_of(fit.options.loss).ratio; }

std::vector<Ratio> ratios(const Fit& fit) {
  std::vector<Ratio> all(ratio_name(fit).empty() ? 0 : fit.coefficients.size());
  for (std::size_t j = 0; j < all.size(); ++j) {
    all[j].value = if_finite(std::exp(fit.coefficients[j]));
    if (const auto found = fit.inference.empty() ? std::nullopt : fit.inference[j]) {
      all[j].lower = if_finite(std::exp(found->lower));
      all[j].upper = if_finite(std::exp(found->upper));
    }
  }
  return all;
}

}  // namespace talweg
