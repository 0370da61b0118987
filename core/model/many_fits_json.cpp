#include "core/model/many_fits_json.hpp"

#include <ranges>

#include "talweg/error.hpp"

namespace talweg {
namespace {

void require_in_set(bool holds) {
  if (!holds) throw InputError("its groups, targets or resamples do not fit together");
}

std::vector<double> rows_from_json(const Json& json, Index rows, Index columns) {
  std::vector<double> matrix;
  require_in_set(json.is_array() && std::ssize(json) == rows);
  for (const Json& row : json) {
    require_in_set(row.is_array() && std::ssize(row) == columns);
    for (const Json& entry : row) matrix.push_back(optional_of<double>(entry).value_or(NAN));
  }
  return matrix;
}

/// Its parents and columns are those of the terms as written.
Json basis_to_json(const Basis& basis) {
  if (basis.terms.empty()) return {};
  return {
      {"shifts", std::vector(std::from_range, basis.terms | std::views::transform(&Term::shift))},
      {"scales", std::vector(std::from_range, basis.terms | std::views::transform(&Term::scale))},
      {"target_shift", basis.target_shift},
      {"target_scale", basis.target_scale}};
}

Basis basis_from_json(const Json& json, const Basis& written) {
  if (json.is_null()) return {};
  Basis basis{written.terms, json.at("target_shift"), json.at("target_scale"), written.labels};
  for (std::size_t j = 0; j < basis.terms.size(); ++j) {
    json.at("shifts").at(j).get_to(basis.terms[j].shift);
    json.at("scales").at(j).get_to(basis.terms[j].scale);
  }
  return basis;
}

Json grouping_to_json(const Grouping& grouping) {
  Json keys = Json::array();
  for (const Grouping::Key& key : grouping.keys)
    keys.push_back({{"column", key.column},
                    {"texts", key.levels.names},
                    {"numbers", key.levels.numbers},
                    {"dates", key.dates}});
  return {{"keys", keys}, {"codes", grouping.codes}};
}

Grouping grouping_from_json(const Json& json) {
  Grouping grouping{.codes = json.at("codes")};
  double combinations = 1;
  for (const Json& entry : json.at("keys")) {
    const Grouping::Key& key = grouping.keys.emplace_back(
        entry.at("column"), Levels{entry.at("texts"), entry.at("numbers")}, entry.at("dates"));
    require_in_set(key.levels.names.empty() != key.levels.numbers.empty() &&
                   std::ranges::is_sorted(key.levels.numbers));
    combinations *= static_cast<double>(key.size());
  }
  require_in_set(!grouping.keys.empty() && combinations <= 0x1p52 && !grouping.codes.empty() &&
                 std::ranges::is_sorted(grouping.codes) && grouping.codes.front() >= 0 &&
                 grouping.codes.back() < combinations);
  return grouping;
}

constexpr std::array kMatrices{std::pair{"coefficients", &FitSet::coefficients},
                               std::pair{"standard_errors", &FitSet::standard_errors},
                               std::pair{"lower", &FitSet::lower},
                               std::pair{"upper", &FitSet::upper}};

Status status_named(const Json& name) {
  for (const Status status :
       {Status::converged, Status::completed, Status::diverged, Status::no_optimum}) {
    if (name == name_of(status)) return status;
  }
  return Status::not_converged;
}

Json set_to_json(const Fit& fit) {
  const ModelSet& models = *fit.model.set;
  const FitSet& fits = *fit.set;
  const Index size = models.shared_basis.size();
  Json json{{"grouping", models.grouping ? grouping_to_json(*models.grouping) : Json()},
            {"targets", models.targets},
            {"shared_basis", basis_to_json(models.shared_basis)},
            {"weights", rows_to_json(models.weights, size)},
            {"unseen", Json::array()},
            {"winners", Json::array()}};
  for (const UnseenLevels& unseen : models.unseen)
    json["unseen"].push_back({unseen.group, unseen.columns, unseen.baseline});
  Json& members = json["members"];
  for (Index k = 0; k < models.size(); ++k) {
    members.push_back({{"status", name_of(fits.statuses[k])},
                       {"rows", fits.rows[k]},
                       {"objective", fits.objectives[k]},
                       {"r2", fits.r2[k]},
                       {"basis", basis_to_json(models.own_bases[k])}});
  }
  for (const Candidate& winner : fits.winners)
    json["winners"].push_back({winner.degree, winner.lambda, winner.p, winner.l1_ratio,
                               or_null(winner.error), or_null(winner.error_se)});
  for (const auto& [key, matrix] : kMatrices) json[key] = rows_to_json(fits.*matrix, size);
  return json;
}

void read_set(const Json& json, Fit& fit) {
  const Basis& written = fit.model.basis;
  ModelSet models{.targets = json.at("targets"),
                  .shared_basis = basis_from_json(json.at("shared_basis"), written)};
  if (!json.at("grouping").is_null())
    models.grouping = std::make_shared<Grouping>(grouping_from_json(json.at("grouping")));
  FitSet fits;
  for (const Json& member : json.at("members")) {
    models.own_bases.push_back(basis_from_json(member.at("basis"), written));
    fits.statuses.push_back(status_named(member.at("status")));
    fits.rows.push_back(member.at("rows"));
    fits.objectives.push_back(optional_of<double>(member.at("objective")).value_or(NAN));
    fits.r2.push_back(optional_of<double>(member.at("r2")).value_or(NAN));
  }
  const Index count = models.size();
  require_in_set(count > 0 &&
                 count ==
                     (models.grouping ? models.grouping->size() : std::ssize(models.targets)) &&
                 models.shared_basis.size() == written.size());
  models.weights = rows_from_json(json.at("weights"), count, written.size());
  for (const Json& entry : json.at("unseen")) {
    const UnseenLevels& unseen = models.unseen.emplace_back(entry.at(0), entry.at(1), entry.at(2));
    for (const Index column : unseen.columns)
      require_in_set(column >= 0 && column < std::ssize(fit.model.column_names));
  }
  for (const Json& entry : json.at("winners")) {
    fits.winners.push_back({.degree = entry.at(0),
                            .lambda = entry.at(1),
                            .p = entry.at(2),
                            .l1_ratio = entry.at(3),
                            .error = optional_of<double>(entry.at(4)),
                            .error_se = optional_of<double>(entry.at(5))});
  }
  require_in_set((fits.winners.empty() || std::ssize(fits.winners) == count) &&
                 std::ranges::is_sorted(models.unseen, {}, &UnseenLevels::group));
  for (const auto& [key, matrix] : kMatrices) {
    const bool absent = matrix != &FitSet::coefficients && json.at("standard_errors").empty();
    fits.*matrix = rows_from_json(json.at(key), absent ? 0 : count, written.size());
  }
  fit.model.set = std::make_shared<ModelSet>(std::move(models));
  fit.coefficients.clear();
  fit.set = std::make_shared<FitSet>(std::move(fits));
}

}  // namespace

Json rows_to_json(std::span<const double> matrix, Index columns) {
  Json rows = Json::array();
  for (const auto row : matrix | std::views::chunk(columns))
    rows.push_back(std::vector(std::from_range, row));
  return rows;
}

Json labels_to_json(const Grouping& grouping) {
  Json labels = Json::array();
  for (Index group = 0; group < grouping.size(); ++group) {
    Json own = Json::array();
    for (std::size_t k = 0; k < grouping.keys.size(); ++k) {
      const Grouping::Key& key = grouping.keys[k];
      const std::string label = grouping.label(group, k);
      own.push_back(key.levels.numbers.empty() || key.dates ? Json(label) : Json::parse(label));
    }
    labels.push_back(own.size() == 1 ? own[0] : own);
  }
  return labels;
}

void write_many_fits(const Fit& fit, Json& json) {
  if (fit.set) json["set"] = set_to_json(fit);
  if (fit.options.bootstrap == 0) return;
  json["bootstrap"] = {{"count", fit.options.bootstrap}};
  if (!fit.bootstrap) return;
  json["bootstrap"]["selected"] = rows_to_json(fit.bootstrap->selected, std::ssize(fit.terms));
  json["bootstrap"]["replicates"] = rows_to_json(fit.bootstrap->replicates, std::ssize(fit.terms));
}

void read_many_fits(const Json& json, Fit& fit) {
  if (json.contains("set")) read_set(json.at("set"), fit);
  if (!json.contains("bootstrap")) return;
  const Json& resamples = json.at("bootstrap");
  resamples.at("count").get_to(fit.options.bootstrap);
  if (fit.set) return;
  const Index size = std::ssize(fit.terms);
  fit.bootstrap = std::make_shared<Bootstrap>(
      rows_from_json(resamples.at("replicates"), fit.options.bootstrap, size),
      rows_from_json(resamples.at("selected"), resamples.at("selected").empty() ? 0 : 1, size));
}

}  // namespace talweg
