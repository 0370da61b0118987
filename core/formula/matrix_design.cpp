#include <fmt/format.h>

#include <utility>

#include "core/base/option.hpp"
#include "core/formula/clusters.hpp"
#include "core/formula/monomial.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

void require_length(std::string_view what, Index length, std::string_view unit, Index wanted) {
  if (length == wanted) return;
  throw InputError(
      fmt::format("there are {} {}, but the predictors have {} {}", length, what, wanted, unit));
}

void attach_counts(std::span<const double> counts, Design& design) {
  require_length("counts", std::ssize(counts), "rows", design.row_count());
  if (!design.rows.weights.empty())
    throw InputError(fmt::format("give {} or {}, not both", Option::weights, Option::counts));
  const auto bad = std::ranges::find_if_not(
      counts, [](double count) { return count >= 0 && count == std::floor(count); });
  if (bad != counts.end()) {
    throw InputError(
        fmt::format("the count of row {} is {}, but it must be a whole number, 0 or more",
                    bad - counts.begin() + 1, *bad));
  }
  design.rows.weights = counts;
  design.counts = true;
}

void attach_clusters(const ClusterNumbering::Labels& labels, Design& design) {
  std::vector<std::string> names;
  for (const std::span<const double> way : labels) {
    require_length("cluster labels", std::ssize(way), "rows", design.row_count());
    names.push_back(labels.size() == 1 ? "cluster" : fmt::format("cluster{}", names.size() + 1));
  }
  const ClusterNumbering numbering(
      names, [&](const auto& visit) { visit(labels, design.rows.weights); }, nullptr);
  const auto numbers = std::make_shared<ClusterNumbering::Numbers>(numbering.numbers(labels));
  design.rows.clusters = spans_of(*numbers);
  design.clusterings = numbering.clusterings();
  design.storage = numbers;
}

}  // namespace

Design make_design(const MatrixView& predictors, std::span<const double> target,
                   const MatrixTerms& terms) {
  if (predictors.rows <= 0) throw InputError("the predictors have no rows");
  require_length("targets", std::ssize(target), "rows", predictors.rows);
  if (!terms.weights.empty())
    require_length("weights", std::ssize(terms.weights), "rows", predictors.rows);
  if (!terms.names.empty())
    require_length("names", std::ssize(terms.names), "columns", predictors.columns);

  if (!terms.offsets.empty())
    require_length("offsets", std::ssize(terms.offsets), "rows", predictors.rows);

  Design design;
  design.rows = {predictors, target, terms.weights, terms.offsets};
  if (!terms.counts.empty()) attach_counts(terms.counts, design);
  if (!terms.clusters.empty()) attach_clusters(terms.clusters, design);
  if (!terms.labels.empty() && terms.labels.size() != 2)
    throw InputError("a target has two labels, or none");
  design.labels.names = terms.labels;
  design.column_names = terms.names;
  for (Index j = std::ssize(terms.names); j < predictors.columns; ++j) {
    design.column_names.push_back("c" + std::to_string(j + 1));
  }
  const auto column_name = [&](const Power& power) { return design.column_names[power.variable]; };
  if (terms.degree == 1) {  // The common case needs no search for factors.
    require_term_count(static_cast<double>(predictors.columns + 1));
    design.terms.terms.reserve(predictors.columns + 1);
    for (Index j = terms.intercept ? kNone : 0; j < predictors.columns; ++j)
      design.terms.terms.push_back({kNone, j});
    design.term_names.reserve(predictors.columns + 1);
    if (terms.intercept) design.term_names.push_back(monomial_name({}, column_name));
    design.term_names.insert(design.term_names.end(), design.column_names.begin(),
                             design.column_names.end());
  } else {
    if (terms.degree == 0)
      throw InputError("the degree is 0, but for a matrix it must be 1 or more");
    TermTree tree = arrange_terms(
        products_up_to(terms.degree, std::vector<bool>(predictors.columns)), terms.intercept);
    design.terms = std::move(tree.terms);
    for (const Monomial& monomial : tree.monomials)
      design.term_names.push_back(monomial_name(monomial, column_name));
  }
  if (design.terms.size() == 0) throw InputError("the model has no terms, not even an intercept");
  return design;
}

Design make_design(const MatrixView& predictors, const MatrixView& targets,
                   const MatrixTerms& terms) {
  if (targets.on_device()) throw InputError("several targets must be in the host's memory");
  if (targets.columns <= 0) throw InputError("the targets have no columns");
  const auto owned =
      std::make_shared<std::pair<std::vector<double>, std::shared_ptr<const void>>>();
  for (Index row = 0; row < targets.rows; ++row) owned->first.push_back(targets(row, 0));
  Design design = make_design(predictors, owned->first, terms);
  owned->second = std::exchange(design.storage, owned);
  design.rows.targets = targets;
  for (Index k = 1; k <= targets.columns; ++k) design.target_names.push_back(fmt::format("y{}", k));
  return design;
}

}  // namespace talweg
