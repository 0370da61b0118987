#include "core/solve/plain.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "core/solve/answer.hpp"
#include "core/solve/curvature.hpp"
#include "core/solve/descent.hpp"
#include "core/solve/fast_forward.hpp"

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
        size_(problem.size()),
        from_gram_(steps_from_gram(problem.design, options_)),
        run_{{}, {}, start_weights(options_, size_), std::vector<double>(size_), {}},
        // A small gradient does not mean that the optimum is near, so the gap is measured.
        optimum_(find_optimum(problem, std::nullopt)),
        best_(written_coefficients(problem, optimum_)),
        least_loss_(as_objective(problem, optimum_.frame->basis, optimum_.totals.loss) *
                    problem.divisor()) {}

  void run() {
    run_.lp = penalty_scales(problem_, optimum_);
    for (double& strength : run_.lp) {
      strength =
          options_.lambda > 0 ? options_.lambda * problem_.divisor() * strength * strength : 0;
    }
    if (from_gram_ || size_ <= std::min<Index>(problem_.used_rows, 2048)) make_quadratic();
    set_rule(largest_curvature());
    if (optimum_.status == Status::interrupted) {
      stop(Status::interrupted, "stopped before the first step");
    } else if (fit_.stable_step && *fit_.step > *fit_.stable_step * (1 + 4 * kEpsilon)) {
      // Known beforehand: a step just over the limit would look calm for 10⁵ steps.
      stop(Status::diverged,
           fmt::format("step {:g} is too large: the largest stable step is {:.6g}", *fit_.step,
                       round_down(*fit_.stable_step)));
    } else {
      take_steps();
    }
    measure();
  }

 private:
  void make_quadratic() {
    Sums sums = problem_.executor.run([&](Backend& backend) {
      return backend.load(problem_.rows(), problem_.design.terms, Loss::squared)
          ->evaluate(std::vector<double>(size_), Gram::full);
    });
    quadratic_ = {std::move(sums.gram), std::move(sums.gradient), best_, {}, least_loss_};
    quadratic_.anchor_gradient = symmetric_product(quadratic_.gram, best_);
    for (Index j = 0; j < size_; ++j) {
      quadratic_.anchor_gradient[j] += quadratic_.moment[j];
      quadratic_.moment[j] = -quadratic_.moment[j];
    }
  }

  /// Of Σ w ℓ plus the ridge penalty.
  double largest_curvature() const {
    const auto with_ridge = [&](const MatrixProduct& loss_product) {
      return largest_eigenvalue(
          [&](std::span<const double> vector) {
            std::vector<double> product = loss_product(vector);
            for (Index j = 0; j < size_; ++j) product[j] += run_.lp[j] * vector[j];
            return product;
          },
          size_);
    };
    if (!quadratic_.gram.empty()) {
      return with_ridge([&](auto vector) { return symmetric_product(quadratic_.gram, vector); });
    }
    return problem_.executor.run([&](Backend& backend) {
      const auto no_target = backend.load({problem_.rows().columns, {}, problem_.rows().weights},
                                          problem_.design.terms, Loss::squared);
      return with_ridge(
          [&](auto vector) { return no_target->evaluate(vector, Gram::none).gradient; });
    });
  }

  void set_rule(double curvature) {
    if (!std::isfinite(curvature + least_loss_ + norm(quadratic_.moment))) {
      throw InputError(
          "the squares of the terms or the target overflow, so plain steps cannot be taken; "
          "rescale "
          "the data, or use --method auto");
    }
    const double divisor = problem_.divisor();
    fit_.stable_step = if_finite(2 * divisor / curvature);
    fit_.step = options_.plain.step.value_or(fit_.stable_step.value_or(2) / 2);
    run_.rule.step = *fit_.step / divisor;
    if (options_.plain.stop_gradient)
      run_.rule.stop_gradient = *options_.plain.stop_gradient * divisor;
    if (options_.plain.stop_change) {  // RMSE = √(2 Σ w ℓ / W)
      run_.rule.stop_change = *options_.plain.stop_change * std::sqrt(problem_.total_weight / 2);
    }
  }

  void take_steps() {
    const Index total = plain_steps(options_);
    const bool open_ended = has_stop_rule(options_) && !options_.steps;
    fit_.fast_forward = options_.plain.fast_forward;
    bool finished = true;
    if (fit_.fast_forward) {
      fast_forward(problem_, run_, total, least_loss_);
    } else {
      const bool could_skip = !(options_.plain.stop_change && options_.lambda > 0);
      // After a fault, the CPU resumes from the run as its last whole burst left it.
      finished = problem_.executor.run([&](Backend& backend) {
        const std::unique_ptr<Resident> resident =
            from_gram_ ? backend.load(quadratic_)
                       : backend.load(problem_.rows(), problem_.design.terms, Loss::squared);
        return descend(*resident, {&run_, 1}, total, [&](Index steps) {
          return problem_.proceed(steps, open_ended ? 0 : total, could_skip);
        });
      });
    }

    if (run_.progress.state == RunState::diverged || !std::isfinite(norm(run_.weights))) {
      stop(Status::diverged, "the weights overflowed; use a smaller --step or --start");
    } else if (!finished) {
      stop(Status::interrupted, fmt::format("stopped after {} steps", run_.progress.steps));
    } else if (run_.progress.state == RunState::small_gradient) {
      stop(Status::converged, "the gradient fell to --stop-gradient");
    } else if (run_.progress.state == RunState::small_change) {
      stop(Status::converged, "one step's change fell to --stop-change");
    } else if (open_ended) {
      stop(Status::not_converged, "the stop rule was not met; loosen it, or give --steps");
    } else {
      stop(Status::completed, "took the steps asked for");
      if (has_stop_rule(options_))
        fit_.warnings.emplace_back("--steps ran out before the stop rule was met");
    }
  }

  void stop(Status status, std::string message) {
    fit_.status = status;
    fit_.message = std::move(message);
  }

  /// The CPU's pass over the rows, at the weights reached.
  void measure() {
    const Basis& written = problem_.design.terms;
    const RowTotals totals =
        problem_.host()
            .audit(problem_.rows(), written, widen(run_.weights),
                   problem_.tiny() ? Arithmetic::double_double : Arithmetic::float64, {})
            .totals;
    double sum = totals.loss;
    std::vector<double> offset(size_);
    for (Index j = 0; j < size_; ++j) {
      sum += run_.lp[j] * run_.weights[j] * run_.weights[j] / 2;
      offset[j] = run_.weights[j] - best_[j];
    }
    const double objective = as_objective(problem_, written, sum);
    fit_.objective = if_finite(objective);
    if (optimum_.status == Status::converged) {
      const double least =
          as_objective(problem_, optimum_.frame->basis, optimum_.totals.loss + optimum_.penalty);
      fit_.gap = if_finite(std::max(objective - least, 0.0));
      if (options_.lambda > 0 || optimum_.model->rank == size_) {
        fit_.distance = if_finite(norm(offset) / norm(best_));
      }
    }
    fit_.steps = run_.progress.steps;
    fit_.metrics = training_metrics(problem_, optimum_, written, totals);
    fit_.coefficients = run_.weights;
    fit_.model.basis = written;
    fit_.model.weights = run_.weights;
  }

  const Problem& problem_;
  const FitOptions& options_;
  Fit& fit_;
  Index size_;
  bool from_gram_;
  Run run_;
  Optimum optimum_;
  std::vector<double> best_;
  double least_loss_;
  Quadratic quadratic_;
};

}  // namespace

Index plain_steps(const FitOptions& options) {
  if (options.steps) return *options.steps;
  return has_stop_rule(options) ? 10'000'000'000 : 10'000;
}

bool steps_from_gram(const Design& design, const FitOptions& options) {
  if (options.plain.gradient != GradientSource::automatic) {
    return options.plain.gradient == GradientSource::gram;
  }
  // A step reads terms² numbers from the Gram matrix, or rows × terms twice from the rows. Making
  // the matrix takes as long as about terms / 25 such passes.
  const Index size = design.terms.size();
  return size <= 2 * design.rows.columns.rows && (size <= 2048 || plain_steps(options) > size / 25);
}

std::vector<double> start_weights(const FitOptions& options, Index size) {
  const std::vector<double>& given = options.plain.start;
  if (std::ssize(given) == size) return given;
  if (given.size() > 1) {
    throw InputError(
        fmt::format("--start has {} numbers, but there are {} terms, counting any intercept",
                    given.size(), size));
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
