#include "core/objective/coordinates.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/objective/stacking.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

/// Finds the term that is another term times a column.
class Children {
 public:
  Children(const Basis& basis, Index columns)
      : constant_(basis.first_slope() - 1), first_(columns) {
    for (Index j = basis.first_slope(); j < basis.size(); ++j) {
      const Term& term = basis.terms[j];
      (term.parent == kNone ? first_[term.column] : later_[{term.parent, term.column}]) = j;
    }
  }

  /// The index of the constant term: kNone without an intercept.
  Index constant() const { return constant_; }

  Index of(Index term, Index column) const {
    if (term == constant_) return first_[column];
    const auto child = later_.find({term, column});
    if (child == later_.end()) throw InputError("the design lacks a factor of one of its terms");
    return child->second;
  }

 private:
  Index constant_;
  std::vector<Index> first_;
  std::map<std::pair<Index, Index>, Index> later_;
};

/// For each column, the power of two by which its monomials scale it. A column with no powers
/// keeps its basis term's scale, which makes the two coordinates of its slope the same.
std::vector<double> column_units(const Basis& basis) {
  std::vector<double> units;
  units.reserve(basis.size());
  for (Index j = basis.first_slope(); j < basis.size(); ++j) {
    const Term& term = basis.terms[j];
    if (term.parent == kNone) {
      units.resize(std::max(std::ssize(units), term.column + 1));
      units[term.column] = term.scale;
    } else if (basis.terms[term.parent].column == term.column && term.shift != 0) {
      units[term.column] = std::min(units[term.column], std::ldexp(1.0, -std::ilogb(term.shift)));
    }
  }
  return units;
}

/// Appends to `matrix` the sum of `parts`, in order of row.
void append_column(std::vector<SparseColumns::Entry>& parts, SparseColumns& matrix) {
  std::ranges::sort(parts, {}, &SparseColumns::Entry::row);
  for (std::size_t k = 0; k < parts.size();) {
    const Index row = parts[k].row;
    DoubleDouble sum = parts[k++].value;
    for (; k < parts.size() && parts[k].row == row; ++k) sum += parts[k].value;
    if (row != kNone && sum.hi != 0) matrix.add(row, sum);
  }
  matrix.end_column();
  parts.clear();
}

}  // namespace

Coordinates::Coordinates(const Basis& basis, bool solves_in_monomials)
    : period_(basis.size() / basis.margins()),
      first_slope_(basis.size() > 0 && basis.terms[0].column == kNone ? 1 : 0),
      trivial_(!solves_in_monomials || basis.linear()),
      expansions_(basis.size()),
      monomials_(basis.size()),
      exponents_(basis.size()) {
  if (!basis.stacked()) {
    expand(basis);
    return;
  }
  expand(unstacked(basis));
  repeat_for(basis.margins());
}

void Coordinates::repeat_for(Index labels) {
  for (SparseColumns* matrix : {&expansions_, &monomials_}) {
    const SparseColumns first = *matrix;
    for (Index j = period_; j < labels * period_; ++j) {
      for (const auto& entry : first.column(j % period_))
        matrix->add(entry.row + j - j % period_, entry.value);
      matrix->end_column();
      exponents_[j] = exponents_[j % period_];
    }
  }
}

void Coordinates::expand(const Basis& basis) {
  const std::vector<double> units = column_units(basis);
  const Children children(basis, std::ssize(units));
  const SparseColumns::Entry one{children.constant(), to_extended(1.0)};
  std::vector<SparseColumns::Entry> parts;
  parts.reserve(4);
  for (Index j = 0; j < basis.size(); ++j) {
    const Term& term = basis.terms[j];
    if (j < first_slope_) {
      for (SparseColumns* matrix : {&expansions_, &monomials_}) {
        matrix->add(0, one.value);
        matrix->end_column();
      }
      continue;
    }
    const double unit = units[term.column];
    const bool root = term.parent == kNone;
    exponents_[j] = (root ? 0 : exponents_[term.parent]) + std::ilogb(unit);

    // term = parent × (x − shift) × scale, and x × unit takes a monomial to its child.
    for (const auto& entry : root ? std::span(&one, 1) : expansions_.column(term.parent)) {
      parts.push_back({children.of(entry.row, term.column), entry.value * (term.scale / unit)});
      parts.push_back({entry.row, entry.value * (-term.shift * term.scale)});
    }
    append_column(parts, expansions_);

    // x × a basis term = its child ÷ the child's scale + the child's shift × the term.
    for (const auto& entry : root ? std::span(&one, 1) : monomials_.column(term.parent)) {
      const Index child = children.of(entry.row, term.column);
      parts.push_back({child, entry.value * (unit / basis.terms[child].scale)});
      parts.push_back({entry.row, entry.value * (basis.terms[child].shift * unit)});
    }
    append_column(parts, monomials_);
  }
}

Basis Coordinates::monomial_basis(Basis basis) const {
  for (Index j = first_slope_; j < basis.size(); ++j) {
    Term& term = basis.terms[j];
    term.shift = 0;
    term.scale =
        std::ldexp(1.0, exponents_[j] - (term.parent == kNone ? 0 : exponents_[term.parent]));
  }
  return basis;
}

std::span<const SparseColumns::Entry> Coordinates::solver_column(Index j) const {
  const auto column = monomials_.column(j);
  const bool has_constant = !is_intercept(j) && !column.empty() && is_intercept(column.front().row);
  return column.subspan(has_constant ? 1 : 0);
}

ExtendedVector Coordinates::in_basis(const ExtendedVector& coefficients) const {
  if (trivial_) return coefficients;
  ExtendedVector result = monomials_.times(coefficients);
  for (Index j = 0; j < std::ssize(result) && first_slope_ == 1; j += period_)
    result[j] = coefficients[j];
  return result;
}

ExtendedVector Coordinates::in_monomials(const ExtendedVector& coefficients) const {
  if (trivial_) return expansions_.times(coefficients);
  ExtendedVector result = coefficients;
  for (Index j = 1; j < monomials_.size() && first_slope_ == 1; ++j) {
    const auto column = monomials_.column(j);
    if (column.size() > solver_column(j).size())
      result[column.front().row] -= column.front().value * coefficients[j];
  }
  return result;
}

ExtendedVector Coordinates::solver_gradient(ExtendedVector gradient) const {
  if (trivial_) return gradient;
  ExtendedVector result(gradient.size());
  for (Index j = 0; j < monomials_.size(); ++j) {
    for (const auto& entry : solver_column(j)) result[j] += entry.value * gradient[entry.row];
  }
  return result;
}

}  // namespace talweg
