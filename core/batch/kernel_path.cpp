#include "core/batch/kernel_path.hpp"

#include "core/base/moments.hpp"
#include "core/batch/shifted_systems.hpp"
#include "core/objective/survey.hpp"

namespace talweg {

FoldKernels::FoldKernels(const Problem& whole, const Folds& folds) : whole_(whole), folds_(folds) {
  const Basis level{{Term{}}};
  kernel_.weights = whole.data.curvatures({level, {}, {}});
  kernel_.targets = whole.data.margins({level, {}, {}});
  for (double& target : kernel_.targets) target = -target;
  // Raw scales do not depend on the rows, so one kernel then serves every fold.
  if (!whole.options.standardize) make_products(whole.data);
}

void FoldKernels::make_products(Dataset& training) {
  Problem problem(whole_.design, whole_.options, training);
  problem.penalty = {.lambda = 1};
  const StandardisedTerms terms(*survey(problem, true).objective);
  kernel_.products = {whole_.rows, whole_.rows,
                      whole_.data.kernel(terms.basis, terms.scaling, Arithmetic::float64).gram};
  whole_.data.verifier().end_fit(true);
}

std::vector<Index> FoldKernels::rows_of(int fold, bool held_out) const {
  const Selection side = folds_.side(fold, held_out);
  std::vector<Index> rows = side.rows;
  const std::span<const int> labels = whole_.design.rows.folds;
  for (Index i = 0; i < std::ssize(labels); ++i) {
    if ((labels[i] == side.fold) == held_out) rows.push_back(i);
  }
  std::erase_if(rows, [&](Index i) { return kernel_.weights[i] == 0; });
  return rows;
}

KernelPath FoldKernels::path(int fold) {
  if (whole_.options.standardize) {
    Dataset training(whole_.data, folds_.side(fold, false));
    make_products(training);
  }
  return {kernel_, rows_of(fold, false), rows_of(fold, true), whole_.design.terms.intercept(),
          whole_.options.reduction};
}

KernelPath::KernelPath(const RowKernel& kernel, std::span<const Index> trained,
                       std::span<const Index> held, bool intercept, Reduction reduction)
    : training_(std::ssize(trained), std::ssize(trained)),
      held_(std::ssize(held), std::ssize(trained)) {
  Vector weights;
  Vector roots;
  for (const Index row : trained) {
    targets_.push_back(kernel.targets[row]);
    roots.push_back(std::sqrt(weights.emplace_back(kernel.weights[row])));
  }
  for (const Index row : held) {
    held_targets_.push_back(kernel.targets[row]);
    held_weights_.push_back(kernel.weights[row]);
  }
  for (Index j = 0; j < training_.columns; ++j) {
    const std::span<const double> products = kernel.products.column(trained[j]);
    for (Index i = 0; i < training_.rows; ++i)
      training_[i, j] = products[trained[i]] * roots[i] * roots[j];
    for (Index i = 0; i < held_.rows; ++i) held_[i, j] = products[held[i]] * roots[j];
    largest_ = std::max(largest_, 2 * training_[j, j]);
  }
  if (trained.empty()) return;
  const Moments moments = Moments::of(targets_, weights);
  if (reduction == Reduction::mean) divisor_ = static_cast<double>(moments.weight);
  const double mean = intercept ? moments.average() : 0;
  for (Index i = 0; i < training_.rows; ++i) targets_[i] = (targets_[i] - mean) * roots[i];
  for (double& target : held_targets_) target -= mean;
  if (intercept) centre(roots);
}

/// About the training rows' means. With u the unit vector along √w, the kernel loses its part along
/// u on both sides.
void KernelPath::centre(const Vector& roots) {
  const Index size = std::ssize(roots);
  const double length = std::sqrt(dot(roots.data(), roots.data(), size));
  DenseMatrix unit(size, 1);
  add_scaled(unit.values.data(), 1 / length, roots.data(), size);
  DenseMatrix along = product_of(training_.view(), unit.view());
  for (Index j = 0; j < size; ++j) {
    for (double& product : held_.column(j)) product -= along.values[j] / length;
  }
  add_product(held_.values.data(), -1, product_of(held_.view(), unit.view()).view(),
              unit.transposed(), 1);
  add_scaled(along.values.data(), -dot(unit.values.data(), along.values.data(), size) / 2,
             unit.values.data(), size);
  add_product(training_.values.data(), -1, unit.view(), along.transposed(), 1);
  add_product(training_.values.data(), -1, along.view(), unit.transposed(), 1);
}

Vector KernelPath::errors(Vector lambdas, const std::function<bool()>& proceed) && {
  Vector errors(lambdas.size(), NAN);
  if (targets_.empty() || held_targets_.empty()) return errors;
  for (double& shift : lambdas) shift *= divisor_;
  ShiftedSystems systems(std::move(training_), std::move(targets_), largest_);
  DenseMatrix squares = product_of(held_.view(), systems.solve(lambdas, proceed).view());
  for (Index k = 0; k < squares.columns; ++k) {
    for (Index i = 0; i < squares.rows; ++i)
      squares[i, k] = std::pow(squares[i, k] - held_targets_[i], 2);
    const double error = Moments::of(squares.column(k), held_weights_).average();
    if (std::isnormal(error)) errors[k] = error;
  }
  return errors;
}

}  // namespace talweg
