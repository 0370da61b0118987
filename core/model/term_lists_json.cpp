#include "core/model/term_lists_json.hpp"

#include <ranges>

#include "core/formula/recipe.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

constexpr std::size_t kLongList = 2000;

void require_lengths(bool agree) {
  if (!agree) throw InputError("its lists of terms do not fit together");
}

/// Null if every term has the usual value.
template <class Field, class Usual>
Json unless_usual(const Basis& basis, Field Term::* field, Usual usual) {
  for (Index j = 0; j < basis.size(); ++j) {
    if (basis.terms[j].*field != usual(j))
      return std::vector(std::from_range, basis.terms | std::views::transform(field));
  }
  return {};
}

template <class Field>
void read_field(const Json& list, Field Term::* field, Basis& basis) {
  require_lengths(list.is_null() || list.size() == basis.terms.size());
  for (std::size_t j = 0; j < list.size(); ++j) list.at(j).get_to(basis.terms[j].*field);
}

std::vector<std::string> implied_column_names(const Model& model, Index count) {
  if (!model.recipe) return feature_names(1, count);
  return model.recipe->column_names();
}

/// Of a model whose terms are its columns.
std::vector<std::string> implied_term_names(const Model& model) {
  std::vector<std::string> names(model.basis.first_slope(), monomial_name({}, {}));
  names.append_range(model.column_names);
  return names;
}

Json inference_to_json(const std::optional<Inference>& found) {
  if (!found) return {};
  return {{"standard_error", found->standard_error},
          {"statistic", or_null(found->statistic)},
          {"p_value", or_null(found->p_value)},
          {"lower", found->lower},
          {"upper", found->upper}};
}

std::optional<Inference> inference_from_json(const Json& found) {
  if (found.is_null()) return std::nullopt;
  return Inference{found.at("standard_error"), optional_of<double>(found.at("statistic")),
                   optional_of<double>(found.at("p_value")), found.at("lower"), found.at("upper")};
}

}  // namespace

Json basis_to_json(const Model& model) {
  const Basis& basis = model.basis;
  if (basis.terms.size() > kLongList) {
    const Index first = basis.first_slope();
    const double scale = basis.terms.back().scale;
    Json json{{"intercept", basis.intercept()}, {"usual_scale", scale}};
    json["parent"] = unless_usual(basis, &Term::parent, [](Index) { return kNone; });
    json["column"] = unless_usual(basis, &Term::column, [&](Index j) { return j - first; });
    json["shift"] = unless_usual(basis, &Term::shift, [](Index) { return 0.0; });
    json["scale"] =
        unless_usual(basis, &Term::scale, [&](Index j) { return j < first ? 1 : scale; });
    json["weight"] = model.weights;
    return json;
  }
  Json terms = Json::array();
  for (Index j = 0; j < basis.size(); ++j) {
    const Term& term = basis.terms[j];
    terms.push_back({{"parent", term.parent},
                     {"column", term.column},
                     {"shift", term.shift},
                     {"scale", term.scale},
                     {"weight", model.weights[j]}});
  }
  return terms;
}

void read_basis(const Json& json, Model& model) {
  Basis& basis = model.basis;
  if (json.is_array()) {
    for (const Json& entry : json) {
      basis.terms.push_back(
          {entry.at("parent"), entry.at("column"), entry.at("shift"), entry.at("scale")});
      model.weights.push_back(entry.at("weight"));
    }
    return;
  }
  json.at("weight").get_to(model.weights);
  const double scale = json.at("usual_scale");
  basis.terms.resize(json.at("intercept").get<bool>() && !model.weights.empty() ? 1 : 0);
  for (Index column = 0; basis.terms.size() < model.weights.size(); ++column)
    basis.terms.push_back({kNone, column, 0, scale});
  read_field(json.at("parent"), &Term::parent, basis);
  read_field(json.at("column"), &Term::column, basis);
  read_field(json.at("shift"), &Term::shift, basis);
  read_field(json.at("scale"), &Term::scale, basis);
}

// In a long list, a factor with a count stands for that many monomials, with one level after
// another.
Json monomials_to_json(const std::vector<Monomial>& monomials) {
  Json list = Json::array();
  for (auto next = monomials.begin(); next != monomials.end();) {
    Monomial following = *next;
    Json& factors = list.emplace_back();
    for (const Power& power : following)
      factors.push_back(
          {{"variable", power.variable}, {"level", power.level}, {"exponent", power.exponent}});
    const auto first = next++;
    const auto varied = std::ranges::find_if(following, [&](const Power& power) {
      return next != monomials.end() && !std::ranges::contains(*next, power);
    });
    if (monomials.size() <= kLongList || varied == following.end()) continue;
    for (++varied->level; next != monomials.end() && *next == following; ++varied->level) ++next;
    if (next - first > 1) factors[varied - following.begin()]["count"] = next - first;
  }
  return list;
}

std::vector<Monomial> monomials_from_json(const Json& json) {
  std::vector<Monomial> monomials;
  for (const Json& factors : json) {
    Monomial monomial;
    Index count = 1;
    std::size_t varied = 0;
    for (const Json& factor : factors) {
      if (factor.contains("count"))
        std::tie(count, varied) = std::pair(factor.at("count").get<Index>(), monomial.size());
      monomial.push_back({factor.at("variable"), factor.at("level"), factor.at("exponent")});
    }
    require_lengths(!monomial.empty() && monomial[varied].level < kMaxStoredTerms &&
                    count <= kMaxStoredTerms - std::ssize(monomials));
    for (; count > 0; --count, ++monomial[varied].level) monomials.push_back(monomial);
  }
  return monomials;
}

Json column_names_to_json(const Model& model) {
  const Index count = std::ssize(model.column_names);
  const bool implied = model.column_names.size() > kLongList &&
                       model.column_names == implied_column_names(model, count);
  return implied ? Json(count) : Json(model.column_names);
}

std::vector<std::string> column_names_from_json(const Json& json, const Model& model) {
  if (!json.is_number()) return json;
  require_lengths(json >= 0 && json <= kMaxStoredTerms);
  return implied_column_names(model, json);
}

Json terms_to_json(const Fit& fit) {
  if (fit.terms.size() > kLongList) {
    Json json{{"coefficient", fit.set ? std::vector<double>(fit.terms.size()) : fit.coefficients}};
    json["name"] = fit.terms == implied_term_names(fit.model) ? Json() : Json(fit.terms);
    Json& known = json["inference"] = fit.inference.empty() ? Json() : Json::array();
    for (std::size_t j = 0; j < fit.inference.size(); ++j) {
      if (fit.inference[j]) known.emplace_back(inference_to_json(fit.inference[j]))["term"] = j;
    }
    return json;
  }
  Json terms = Json::array();
  for (std::size_t j = 0; j < fit.terms.size(); ++j) {
    Json& term = terms.emplace_back(
        Json{{"name", fit.terms[j]}, {"coefficient", fit.set ? 0 : fit.coefficients[j]}});
    if (!fit.inference.empty()) term["inference"] = inference_to_json(fit.inference[j]);
  }
  return terms;
}

void read_terms(const Json& json, Fit& fit) {
  if (json.is_array()) {
    for (const Json& term : json) {
      fit.terms.push_back(term.at("name"));
      fit.coefficients.push_back(term.at("coefficient"));
      if (term.contains("inference"))
        fit.inference.push_back(inference_from_json(term.at("inference")));
    }
    return;
  }
  const Json& names = json.at("name");
  fit.terms =
      names.is_null() ? implied_term_names(fit.model) : names.get<std::vector<std::string>>();
  json.at("coefficient").get_to(fit.coefficients);
  require_lengths(fit.coefficients.size() == fit.terms.size());
  fit.inference.resize(json.at("inference").is_null() ? 0 : fit.terms.size());
  for (const Json& found : json.at("inference")) {
    const std::size_t term = found.at("term");
    require_lengths(term < fit.inference.size());
    fit.inference[term] = inference_from_json(found);
  }
}

}  // namespace talweg
