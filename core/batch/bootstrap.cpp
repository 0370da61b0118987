#include "core/batch/bootstrap.hpp"

#include <deque>
#include <ranges>

#include "core/base/memory.hpp"
#include "core/base/moments.hpp"
#include "core/base/option.hpp"
#include "core/base/percentile.hpp"
#include "core/base/threads.hpp"
#include "core/batch/member_designs.hpp"
#include "core/batch/ridge_system.hpp"
#include "core/batch/separate_fits.hpp"
#include "core/dataset/device_rows.hpp"
#include "core/formula/recoding.hpp"
#include "core/objective/limits.hpp"
#include "core/objective/multinomial.hpp"
#include "core/objective/survey.hpp"
#include "core/solve/answer.hpp"
#include "core/solve/batch_descent.hpp"
#include "core/solve/fit.hpp"
#include "talweg/many_fits.hpp"

namespace talweg {
namespace {

/// A column for each replicate.
struct Replicates {
  DenseMatrix coefficients;
  std::vector<Status> statuses;
};

/// A resample can lose a direction only by missing every row that has a part in it, and those rows'
/// leverages add up to 1 or more. With 30 such rows, the chance of that is e⁻³⁰.
bool resamples_keep_rank(const Objective& objective, const Vector& gram) {
  constexpr double kMaxLeverage = 1.0 / 30;
  const Spectrum spectrum = Spectrum::unpenalised(objective, gram, 0);
  if (!spectrum.resolves(0)) return false;
  const DenseMatrix factors = spectrum.factors(std::array{0.0});
  const BatchFit own;
  return objective.problem.data
             .score_batch({objective.basis, {}, {&own, 1}},
                          {spectrum.directions().values, factors.values}, 1)[0]
             .max_leverage < kMaxLeverage;
}

/// Replicates that step together from the whole fit's optimum, on its Hessian.
class ReplicateBatch {
 public:
  ReplicateBatch(const Problem& problem, const Model& model) : problem_(problem) {
    const bool penalised = problem.penalty.active();
    if (problem.family.has_delta || estimates_shape(problem.options) || problem.loss.labels > 0 ||
        problem.options.method != Method::automatic || problem.options.steps ||
        !problem.zero_is_feasible() || problem.design.counts ||
        !problem.design.clusterings.empty() || problem.design.rows.columns.sparse() ||
        problem.size() >= 400 || problem.used_rows < 50 * problem.size() ||
        (penalised && !model.basis.linear()) ||
        squares_with_offsets(problem.design, problem.options.loss))
      return;
    const auto objective = std::make_shared<Objective>(problem, model.basis, penalised);
    const Sums at_zero = problem.data.evaluate({model.basis, {}, {}}, {SecondOrder::gram});
    describe_terms(*objective, at_zero, Arithmetic::float64);
    if (!objective->accurate || !resamples_keep_rank(*objective, at_zero.gram)) return;
    start_ = {objective,
              {.direction = problem.penalty.quadratic() ? Direction::cholesky : Direction::proximal,
               .max_gap_ratio = 1}};
    start_.iterate.coefficients = to_extended(model.weights);
    start_.iterate.sums = problem.data.evaluate(
        {model.basis, start_.iterate.coefficients, objective->loss}, {SecondOrder::gram});
    hessian_ = std::exchange(start_.iterate.sums.gram, {});
    problem.data.verifier().end_fit(true);
    give_solver(start_);
    if (start_.solver &&
        gradient_arithmetic(problem, start_.solver->condition) != Arithmetic::float64)
      start_.solver.reset();
  }

  bool possible() const { return start_.solver != nullptr; }

  /// Returns how many it fitted.
  Index fit(Index first, Index count, Replicates& replicates) {
    std::vector<Member> members;
    for (Index k = first; k < first + count; ++k)
      members.push_back({{.resample = resample_key(problem_.options.seed, k)}, start_});
    std::deque<Problem> problems;
    if (problem_.penalty.active()) give_own_scales(members, problems);
    descend_together(problem_, members, replicates.coefficients.columns);
    Index fitted = 0;
    for (Index k = 0; k < count; ++k) {
      if (members[k].optimum.status != Status::converged) continue;
      std::ranges::copy(written_coefficients(members[k].optimum),
                        replicates.coefficients.column(first + k).begin());
      replicates.statuses[first + k] = Status::converged;
      ++fitted;
    }
    return fitted;
  }

 private:
  void give_solver(Optimum& optimum) const {
    optimum.iterate.sums.gram = hessian_;
    optimum.solver = make_solver(*optimum.objective, optimum.plan, optimum.iterate);
  }

  /// A penalty follows each resample's own weight and SDs. With a target of 0, the gradient of
  /// squared loss at an intercept of 1 is the sum of each term, and here the terms have their
  /// squares too.
  void give_own_scales(std::span<Member> members, std::deque<Problem>& problems) const {
    const Basis& basis = start_.objective->basis;
    const Index first = basis.first_slope();
    const Index slopes = basis.size() - first;
    Basis moments{{Term{}}, 0, 0};
    moments.terms.append_range(std::span(basis.terms).subspan(first));
    for (Index j = 1; j <= slopes; ++j) {
      moments.terms.push_back(moments.terms[j]);
      moments.terms.back().parent = j;
    }
    std::vector<BatchFit> fits;
    DenseMatrix ones(moments.size(), std::ssize(members));
    for (const Member& member : members) {
      ones[0, std::ssize(fits)] = 1;
      fits.push_back(member.fit);
      problems.push_back(problem_);
    }
    const Batch batch{moments, {}, fits, ones.values, false};
    const BatchSums all = problem_.data.evaluate_batch(batch);
    problem_.data.spot_check(batch, all, 0);
    for_each_index(std::ssize(members), problem_.threads(), [&](Index k) {
      const auto own = std::span(all.gradients).subspan(k * moments.size(), moments.size());
      Sums sums{.term_sums = to_extended(own.subspan(1 - first, basis.size())),
                .term_squares = to_extended(own.subspan(1 + slopes - first))};
      if (first == 1) sums.term_squares[0] = sums.term_sums[0];
      problems[k].total_weight = own[0];
      Optimum& optimum = members[k].optimum;
      optimum.objective = std::make_shared<Objective>(problems[k], *start_.objective);
      describe_terms(*optimum.objective, sums, Arithmetic::float64);
      give_solver(optimum);
    });
  }

  const Problem& problem_;
  Optimum start_;
  Vector hessian_;
};

/// A coefficient that the resample leaves open, as that of a level which it lacks, is NaN.
Status fit_replicate(Executor& executor, const Design& design, const FitOptions& options,
                     std::span<double> coefficients) {
  Dataset data(executor, design, loss_of(design, options));
  return data.verified([&] {
    if (options.method == Method::plain) {
      const Fit fit = fit_dataset(data, design, options);
      if (usable(fit.status)) std::ranges::copy(fit.coefficients, coefficients.begin());
      return fit.status;
    }
    const Problem problem(design, options, data);
    const Optimum optimum = find_optimum(problem, options.steps);
    if (!usable(optimum.status)) return optimum.status;
    // Its other coefficients might be measured from another baseline.
    if (lacks_labels(*optimum.objective)) return Status::no_optimum;
    Vector open(coefficients.size());
    for (Index j = 0; j < problem.size(); ++j) {
      const TermStatistics& term = optimum.objective->terms[j];
      if (problem.penalty.spares(j) &&
          (term.constant ||
           (!term.fixed && std::ranges::binary_search(optimum.solver->undetermined, j))))
        open[j] = NAN;
    }
    std::ranges::transform(written_coefficients(optimum),
                           as_written(std::move(open), design.recipe.get()), coefficients.begin(),
                           std::plus());
    return optimum.status;
  });
}

void summarise(Replicates replicates, Fit& fit) {
  const FitOptions& options = fit.options;
  const DenseMatrix& all = replicates.coefficients;
  const Index answered = std::ranges::count_if(replicates.statuses, usable);
  Bootstrap bootstrap;
  fit.inference.assign(all.rows, std::nullopt);
  Index open_terms = 0;
  for (Index j = 0; j < all.rows; ++j) {
    Vector values;
    for (Index k = 0; k < all.columns; ++k) {
      if (!std::isnan(all[j, k])) values.push_back(all[j, k]);
    }
    const auto count = static_cast<double>(values.size());
    if (Penalty{options.lambda, options.p, options.l1_ratio}.sparse())
      bootstrap.selected.push_back(1 -
                                   static_cast<double>(std::ranges::count(values, 0.0)) / count);
    if (count < 2) continue;
    open_terms += std::ssize(values) < answered ? 1 : 0;
    std::ranges::sort(values);
    Inference& found =
        fit.inference[j].emplace(Moments::of(values).deviation() * std::sqrt(count / (count - 1)));
    found.lower = percentile(values, 0.025);
    found.upper = percentile(values, 0.975);
    // A penalty or a bound biases a coefficient, so that its ratio to its error tests nothing.
    if (const double z = fit.coefficients[j] / found.standard_error;
        std::isfinite(z) && options.lambda == 0 && !has_bounds(options)) {
      found.statistic = z;
      found.p_value = std::erfc(std::abs(z) / std::sqrt(2.0));
    }
  }
  if (answered < all.columns) {
    fit.warnings.push_back(
        fmt::format("{} of the {} resamples have no answer ({}), and were left out, so the errors "
                    "may be too small",
                    all.columns - answered, all.columns,
                    name_of(*std::ranges::find_if_not(replicates.statuses, usable))));
  }
  if (open_terms > 0) {
    fit.warnings.push_back(
        fmt::format("some resamples do not determine {} of the terms, as when they lack a rare "
                    "level; those terms' "
                    "errors come from the others",
                    open_terms));
  }
  bootstrap.replicates = std::move(replicates.coefficients.values);
  fit.bootstrap = std::make_shared<Bootstrap>(std::move(bootstrap));
}

}  // namespace

void add_bootstrap(Dataset& data, const Design& design, const FitOptions& options, Fit& fit) {
  const Index count = options.bootstrap;
  const Index size = design.coefficient_count();
  if (design.clusterings.size() > 1)
    throw InputError(
        fmt::format("{} resamples the clusters of one column, not of two", Option::bootstrap));
  require_memory(8 * static_cast<double>(count) * static_cast<double>(size + 1),
                 fmt::format("{} replicates", count));
  Replicates replicates{{size, count, large_vector<double>(size * count, NAN)},
                        std::vector(count, Status::not_converged)};
  FitOptions bare = options;
  bare.bootstrap = 0;
  bare.standard_errors = false;
  bare.plain.checkpoint.clear();
  BatchProgress progress(bare, count);
  const FitOptions shared = progress.member_options();
  const Problem problem(design, shared, data);
  if (ReplicateBatch batch(problem, fit.model); batch.possible()) {
    const Index at_once = batch_size(problem, problem.penalty.active());
    for (Index first = 0, fitted = 1; first < count && fitted > 0 && !progress.stopped();
         first += at_once)
      progress.report(fitted = batch.fit(first, std::min(at_once, count - first), replicates));
  }

  SeparateFits rest{{}, size, [&](Index) { return rows_in_memory(design); }};
  for (Index k = 0; k < count; ++k) {
    if (!usable(replicates.statuses[k])) rest.members.push_back(k);
  }
  const Design readable = rest.members.empty() ? design : on_host(design);
  rest.fit = [&, before = data.rows_before()](Index k, Executor& executor, const FitOptions& own) {
    try {
      replicates.statuses[k] =
          fit_replicate(executor, resampled_design(readable, resample_key(options.seed, k), before),
                        own, replicates.coefficients.column(k));
    } catch (const InputError&) {  // Such as a resample with no row.
      replicates.statuses[k] = Status::not_converged;
    }
  };
  run_separately(rest, data.executor(), progress);
  if (!progress.stopped()) return summarise(std::move(replicates), fit);
  fit.status = Status::interrupted;
  fit.message = "stopped before every resample was fitted";
}

}  // namespace talweg
