#include "core/model/absorbed.hpp"
#include "core/model/sealed_json.hpp"
#include "core/model/uncertainty_json.hpp"
#include "core/output/many_fits.hpp"
#include "core/output/tables.hpp"
#include "talweg/text.hpp"

namespace talweg {
namespace {

/// With very many terms, indentation would be most of it.
std::string dumped(const Json& json) {
  const bool vast = json.contains("terms") && json.at("terms").size() > 10'000;
  return json.dump(vast ? -1 : 2, ' ', false, Json::error_handler_t::replace) + "\n";
}

/// A list parallel to the terms, with null where there is no inference.
template <class Field>
Json inference_list(const Fit& fit, Field field) {
  Json list = Json::array();
  for (std::size_t j = 0; j < fit.terms.size(); ++j) {
    const std::optional<Inference> found = fit.inference.empty() ? std::nullopt : fit.inference[j];
    list.push_back(found ? field(*found) : Json());
  }
  return list;
}

/// Null where the coefficients reproduce the fit. A term is the product of column − centre over its
/// factors.
Json centred_json(const Fit& fit) {
  const std::optional<CentredForm> form =
      answered(fit) && !fit.set ? printed_form(fit).centred : std::nullopt;
  if (!form) return {};
  Json factors = Json::array();
  for (const Term& term : form->terms) {
    Json own = term.parent == kNone ? Json::array() : factors[term.parent];
    if (term.column != kNone)
      own.push_back({{"column", fit.model.column_names[term.column]}, {"centre", term.shift}});
    factors.push_back(std::move(own));
  }
  return {{"terms", form->names}, {"coefficients", form->coefficients}, {"factors", factors}};
}

Json baselines_json(const Fit& fit) {
  Json json = Json::object();
  for (const Baseline& baseline : baselines_of(fit.model)) json[baseline.variable] = baseline.level;
  return json;
}

Json absorbed_json(const Fit& fit) {
  Json json = Json::array();
  for (const auto& [variable, levels] : absorbed_levels(fit.model))
    json.push_back({{"name", variable}, {"levels", levels}});
  return json;
}

/// Null unless a history was asked for.
Json trace_json(const Fit& fit) {
  const char* distance = fit.options.method == Method::plain ? "distance" : "gap";
  Json json;
  for (const Milestone& milestone : fit.history) {
    json.push_back({{"steps", milestone.steps},
                    {"objective", or_null(milestone.objective)},
                    {distance, milestone.distance}});
  }
  return json;
}

Json metrics_json(const std::vector<Metric>& metrics) {
  Json json = Json::object();
  for (const Metric& metric : metrics) json[metric.name] = or_null(metric.value);
  return json;
}

/// Each is null unless the loss has ratios of that kind.
Json ratios_json(const Fit& fit) {
  Json json{{"odds_ratios", {}}, {"rate_ratios", {}}, {"mean_ratios", {}}, {"ratio_intervals", {}}};
  for (const Ratio& ratio : ratios(fit)) {
    json[std::string(ratio_name(fit)) + "_ratios"].push_back(or_null(ratio.value));
    json["ratio_intervals"].push_back(ratio.lower ? Json{*ratio.lower, or_null(ratio.upper)}
                                                  : Json());
  }
  return json;
}

/// Gives each list that is parallel to a multinomial's coefficients a row for each label.
void arrange_by_label(const Fit& fit, Json& json) {
  const Index size = fit.model.basis.size() / fit.model.basis.margins();
  for (const char* key : {"coefficients", "standard_errors", "t_values", "p_values",
                          "confidence_intervals", "odds_ratios", "ratio_intervals", "selected"}) {
    if (!json.contains(key) || json[key].size() != fit.terms.size()) continue;
    Json rows = Json::array();
    for (Index j = 0; j < std::ssize(fit.terms); ++j)
      rows[j / size].push_back(std::move(json[key][j]));
    json[key] = std::move(rows);
  }
  json["terms"] = Json::array();
  for (Index j = 0; j < size; ++j)
    json["terms"].push_back(fit.terms[j].substr(fit.model.labels.names[0].size() + 2));
}

Json fit_json(const Fit& fit) {
  Json json{
      {"status", name_of(fit.status)},
      {"message", fit.message},
      {"backend", fit.backend},
      {"backend_reason", fit.backend_reason},
      {"plan", fit.plan},
      {"passes", {{"cpu", fit.passes.cpu}, {"cuda", fit.passes.cuda}}},
      {"bytes_uploaded", fit.bytes_uploaded},
      {"loss", name_of(fit.options.loss)},
      {"huber_delta", or_null(fit.huber_delta)},
      {"power", fit.options.loss == Loss::tweedie ? Json(fit.model.shape) : Json()},
      {"theta", or_null(fit.theta)},
      {"quantile", fit.options.loss == Loss::quantile ? Json(fit.model.shape) : Json()},
      {"labels", fit.model.labels.names},
      {"lambda", fit.options.lambda},
      {"p", fit.options.p},
      {"l1_ratio", fit.options.l1_ratio},
      {"steps", fit.steps},
      {"fast_forward", fit.fast_forward},
      {"step", or_null(fit.step)},
      {"stable_step", or_null(fit.stable_step)},
      {"rows", fit.rows},
      {"rows_dropped", fit.rows_dropped},
      {"observations", fit.observations},
      {"terms", fit.terms},
      {"coefficients", fit.coefficients},
      {"at_bounds", fit.at_bounds},
      {"centred_form", centred_json(fit)},
      {"baselines", baselines_json(fit)},
      {"absorbed", absorbed_json(fit)},
      {"trace", trace_json(fit)},
      {"standard_errors",
       inference_list(fit, [](const Inference& i) { return Json(i.standard_error); })},
      {"t_values", inference_list(fit, [](const Inference& i) { return or_null(i.statistic); })},
      {"p_values", inference_list(fit, [](const Inference& i) { return or_null(i.p_value); })},
      {"confidence_intervals",
       inference_list(fit, [](const Inference& i) { return Json{i.lower, i.upper}; })},
      {"objective", or_null(fit.objective)},
      {"gap", or_null(fit.gap)},
      {"distance", or_null(fit.distance)},
      {"metrics", metrics_json(fit.metrics)},
      {"uncentred_r2", fit.uncentred_r2},
      {"warnings", fit.warnings},
      {"notices", fit.notices},
      {"seconds", {{"read", fit.read_seconds}, {"solve", fit.seconds}}}};
  json.update(fit_uncertainty_json(fit));
  json.update(limits_to_json(fit.options));
  json.update(ratios_json(fit));
  add_many_fits_json(fit, json);
  if (fit.model.basis.stacked() && !fit.set) arrange_by_label(fit, json);
  return json;
}

Json candidate_json(const Candidate& candidate) {
  return {{"degree", candidate.degree},
          {"lambda", candidate.lambda},
          {"p", candidate.p},
          {"l1_ratio", candidate.l1_ratio},
          {"step", or_null(candidate.step)},
          {"status", name_of(candidate.status)},
          {"error", or_null(candidate.error)},
          {"error_se", or_null(candidate.error_se)},
          {"fold_errors", candidate.fold_errors}};
}

}  // namespace

std::string to_json(const Fit& fit) { return dumped(fit_json(fit)); }

std::string to_json(const Tuning& tuning) {
  Json json = fit_json(tuning.fit);
  json["folds"] = tuning.folds;
  json["leave_one_out"] = tuning.leave_one_out;
  json["held_out"] = metrics_json(tuning.held_out);
  json["best"] = tuning.best ? candidate_json(tuning.candidates[*tuning.best]) : Json();
  Json& candidates = json["candidates"] = Json::array();
  for (const Candidate& candidate : tuning.candidates)
    candidates.push_back(candidate_json(candidate));
  return dumped(json);
}

std::string to_json(const Exploration& exploration) {
  Json columns = Json::array();
  for (const ColumnSummary& column : exploration.columns) {
    if (column.kind == ColumnKind::unread) continue;
    Json shapes = Json::object();
    for (const Shape& shape : column.shapes) shapes[shape.name] = shape.r2;
    columns.push_back({{"name", column.name},
                       {"kind", std::array{"", "number", "text", "date"}.at(
                                    static_cast<std::size_t>(column.kind))},
                       {"count", column.count},
                       {"missing", column.missing},
                       {"levels", column.levels},
                       {"outliers", column.outliers},
                       {"mean", or_null(column.mean)},
                       {"deviation", or_null(column.deviation)},
                       {"least", or_null(column.least)},
                       {"median", or_null(column.median)},
                       {"greatest", or_null(column.greatest)},
                       {"best", column.shapes.empty() ? Json() : Json(column.shapes[0].name)},
                       {"r2", shapes},
                       {"left_out", column.left_out.empty() ? Json() : Json(column.left_out)}});
  }
  Json correlations = Json::object();
  const double* next = exploration.correlations.data();
  for (const std::size_t i : exploration.correlated) {
    for (const std::size_t j : exploration.correlated)
      correlations[exploration.columns[i].name][exploration.columns[j].name] = *next++;
  }
  return dumped({{"target", exploration.columns[exploration.target].name},
                 {"formula", exploration.formula},
                 {"loss", name_of(exploration.loss)},
                 {"lambda", exploration.lambda},
                 {"errors", exploration.errors == Errors::classical ? "classical" : "hc3"},
                 {"advice", exploration.advice},
                 {"warnings", exploration.warnings},
                 {"columns", columns},
                 {"correlations", correlations},
                 {"notices", exploration.notices}});
}

std::string to_json(const Minimum& minimum) {
  const auto named = [&](const std::vector<double>& point) {
    Json values = Json::object();
    for (std::size_t j = 0; j < point.size(); ++j) values[minimum.names[j]] = point[j];
    return values;
  };
  Json json{{"status", name_of(minimum.status)},
            {"message", minimum.message},
            {"steps", minimum.steps},
            {"point", named(minimum.point)},
            {"value", minimum.value},
            {"gradient_norm", minimum.gradient_norm}};
  for (const std::vector<double>& point : minimum.path) json["path"].push_back(named(point));
  return dumped(json);
}

std::string to_json(const Comparison& comparison) {
  Json runs = Json::array();
  for (const Contender& run : comparison.contenders) {
    runs.push_back({{"name", run.name},
                    {"device", run.device},
                    {"status", name_of(run.status)},
                    {"seconds", run.seconds},
                    {"objective", or_null(run.objective)},
                    {"distance", or_null(run.distance)},
                    {"coefficients", run.coefficients}});
  }
  Json pairs = Json::array();
  for (const Pair& pair : comparison.pairs) {
    Json checks = Json::array();
    for (const Check& check : pair.checks) {
      checks.push_back({{"quantity", check.quantity},
                        {"difference", check.difference},
                        {"tolerance", check.tolerance},
                        {"source", check.source},
                        {"passed", check.passed()}});
    }
    const Check& worst = pair.worst();
    pairs.push_back({{"a", pair.a},
                     {"b", pair.b},
                     {"quantity", worst.quantity},
                     {"difference", worst.difference},
                     {"tolerance", worst.tolerance},
                     {"checks", checks}});
  }
  Json not_checked = Json::array();
  for (const NotChecked& item : comparison.not_checked)
    not_checked.push_back({{"name", item.name}, {"reason", item.reason}});
  return dumped({{"agree", comparison.agree},
                 {"interrupted", comparison.interrupted},
                 {"pairs", pairs},
                 {"not_checked", not_checked},
                 {"terms", comparison.terms},
                 {"runs", runs},
                 {"warnings", comparison.warnings}});
}

std::string to_json(const std::vector<BackendStatus>& backends) {
  Json list = Json::array();
  for (const BackendStatus& backend : backends) {
    list.push_back({{"name", backend.name},
                    {"available", backend.available},
                    {"reason", backend.reason},
                    {"device", backend.device}});
    for (const MeasuredRate& rate : backend.rates)
      list.back()["rates"][rate.name] = {{"measured", rate.measured},
                                         {"estimated", rate.estimated}};
  }
  return dumped({{"backends", list}});
}

}  // namespace talweg
