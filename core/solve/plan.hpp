#pragma once

#include "core/objective/problem.hpp"

// Every choice of how to compute something, with its thresholds.
namespace talweg {

enum class Direction { cholesky, dual, conjugate_gradients, proximal, elimination };

/// How the proximal solver holds the Hessian.
enum class HessianForm {
  stored,
  working_set,  ///< Only of the terms that are in use, or are about to be.
  implicit,     ///< Not at all. It solves through the rows' products, by Woodbury's identity.
  products,     ///< Not at all, and it solves by products with it.
};

struct Plan {
  Direction direction = Direction::cholesky;
  HessianForm form = HessianForm::stored;
  Arithmetic hessian = Arithmetic::float64;
  Arithmetic gradient = Arithmetic::float64;
  /// A Hessian is renewed once a step leaves more than this share of the gap. At 0 it costs about a
  /// pass, and is renewed at every step.
  double max_gap_ratio = 0;
  bool interior_point = false;  ///< The directions are those of an interior-point method.

  /// What a pass must add up for a new Hessian.
  Curvature curvature() const;
  /// In words.
  std::string name() const;
};

Plan make_plan(const Problem& problem);

/// Moves to the next surer way to find a direction. Returns false if there is none.
bool raise_hessian(const Problem& problem, Plan& plan);

/// How many passes conjugate gradients may take to gain a digit, before they give up.
double passes_per_digit(const Problem& problem);

/// Whether a working set of this many terms is better served by products than by its Gram matrix.
bool multiplies_working_set(const Problem& problem, Index terms);

/// The condition up to which the plan's Hessian is worth descending on.
double max_condition(const Problem& problem, const Plan& plan);

/// For squared loss: the arithmetic that leaves the coefficients 13 digits at this condition.
Arithmetic gradient_arithmetic(const Problem& problem, double condition);

/// Whether passes over the rows confirm dependent terms sooner than a double-double Gram matrix.
bool confirms_dependence(const Problem& problem, const Plan& plan);

/// Whether the GPU would factorise a matrix of this size sooner than the CPU.
bool factorises_on_gpu(const Problem& problem, Index size);

/// How many rows to fit first, as a start. It may be 0.
Index starting_sample(const Problem& problem);
/// About that many of the rows, evenly spread.
Selection spread_rows(Index rows, Index count);

/// For a multinomial's conjugate gradients: what part of the Hessian preconditions them, from how
/// many rows; how many passes one step may take; and whether the whole Hessian is within reach.
std::pair<Curvature, Index> multinomial_preconditioner(const Problem& problem);
Index multinomial_patience(const Problem& problem);
bool may_store_hessian(const Problem& problem);

/// How many rows about a quantile fit to solve exactly for. 0 means all of them.
Index quantile_band(const Problem& problem);

/// Whether `tune` scores candidates from each fold's Gram matrix; whether one pass makes all those
/// matrices; and whether it solves a path of that many ridge penalties from the rows' products.
bool tunes_from_grams(const Problem& whole);
bool sums_folds_at_once(const Problem& whole, int folds);
bool tunes_from_kernels(const Problem& whole, Index ridges);

/// The steps that a plain run takes unless a stop rule ends it sooner.
Index plain_steps(const FitOptions& options);
/// Whether they use the Gram matrix.
bool steps_from_gram(Index rows, Index terms, const FitOptions& options);

/// What a backend would be asked to do.
struct Workload {
  double stored_bytes = 0;  ///< Of the rows.
  double rows = 0;
  double terms = 0;
  double grams = 0;       ///< Gram matrices.
  double row_steps = 0;   ///< Passes over the rows, for each run.
  double gram_steps = 0;  ///< Steps from a Gram matrix, for each run.
  double runs = 1;
  bool sparse = false;
  int device = -1;             ///< The card that holds the rows already.
  bool float32_grams = false;  ///< They only steer.
  double batch_steps = 0;      ///< Passes over the rows by the fits of a batch, all told.
};

/// Of one fit.
Workload workload_of(const Design& design, const FitOptions& options);
double estimated_seconds(const Workload& work, const Throughput& rates);
/// Also with the card's start, and the CPU's check.
double gpu_seconds(const Workload& work, const Throughput& gpu, const Throughput& cpu);

/// Follows `options.backend`. A card gets a context only if it is chosen. Throws BackendError if
/// CUDA is needed and unavailable.
Executor choose_backend(const FitOptions& options, const Workload& work);

}  // namespace talweg
