#pragma once

#include <cmath>

#include "talweg/loss.hpp"

/// For the maths that both backends compile.
#ifdef __CUDACC__
#define TALWEG_SHARED __host__ __device__ __forceinline__
#define TALWEG_SHARED_LONG TALWEG_SHARED
#else
#define TALWEG_SHARED inline __attribute__((always_inline))
/// Too long to copy into each of the CPU's many kernels.
#define TALWEG_SHARED_LONG __attribute__((noinline))
#endif

// clang-format off
/// The table of losses: each enumerator of Loss, with its struct in families.inl.
#define TALWEG_FAMILIES(X, ...)                           \
  X(squared, SquaredLoss, __VA_ARGS__)                    \
  X(huber, HuberLoss, __VA_ARGS__)                        \
  X(logistic, LogisticLoss, __VA_ARGS__)                  \
  X(quantile, QuantileLoss, __VA_ARGS__)                  \
  X(poisson, PoissonLoss, __VA_ARGS__)                    \
  X(gamma, GammaLoss, __VA_ARGS__)                        \
  X(tweedie, TweedieLoss, __VA_ARGS__)                    \
  X(negative_binomial, NegativeBinomialLoss, __VA_ARGS__)

// NOLINTNEXTLINE(bugprone-macro-parentheses): `Struct` is a type.
#define TALWEG_FAMILY_CASE(name, Struct, ...) case Loss::name: { using F = Struct; __VA_ARGS__; break; }

/// Runs a statement in which F is the loss's struct. A loss that the table lacks does not compile.
#define TALWEG_WITH_FAMILY(loss, ...) switch (loss) { TALWEG_FAMILIES(TALWEG_FAMILY_CASE, __VA_ARGS__) }
// clang-format on

namespace talweg {

struct LossFunction {
  Loss kind = Loss::squared;
  double delta = 1;       ///< Huber's, in the units of the basis's target.
  double shape = 0;       ///< The family's own parameter, such as Tweedie's power.
  int labels = 0;         ///< A multinomial's count. Its targets are then 0, 1, 2, …
  bool expected = false;  ///< The curvature is its mean over the targets: Fisher's information.

  bool operator==(const LossFunction&) const = default;
};

/// A multinomial's margin for a label that none of its training rows had.
inline constexpr double kAbsentMargin = -1e30;

/// They decide the metrics, and whether folds are stratified.
enum class Targets { numbers, labels, counts, amounts };

/// What the inverse Hessian is multiplied by to give the covariance.
enum class Dispersion { one, estimated, undefined };

/// A family's constants. Its struct also has these functions, most of which take the LossFunction
/// last:
///
/// - `at(η, y)`: the value, slope and curvature.
/// - `admits(y)`: whether y is in `range`.
/// - `mean(η)`, the prediction, and its inverse, `link`.
/// - `open_side(y)`: +1 or −1 if the loss keeps falling as η goes to that infinity, or else 0.
/// - `deviance(η, y)`: the error by which held-out rows are scored.
/// - `pearson(η, y)`: (y − μ)² / V(μ), where V is the variance function.
/// - `saturated(y, w, dispersion)`: the log-likelihood of a row of weight w, were its mean y.
/// - `shape_score(η, y)`: the log-likelihood's derivatives by the shape, if that can be estimated.
struct FamilyTraits {
  /// It depends only on η − y, so the target may be shifted and scaled.
  bool of_residual = false;
  bool quadratic = false;  ///< Its Hessian never changes.
  bool has_delta = false;  ///< It has a threshold that follows the scale of the residuals.
  /// It is the pinball loss, which grows only as the target's scale does. `at` rounds its corner.
  bool has_corner = false;
  bool canonical = true;  ///< Its curvature does not depend on the target. Others have a log link.
  double max_curvature = 1;
  Targets targets = Targets::numbers;
  Dispersion dispersion = Dispersion::one;
  const char* range = "finite";
  const char* degenerate = "";  ///< Why even the intercept alone can have no optimum.
  const char* separated = "";   ///< What the terms separate, where they leave no optimum.
  const char* ratio = "";       ///< What e^β is a ratio of, under a log or logit link.
};

}  // namespace talweg
