#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "talweg/loss.hpp"
#include "talweg/matrix_view.hpp"

namespace talweg {

enum class Method { automatic, plain };
enum class Reduction { mean, sum };
enum class GradientSource { automatic, rows, gram };
enum class BackendChoice { automatic, cpu, cuda };

/// The covariance: the inverse Hessian, or White's sandwich with one of two small-sample factors.
enum class Errors { classical, hc1, hc3 };

struct Progress {
  Index steps = 0;
  Index total_steps = 0;  ///< Zero if it is not known.
  double seconds = 0;
  bool can_fast_forward = false;
};

/// Options of the textbook loop.
struct PlainOptions {
  std::optional<double> step;  ///< The default is 1 / L, from the largest curvature.
  std::vector<double> start;   ///< Empty for zeros, one number for all terms, or one for each.
  bool random_start = false;   ///< Uniform in ±0.5.
  GradientSource gradient = GradientSource::automatic;
  bool fast_forward = false;
  std::optional<double> stop_gradient;
  std::optional<double> stop_change;
  /// A file to save the run in every 2 seconds and when it ends, and to resume from if it exists.
  std::string checkpoint;
};

/// `term` is a term's name, or else a variable's, which stands for all the terms that it is in.
/// With no names, a list has one entry for all the terms but the intercept, or one for each of a
/// matrix's.
struct PenaltyFactor {
  std::string term;
  double factor = 1;  ///< What λ is multiplied by. 0 leaves the term unpenalised.
};

/// Limits on a coefficient, in the data's units. `term` is as in PenaltyFactor.
struct Bound {
  std::string term;
  double lower = -HUGE_VAL;
  double upper = HUGE_VAL;
};

struct FitOptions {
  Loss loss = Loss::squared;
  /// The default is 1.345 times a robust scale of the residuals.
  std::optional<double> huber_delta;
  double lambda = 0;
  double p = 2;  ///< From 1, the lasso, to 2, ridge.
  double l1_ratio = 0;
  std::vector<PenaltyFactor> penalty_factors;
  std::vector<Bound> bounds;
  bool nonnegative = false;  ///< No coefficient but the intercept may be below 0.
  bool standardize = true;
  Reduction reduction = Reduction::mean;

  Method method = Method::automatic;
  double tol = 1e-12;          ///< On the gap, relative to the objective.
  std::optional<Index> steps;  ///< Plain's count, or a cap for the automatic method.
  std::uint64_t seed = 0;
  PlainOptions plain;

  /// Where there is no penalty, also fills Fit::inference and all that goes with it: the joint
  /// tests, the metrics of the likelihood, and what a model needs for intervals.
  bool standard_errors = false;
  Errors errors = Errors::classical;  ///< Of those. A design with clusters has clustered ones.
  /// Resamples of the rows, by `seed`, from which to take standard errors and intervals.
  Index bootstrap = 0;
  /// Also fills Fit::history.
  bool history = false;

  BackendChoice backend = BackendChoice::automatic;
  int device = 0;   ///< Which CUDA card.
  int threads = 0;  ///< Zero means one for each processor.
  /// Among the MPI ranks on this machine. They take turns at the cards that they see, from `device`
  /// on.
  int local_rank = 0;

  std::optional<double> power;  ///< Tweedie's, from 1 to 2. The default is 1.5.
  std::optional<double> theta;  ///< The negative binomial's. The default is the most likely.
  std::optional<double>
      quantile;  ///< Of quantile loss, between 0 and 1. The default is the median.

  /// Called between bursts, about every 50 ms. Returning false interrupts the work.
  std::function<bool(const Progress&)> on_progress;
  /// Called with anything that the user should hear before the work ends.
  std::function<void(const std::string&)> on_notice;
};

/// Throws InputError, naming the option, its value and the rule.
void validate(const FitOptions& options);

}  // namespace talweg
