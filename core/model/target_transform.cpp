#include "core/model/target_transform.hpp"

#include <numbers>

#include "core/base/option.hpp"
#include "core/formula/recipe.hpp"
#include "core/objective/family.hpp"
#include "talweg/error.hpp"

namespace talweg {

std::optional<TargetTransform> TargetTransform::of(const Model& model) {
  if (!model.recipe || !family_of(model.loss).of_residual) return std::nullopt;
  const Expression* target = &model.recipe->target;
  while (target->is_call("I")) target = target->arguments.data();
  if (target->kind != Expression::Kind::call || target->arguments.size() != 1) return std::nullopt;
  static const std::map<std::string, double, std::less<>> kLogBases{{"log", 1},
                                                                    {"log1p", 1},
                                                                    {"log2", std::numbers::ln2},
                                                                    {"log10", std::numbers::ln10},
                                                                    {"sqrt", 0}};
  const auto found = kLogBases.find(target->text);
  if (found == kLogBases.end()) return std::nullopt;
  return TargetTransform{target->arguments.data(), found->second, target->text == "log1p",
                         model.smearing.value_or(Smearing())};
}

std::optional<TargetTransform> TargetTransform::to_undo(const Model& model) {
  const std::optional<std::string> target = transformed_target(model);
  if (!target) return std::nullopt;
  const std::optional<TargetTransform> found = of(model);
  if (!found) {
    throw InputError(fmt::format(
        "{} undoes a logarithm or a square root under squared, Huber or quantile loss, but this "
        "is a {} model of {}",
        Option::original_units, name_of(model.loss), *target));
  }
  if (!model.smearing) {
    throw InputError(fmt::format(
        "the model lacks the mean of its residuals that {} needs, as those of talweg 0.1 do; refit "
        "it",
        Option::original_units));
  }
  return found;
}

std::string units_notice(const Model& model, bool original_units) {
  const std::optional<std::string> target = transformed_target(model);
  if (!target) return "";
  const std::optional<TargetTransform> transform = TargetTransform::of(model);
  if (!transform) return "the predictions are of " + *target;
  const std::string inner = spell(*transform->argument, Spelling::label);
  if (!original_units) {
    return fmt::format("the predictions are of {}; for {}, give {}", *target, inner,
                       Option::original_units);
  }
  return transform->argument->kind == Expression::Kind::name ? ""
                                                             : "the predictions are of " + inner;
}

double TargetTransform::undo(double margin) const {
  if (root()) return margin < 0 ? 0 : margin * margin;
  return one_plus ? std::expm1(margin) : std::exp(log_base * margin);
}

double TargetTransform::mean(double margin) const {
  if (!root()) return undo(margin + std::log(smearing.first) / log_base);
  return undo(margin + smearing.first) + (smearing.second - smearing.first * smearing.first);
}

Smearing TargetTransform::smear(double residual) const {
  return root() ? Smearing{residual, residual * residual} : Smearing{std::exp(log_base * residual)};
}

}  // namespace talweg
