#include "core/compare/compare.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/base/option.hpp"
#include "core/base/threads.hpp"
#include "core/compare/answer_checks.hpp"
#include "core/compare/compare_many.hpp"
#include "core/compare/exact_rows.hpp"
#include "core/compare/exact_steps.hpp"
#include "core/compare/fit_checks.hpp"
#include "core/compare/raw_checks.hpp"
#include "core/dataset/backends.hpp"
#include "core/dataset/device_rows.hpp"
#include "core/formula/recoding.hpp"
#include "core/objective/stacking.hpp"
#include "core/solve/fit.hpp"
#include "core/solve/plain/plain.hpp"

namespace talweg {
namespace {

constexpr Index kMaxComparedTerms = 4000;

/// For a Gram matrix or a QR in double-double.
bool too_large(const Problem& problem) {
  return problem.size() > kMaxComparedTerms || problem.skips_gram();
}

void require_in_memory(const Design& design) {
  if (design.stream)
    throw InputError(
        "compare needs the whole table in one process's memory; give it fewer rows, or more " +
        spelt(Option::memory));
}

struct Entry {
  std::string name;
  Answer answer;
  RawResults raw;
  Tolerances tolerances;
};

class Comparator {
 public:
  Comparator(const std::shared_ptr<Backend>& other, const Design& design, const FitOptions& options)
      : design_(design), options_(options), plain_(options.method == Method::plain) {
    executors_.emplace_back(open_cpu(options.threads), nullptr, OnFault::expose);
    if (other) executors_.emplace_back(open_cpu(options.threads), other, OnFault::expose);
    result_.terms = coefficient_names(design);
  }

  Comparison run(const Fit* against) {
    require_in_memory(design_);
    if (against != nullptr && design_.absorbed_terms > 0)
      throw InputError("a saved model with a | in its formula cannot be compared");
    if (design_.terms.size() <= kMaxComparedTerms) warn_if_long();
    try {
      if (run_fits()) {
        Dataset data(executors_.front(), design_, loss_of(design_, options_));
        const Problem problem(design_, options_, data);
        const bool has_closed_form = problem.family.quadratic && problem.penalty.quadratic() &&
                                     (problem.penalty.uniform() || !problem.penalty.active());
        has_closed_form && !too_large(problem) ? check(problem)
                                               : check_without_closed_form(problem);
        if (against != nullptr) check_model(problem, *against);
      }
    } catch (const Interruption&) {
      result_.interrupted = true;
    }
    const Index listed = design_.terms.size() - design_.absorbed_terms;
    result_.terms.resize(listed);
    for (Contender& run : result_.contenders)
      run.coefficients.resize(std::min(std::ssize(run.coefficients), listed));
    const auto passed = [](const Pair& pair) { return pair.worst().passed(); };
    result_.agree = !result_.interrupted && !result_.pairs.empty() &&
                    std::ranges::all_of(result_.pairs, passed);
    return std::move(result_);
  }

 private:
  void warn_if_long() const {
    const Workload work = workload_of(design_, options_);
    // A QR and a Gram matrix in double-double, at about a nanosecond for each product.
    const double squarings =
        plain_ ? std::log2(static_cast<double>(plain_steps(options_)) + 1) / 2 : 0;
    double seconds = 1e-9 * work.terms * work.terms *
                         (2 * work.rows + (3 + squarings) * work.terms) /
                         thread_count(options_.threads) +
                     5e-8 * work.rows * work.terms;
    for (const Executor& executor : executors_)
      seconds += estimated_seconds(work, executor.backend().throughput());
    if (seconds < 5 || !options_.on_notice) return;
    options_.on_notice(
        fmt::format("this comparison will take about {:.0f} s{}", seconds,
                    work.gram_steps + work.row_steps > 1e7
                        ? fmt::format("; fewer {} would check the same code", Option::steps)
                        : ""));
  }

  /// Returns false if some fit gave no answer to compare.
  bool run_fits() {
    for (Executor& executor : executors_) {
      const Fit& fit = fits_.emplace_back(fit_on(executor, design_, options_));
      result_.contenders.push_back({fit.backend, executor.backend().device(), fit.status,
                                    fit.seconds, fit.objective, fit.coefficients, fit.distance});
      if (fit.status == Status::interrupted) throw Interruption();
      if (!usable(fit.status))
        result_.warnings.push_back(fmt::format("{}: {}", fit.backend, fit.message));
    }
    if (!result_.warnings.empty()) return false;
    result_.warnings = fits_.front().warnings;
    return true;
  }

  /// The closed form of the optimum, or of as many steps as `fit` took.
  Answer exact_answer(const Problem& problem, const ClosedForm& closed_form, const RawChecks& raw,
                      const Fit& fit) const {
    ExtendedVector coefficients = closed_form.optimum();
    if (fit.step) {
      coefficients =
          exact_steps(raw.moments(), closed_form.ridge(), *fit.step / problem.divisor(),
                      start_coefficients(options_, problem.size()), fit.steps, problem.threads());
    }
    const ExtendedVector weights =
        fit.step ? closed_form.weights_of(coefficients) : closed_form.optimal_weights();
    return {to_double(coefficients), closed_form.predictions(weights),
            closed_form.objective(coefficients, weights)};
  }

  void check(const Problem& problem) {
    const Stopwatch clock;
    const ClosedForm closed_form(problem);
    const RawChecks raw(problem);
    const double slowest =
        plain_ ? least_curvature(raw.moments(), closed_form.ridge(), problem.threads()) : 0;
    const auto tolerances_for = [&](const Fit& fit) {
      return plain_ ? step_tolerances(problem, closed_form, fit, slowest)
                    : optimum_tolerances(problem, closed_form);
    };
    const Fit& first = fits_.front();
    Entry exact{"closed_form", exact_answer(problem, closed_form, raw, first), raw.exact(),
                tolerances_for(first)};
    result_.contenders.push_back({exact.name, "double-double", first.status, clock.seconds(),
                                  exact.answer.objective, exact.answer.coefficients,
                                  distance(exact.answer, closed_form, first),
                                  exact.answer.predictions});
    // A check that almost anything would pass is not reported as one.
    const bool exact_is_sharp = plain_ || exact.tolerances.coefficients < 1e-3;
    if (!exact_is_sharp) {
      result_.not_checked.push_back(
          {exact.name, fmt::format("at condition {:.2g}, double-double has too few digits "
                                   "to check the answers; only the backends' sums were",
                                   closed_form.condition())});
    }

    std::vector<Entry> entries;
    const auto add_pair = [&](const Entry& a, const Entry& b, bool answers) {
      Pair& pair = result_.pairs.emplace_back(Pair{a.name, b.name, {}});
      if (answers)
        pair.checks = compare_answers(problem, closed_form, a.tolerances, a.answer, b.answer);
      std::ranges::copy(raw.compare(a.raw, b.raw), std::back_inserter(pair.checks));
    };
    for (std::size_t k = 0; k < fits_.size(); ++k) {
      const Fit& fit = fits_[k];
      entries.push_back(
          {fit.backend,
           {fit.coefficients, predict(fit.model, design_.rows.columns, options_.threads),
            fit.objective.value_or(HUGE_VAL)},
           raw.measure(executors_[k].backend()),
           tolerances_for(fit)});
      // Rounding can move a stop rule's verdict by some steps.
      if (plain_ && fit.steps != first.steps)
        exact.answer = exact_answer(problem, closed_form, raw, fit);
      add_pair(entries.back(), exact, exact_is_sharp);
    }
    if (entries.size() == 2)
      add_pair(entries[0], entries[1],
               exact_is_sharp && (!plain_ || fits_[1].steps == first.steps));
  }

  void check_without_closed_form(const Problem& problem) {
    const Fit& first = fits_.front();
    const ExactObjective exact(problem, first);
    const Problem one_label = problem.for_one_label();
    const auto raw = too_large(problem) ? std::nullopt : std::make_optional<RawChecks>(one_label);
    const Index replayed = std::min(
        first.steps,
        std::clamp<Index>(20'000'000 / (problem.used_rows + 200) / problem.size(), 2, 1000));
    const std::vector<double> replay =
        plain_ ? exact.replay(first.step.value_or(0), replayed) : std::vector<double>();
    result_.not_checked.push_back(
        {"closed_form",
         (raw ? "this loss and penalty have none, so " : "the terms are too many, so ") +
             (plain_ ? fmt::format("the first {} steps were replayed", replayed)
                     : "the optimality conditions were checked") +
             " in extended precision"});
    for (std::size_t k = 0; k < fits_.size(); ++k) {
      Backend& backend = executors_[k].backend();
      Pair pair{fits_[k].backend, plain_ ? "replay" : "optimality",
                plain_ ? std::vector{check_steps(problem, k, replayed, replay)}
                       : exact.optimality(fits_[k])};
      if (raw) {
        pair.checks.append_range(exact.sums(fits_[k], backend));
        pair.checks.append_range(raw->compare(raw->measure(backend), raw->exact()));
      }
      result_.pairs.push_back(std::move(pair));
    }
    if (fits_.size() == 2 && (!plain_ || fits_[1].steps == first.steps)) {
      result_.pairs.push_back(
          {first.backend, fits_[1].backend, compare_fits(problem, exact, first, fits_[1])});
    }
  }

  Check check_steps(const Problem& problem, std::size_t backend, Index steps,
                    std::span<const double> replay) {
    FitOptions brief = options_;
    brief.steps = steps;
    brief.huber_delta = fits_.front().huber_delta;
    brief.plain.step = fits_.front().step;
    brief.plain.stop_gradient = brief.plain.stop_change = std::nullopt;
    const double rounding = kEpsilon * static_cast<double>(steps + 16) *
                            (16 + std::sqrt(static_cast<double>(design_.row_count())));
    const double size = std::sqrt(std::ranges::fold_left(
        replay, 0.0, [](double sum, double value) { return sum + value * value; }));
    // Each step moves by its size times the terms times the residuals' rounding. The stable step is
    // about one over the terms' mean square.
    const double by_offsets = size > 0
                                  ? kEpsilon * offset_size(problem) * static_cast<double>(steps) *
                                        std::sqrt(brief.plain.step.value_or(0) *
                                                  problem.total_weight / problem.divisor()) /
                                        size
                                  : 0;
    return {"coefficients",
            relative_distance(fit_on(executors_[backend], design_, brief).coefficients, replay),
            rounding + by_offsets, "float64 rounding, gathered over the steps"};
  }

  void check_model(const Problem& problem, const Fit& model) {
    const ExactObjective exact(problem, fits_.front());
    result_.contenders.push_back({"model", "saved from " + model.backend, model.status, 0,
                                  model.objective, model.coefficients, model.distance});
    result_.pairs.push_back(
        {fits_.front().backend, "model", compare_fits(problem, exact, fits_.front(), model)});
  }

  static std::optional<double> distance(const Answer& answer, const ClosedForm& closed_form,
                                        const Fit& like) {
    if (!like.distance) return std::nullopt;
    return relative_distance(answer.coefficients, to_double(closed_form.optimum()));
  }

  const Design& design_;
  const FitOptions& options_;
  bool plain_;
  std::vector<Executor> executors_;
  std::vector<Fit> fits_;
  Comparison result_;
};

}  // namespace

void require_comparable(const Design& design) {
  require_in_memory(design);
  if (design.terms.size() > kMaxComparedTerms)
    throw InputError(
        fmt::format("a comparison of many fits takes at most {} terms, and there are {}",
                    kMaxComparedTerms, design.terms.size()));
}

const Check& Pair::worst() const {
  return *std::ranges::max_element(checks, {}, [](const Check& check) {
    return check.passed() ? (check.difference == 0 ? 0 : check.difference / check.tolerance)
                          : std::max(2.0, check.difference / check.tolerance);
  });
}

Comparison compare_with(const std::shared_ptr<Backend>& other, const Design& design,
                        const FitOptions& options, const Fit* against) {
  validate(options);
  if (!options.plain.checkpoint.empty())
    throw InputError(fmt::format("{} is for fit, not for compare", Option::checkpoint));
  if (design.grouping || !design.target_names.empty() || options.bootstrap > 0)
    return compare_members(other, design, options, against);
  std::optional<Design> recoded = recoded_design(design, options);
  if (!recoded) return Comparator(other, design, options).run(against);
  // The contrasts are compared as terms in their own right, and only then recoded.
  const std::shared_ptr<const Recipe> recipe = recoded->recipe;
  const auto bare = std::make_shared<Recipe>(*design.recipe);
  bare->contrasts = nullptr;
  recoded->recipe = bare;
  std::optional<Fit> model = against != nullptr ? std::optional(*against) : std::nullopt;
  if (model && model->terms == design.term_names) model->terms = recoded->term_names;
  Comparison comparison = Comparator(other, *recoded, options).run(model ? &*model : nullptr);
  comparison.terms = design.term_names;
  for (Contender& run : comparison.contenders) {
    if (run.name != "model")
      run.coefficients = as_written(std::move(run.coefficients), recipe.get());
  }
  return comparison;
}

namespace {

/// Calls run(CUDA's backend), or with null if that is unavailable or not wanted.
template <class Run>
Comparison with_cuda(const FitOptions& options, const CompareOptions& compare_options, Run run) {
  validate(options);
  const bool required = compare_options.require_cuda || options.backend == BackendChoice::cuda;
  std::shared_ptr<Backend> cuda;
  std::string reason = spelt(Option::backend, "cpu") + " leaves it out";
  try {
    if (options.backend != BackendChoice::cpu) cuda = open_cuda(options.device, options.threads);
  } catch (const BackendError& error) {
    reason = error.what();
  }
  if (!cuda && required) throw BackendError("CUDA is required, but unavailable: " + reason);
  Comparison comparison = run(cuda);
  if (!cuda) comparison.not_checked.push_back({"cuda", reason});
  return comparison;
}

}  // namespace

Comparison compare(const Design& design, const FitOptions& options,
                   const CompareOptions& compare_options) {
  return with_cuda(options, compare_options, [&](const std::shared_ptr<Backend>& cuda) {
    return compare_with(cuda, on_host(design), options, compare_options.against);
  });
}

Comparison compare(const Table& table, const TableTerms& terms, const FitOptions& options,
                   const TuneOptions& tune_options, const CompareOptions& compare_options) {
  validate(options, tune_options);
  return with_cuda(options, compare_options, [&](const std::shared_ptr<Backend>& cuda) {
    return compare_folds(cuda, *table_folds(table, terms, options, tune_options), terms.degree,
                         options, tune_options);
  });
}

}  // namespace talweg
