#include "core/model/uncertainty_json.hpp"

#include "core/inference/covariance.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

constexpr std::array<std::string_view, 3> kErrorsNames{"classical", "hc1", "hc3"};

void require_sound(bool holds) {
  if (!holds) throw InputError("its covariance does not fit its terms");
}

/// Each column from its first entry that is not zero, which halves a triangle.
Json columns_json(const Eigen::MatrixXd& matrix) {
  Json columns = Json::array();
  for (const auto& column : matrix.colwise()) {
    const auto first = std::find_if(column.begin(), column.end(), [](double x) { return x != 0; });
    columns.push_back(std::vector<double>(first, column.end()));
  }
  return columns;
}

Eigen::MatrixXd columns_from_json(const Json& columns, Index rows, Index count) {
  require_sound(columns.is_array() && std::ssize(columns) == count);
  Eigen::MatrixXd matrix = Eigen::MatrixXd::Zero(rows, count);
  for (Index j = 0; j < count; ++j) {
    const auto entries = columns.at(j).get<std::vector<double>>();
    require_sound(std::ssize(entries) <= rows);
    std::ranges::copy(entries, matrix.col(j).end() - std::ssize(entries));
  }
  return matrix;
}

Json covariance_json(const Covariance& covariance) {
  const Eigen::MatrixXd& middle = covariance.middle;
  return {{"dispersion", covariance.dispersion},
          {"degrees_of_freedom", or_null(covariance.degrees_of_freedom)},
          {"rank", covariance.root.rows()},
          {"root", columns_json(covariance.root)},
          {"middle",
           middle.size() == 0 ? Json() : columns_json(middle.triangularView<Eigen::Lower>())}};
}

Covariance covariance_from_json(const Json& json, Index size) {
  const Index rank = json.at("rank");
  require_sound(rank > 0 && rank <= size && size <= kMaxSavedCovarianceTerms);
  Covariance covariance{columns_from_json(json.at("root"), rank, size),
                        {},
                        json.at("dispersion"),
                        optional_of<double>(json.at("degrees_of_freedom"))};
  require_sound(covariance.dispersion >= 0 && covariance.degrees_of_freedom.value_or(1) > 0);
  if (const Json& middle = json.at("middle"); !middle.is_null())
    covariance.middle = columns_from_json(middle, rank, rank).selfadjointView<Eigen::Lower>();
  return covariance;
}

}  // namespace

Json model_uncertainty_json(const Model& model) {
  Json ranges = Json::array();
  for (const TrainingRange& range : model.ranges)
    ranges.push_back({{"column", range.column}, {"min", range.min}, {"max", range.max}});
  const bool saved = model.covariance && model.basis.size() <= kMaxSavedCovarianceTerms;
  return {
      {"ranges", ranges},
      {"smearing", model.smearing ? Json{model.smearing->first, model.smearing->second} : Json()},
      {"covariance", saved ? covariance_json(*model.covariance) : Json()}};
}

void read_model_uncertainty(const Json& json, Model& model) {
  const auto given = [&](const char* key) { return json.contains(key) && !json.at(key).is_null(); };
  for (const Json& range : json.value("ranges", Json::array()))
    model.ranges.push_back({range.at("column"), range.at("min"), range.at("max")});
  if (given("smearing")) model.smearing = {json.at("smearing").at(0), json.at("smearing").at(1)};
  if (given("covariance")) {
    model.covariance = std::make_shared<Covariance>(
        covariance_from_json(json.at("covariance"), model.basis.size()));
  }
}

Json fit_uncertainty_json(const Fit& fit) {
  Json clusters = Json::array();
  for (const Clustering& way : fit.clusters)
    clusters.push_back({{"name", way.name}, {"count", way.count}});
  Json tests = Json::array();
  for (const TermTest& test : fit.term_tests) {
    tests.push_back({{"name", test.name},
                     {"df", test.df},
                     {"statistic", or_null(test.statistic)},
                     {"p_value", or_null(test.p_value)}});
  }
  const std::string_view errors = kErrorsNames.at(static_cast<std::size_t>(fit.options.errors));
  return {{"errors", fit.inference.empty() ? Json() : Json(clusters.empty() ? errors : "cluster")},
          {"clusters", clusters},
          {"degrees_of_freedom", or_null(fit.degrees_of_freedom)},
          {"term_tests", tests}};
}

void read_fit_uncertainty(const Json& json, Fit& fit) {
  if (const Json errors = json.value("errors", Json()); errors.is_string()) {
    const auto* found = std::ranges::find(kErrorsNames, errors.get<std::string>());
    if (found != kErrorsNames.end())
      fit.options.errors = static_cast<Errors>(found - kErrorsNames.begin());
  }
  for (const Json& way : json.value("clusters", Json::array()))
    fit.clusters.push_back({way.at("name"), way.at("count")});
  fit.degrees_of_freedom = optional_of<double>(json.value("degrees_of_freedom", Json()));
  for (const Json& test : json.value("term_tests", Json::array())) {
    fit.term_tests.push_back({test.at("name"), test.at("df"),
                              optional_of<double>(test.at("statistic")),
                              optional_of<double>(test.at("p_value"))});
  }
}

}  // namespace talweg
