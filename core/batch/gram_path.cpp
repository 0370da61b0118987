#include "core/batch/gram_path.hpp"

#include <numeric>

#include "core/base/across_ranks.hpp"
#include "core/dataset/copied_rows.hpp"
#include "core/dataset/loaded_rows.hpp"
#include "core/objective/stable_basis.hpp"
#include "core/objective/survey.hpp"
#include "core/solve/directions/proximal_model.hpp"

namespace talweg {
namespace {

Design shape_of(Design design) {
  design.rows = {design.rows.columns.slice(0, 0)};
  design.stream = nullptr;
  design.storage = nullptr;
  return design;
}

PartSums sums_of(const Problem& problem, const Basis& basis) {
  return {LoadedRows(problem, basis, {}).evaluate(std::vector<double>(basis.size()), Gram::full),
          problem.used_rows, problem.total_weight};
}

void add_part(PartSums& total, PartSums part) {
  add_sums(total.sums, std::move(part.sums));
  total.rows += part.rows;
  total.weight += part.weight;
}

}  // namespace

std::vector<GramFold> gram_folds(const Problem& whole, const Folds& partition) {
  const Basis basis = stable_basis(whole, Scan::sample);
  std::vector<GramFold> folds(partition.count(), {shape_of(whole.design), basis, {}, {}});
  // Copies this small are still in cache when they are read.
  const MatrixView& shape = whole.rows().columns;
  const Index chunk =
      std::max<Index>(1024, (Index{1} << 19) / (shape.sparse() ? shape.slots : whole.size()));
  CopiedRows copy;
  Design part = shape_of(whole.design);
  std::vector<std::vector<Index>> picked(folds.size());
  const auto add_picked = [&](const RowBlock& block, int fold) {
    if (picked[fold].empty()) return;
    part.rows = copy.copy(block, picked[fold], whole.host().threads());
    const std::span<const double> weights = part.rows.weights;
    const Index rows = std::ssize(picked[fold]);
    picked[fold].clear();
    const double weight =
        weights.empty() ? static_cast<double>(rows) : std::reduce(weights.begin(), weights.end());
    add_part(folds[fold].held_out,
             sums_of(Problem(part, whole.options, whole.executor, rows, weight), basis));
  };
  partition.for_each_block(whole.design, [&](const RowBlock& block, std::span<const int> fold_of) {
    for (Index row = 0; row < block.columns.rows; ++row) {
      if (fold_of[row] == kNone || block.weight(row) == 0) continue;
      picked[fold_of[row]].push_back(row);
      if (std::ssize(picked[fold_of[row]]) == chunk) add_picked(block, fold_of[row]);
    }
    for (int fold = 0; fold < partition.count(); ++fold) add_picked(block, fold);
  });
  for (GramFold& fold : folds) {
    PartSums& held = fold.held_out;
    held = {added(whole.ranks(), std::move(held.sums), basis.size(), Gram::full),
            total_of(whole.ranks(), held.rows), total_of(whole.ranks(), held.weight)};
  }
  for (GramFold& fold : folds) {
    for (const GramFold& other : folds) {
      if (&other != &fold) add_part(fold.training, other.held_out);
    }
  }
  return folds;
}

GramFold gram_fold(const Problem& training, const Design& held_out) {
  const Basis basis = stable_basis(training, Scan::sample);
  return {shape_of(training.design), basis, sums_of(training, basis),
          sums_of(Problem(held_out, training.options, training.executor), basis)};
}

GramPath::GramPath(const GramFold& fold, const FitOptions& options)
    : fold_(fold),
      options_{.standardize = options.standardize,
               .reduction = options.reduction,
               .tol = options.tol,
               .backend = BackendChoice::cpu,
               .threads = options.threads},
      executor_(options_, {}),
      problem_(fold.shape, options_, executor_, fold.training.rows, fold.training.weight),
      frame_(fold.basis, true),
      state_(fold.basis.size()) {
  const Sums& sums = fold.training.sums;
  const Index size = problem_.size();
  if (!describe_terms(problem_, frame_, sums.loss,
                      [&](Index i, Index j) { return sums.gram[i * size + j]; }) ||
      !frame_.statistics.accurate)
    return;
  model_ = proximal_model(problem_, frame_, stored_hessian(problem_, frame_, sums.gram));
}

std::pair<Pass, double> GramPath::pass_over(const Sums& sums) const {
  const std::vector<double> weights = to_double(frame_.coordinates.weights(state_));
  const Index size = problem_.size();
  std::vector<double> gradient = sums.gradient;
  double bulk = 2 * sums.loss;
  for (Index j = 0; j < size; ++j) {
    if (weights[j] != 0)
      executor_.host().add_scaled(gradient.data(), weights[j], &sums.gram[j * size], size);
    bulk += weights[j] * weights[j] * sums.gram[j * size + j];
  }
  double loss = sums.loss;
  for (Index j = 0; j < size; ++j) loss += weights[j] * (sums.gradient[j] + gradient[j]) / 2;
  return {Pass{{{.loss = loss}, to_extended(gradient)}, {}}, bulk};
}

std::optional<double> GramPath::solve(const Penalty& penalty) {
  constexpr int kMostSteps = 8;
  constexpr double kLeastShare = 1e-6;  // Leaves a loss about ten digits.
  problem_.penalty = penalty;
  for (int step = 0; step < kMostSteps && model_ && penalty.active(); ++step) {
    const auto [pass, bulk] = pass_over(fold_.training.sums);
    const Proposal proposal = model_->propose(pass, state_);
    const double objective = pass.audit.totals.loss + proposal.penalty;
    if (!std::isfinite(objective) || std::isnan(proposal.gap)) break;
    executor_.host().add_scaled(state_.data(), to_extended(1.0), proposal.step.data(),
                                problem_.size());
    if (proposal.gap > options_.tol * objective + proposal.gap_floor + kEpsilon * bulk) continue;
    const auto [scored, scored_bulk] = pass_over(fold_.held_out.sums);
    const double loss = scored.audit.totals.loss;
    if (!(objective >= kLeastShare * bulk && loss >= kLeastShare * scored_bulk))
      return std::nullopt;
    return 2 * loss / fold_.held_out.weight / frame_.basis.target_scale / frame_.basis.target_scale;
  }
  state_.assign(state_.size(), {});
  return std::nullopt;
}

Model GramPath::model() const {
  return {.basis = frame_.basis,
          .weights = to_double(frame_.coordinates.weights(state_)),
          .column_names = fold_.shape.column_names,
          .recipe = fold_.shape.recipe};
}

}  // namespace talweg
