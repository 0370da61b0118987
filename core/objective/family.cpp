#include "core/objective/family.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "talweg/error.hpp"

namespace talweg {
namespace {

std::string hyphenated(std::string_view name) {
  std::string text(name);
  std::ranges::replace(text, '_', '-');
  return text;
}

template <class F>
Family describe(Loss loss, std::string_view name) {
  return {F::kTraits, loss,    hyphenated(name), F::admits,
          F::link,    F::mean, F::open_side,     F::deviance};
}

constexpr std::array kShapeOptions{
    ShapeOption{Loss::tweedie, Option::power, "power", &FitOptions::power, 1.5, false,
                [](double power) { return power >= 1 && power <= 2; }, "from 1 to 2",
                "Tweedie's variance is the mean to this power, from 1 to 2 (1.5)"},
    ShapeOption{Loss::negative_binomial, Option::theta, "theta", &FitOptions::theta, kPoissonTheta,
                true, [](double theta) { return theta >= 1e-30 && theta <= kPoissonTheta; },
                "from 1e-30 to 1e30",
                "The negative binomial's variance is mean + mean^2 / this (the most likely)"},
    ShapeOption{Loss::quantile, Option::quantile, "quantile", &FitOptions::quantile, 0.5, false,
                [](double quantile) { return quantile > 0 && quantile < 1; }, "between 0 and 1",
                "The share of the targets that a quantile fit lies above (0.5)"}};

int multinomial_labels(const Levels& labels) {
  return labels.names.size() > 2 ? static_cast<int>(labels.names.size()) : 0;
}

}  // namespace

std::span<const Family> families() {
#define TALWEG_DESCRIBE(name, Struct, unused) describe<scalar::Struct>(Loss::name, #name),
  static const auto kFamilies = [] {
    std::array all{TALWEG_FAMILIES(TALWEG_DESCRIBE, 0)};
    std::ranges::sort(all, {}, &Family::loss);
    return all;
  }();
#undef TALWEG_DESCRIBE
  return kFamilies;
}

std::string_view name_of(Loss loss) { return family_of(loss).name; }

Loss loss_named(std::string_view name) {
  const auto found = std::ranges::find(families(), hyphenated(name), &Family::name);
  if (found != families().end()) return found->loss;
  throw InputError(
      fmt::format("{} is '{}', but it must be one of '{}'", Option::loss, name,
                  fmt::join(families() | std::views::transform(&Family::name), "' '")));
}

std::span<const ShapeOption> shape_options() { return kShapeOptions; }

const ShapeOption* shape_option(Loss loss) {
  const auto* found = std::ranges::find(kShapeOptions, loss, &ShapeOption::loss);
  return found == kShapeOptions.end() ? nullptr : found;
}

bool estimates_shape(const FitOptions& options) {
  const ShapeOption* shape = shape_option(options.loss);
  return shape != nullptr && shape->estimated && !(options.*shape->value);
}

LossFunction loss_of(const Design& design, const FitOptions& options) {
  const ShapeOption* shape = shape_option(options.loss);
  return {.kind = options.loss,
          .shape = shape == nullptr ? 0 : (options.*shape->value).value_or(shape->usual),
          .labels = multinomial_labels(design.labels)};
}

LossFunction loss_of(const Model& model) {
  return {.kind = model.loss, .shape = model.shape, .labels = multinomial_labels(model.labels)};
}

}  // namespace talweg
