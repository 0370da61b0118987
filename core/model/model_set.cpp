#include "core/model/model_set.hpp"

#include "core/base/matrix.hpp"
#include "core/base/threads.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

const Basis& basis_of(const ModelSet& set, Index member) {
  return set.own_bases[member].terms.empty() ? set.shared_basis : set.own_bases[member];
}

void make_terms(const Basis& basis, const MatrixView& columns, Index row, double* terms) {
  for (Index j = 0, size = basis.size() / basis.margins(); j < size; ++j) {
    const Term& term = basis.terms[j];
    terms[j] = term.column == kNone
                   ? 1
                   : std::fma(columns(row, term.column), term.scale, -term.shift * term.scale);
    if (term.parent != kNone) terms[j] *= terms[term.parent];
  }
}

bool has_unseen_level(const ModelSet& set, Index group, const MatrixView& columns, Index row) {
  return std::ranges::any_of(std::ranges::equal_range(set.unseen, group, {}, &UnseenLevels::group),
                             [&](const UnseenLevels& unseen) {
                               return std::ranges::any_of(unseen.columns, [&](Index column) {
                                        return columns(row, column) != 0;
                                      }) != unseen.baseline;
                             });
}

}  // namespace

std::string ModelSet::name(Index member) const {
  if (!grouping) return targets[member];
  std::string text = grouping->label(member, 0);
  for (std::size_t key = 1; key < grouping->keys.size(); ++key)
    text += ", " + grouping->label(member, key);
  return text;
}

Model member_of(const Model& model, Index member) {
  if (!model.set || member < 0 || member >= model.set->size())
    throw InputError("the model has no such group or target");
  Model own = model;
  own.set = nullptr;
  own.basis = basis_of(*model.set, member);
  own.weights.assign_range(
      std::span(model.set->weights).subspan(member * own.basis.size(), own.basis.size()));
  return own;
}

std::vector<double> set_margins(const Model& model, const RowBlock& rows, int threads) {
  constexpr Index kPart = 256;
  const ModelSet& set = *model.set;
  const Index labels = set.shared_basis.margins();
  const Index size = set.shared_basis.size() / labels;
  const Index count = rows.columns.rows;
  const Index outputs = set.grouping ? labels : set.size();
  if (set.grouping && std::ssize(rows.folds) != count)
    throw InputError("a model of groups predicts from a table, which names them");
  std::vector<double> margins = large_vector<double>(count * outputs);
  for_each_index((count + kPart - 1) / kPart, threads, [&](Index part) {
    const Index first = part * kPart;
    DenseMatrix terms(size, std::min(kPart, count - first));
    if (!set.grouping) {  // Those that share a basis take one product.
      for (Index i = 0; i < terms.columns; ++i)
        make_terms(set.shared_basis, rows.columns, first + i, &terms[0, i]);
      add_product(&margins[first * outputs], 1,
                  MatrixView::by_rows(set.weights.data(), outputs, size), terms.view(), 1);
    }
    for (Index row = first; row < first + terms.columns; ++row) {
      for (Index k = 0; k < outputs; ++k) {
        const Index member = set.grouping ? rows.folds[row] : k;
        double& margin = margins[row * outputs + k];
        if (member == kNone || has_unseen_level(set, member, rows.columns, row)) {
          margin = NAN;
          continue;
        }
        const Basis& basis = basis_of(set, member);
        if (set.grouping || &basis != &set.shared_basis) {
          if (labels == 1 || k == 0) make_terms(basis, rows.columns, row, terms.values.data());
          margin =
              dot(terms.values.data(), &set.weights[(member * labels + k % labels) * size], size);
        }
        margin = margin / basis.target_scale + basis.target_shift +
                 (rows.offsets.empty() ? 0 : rows.offsets[row]);
      }
    }
  });
  return margins;
}

}  // namespace talweg
