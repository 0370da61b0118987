#include "core/compare/compare_many.hpp"

#include "core/objective/stacking.hpp"

#include <fmt/format.h>

#include <ranges>

#include "core/base/option.hpp"
#include "core/batch/fold.hpp"
#include "core/batch/grid.hpp"
#include "core/batch/member_designs.hpp"
#include "core/batch/tune.hpp"
#include "core/dataset/backends.hpp"
#include "core/model/scorer.hpp"
#include "core/solve/answer.hpp"
#include "core/solve/fit.hpp"
#include "talweg/many_fits.hpp"

namespace talweg {
namespace {

/// At most that many, spread evenly from the first to the last.
std::vector<Index> spread_over(Index count, Index most) {
  std::vector<Index> chosen(std::min(count, std::max<Index>(most, 2)));
  for (Index k = 1; k < std::ssize(chosen); ++k)
    chosen[k] = k * (count - 1) / (std::ssize(chosen) - 1);
  return chosen;
}

/// Keeps the worst check of each quantity, for each pair.
class WorstChecks {
 public:
  explicit WorstChecks(const std::shared_ptr<Backend>& other, const FitOptions& options) {
    executors.emplace_back(open_cpu(options.threads), nullptr, OnFault::expose);
    if (other) executors.emplace_back(open_cpu(options.threads), other, OnFault::expose);
  }

  /// Returns false if the fit is no answer.
  bool add_contender(const Executor& executor, const Fit& fit) {
    result.terms = fit.terms;
    result.contenders.push_back({fit.backend, executor.backend().device(), fit.status, fit.seconds,
                                 fit.objective, fit.coefficients});
    result.interrupted = result.interrupted || fit.status == Status::interrupted;
    if (!usable(fit.status))
      result.warnings.push_back(fmt::format("{}: {}", fit.backend, fit.message));
    return usable(fit.status);
  }

  void add(const std::string& a, const std::string& b, const Check& check) {
    auto pair = std::ranges::find(result.pairs, std::pair(a, b),
                                  [](const Pair& each) { return std::pair(each.a, each.b); });
    if (pair == result.pairs.end()) pair = result.pairs.insert(pair, {a, b, {}});
    const auto same = std::ranges::find(pair->checks, check.quantity, &Check::quantity);
    if (same == pair->checks.end()) {
      pair->checks.push_back(check);
    } else {
      *same = Pair{a, b, {*same, check}}.worst();
    }
  }

  void add_difference(const std::string& name, const std::string& quantity, double found,
                      double expected, double size) {
    const bool both_absent = std::isnan(found) && std::isnan(expected);
    const double difference =
        both_absent || found == expected ? 0 : std::abs(found - expected) / size;
    add(name, "separate fits",
        {quantity, std::isnan(difference) ? HUGE_VAL : difference, 1e-7,
         "the digits that a batch keeps"});
  }

  Comparison finish(Index checked, Index all, std::string_view noun) && {
    if (checked < all) {
      result.not_checked.push_back(
          {fmt::format("each of the other {}", noun),
           fmt::format("{} of the {}, evenly spread, were fitted one at a time", checked, all)});
    }
    result.agree =
        !result.interrupted && !result.pairs.empty() &&
        std::ranges::all_of(result.pairs, [](const Pair& pair) { return pair.worst().passed(); });
    return std::move(result);
  }

  std::vector<Executor> executors;
  Comparison result;
};

/// Its coefficients are NaN if it has none.
Fit member_fit(const Fit& whole, const Design& design, Index member) {
  const Index size = design.coefficient_count();
  const auto row = [&](const std::vector<double>& matrix) {
    return std::span(matrix).subspan(member * size, size);
  };
  Fit fit{whole.options, whole.status};
  fit.coefficients.assign_range(
      row(whole.set ? whole.set->coefficients : whole.bootstrap->replicates));
  if (!whole.set) return fit;
  fit.model = member_of(whole.model, member);
  fit.objective = whole.set->objectives[member];
  for (const double error : whole.set->standard_errors.empty() ? std::span<const double>()
                                                               : row(whole.set->standard_errors))
    fit.inference.emplace_back(error);
  return fit;
}

Design member_design(const Design& design, const FitOptions& options, Index member) {
  if (!design.target_names.empty()) return target_design(design, member);
  if (!design.grouping) return resampled_design(design, resample_key(options.seed, member), 0);
  std::vector<Index> rows;
  for (Index row = 0; row < design.row_count(); ++row) {
    if (design.rows.folds[row] == member) rows.push_back(row);
  }
  return group_design(design, rows);
}

/// Coefficients are measured by the largest part that any term has in the predictions.
void compare_member(const std::string& name, const Fit& found, const Fit& alone,
                    const Design& design, WorstChecks& checks) {
  const bool answered = usable(alone.status);
  const bool found_one =
      std::ranges::any_of(found.coefficients, [](double value) { return !std::isnan(value); });
  checks.add(
      name, "separate fits",
      {"having an answer", answered == found_one ? 0.0 : 1.0, 0.5, "1 if only one side has it"});
  if (!answered || !found_one) return;
  const Sums sums =
      open_cpu(1)->load(design.rows)->evaluate({design.terms, {}, {}}, {SecondOrder::moments});
  const auto norm = [&](Index j) {
    return std::sqrt(sums.term_squares[j % design.terms.size()].hi);
  };
  double size = std::sqrt(2 * sums.totals.loss);  // Of the target less its offset.
  for (Index j = 0; j < design.coefficient_count(); ++j) {
    if (alone.coefficients[j] != kAbsentMargin)
      size = std::max(size, std::abs(alone.coefficients[j]) * norm(j));
  }
  for (Index j = 0; j < design.coefficient_count(); ++j) {
    if (!std::isnan(found.coefficients[j]))
      checks.add_difference(name, "coefficients", found.coefficients[j] * norm(j),
                            alone.coefficients[j] * norm(j), size);
    if (found.inference.empty() || alone.inference.empty()) continue;
    const double expected = alone.inference[j].value_or(Inference{NAN}).standard_error;
    checks.add_difference(name, "standard errors",
                          found.inference[j].value_or(Inference{NAN}).standard_error, expected,
                          expected);
  }
  if (found.model.weights.empty()) return;
  const std::vector<double> expected = margins_of(alone.model, design.rows, 1);
  const double largest = std::ranges::max(expected | std::views::transform([](double margin) {
                                            return margin == kAbsentMargin ? 0 : std::abs(margin);
                                          }));
  double apart = 0;
  for (const auto [margin, wanted] :
       std::views::zip(margins_of(found.model, design.rows, 1), expected))
    apart = std::isnan(margin) ? HUGE_VAL : std::max(apart, std::abs(margin - wanted));
  checks.add_difference(name, "predictions", apart, 0, largest);
}

}  // namespace

Comparison compare_members(const std::shared_ptr<Backend>& other, const Design& design,
                           const FitOptions& options, const Fit* against) {
  constexpr double kMaxWork = 2e9;
  require_comparable(design);
  FitOptions with_errors = options;
  with_errors.standard_errors = options.method == Method::automatic;
  WorstChecks checks(other, options);
  std::vector<std::pair<std::string, Fit>> batches;
  for (Executor& executor : checks.executors) {
    Fit fit = fit_on(executor, design, with_errors);
    if (!checks.add_contender(executor, fit)) return std::move(checks.result);
    batches.emplace_back(std::string(fit.backend), std::move(fit));
  }
  const bool resamples = !design.grouping && design.target_names.empty();
  const Index members = resamples ? options.bootstrap : batches[0].second.model.set->size();
  if (against != nullptr && !resamples) {
    if (!against->set || against->model.set->size() != members ||
        against->terms != coefficient_names(design))
      throw InputError("the model has other groups, targets or terms than this table gives");
    batches.emplace_back("model", *against);
  }
  if (resamples) {
    with_errors.bootstrap = 0;
    with_errors.standard_errors = false;
  }
  const auto terms = static_cast<double>(design.coefficient_count());
  const double rows =
      static_cast<double>(design.row_count()) / static_cast<double>(design.grouping ? members : 1);
  const std::vector<Index> chosen =
      spread_over(members, static_cast<Index>(kMaxWork / (1e6 + rows * terms * (terms + 100))));
  for (const Index member : chosen) {
    Fit alone;
    try {
      const Design own = member_design(design, options, member);
      alone = fit_on(checks.executors[0], own, with_errors);
      FitOptions once = with_errors;
      once.bootstrap = 0;
      const Comparison single =
          usable(alone.status) ? compare_with(nullptr, own, once) : Comparison();
      checks.result.interrupted = single.interrupted || alone.status == Status::interrupted;
      if (checks.result.interrupted) break;
      for (const Pair& pair : single.pairs) {
        for (const Check& check : pair.checks) checks.add("separate fits", pair.b, check);
      }
      for (const auto& [name, batch] : batches)
        compare_member(name, member_fit(batch, design, member), alone, own, checks);
    } catch (const InputError&) {  // The batch must have refused it too.
      for (const auto& [name, batch] : batches)
        compare_member(name, member_fit(batch, design, member), Fit(), design, checks);
    }
  }
  return std::move(checks).finish(std::ssize(chosen), members,
                                  resamples         ? "resamples"
                                  : design.grouping ? "groups"
                                                    : "targets");
}

Comparison compare_folds(const std::shared_ptr<Backend>& other, Folds& folds, int degree,
                         const FitOptions& options, const TuneOptions& lists) {
  constexpr Index kMaxFits = 2000;
  const Design whole = folds.whole();
  require_comparable(whole);
  if (!whole.target_names.empty() || options.method == Method::plain)
    throw InputError(
        fmt::format("with {}, compare takes one target, and the automatic method", Option::folds));
  if (folds.count() > kMaxFits)
    throw InputError(
        fmt::format("compare refits at most {} folds, and there are {}", kMaxFits, folds.count()));
  WorstChecks checks(other, options);
  std::vector<Tuning> tunings;
  for (Executor& executor : checks.executors) {
    if (!checks.add_contender(
            executor, tunings.emplace_back(tune_on(&executor, folds, degree, options, lists)).fit))
      return std::move(checks.result);
  }
  const Index count = std::ranges::min(tunings | std::views::transform([](const Tuning& tuning) {
                                         return std::ssize(tuning.candidates);
                                       }));
  const std::vector<Index> chosen =
      spread_over(count, std::min<Index>(12, kMaxFits / folds.count()));
  for (const Index k : chosen) {
    const Candidate& candidate = tunings[0].candidates[k];
    if (!candidate.error) continue;
    folds.set_degree(candidate.degree);
    const Design design = folds.whole();
    Dataset data(checks.executors[0], design, loss_of(design, options));
    Moments errors;
    for (int index = 0; index < folds.count(); ++index) {
      Fold fold(folds, index, design, data, loss_of(design, options));
      if (fold.held_out->census().used_rows == 0) continue;
      const FitOptions own = options_for(options, candidate);
      const Problem problem(fold.design(), own, *fold.training);
      const Optimum optimum = find_optimum(problem, own.steps);
      checks.result.interrupted = optimum.status == Status::interrupted;
      if (checks.result.interrupted) return std::move(checks.result);
      const Score score =
          usable(optimum.status) ? fold.score(model_of(optimum)) : Score{1, HUGE_VAL};
      errors += Moments::of(std::array{score.deviance / score.weight},
                            std::array{lists.leave_one_out ? score.weight : 1});
    }
    for (const Tuning& tuning : tunings)
      checks.add_difference(tuning.fit.backend, "held-out errors",
                            tuning.candidates[k].error.value_or(NAN), errors.average(),
                            errors.average());
  }
  return std::move(checks).finish(std::ssize(chosen), count, "candidates");
}

}  // namespace talweg
