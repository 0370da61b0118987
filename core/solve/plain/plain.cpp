#include "core/solve/plain/plain.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "core/base/if_finite.hpp"
#include "core/base/option.hpp"
#include "core/inference/constant_span.hpp"
#include "core/solve/answer.hpp"
#include "core/solve/plain/bursts.hpp"
#include "core/solve/plain/checkpoint.hpp"
#include "core/solve/plain/fast_forward.hpp"
#include "core/solve/plain/plain_runs.hpp"

namespace talweg {
namespace {

bool has_stop_rule(const FitOptions& options) {
  return options.plain.stop_gradient || options.plain.stop_change;
}

/// Rounded down to six digits, so that the figure shown is itself stable.
double round_down(double step) {
  const double unit = std::pow(10.0, std::floor(std::log10(step)) - 5);
  return std::floor(step / unit) * unit;
}

double norm(std::span<const double> vector) {
  double length = 0;
  for (const double entry : vector) length = std::hypot(length, entry);
  return length;
}

class PlainFit {
 public:
  PlainFit(const Problem& problem, Fit& fit)
      : problem_(problem),
        options_(problem.options),
        fit_(fit),
        runs_(problem),
        plain_(runs_.prepare(problem.penalty, options_.plain.step)),
        run_(plain_.run) {}

  void run() {
    fit_.step = plain_.step;
    fit_.stable_step = plain_.stable_step;
    if (options_.history) record(run_);
    if (runs_.optimum().status == Status::interrupted) {
      stop(Status::interrupted, "stopped before the first step");
    } else if (plain_.unstable()) {
      stop(Status::diverged,
           fmt::format("step {:g} is too large: the largest stable step is {:.6g}", plain_.step,
                       round_down(plain_.stable_step.value_or(0))));
      if (options_.history) record_blow_up();
    } else {
      take_steps();
    }
    measure();
  }

 private:
  double distance(const Run& run) const {
    std::vector<double> offset(run.coefficients.size());
    std::ranges::transform(run.coefficients, runs_.best(), offset.begin(), std::minus());
    return norm(offset) / norm(runs_.best());
  }

  void record(const Run& run) {
    const auto away = has_single_optimum(problem_) ? if_finite(distance(run)) : std::nullopt;
    const double sum = PlainRuns::objective(run, runs_.totals_at(run.coefficients));
    const auto objective = if_finite(as_objective(problem_, problem_.design.terms, sum));
    if (away || objective)
      fit_.history.push_back({run.progress.steps, away.value_or(NAN), objective});
  }

  /// Stops at each milestone if a history is wanted.
  bool advance(Run& run, Index total, const std::function<bool(Index)>& proceed) {
    while (run.progress.state == RunState::running && run.progress.steps < total) {
      if (!runs_.advance(
              {&run, 1},
              options_.history ? std::min(total, next_milestone(run.progress.steps)) : total,
              proceed))
        return false;
      if (options_.history) record(run);
    }
    return true;
  }

  /// Takes the steps that were refused, for as long as they are cheap.
  void record_blow_up() {
    const Index per_step =
        problem_.size() * (runs_.from_gram() ? problem_.size() : problem_.used_rows);
    Run copy = run_;
    advance(copy, std::min(plain_steps(options_), 20 + 1'000'000'000 / (per_step + 100)),
            [](Index) { return true; });
  }

  bool advance_with_checkpoint(Index total, const std::function<bool(Index)>& proceed) {
    constexpr double kSecondsApart = 2;
    const Checkpoint checkpoint(problem_);
    checkpoint.resume(run_);
    if (run_.progress.steps > 0 && options_.on_notice)
      options_.on_notice(fmt::format("resuming from step {}", run_.progress.steps));
    checkpoint.save(run_);
    const Run resumed = run_;
    Stopwatch since_saved;
    bool complained = false;
    const auto save = [&] {
      since_saved = {};
      try {
        if (std::isfinite(norm(run_.coefficients))) checkpoint.save(run_);
      } catch (const InputError& error) {  // The run is worth more than its checkpoint.
        if (std::exchange(complained, true)) return;
        fit_.warnings.push_back(fmt::format("{}; the earlier checkpoint is kept", error.what()));
        if (options_.on_notice) options_.on_notice(fit_.warnings.back());
      }
    };
    try {
      const bool finished = advance(run_, total, [&](Index steps) {
        if (since_saved.seconds() < kSecondsApart) return proceed(steps);
        if (problem_.design.ranks() == nullptr) runs_.verify();  // Ranks keep their own time.
        save();
        return proceed(steps);
      });
      runs_.verify();
      save();
      return finished;
    } catch (const Rejection&) {
      checkpoint.save(resumed);  // The CPU must not resume from a GPU's wrong steps.
      throw;
    }
  }

  void take_steps() {
    const Index total = plain_steps(options_);
    const bool open_ended = has_stop_rule(options_) && !options_.steps;
    const bool could_skip = problem_.family.quadratic && problem_.penalty.quadratic() &&
                            !(options_.plain.stop_change && problem_.penalty.active());
    std::optional<Index> first;  // Of a resumed run, so that the time left is right.
    const auto proceed = [&](Index steps) {
      if (!first) first = options_.plain.checkpoint.empty() ? 0 : steps;
      return problem_.proceed(steps - *first, open_ended ? 0 : total - *first, could_skip);
    };
    fit_.fast_forward = options_.plain.fast_forward;
    bool finished = true;
    if (fit_.fast_forward) {
      fast_forward(problem_, run_, total, runs_.least_loss(),
                   options_.history ? [this](const Run& run) { record(run); } : RunWatcher());
    } else {
      finished = options_.plain.checkpoint.empty() ? advance(run_, total, proceed)
                                                   : advance_with_checkpoint(total, proceed);
    }

    if (runs_.diverged(run_)) {
      stop(Status::diverged,
           problem_.family.quadratic
               ? fmt::format("the weights overflowed; use a smaller {} or {}", Option::step,
                             Option::start)
               : fmt::format("the objective rose; use a smaller {}", Option::step));
    } else if (!finished) {
      stop(Status::interrupted, fmt::format("stopped after {} steps", run_.progress.steps));
    } else if (run_.progress.state == RunState::small_gradient) {
      stop(Status::converged, fmt::format("the gradient fell to {}", Option::stop_gradient));
    } else if (run_.progress.state == RunState::small_change) {
      stop(Status::converged, fmt::format("one step's change fell to {}", Option::stop_change));
    } else if (open_ended) {
      stop(Status::not_converged,
           fmt::format("the stop rule was not met; loosen it, or give {}", Option::steps));
    } else {
      stop(Status::completed, "took the steps asked for");
      if (has_stop_rule(options_))
        fit_.warnings.push_back(
            fmt::format("{} ran out before the stop rule was met", Option::steps));
    }
  }

  void stop(Status status, std::string message) {
    fit_.status = status;
    fit_.message = std::move(message);
  }

  void measure() {
    const Basis& written = problem_.design.terms;
    const Optimum& optimum = runs_.optimum();
    const RowTotals totals = runs_.totals_at(run_.coefficients);
    const double objective = as_objective(problem_, written, PlainRuns::objective(run_, totals));
    fit_.objective = if_finite(objective);
    if (optimum.status == Status::converged) {
      const double least = as_objective(problem_, optimum.objective->basis,
                                        optimum.iterate.sums.totals.loss + optimum.penalty);
      fit_.gap = if_finite(std::max(objective - least, 0.0));
      if (problem_.penalty.active()
              ? !problem_.penalty.spares_any() || optimum.solver->undetermined.empty()
              : optimum.solver->rank == problem_.size())
        fit_.distance = if_finite(distance(run_));
    } else if (optimum.status == Status::no_optimum) {
      fit_.warnings.push_back(fmt::format(
          "there is no optimum, so some coefficients grow with every step; {} would give one",
          Option::lambda));
    }
    fit_.steps = run_.progress.steps;
    fit_.coefficients = run_.coefficients;
    fit_.model = {.basis = written,
                  .weights = run_.coefficients,
                  .loss = options_.loss,
                  .shape = runs_.loss().shape};
    fit_.plan = fit_.fast_forward   ? "plain steps in closed form, from a double-double Gram matrix"
                : runs_.from_gram() ? "plain steps in float64, from the Gram matrix"
                                    : "plain steps in float64, from the rows";
    if (problem_.family.quadratic) {
      describe_least_squares(optimum, written, totals, !constant_combination(optimum).empty(),
                             fit_);
    } else {
      fit_.metrics =
          scored_metrics(problem_, {written, to_extended(run_.coefficients), runs_.loss()});
    }
    if (problem_.family.has_delta) fit_.huber_delta = runs_.loss().delta;
    finish_fit(problem_, fit_);
  }

  const Problem& problem_;
  const FitOptions& options_;
  Fit& fit_;
  PlainRuns runs_;
  PlainRun plain_;
  Run& run_;
};

}  // namespace

std::vector<double> start_coefficients(const FitOptions& options, Index size) {
  const std::vector<double>& given = options.plain.start;
  if (std::ssize(given) == size) return given;
  if (given.size() > 1) {
    throw InputError(
        fmt::format("{} has {} numbers, but there are {} terms, counting any intercept",
                    Option::start, given.size(), size));
  }
  std::vector<double> weights(size, given.empty() ? 0 : given.front());
  if (options.plain.random_start) {
    // The engine's output is fixed by the standard; the distributions' is not.
    std::mt19937_64 random(options.seed);
    for (double& weight : weights)
      weight = std::ldexp(static_cast<double>(random() >> 11), -53) - 0.5;
  }
  return weights;
}

void fit_plain(const Problem& problem, Fit& fit) { PlainFit(problem, fit).run(); }

}  // namespace talweg
