// The pass over sparse rows, whose cost goes with the terms that are not zero in each.
#include "cpu/kernels/sparse.hpp"

#include "cpu/kernels/dispatch.hpp"
#include "cpu/kernels/sweep.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/sparse.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace talweg::cpu::HWY_NAMESPACE {
namespace {

#include "cpu/kernels/vector_maths.inl"

#include "cpu/kernels/gather.inl"
#include "talweg/backend/families.inl"

#include "cpu/kernels/row_losses.inl"

constexpr Index kRows = SparseSpace<double>::kRows;

TALWEG_SHARED double dot(const double* a, const double* b, Index count) {
  Real sums[2] = {};
  Index i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    sums[0] = mul_add(load(a + i), load(b + i), sums[0]);
    sums[1] = mul_add(load(a + i + kLanes), load(b + i + kLanes), sums[1]);
  }
  double sum = sum_lanes(sums[0] + sums[1]);
  for (; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

template <class Number>
TALWEG_SHARED void start_at_offsets(const RowSource& source, Index first, Index count,
                                    Number* margins) {
  std::fill_n(margins, kRows, Number{});
  for (Index i = 0; i < count && !source.rows.offsets.empty(); ++i)
    margins[i] = Number{source.rows.offsets[first + i] * source.basis.target_scale};
}

template <class Number>
class SparseTile {
 public:
  /// Makes the terms of rows [first, first + count).
  SparseTile(const SparsePass<Number>& pass, Index first, Index count, SparseSpace<Number>& space)
      : pass_(pass), first_(first), count_(count), space_(space) {
    const Index intercepts = pass.source.basis.first_slope();
    std::fill_n(terms(0), intercepts * count, 0);
    std::fill_n(values(0), intercepts * count, Number{1});
    for (Index f = intercepts; f < std::ssize(pass.groups); ++f) make(f);
  }

  void find_margins(Number* margins) const {
    const Index count = count_;
    start_at_offsets(pass_.source, first_, count, margins);
    const Number* coefficients = pass_.coefficients;
    for (Index f = 0; f < std::ssize(pass_.groups) && coefficients != nullptr; ++f) {
      const Number* value = values(f);
      const std::int32_t* term = terms(f);
      if (pass_.groups[f].single()) {
        const Number weight = coefficients[term[0]];
        for (Index i = 0; i < count; ++i) margins[i] += value[i] * weight;
      } else {
        for (Index i = 0; i < count; ++i) margins[i] += value[i] * coefficients[term[i]];
      }
    }
  }

  void add_sums(const Number* slopes, const Number* curvatures) const {
    const Index size = std::ssize(space_.gradient);
    const Index count = count_;
    Number* second = space_.second.data();
    for (Index f = 0; f < std::ssize(pass_.groups); ++f) {
      add_products(f, values(f), slopes, space_.gradient.data(), 1);
      if (pass_.second == SecondOrder::none) continue;
      Number weighted[kRows];
      const Number* value = values(f);
      for (Index i = 0; i < count; ++i) weighted[i] = value[i] * curvatures[i];
      if (pass_.second == SecondOrder::moments) {
        add_products(f, value, curvatures, second, 1);
        add_products(f, value, weighted, second + size, 1);
        continue;
      }
      for (Index g = 0; g <= f; ++g) add_pairs(f, g, weighted);
    }
  }

 private:
  std::int32_t* terms(Index group) const { return &space_.terms[group * kRows]; }
  Number* values(Index group) const { return &space_.values[group * kRows]; }

  void make(Index f) const {
    const TermGroup& group = pass_.groups[f];
    const MatrixView& matrix = pass_.source.rows.columns;
    const double* x = static_cast<const double*>(matrix.data) + group.offset + first_;
    const std::int32_t* places = matrix.places + group.offset + first_;
    const auto shifted = static_cast<std::int32_t>(group.shifted_column);
    const TermGroup::Child* children = group.children.data();
    const Index count = count_;
    std::int32_t* term = terms(f);
    Number* value = values(f);
    const auto make_rows = [&](auto list_of) TALWEG_INLINE_LAMBDA {
      for (Index i = 0; i < count; ++i) {
        const TermGroup::Children list = list_of(i);
        const std::int32_t column = shifted == kNone ? places[i] : shifted;
        const TermGroup::Child& child =
            children[list.start + std::min<std::uint32_t>(column - list.first, list.count)];
        term[i] = child.term;
        value[i] = mapped<Number>(column == places[i] ? x[i] : 0, child.scale, child.offset);
      }
    };
    if (group.run_scale != 0) {
      const auto first_term = static_cast<std::int32_t>(group.terms.front());
      const auto first_column =
          static_cast<std::int32_t>(pass_.source.basis.terms[first_term].column);
      const auto length = static_cast<std::uint32_t>(group.terms.size());
      const double scale = group.run_scale;
      for (Index i = 0; i < count; ++i) {
        const std::int32_t step = places[i] - first_column;
        const auto inside = static_cast<std::int32_t>(static_cast<std::uint32_t>(step) < length);
        term[i] = first_term + step * inside;
        value[i] = Number{x[i] * scale * inside};
      }
    } else if (group.by_parent.size() > 1) {
      make_rows([lists = group.by_parent.data(), first = group.first_parent,
                 parents = terms(group.parent)](Index i) { return lists[parents[i] - first]; });
    } else if (group.single()) {
      const TermGroup::Children list = group.by_parent[0];
      const TermGroup::Child child = children[list.start];
      std::fill_n(term, count, child.term);
      for (Index i = 0; i < count; ++i)
        value[i] =
            mapped<Number>(x[i] * static_cast<double>(static_cast<int>(places[i] == list.first)),
                           child.scale, child.offset);
    } else {
      make_rows([list = group.by_parent[0]](Index) { return list; });
    }
    if (group.parent == kNone) return;
    const Number* parent = values(group.parent);
    for (Index i = 0; i < count; ++i) value[i] = value[i] * parent[i];
  }

  /// sums[stride × the group's term in each row] += a × b
  TALWEG_SHARED void add_products(Index f, const Number* a, const Number* b, Number* sums,
                                  Index stride) const {
    const std::int32_t* term = terms(f);
    if (pass_.groups[f].single()) {
      if constexpr (std::is_same_v<Number, double>) {
        sums[stride * term[0]] += dot(a, b, count_);
      } else {
        sums[stride * term[0]] += pass_.extended.dot(a, b, count_);
      }
      return;
    }
    for (Index i = 0, count = count_; i < count; ++i) sums[stride * term[i]] += a[i] * b[i];
  }

  /// A term that varies picks the column, so that one row's sums share cache lines.
  void add_pairs(Index f, Index g, const Number* weighted) const {
    const Index size = std::ssize(space_.gradient);
    Number* gram = space_.second.data();
    const Number* other = values(g);
    if (pass_.groups[g].single()) return add_products(f, weighted, other, gram + terms(g)[0], size);
    if (pass_.groups[f].single()) return add_products(g, weighted, other, gram + terms(f)[0], size);
    const std::int32_t* columns = terms(f);
    const std::int32_t* rows = terms(g);
    for (Index i = 0, count = count_; i < count; ++i)
      gram[size * columns[i] + rows[i]] += weighted[i] * other[i];
  }

  const SparsePass<Number>& pass_;
  Index first_;
  Index count_;
  SparseSpace<Number>& space_;
};

#include "cpu/kernels/compressed_tile.inl"

/// Calls visit(tile) with rows [first, first + count), however they are stored.
template <class Number, class Visit>
TALWEG_SHARED void with_tile(const SparsePass<Number>& pass, Index first, Index count,
                             SparseSpace<Number>& space, Visit visit) {
  if (!pass.source.rows.columns.compressed())
    return visit(SparseTile<Number>(pass, first, count, space));
  visit(CompressedTile<Number>(pass, first, count, space));
}

void sweep(const SparsePass<double>& pass, Index begin, Index end, SparseSpace<double>& space) {
  const RowSource& source = pass.source;
  RowLosses losses = RowLosses::of(source, pass.loss);
  double scratch[4][kRows];
  double* const margins = scratch[0];
  double* const curvatures = scratch[1];
  for (Index first = begin; first < end; first += kRows) {
    const TileShape shape = tile_shape(first, end, kRows);
    const double* targets = gather_vector(source.rows.target, 0, shape, scratch[2]);
    const double* row_weights = gather_vector(source.rows.weights, 1, shape, scratch[3]);
    with_tile(pass, first, shape.rows, space, [&](const auto& tile) TALWEG_INLINE_LAMBDA {
      tile.find_margins(margins);
      for (Index i = 0; i < shape.rows && pass.residuals != nullptr; ++i)
        pass.residuals[first + i] = source.reported(pass.loss.kind, margins[i], targets[i]);
      for (Index i = 0; i < shape.padded_rows; i += kLanes) {
        const LossTerms terms =
            losses.add(load(margins + i), load(targets + i), load(row_weights + i));
        store(terms.slope, margins + i);
        store(terms.curvature, curvatures + i);
      }
      tile.add_sums(margins, curvatures);
    });
  }
  space.totals += losses.totals();
}

void extended_sweep(const SparsePass<DoubleDouble>& pass, Index begin, Index end,
                    SparseSpace<DoubleDouble>& space) {
  const RowSource& source = pass.source;
  DoubleDouble slopes[kRows];
  DoubleDouble curvatures[kRows];
  for (Index first = begin; first < end; first += kRows) {
    const Index count = std::min(kRows, end - first);
    with_tile(pass, first, count, space, [&](const auto& tile) TALWEG_INLINE_LAMBDA {
      tile.find_margins(slopes);
      for (Index i = 0; i < count; ++i) {
        const Index row = first + i;
        const auto target =
            mapped<DoubleDouble>(source.rows.target.empty() ? 0 : source.rows.target[row],
                                 source.basis.target_scale, source.target_offset());
        const DoubleDouble residual = slopes[i] - target;
        const double weight = source.rows.weight(row);
        if (pass.residuals != nullptr) pass.residuals[row] = residual.hi;
        slopes[i] = residual * weight;
        curvatures[i] = to_extended(weight);
        space.totals += {weight, slopes[i].hi * residual.hi / 2, std::abs(slopes[i].hi),
                         weight * target.hi, weight * target.hi * target.hi};
      }
      tile.add_sums(slopes, curvatures);
    });
  }
}

void make_terms(const SparsePass<double>& pass, Index first, Index count,
                SparseSpace<double>& space) {
  const SparseTile<double> tile(pass, first, count, space);
}

constexpr SparseKernels kKernels{sweep, extended_sweep, make_terms};

}  // namespace
}  // namespace talweg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace talweg::cpu {

const SparseKernels& sparse_kernels(InstructionSet set) {
  return *TALWEG_FOR_INSTRUCTION_SET(set, kKernels);
}

}  // namespace talweg::cpu
#endif
