#include "core/batch/held_out.hpp"

#include "core/base/if_finite.hpp"
#include "core/batch/fold.hpp"
#include "core/batch/fold_runner.hpp"
#include "core/model/scorer.hpp"

namespace talweg {
namespace {

std::vector<Metric> from_squared_error(const Problem& whole, double error) {
  Basis level{{Term{}}};
  const SampledRows sample = whole.data.sample(1, std::array{kTargetColumn});
  level.target_shift = sample.rows() > 0 ? sample.value(0, 0) : 0;
  const RowTotals target = whole.data.evaluate({level, {}, {}}).totals;
  const double variation = target.target_squares - target.target * target.target / target.weight;
  return {{"rmse", std::sqrt(error)}, {"r2", if_finite(1 - error * target.weight / variation)}};
}

}  // namespace

std::vector<Metric> held_out_metrics(const Folds& folds, const Problem& whole, Candidate candidate,
                                     const std::function<bool(Index)>& report) {
  if (whole.family.quadratic) return from_squared_error(whole, candidate.error.value_or(NAN));
  if (candidate.fold_models.empty() &&
      !FoldRunner(folds, whole.design, whole.data, whole.options, true, report)
           .run({&candidate, 1}))
    return {};

  Scorer scorer(whole.loss, whole.threads());
  const auto add = [&](int fold, const RowBlock& rows) {
    const Model& model = candidate.fold_models[fold];
    if (!model.weights.empty()) scorer.add(rows, margins_of(model, rows, whole.threads()));
  };
  if (whole.data.on_device()) {
    for (int fold = 0; fold < folds.count(); ++fold) {
      const Model& model = candidate.fold_models[fold];
      if (model.weights.empty()) continue;
      Fold rows(folds, fold, whole.design, whole.data, whole.loss);
      scorer.add(*rows.held_out, {model.basis, to_extended(model.weights), whole.loss});
    }
    return scorer.metrics(nullptr);
  }
  if (folds.have_own_designs()) {
    for (int fold = 0; fold < folds.count(); ++fold)
      folds.own_designs(fold).held_out.for_each_block(
          [&](const RowBlock& rows) { add(fold, rows); });
  } else {
    std::vector<Selection> sides;
    sides.reserve(folds.count());
    for (int fold = 0; fold < folds.count(); ++fold) sides.push_back(folds.side(fold, true));
    for_each_slice(whole.design, cached_rows(whole.design), [&](RowBlock rows, Index first) {
      const RowBlock all = rows;
      for (int fold = 0; fold < folds.count(); ++fold) {
        const std::vector<double> weights = selected_weights(all, first, sides[fold]);
        rows.weights = weights;
        add(fold, rows);
      }
    });
  }
  Executor& executor = whole.data.executor();
  executor.count_passes(executor.cpu(), 1);
  return scorer.metrics(whole.design.ranks());
}

}  // namespace talweg
