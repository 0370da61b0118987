#include "core/formula/features.hpp"

#include "core/base/option.hpp"
#include "core/base/threads.hpp"
#include "talweg/error.hpp"

namespace talweg {

void require_well_formed(const MatrixView& matrix, int threads) {
  constexpr Index kStretch = 8192;
  if (!matrix.compressed()) return;
  if (matrix.on_device()) throw InputError("a sparse matrix must be in the host's memory");
  const Index* starts = matrix.row_starts;
  if (starts[0] < 0 || !std::is_sorted(starts, starts + matrix.rows + 1))
    throw InputError("the starts of a sparse matrix's rows must not be negative, or fall");
  for_each_index((matrix.rows + kStretch - 1) / kStretch, threads, [&](Index stretch) {
    for (Index i = stretch * kStretch; i < std::min(matrix.rows, (stretch + 1) * kStretch); ++i) {
      const std::span places(matrix.places + starts[i], matrix.places + starts[i + 1]);
      int faults =
          !places.empty() && (places.front() < 0 || places.back() >= matrix.columns) ? 1 : 0;
      for (std::size_t k = 1; k < places.size(); ++k) faults |= places[k] <= places[k - 1] ? 1 : 0;
      if (faults == 0) continue;
      throw InputError(fmt::format(
          "in row {} of the sparse matrix, the columns' numbers must rise, from 0 to at most {}",
          i + 1, matrix.columns - 1));
    }
  });
}

void require_all_features(const TableTerms& terms) {
  bool others = terms.degree != 1 || !terms.ignore.empty();
  if (!terms.formula.empty()) {
    const ParsedFormula formula = parse_formula(terms.formula);
    others = others || !formula.absorbed.empty();
    for_each_node(formula.terms, [&](const Expression& node) {
      using enum Expression::Kind;
      others = others || node.kind == name || node.kind == call ||
               (node.kind == chain && node.text.find_first_not_of("+-") != std::string::npos);
    });
  }
  if (!others) return;
  throw InputError(fmt::format(
      "a libsvm file's features are fitted as they are; give {}, or the formula y ~ . or y ~ . - 1",
      spelt(Option::target, "y")));
}

void add_features(const Table& table, Recipe& recipe, Design& design) {
  recipe.features = table.features.columns;
  recipe.first_feature = table.first_feature;
  recipe.entries_per_row = table.features.row_entries();
  design.column_names = feature_names(recipe.first_feature, recipe.features);
  design.term_names.append_range(design.column_names);
  design.terms.terms.reserve(design.term_names.size());
  for (Index j = 0; j < recipe.features; ++j) design.terms.terms.push_back({kNone, j});
}

StoredColumns stored_features(const Recipe& recipe, const RowSelection& rows) {
  const Table& table = rows.table();
  const Index shift = table.first_feature - recipe.first_feature;
  std::optional<MatrixView> view = rows.view(Column{.values = table.features});
  if (view && shift == 0 && view->columns <= recipe.features) {
    view->columns = recipe.features;
    return {*view, nullptr};
  }
  struct Copy {
    std::vector<double> values;
    std::vector<std::int32_t> places;
    std::vector<Index> starts{0};
  };
  const auto copy = std::make_shared<Copy>();
  copy->starts.reserve(rows.size() + 1);
  for (const Index row : rows.indices()) {
    table.features.visit_row(row, [&](Index column, double value) {
      if (column + shift < 0 || column + shift >= recipe.features) return;
      copy->values.push_back(value);
      copy->places.push_back(static_cast<std::int32_t>(column + shift));
    });
    copy->starts.push_back(std::ssize(copy->values));
  }
  return {MatrixView::compressed_rows(copy->values.data(), copy->places.data(), copy->starts.data(),
                                      rows.size(), recipe.features),
          copy};
}

}  // namespace talweg
