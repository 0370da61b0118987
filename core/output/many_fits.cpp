#include "core/output/many_fits.hpp"

#include <fmt/format.h>

#include <ranges>

#include "core/base/if_finite.hpp"
#include "core/base/percentile.hpp"
#include "core/model/many_fits_json.hpp"
#include "core/output/csv_field.hpp"
#include "core/output/text_table.hpp"

namespace talweg {
namespace {

/// What the first columns of a table of members are called.
std::vector<std::string> member_headings(const ModelSet& models) {
  if (!models.grouping) return {"target"};
  return {std::from_range, models.grouping->keys | std::views::transform(&Grouping::Key::column)};
}

std::vector<std::string> member_labels(const ModelSet& models, Index member) {
  if (!models.grouping) return {models.targets[member]};
  std::vector<std::string> labels;
  labels.reserve(models.grouping->keys.size());
  for (std::size_t key = 0; key < models.grouping->keys.size(); ++key)
    labels.push_back(models.grouping->label(member, key));
  return labels;
}

TextTable member_table(const Fit& fit, Index shown) {
  constexpr Index kMaxTerms = 4;
  const ModelSet& models = *fit.model.set;
  const FitSet& fits = *fit.set;
  const Index size = std::ssize(fit.terms);
  const Index terms = std::min(size, fits.winners.empty() ? kMaxTerms : 2);
  const bool has_r2 = std::ranges::any_of(fits.r2, [](double r2) { return !std::isnan(r2); });
  TextTable table{{member_headings(models)}};
  table.alignment.assign(table.rows[0].size(), '<');
  table.rows[0].emplace_back("rows");
  table.rows[0].append_range(fit.terms | std::views::take(terms));
  if (has_r2) table.rows[0].emplace_back(fits.winners.empty() ? "R²" : "training R²");
  if (!fits.winners.empty()) table.rows[0].insert(table.rows[0].end(), {"λ", "held-out error"});
  table.alignment.resize(table.rows[0].size(), '>');
  table.alignment += '<';
  table.rows[0].emplace_back();
  for (Index k = 0; k < shown; ++k) {
    std::vector<std::string>& row = table.rows.emplace_back(member_labels(models, k));
    row.push_back(std::to_string(fits.rows[k]));
    for (Index j = 0; j < terms; ++j)
      row.push_back(format_number(if_finite(fits.coefficients[k * size + j]), 6));
    if (has_r2) row.push_back(format_number(if_finite(fits.r2[k]), 4));
    if (!fits.winners.empty())
      row.insert(row.end(), {format_number(fits.winners[k].lambda, 4),
                             format_number(fits.winners[k].error, 6)});
    row.emplace_back(usable(fits.statuses[k]) ? "" : name_of(fits.statuses[k]));
  }
  return table;
}

TextTable spread_table(const Fit& fit, Index shown) {
  const Index size = std::ssize(fit.terms);
  TextTable table{{{"term", "min", "lower quartile", "median", "upper quartile", "max"}}, "<>>>>>"};
  for (Index j = 0; j < shown; ++j) {
    std::vector<double> values(
        std::from_range, fit.set->coefficients | std::views::drop(j) | std::views::stride(size));
    std::erase_if(values, [](double value) { return std::isnan(value); });
    std::ranges::sort(values);
    std::vector<std::string>& row = table.rows.emplace_back(1, fit.terms[j]);
    for (const double share : {0.0, 0.25, 0.5, 0.75, 1.0})
      row.push_back(values.empty() ? "-" : format_number(percentile(values, share), 4));
  }
  return table;
}

Json set_labels_json(const Fit& fit) {
  const ModelSet& models = *fit.model.set;
  const FitSet& fits = *fit.set;
  Json json;
  if (models.grouping) {
    json = {{"by", member_headings(models)},
            {"groups", labels_to_json(*models.grouping)},
            {"group_rows", fits.rows}};
  } else {
    json["targets"] = models.targets;
  }
  json["statuses"] = std::vector(
      std::from_range,
      fits.statuses | std::views::transform([](Status status) { return name_of(status); }));
  json["objectives"] = fits.objectives;
  json["r2"] = fits.r2;
  for (const Candidate& winner : fits.winners) {
    json["winners"].push_back({{"degree", winner.degree},
                               {"lambda", winner.lambda},
                               {"p", winner.p},
                               {"l1_ratio", winner.l1_ratio},
                               {"error", or_null(winner.error)},
                               {"error_se", or_null(winner.error_se)}});
  }
  return json;
}

}  // namespace

std::string members_json(const Fit& fit) {
  return fit.set ? set_labels_json(fit).dump(-1, ' ', false, Json::error_handler_t::replace) : "{}";
}

void add_many_fits_json(const Fit& fit, Json& json) {
  if (fit.options.bootstrap > 0)
    json.update({{"errors", "bootstrap"}, {"bootstrap", fit.options.bootstrap}});
  if (fit.bootstrap && !fit.bootstrap->selected.empty()) json["selected"] = fit.bootstrap->selected;
  if (!fit.set) return;
  const FitSet& fits = *fit.set;
  const Index size = std::ssize(fit.terms);
  const std::vector<double> none(fits.standard_errors.empty() ? fits.coefficients.size() : 0, NAN);
  json["coefficients"] = rows_to_json(fits.coefficients, size);
  json["standard_errors"] = rows_to_json(none.empty() ? fits.standard_errors : none, size);
  json["t_values"] = json["p_values"] = Json();
  Json& intervals = json["confidence_intervals"] = Json::array();
  if (fits.lower.empty()) intervals = json["standard_errors"];
  for (Index at = 0; at < std::ssize(fits.lower); ++at)
    intervals[at / size].push_back(
        std::isnan(fits.lower[at]) ? Json() : Json{fits.lower[at], fits.upper[at]});
  json.update(set_labels_json(fit));
}

std::string set_text(const Fit& fit) {
  constexpr Index kShown = 20;
  const Index members = fit.model.set->size();
  const Index size = std::ssize(fit.terms);
  const std::string_view noun = fit.model.set->grouping ? "groups" : "targets";
  std::string text = aligned(member_table(fit, std::min(members, kShown)));
  if (members > kShown) text += fmt::format("and {} more {}\n", members - kShown, noun);
  text += fmt::format("\nThe coefficients over all {}:\n\n{}", noun,
                      aligned(spread_table(fit, std::min(size, kShown))));
  if (size > kShown) text += fmt::format("and {} more terms\n", size - kShown);
  TextTable facts{{{"status", fmt::format("{}: {}", name_of(fit.status), fit.message)},
                   {"rows", fmt::format("{} ({} dropped)", fit.rows, fit.rows_dropped)},
                   {"backend", fmt::format("{} ({})", fit.backend, fit.backend_reason)}},
                  "<<",
                  false};
  if (!fit.plan.empty()) facts.rows.push_back({"plan", fit.plan});
  if (fit.seconds > 0) facts.rows.push_back({"time", format_duration(fit.seconds)});
  return text + "\n" + aligned(facts);
}

std::string bootstrap_text(const Fit& fit) {
  constexpr std::size_t kShown = 20;
  if (!fit.bootstrap) return "";
  std::string source = fmt::format(
      "Standard errors and percentile intervals are from {} resamples.\n\n", fit.options.bootstrap);
  const std::vector<double>& selected = fit.bootstrap->selected;
  if (selected.empty()) return source;
  std::vector<std::size_t> order(std::from_range, std::views::iota(0UZ, selected.size()));
  std::erase_if(order, [&](std::size_t j) { return fit.model.basis.terms[j].column == kNone; });
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t j) { return selected[j]; });
  TextTable table{{{"most often selected", "share"}}, "<>"};
  for (const std::size_t j : order | std::views::take(kShown))
    table.rows.push_back({fit.terms[j], fmt::format("{:.3f}", selected[j])});
  return source + aligned(table) + "\n";
}

std::string coefficients_csv(const Fit& fit) {
  const Index size = std::ssize(fit.terms);
  std::string text;
  const auto add_fields = [&](const std::vector<std::string>& fields) {
    for (const std::string& field : fields) {
      append_field(text, field);
      text += ',';
    }
  };
  const auto add_numbers = [&](std::array<double, 4> numbers) {
    for (const double number : numbers)
      (std::isnan(number) ? text : text += fmt::to_string(number)) += ',';
    text.back() = '\n';
  };
  if (fit.set) add_fields(member_headings(*fit.model.set));
  text += "term,coefficient,standard_error,lower,upper\n";
  for (Index j = 0; j < size && !fit.set; ++j) {
    add_fields({fit.terms[j]});
    const Inference found = (fit.inference.empty() ? std::nullopt : fit.inference[j])
                                .value_or(Inference{NAN, {}, {}, NAN, NAN});
    add_numbers({fit.coefficients[j], found.standard_error, found.lower, found.upper});
  }
  for (Index k = 0; fit.set && k < fit.model.set->size(); ++k) {
    const std::vector<std::string> labels = member_labels(*fit.model.set, k);
    for (Index j = 0; j < size; ++j) {
      const auto entry = [&](const std::vector<double>& matrix) {
        return matrix.empty() ? NAN : matrix[k * size + j];
      };
      add_fields(labels);
      add_fields({fit.terms[j]});
      add_numbers({entry(fit.set->coefficients), entry(fit.set->standard_errors),
                   entry(fit.set->lower), entry(fit.set->upper)});
    }
  }
  return text;
}

}  // namespace talweg
