#include <fmt/format.h>

#include <utility>

#include "core/base/option.hpp"
#include "core/dataset/backends.hpp"
#include "core/dataset/device_rows.hpp"
#include "core/formula/clusters.hpp"
#include "core/formula/features.hpp"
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
  const HostVectors on_host({design.rows.columns, {}, counts});
  const std::span<const double> seen = on_host.rows.weights;
  const auto bad = std::ranges::find_if_not(
      seen, [](double count) { return count >= 0 && count == std::floor(count); });
  if (bad != seen.end()) {
    throw InputError(
        fmt::format("the count of row {} is {}, but it must be a whole number, 0 or more",
                    bad - seen.begin() + 1, *bad));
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
  const HostVectors on_host({design.rows.columns, {}, design.rows.weights});
  const ClusterNumbering numbering(
      names, [&](const auto& visit) { visit(labels, on_host.rows.weights); }, nullptr);
  const auto numbers = std::make_shared<ClusterNumbering::Numbers>(numbering.numbers(labels));
  design.rows.clusters = spans_of(*numbers);
  design.clusterings = numbering.clusterings();
  design.storage = numbers;
}

/// In float64 and in the matrix's own memory, with its owner.
std::pair<std::span<const double>, std::shared_ptr<const void>> first_column(
    const MatrixView& matrix) {
  if (matrix.on_device()) {
    const Element element =
        matrix.precision == Precision::float32 ? Element::float32 : Element::float64;
    const DeviceArray column =
        borrow_cuda(matrix.device)
            ->accelerator()
            ->to_float64(
                {matrix.data, element, matrix.rows, 1, matrix.row_stride, 0, matrix.stream}, {});
    return {{static_cast<const double*>(column.data.get()), static_cast<std::size_t>(matrix.rows)},
            column.data};
  }
  const auto column = std::make_shared<std::vector<double>>();
  for (Index row = 0; row < matrix.rows; ++row) column->push_back(matrix(row, 0));
  return {*column, column};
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

  require_term_count(static_cast<double>(predictors.columns + 1), kMaxStoredTerms);
  require_well_formed(predictors);

  Design design;
  design.rows = {predictors, target, terms.weights, terms.offsets};
  if (!terms.counts.empty()) attach_counts(terms.counts, design);
  if (!terms.clusters.empty()) attach_clusters(terms.clusters, design);
  if (terms.labels.size() == 1) throw InputError("a target has two labels or more, or none");
  design.labels.names = terms.labels;
  design.column_names = terms.names.empty() ? feature_names(1, predictors.columns) : terms.names;
  const auto column_name = [&](const Power& power) { return design.column_names[power.variable]; };
  if (terms.degree == 1) {  // The common case needs no search for factors.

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
  if (targets.sparse()) throw InputError("the targets cannot be a sparse matrix");
  if (targets.columns <= 0) throw InputError("the targets have no columns");
  if (targets.on_device() && targets.device != predictors.device)
    throw InputError("the targets are on a card that the predictors are not on");
  const auto [first, storage] = first_column(targets);
  Design design = make_design(predictors, first, terms);
  design.storage = std::make_shared<std::array<std::shared_ptr<const void>, 2>>(
      std::array{design.storage, storage});
  design.rows.targets = targets;
  for (Index k = 1; k <= targets.columns; ++k) design.target_names.push_back(fmt::format("y{}", k));
  return design;
}

}  // namespace talweg
