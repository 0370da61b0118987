#include "tools/cli/json_output.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace talweg::cli {
namespace {

using Json = nlohmann::ordered_json;

Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

void print(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

/// A list parallel to the terms, with null where there is no inference.
template <class Field>
Json inference_list(const Fit& fit, Field field) {
  Json list = Json::array();
  for (std::size_t j = 0; j < fit.terms.size(); ++j) {
    list.push_back(!fit.inference.empty() && fit.inference[j] ? field(*fit.inference[j]) : Json());
  }
  return list;
}

}  // namespace

void print_json(const Fit& fit, const Design& design, double read_seconds, double solve_seconds) {
  Json metrics = Json::object();
  for (const Metric& metric : fit.metrics) metrics[metric.name] = or_null(metric.value);
  print({{"status", name_of(fit.status)},
         {"message", fit.message},
         {"backend", fit.backend},
         {"backend_reason", fit.backend_reason},
         {"steps", fit.steps},
         {"fast_forward", fit.fast_forward},
         {"step", or_null(fit.step)},
         {"stable_step", or_null(fit.stable_step)},
         {"rows", fit.rows},
         {"rows_dropped", fit.rows_dropped},
         {"terms", fit.terms},
         {"coefficients", fit.coefficients},
         {"standard_errors",
          inference_list(fit, [](const Inference& i) { return Json(i.standard_error); })},
         {"t_values", inference_list(fit, [](const Inference& i) { return or_null(i.statistic); })},
         {"p_values", inference_list(fit, [](const Inference& i) { return or_null(i.p_value); })},
         {"confidence_intervals",
          inference_list(fit, [](const Inference& i) { return Json{i.lower, i.upper}; })},
         {"objective", or_null(fit.objective)},
         {"gap", or_null(fit.gap)},
         {"distance", or_null(fit.distance)},
         {"metrics", metrics},
         {"warnings", fit.warnings},
         {"notices", design.notices},
         {"seconds", {{"read", read_seconds}, {"solve", solve_seconds}}}});
}

void print_json(const Comparison& comparison) {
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
  print({{"agree", comparison.agree},
         {"interrupted", comparison.interrupted},
         {"pairs", pairs},
         {"not_checked", not_checked},
         {"terms", comparison.terms},
         {"runs", runs},
         {"warnings", comparison.warnings}});
}

void print_json(const std::vector<BackendStatus>& backends) {
  Json list = Json::array();
  for (const BackendStatus& backend : backends) {
    list.push_back({{"name", backend.name},
                    {"available", backend.available},
                    {"reason", backend.reason},
                    {"device", backend.device}});
  }
  print({{"backends", list}});
}

}  // namespace talweg::cli
