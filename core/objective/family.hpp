#pragma once

#include <span>
#include <string_view>

#include "core/base/option.hpp"
#include "talweg/backend/scalar_maths.hpp"
#include "talweg/model.hpp"
#include "talweg/options.hpp"

namespace talweg {

/// A loss's struct in families.inl, chosen at run time.
struct Family : FamilyTraits {
  Loss loss;
  std::string name;
  bool (*admits)(double target, const LossFunction& loss);
  double (*link)(double mean);
  double (*mean)(double margin);
  int (*open_side)(double target);
  double (*deviance)(double margin, double target, const LossFunction& loss);

  /// The loss can keep falling as coefficients grow for ever.
  bool may_lack_optimum() const { return !of_residual; }
  /// Held-out rows are scored by their squared error.
  bool scored_by_squares() const { return of_residual && !has_corner; }
  /// From the units of a basis's target to the data's.
  template <class Number>
  Number unscaled_deviance(Number found, double target_scale) const {
    return found / target_scale / (has_corner ? 1 : target_scale);
  }
};

/// In the order of Loss.
std::span<const Family> families();
inline const Family& family_of(Loss loss) { return families()[static_cast<std::size_t>(loss)]; }

/// A θ at which the negative binomial is Poisson's, to within rounding.
inline constexpr double kPoissonTheta = 1e30;

/// An option that sets one loss's LossFunction::shape. Front ends and model files go by these.
struct ShapeOption {
  Loss loss;
  Option option;
  const char* name;
  std::optional<double> FitOptions::* value;
  double usual;
  bool estimated;  ///< Unless it is given. Held-out rows are then scored at the `usual` one.
  bool (*valid)(double value);
  const char* rule;
  const char* help;
};

std::span<const ShapeOption> shape_options();
/// Null if the loss has no shape.
const ShapeOption* shape_option(Loss loss);
bool estimates_shape(const FitOptions& options);

/// With the shape that was given, or else the usual one.
LossFunction loss_of(const Design& design, const FitOptions& options);
LossFunction loss_of(const Model& model);

}  // namespace talweg
