#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "talweg/design.hpp"
#include "talweg/model.hpp"
#include "talweg/options.hpp"

namespace talweg {

enum class Status { not_converged, converged, completed, diverged, no_optimum, interrupted };

std::string_view name_of(Status status);

/// True if the coefficients are the answer that was asked for.
inline bool usable(Status status) {
  return status == Status::converged || status == Status::completed;
}

struct Metric {
  std::string name;
  std::optional<double> value;  ///< Unset where undefined, as R² is for a constant target.
};

struct Inference {
  double standard_error = 0;
  std::optional<double> statistic;  ///< t or z. Unset for a perfect fit, as is `p_value`.
  std::optional<double> p_value;
  double lower = 0;  ///< Of the 95% confidence interval.
  double upper = 0;
};

/// Wald's test that all the terms of a category, polynomial or spline are zero.
struct TermTest {
  std::string name;
  Index df = 0;
  /// F, or χ² where Fit::degrees_of_freedom is unset. Unset if the data cannot decide, as with more
  /// terms than clusters.
  std::optional<double> statistic;
  std::optional<double> p_value;
};

/// An odds ratio or a rate ratio: e to the power of a coefficient and of its interval's ends. Each
/// is unset where it is unknown, or overflows.
struct Ratio {
  std::optional<double> value;
  std::optional<double> lower;
  std::optional<double> upper;
};

/// How far a descent was from the optimum after some steps.
struct Milestone {
  Index steps = 0;
  /// The gap for the automatic method, and Fit::distance for plain steps. NaN if it is unknown.
  double distance = 0;
  std::optional<double> objective;  ///< Of plain steps.
};

/// Passes over the rows. One over part of the rows or columns counts as that part.
struct PassCounts {
  double cpu = 0;
  double cuda = 0;
};

// These are in many_fits.hpp.
struct FitSet;
struct Bootstrap;

struct Fit {
  /// Without the callbacks.
  FitOptions options;
  Status status = Status::not_converged;
  std::string message;  ///< Why it stopped.
  std::string backend;
  std::string backend_reason;
  std::string plan;  ///< The direction solver and the precision that ran, in words.
  PassCounts passes;
  Index bytes_uploaded = 0;  ///< To the GPU.
  Index steps = 0;
  bool fast_forward = false;

  Index rows = 0;
  Index rows_dropped = 0;
  /// A multinomial has all its terms for each label in turn, with names such as "red: x".
  std::vector<std::string> terms;
  std::vector<double> coefficients;  ///< Of the terms as written, in the data's units.
  /// Empty, or parallel to the terms and unset where the data do not determine a coefficient.
  std::vector<std::optional<Inference>> inference;

  std::optional<double> objective;  ///< J. Unset if it overflows.
  std::optional<double> gap;        ///< A bound on, or an estimate of, J − J*.
  std::vector<Metric> metrics;

  std::optional<double> huber_delta;  ///< The one that was used.
  /// The negative binomial's. Unset if it has no bound, so that the fit is Poisson's.
  std::optional<double> theta;
  std::optional<double> step;         ///< Plain's step size.
  std::optional<double> stable_step;  ///< The largest that does not diverge.
  /// Plain's ‖β − β*‖ / ‖β*‖, where the optimum β* is unique.
  std::optional<double> distance;

  std::vector<Milestone> history;
  std::vector<std::string> warnings;
  std::vector<std::string> notices;  ///< The design's.
  double seconds = 0;
  double read_seconds = 0;  ///< For the caller to set, if it is to be printed.
  Model model;

  /// With groups or several targets, this has their fits, and the coefficients here are empty.
  std::shared_ptr<const FitSet> set;
  std::shared_ptr<const Bootstrap> bootstrap;

  std::vector<std::string> at_bounds;  ///< The terms whose coefficients are at one of their bounds.
  std::vector<TermTest> term_tests;
  /// Of the t and F distributions behind the p-values. Unset where they are normal and χ².
  std::optional<double> degrees_of_freedom;
  std::vector<Clustering> clusters;  ///< Those that the standard errors allow for.
  Index observations = 0;            ///< The rows, or the sum of their counts.
  /// R² compares with predicting zero, not the mean, since the terms span no constant.
  bool uncentred_r2 = false;

  /// The value of the metric with this name, if it has one.
  std::optional<double> metric(std::string_view name) const;
};

/// "odds", "rate" or "mean", or else empty, as are the ratios then. They are parallel to the terms.
std::string_view ratio_name(const Fit& fit);
std::vector<Ratio> ratios(const Fit& fit);

/// The coefficients' covariance matrix, with NaN for those that have no standard error. Throws
/// InputError, saying why, if the model does not hold it.
std::vector<double> covariance(const Fit& fit);

/// Throws InputError for unusable data or options, and BackendError if a backend that was asked
/// for by name is unavailable or fails.
Fit fit(const Design& design, const FitOptions& options = {});

}  // namespace talweg
