#include "talweg/model_file.hpp"

#include <fmt/format.h>

#include "core/base/atomic_file.hpp"
#include "core/formula/recipe.hpp"
#include "core/formula/settings.hpp"
#include "core/model/absorbed.hpp"
#include "core/model/many_fits_json.hpp"
#include "core/model/sealed_json.hpp"
#include "core/model/term_lists_json.hpp"
#include "core/model/uncertainty_json.hpp"
#include "core/objective/family.hpp"
#include "core/objective/stacking.hpp"
#include "core/table/source.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

void require(bool holds, std::string_view part) {
  if (!holds) throw InputError(fmt::format("its {} do not fit together", part));
}

std::string source_of(const Expression& expression) { return spell(expression, Spelling::source); }

Json levels_to_json(const Levels& levels) {
  return levels.numbers.empty() ? Json(levels.names) : Json(levels.numbers);
}

Levels levels_from_json(const Json& json) {
  if (json.empty() || json.at(0).is_string()) return {json, {}};
  Levels levels = numeric_levels(json);
  require(std::ranges::is_sorted(levels.numbers), "levels");
  return levels;
}

constexpr std::array<std::string_view, 5> kForms{"plain", "date", "boolean", "truth_words",
                                                 "words"};

Json notations_to_json(const Recipe& recipe) {
  if (!recipe.notations) return {};
  Json list = Json::array();
  for (const auto& [column, notation] : *recipe.notations) {
    list.push_back({{"column", column},
                    {"form", kForms.at(static_cast<std::size_t>(notation.form))},
                    {"sign", notation.sign}});
  }
  return list;
}

std::map<std::string, Notation> notations_from_json(const Json& list) {
  std::map<std::string, Notation> notations;
  for (const Json& entry : list) {
    const auto* form = std::ranges::find(kForms, entry.at("form").get<std::string>());
    require(form != kForms.end(), "notations");
    notations[entry.at("column")] = {static_cast<Notation::Form>(form - kForms.begin()),
                                     entry.at("sign")};
  }
  return notations;
}

Json recipe_to_json(const Recipe& recipe) {
  const TableTerms& terms = recipe.terms;
  Json variables = Json::array();
  for (std::size_t k = 0; k < recipe.variables.size(); ++k) {
    const Variable& variable = recipe.variables[k];
    Json& entry = variables.emplace_back(Json{{"expression", source_of(variable.expression)}});
    if (variable.category) entry["levels"] = levels_to_json(recipe.levels[k]);
    if (variable.spline) entry["knots"] = variable.spline->knots();
    if (variable.bins && variable.bins->is_learnt()) entry["breaks"] = variable.bins->breaks();
  }
  Json baselines = Json::array();
  for (const Baseline& baseline : recipe.baselines)
    baselines.push_back({{"variable", baseline.variable}, {"level", baseline.level}});
  Json cells = Json::array();
  for (const auto& [categories, seen] : recipe.cells)
    cells.push_back({{"variables", categories}, {"seen", seen}});
  Json scales = Json::array();
  for (const auto& [expression, scale] : recipe.scales)
    scales.push_back(
        {{"expression", expression}, {"mean", scale.mean}, {"deviation", scale.deviation}});
  Json offsets = Json::array();
  for (const Expression& offset : recipe.offsets) offsets.push_back(source_of(offset));
  Json absorbed = Json::array();
  for (const Absorbed& category : recipe.absorbed)
    absorbed.push_back({{"variable", category.variable}, {"effects", category.effects}});
  return {{"asked",
           {{"target", terms.target},
            {"degree", terms.degree},
            {"formula", terms.formula},
            {"ignore", terms.ignore},
            {"weights", terms.weights},
            {"counts", terms.counts},
            {"cluster", terms.cluster},
            {"by", terms.by},
            {"more_targets", terms.more_targets},
            {"drop_outliers", or_null(terms.drop_outliers)},
            {"fold_column", terms.fold_column},
            {"event", terms.event},
            {"missing", recipe.missing},
            {"not_missing", recipe.not_missing}}},
          {"notations", notations_to_json(recipe)},
          {"target", source_of(recipe.target)},
          {"offsets", offsets},
          {"variables", variables},
          {"baselines", baselines},
          {"cells", cells},
          {"recoding", recipe.recoding},
          {"scales", scales},
          {"absorbed", absorbed},
          {"features", recipe.features},
          {"first_feature", recipe.first_feature},
          {"columns", monomials_to_json(recipe.columns)}};
}

Variable variable_from_json(const Json& source, bool category, const Recipe& recipe) {
  try {
    Variable variable = Variable::of(parse_expression(source.get<std::string>()), category);
    for_each_node(variable.data(), [&](const Expression& node) {
      require(!node.is_call("scale") || recipe.scales.contains(source_of(node.arguments[0])),
              "scales");
    });
    return variable;
  } catch (const FormulaFault& fault) {
    throw InputError(fault.message);
  }
}

Expression arithmetic_from_json(const Json& source, const Recipe& recipe) {
  Variable variable = variable_from_json(source, false, recipe);
  require(!variable.spline, "expressions");
  return std::move(variable.expression);
}

void add_variable(const Json& entry, Recipe& recipe) {
  Variable variable = variable_from_json(entry.at("expression"), entry.contains("levels"), recipe);
  Levels levels = variable.category ? levels_from_json(entry.at("levels")) : Levels();
  if (variable.bins && variable.bins->is_learnt()) variable.bins->set_breaks(entry.at("breaks"));
  if (variable.spline) {
    variable.spline->set_knots(entry.at("knots"));
    levels = spline_levels(*variable.spline);
  } else if (variable.category && !variable.is_column_category()) {
    levels = numeric_levels(variable, std::move(levels.numbers));
  }
  recipe.variables.push_back(std::move(variable));
  recipe.levels.push_back(std::move(levels));
}

Recipe recipe_from_json(const Json& json, Loss loss) {
  Recipe recipe;
  const Json& asked = json.at("asked");
  recipe.terms = {asked.at("target"),
                  asked.at("degree"),
                  asked.at("formula"),
                  asked.at("ignore"),
                  asked.at("weights"),
                  optional_of<double>(asked.at("drop_outliers")),
                  loss,
                  asked.at("fold_column")};
  asked.at("missing").get_to(recipe.missing);
  // Format 1 has none of these.
  recipe.terms.counts = asked.value("counts", "");
  recipe.terms.event = asked.value("event", "");
  recipe.terms.cluster = asked.value("cluster", std::vector<std::string>());
  recipe.terms.by = asked.value("by", std::vector<std::string>());
  recipe.terms.more_targets = asked.value("more_targets", std::vector<std::string>());
  recipe.not_missing = asked.value("not_missing", std::vector<std::string>());
  if (const Json notations = json.value("notations", Json()); !notations.is_null())
    recipe.notations = notations_from_json(notations);
  for (const Json& scale : json.at("scales"))
    recipe.scales[scale.at("expression")] = {scale.at("mean"), scale.at("deviation")};
  recipe.target = arithmetic_from_json(json.at("target"), recipe);
  for (const Json& offset : json.at("offsets"))
    recipe.offsets.push_back(arithmetic_from_json(offset, recipe));
  for (const Json& entry : json.at("variables")) add_variable(entry, recipe);
  for (const Json& entry : json.value("baselines", Json::array()))
    recipe.baselines.push_back({entry.at("variable"), entry.at("level")});
  recipe.recoding = json.value("recoding", recipe.recoding);
  for (const Json& entry : json.value("cells", Json::array())) {
    const auto categories = entry.at("variables").get<std::vector<Index>>();
    for (const Index k : categories)
      require(k >= 0 && k < std::ssize(recipe.variables) && recipe.variables[k].category, "cells");
    entry.at("seen").get_to(recipe.cells[categories]);
  }
  for (const Json& entry : json.value("absorbed", Json::array())) {
    const auto& [k, effects] =
        recipe.absorbed.emplace_back(entry.at("variable"), entry.at("effects"));
    require(k >= 0 && k < std::ssize(recipe.variables) && recipe.variables[k].category &&
                !effects.empty() && effects.size() == recipe.levels[k].names.size(),
            "absorbed levels");
  }
  recipe.columns = monomials_from_json(json.at("columns"));
  recipe.features = json.value("features", 0);
  recipe.first_feature = json.value("first_feature", 1);
  require(recipe.features >= 0 && recipe.features < kMaxStoredTerms &&
              (recipe.first_feature == 0 || recipe.first_feature == 1) &&
              (recipe.features == 0 || recipe.variables.empty()),
          "features");
  for (const Monomial& monomial : recipe.columns) {
    for (const Power& power : monomial) {
      require(power.variable >= 0 && power.variable < std::ssize(recipe.variables) &&
                  power.level >= (recipe.levels[power.variable].names.empty() ? kNone : 0) &&
                  power.level < std::ssize(recipe.levels[power.variable].names) &&
                  power.exponent >= 1,
              "columns");
    }
  }
  return recipe;
}

Json model_to_json(const Model& model) {
  Json json{{"labels", model.labels.names},
            {"numeric_labels", model.labels.numbers},
            {"columns", column_names_to_json(model)},
            {"recipe", model.recipe ? recipe_to_json(*model.recipe) : Json()},
            {"target_shift", model.basis.target_shift},
            {"target_scale", model.basis.target_scale},
            {"basis", basis_to_json(model)}};
  if (shape_option(model.loss) != nullptr) json["shape"] = model.shape;
  json.update(model_uncertainty_json(model));
  return json;
}

Model model_from_json(const Json& json, Loss loss) {
  Model model{.basis = {{}, json.at("target_shift"), json.at("target_scale")},
              .loss = loss,
              .labels = {json.at("labels"), json.at("numeric_labels")}};
  if (const ShapeOption* shape = shape_option(loss)) {
    model.shape = json.at("shape");
    require(shape->valid(model.shape), "loss and shape");
  }
  if (!json.at("recipe").is_null())
    model.recipe = std::make_shared<Recipe>(recipe_from_json(json.at("recipe"), loss));
  model.column_names = column_names_from_json(json.at("columns"), model);
  read_basis(json.at("basis"), model);
  // A multinomial's terms are the same for each label.
  const Index margins = std::max(loss_of(model).labels, 1);
  model.basis.terms.resize(model.basis.size() / margins);
  for (Index j = 0; j < model.basis.size(); ++j) {
    const Term& term = model.basis.terms[j];
    require(
        (term.parent == kNone || (term.parent >= model.basis.first_slope() && term.parent < j)) &&
            term.column >= (j == 0 ? kNone : 0) && term.column < std::ssize(model.column_names),
        "terms");
  }
  model.basis = stacked(model.basis, margins);
  require(model.basis.size() > 0 && model.basis.size() == std::ssize(model.weights), "terms");
  require(
      (model.labels.names.empty() || (loss == Loss::logistic && model.labels.names.size() > 1)) &&
          (model.labels.numbers.empty() ||
           model.labels.numbers.size() == model.labels.names.size()),
      "labels");
  read_model_uncertainty(json, model);
  if (!model.recipe) return model;
  require(
      std::ssize(model.recipe->columns) + model.recipe->features == std::ssize(model.column_names),
      "columns");
  const auto is_term = [&](Index j) { return j >= 0 && j < model.basis.size(); };
  for (const std::vector<Index>& parts : model.recipe->recoding) {
    require(std::ssize(model.recipe->recoding) == model.basis.size() && !parts.empty() &&
                std::ranges::all_of(parts, is_term),
            "recoded terms");
  }
  return model;
}

Json results_to_json(const Fit& fit) {
  Json metrics = Json::object();
  for (const Metric& metric : fit.metrics) metrics[metric.name] = or_null(metric.value);
  Json json{{"status", name_of(fit.status)},
            {"message", fit.message},
            {"backend", fit.backend},
            {"backend_reason", fit.backend_reason},
            {"steps", fit.steps},
            {"step", or_null(fit.step)},
            {"stable_step", or_null(fit.stable_step)},
            {"huber_delta", or_null(fit.huber_delta)},
            {"rows", fit.rows},
            {"rows_dropped", fit.rows_dropped},
            {"observations", fit.observations},
            {"uncentred_r2", fit.uncentred_r2},
            {"objective", or_null(fit.objective)},
            {"gap", or_null(fit.gap)},
            {"distance", or_null(fit.distance)},
            {"metrics", metrics},
            {"warnings", fit.warnings},
            {"at_bounds", fit.at_bounds},
            {"terms", terms_to_json(fit)}};
  if (fit.theta) json["theta"] = *fit.theta;
  json.update(fit_uncertainty_json(fit));
  return json;
}

void read_results(const Json& json, Fit& fit) {
  fit.status = json.at("status") == "converged" ? Status::converged : Status::completed;
  fit.fast_forward = fit.options.plain.fast_forward;
  json.at("message").get_to(fit.message);
  json.at("backend").get_to(fit.backend);
  json.at("backend_reason").get_to(fit.backend_reason);
  json.at("steps").get_to(fit.steps);
  json.at("rows").get_to(fit.rows);
  json.at("rows_dropped").get_to(fit.rows_dropped);
  fit.observations = json.value("observations", fit.rows);
  fit.uncentred_r2 =
      json.value("uncentred_r2", fit.options.loss == Loss::squared && !fit.model.basis.intercept());
  fit.theta = optional_of<double>(json.value("theta", Json()));
  read_fit_uncertainty(json, fit);
  json.at("warnings").get_to(fit.warnings);
  json.value("at_bounds", Json::array()).get_to(fit.at_bounds);
  for (const auto& [key, member] : {std::pair{"step", &Fit::step},
                                    {"stable_step", &Fit::stable_step},
                                    {"huber_delta", &Fit::huber_delta},
                                    {"objective", &Fit::objective},
                                    {"gap", &Fit::gap},
                                    {"distance", &Fit::distance}}) {
    fit.*member = optional_of<double>(json.at(key));
  }
  for (const auto& [name, value] : json.at("metrics").items())
    fit.metrics.push_back({name, optional_of<double>(value)});
  read_terms(json.at("terms"), fit);
  require(std::ssize(fit.terms) + hidden_terms(fit.model) == std::ssize(fit.model.weights) &&
              (fit.inference.empty() || fit.inference.size() == fit.terms.size()),
          "terms");
}

}  // namespace

std::string model_text(const Fit& fit) {
  if (!usable(fit.status))
    throw InputError("a fit with no usable answer cannot be saved: " + fit.message);
  Json json{{"options", options_to_json(fit.options)},
            {"fit", results_to_json(fit)},
            {"model", model_to_json(fit.model)}};
  write_many_fits(fit, json);
  return sealed("model", json);
}

Fit parse_model(std::string_view text, const std::string& name) {
  const Json json = unsealed("model", text, name);
  try {
    Fit fit{options_from_json(json.at("options"))};
    fit.model = model_from_json(json.at("model"), fit.options.loss);
    read_results(json.at("fit"), fit);
    read_many_fits(json, fit);
    return fit;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} is damaged: {}", name, error.what()));
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("{} is damaged: {}", name, error.what()));
  }
}

void save_model(const Fit& fit, const std::string& path) { write_file(path, model_text(fit)); }

Fit load_model(const std::string& path) { return parse_model(Source(path, "").whole(), path); }

}  // namespace talweg
