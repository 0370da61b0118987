#include "cpu/sparse_passes.hpp"

#include <utility>

#include "cpu/extended_passes.hpp"
#include "cpu/parallel.hpp"
#include "cpu/row_passes.hpp"

namespace talweg::cpu {
namespace {

template <class Number>
void move_sums(std::vector<Number>& from, std::vector<Number>& to) {
  for (std::size_t k = 0; k < to.size(); ++k) to[k] += std::exchange(from[k], {});
}

template <class Number>
std::vector<Number> join_triangles(std::vector<Number> gram, Index size) {
  for (Index j = 0; j < size; ++j) {
    for (Index i = 0; i < j; ++i) gram[i * size + j] = gram[j * size + i] += gram[i * size + j];
  }
  return gram;
}

/// Turns sums of the stored columns into those of the terms.
template <class Number>
void apply_scales(const double* scales, SecondOrder order, SparseSpace<Number>& sums) {
  const Index size = std::ssize(sums.gradient);
  Number* second = sums.second.data();
  for (Index j = 0; j < size; ++j) {
    sums.gradient[j] = sums.gradient[j] * scales[j];
    if (order == SecondOrder::moments) {
      second[j] = second[j] * scales[j];
      second[size + j] = second[size + j] * (scales[j] * scales[j]);
    }
    for (Index i = 0; i < size && order == SecondOrder::gram; ++i)
      second[j * size + i] = second[j * size + i] * (scales[i] * scales[j]);
  }
}

}  // namespace

SparsePasses::SparsePasses(const Machine& machine, RowSource source, LossFunction loss)
    : machine_(machine),
      source_(std::move(source)),
      unscaled_(source_.rows.columns.compressed() && source_.linear && !source_.shifted),
      loss_(loss) {
  if (!source_.rows.columns.compressed()) {
    groups_ = groups_of(source_);
  } else if (!unscaled_) {
    compressed_.emplace(source_);
  }
}

template <class Number>
SparseSpace<Number> SparsePasses::add_up(const Number* coefficients, SecondOrder second,
                                         double* margins) const {
  const Index rows = source_.rows.columns.rows;
  const Index size = source_.basis.size();
  const Index count =
      second == SecondOrder::none ? 0 : (second == SecondOrder::gram ? size : 2) * size;
  const Index entries = SparseSpace<Number>::kRows * std::ssize(groups_);
  const auto make_space = [&] {
    return SparseSpace<Number>{{},
                               std::vector<Number>(size),
                               large_vector<Number>(count),
                               Buffer<std::int32_t>(entries),
                               Buffer<Number>(entries)};
  };
  std::vector<Number> scaled(unscaled_ && coefficients != nullptr ? size : 0);
  for (Index j = 0; j < std::ssize(scaled); ++j) scaled[j] = coefficients[j] * source_.scales()[j];
  const SparsePass<Number> pass{source_,
                                groups_,
                                loss_,
                                scaled.empty() ? coefficients : scaled.data(),
                                second,
                                margins,
                                extended_kernels(machine_.set),
                                compressed_ ? &*compressed_ : nullptr};
  const auto sweep = [&](Index begin, Index end, SparseSpace<Number>& space) {
    if constexpr (std::is_same_v<Number, double>) {
      sparse_kernels(machine_.set).sweep(pass, begin, end, space);
    } else {
      sparse_kernels(machine_.set).extended_sweep(pass, begin, end, space);
    }
  };

  // An entry costs about as much as twenty dense multiply-adds, and a chunk must outweigh its sums.
  const Index width = groups_.empty() ? source_.rows.columns.row_entries() : std::ssize(groups_);
  const Index operations = 20 * width;
  const Index additions = width * (second == SecondOrder::none      ? 1
                                   : second == SecondOrder::moments ? 3
                                                                    : 2 + width / 2);
  const Index least = std::max(chunk_rows(rows, operations, SparseSpace<Number>::kRows),
                               8 * (size + count) / additions);
  const Index chunks = rows < 2 * least ? 1 : rows / least / 2 * 2;
  SparseSpace<Number> total = make_space();
  if (chunks == 1) {
    sweep(0, rows, total);
    if (unscaled_) apply_scales(source_.scales(), second, total);
    return total;
  }
  const int threads =
      useful_threads(machine_.threads, chunks, static_cast<double>(rows * operations));
  std::vector<SparseSpace<Number>> spaces;
  while (std::ssize(spaces) < std::min<Index>(slots_for(threads), chunks))
    spaces.push_back(make_space());
  reduce_in_order(
      chunks, threads, static_cast<int>(spaces.size()),
      [&](Index task, int slot) {
        sweep(rows * task / chunks, rows * (task + 1) / chunks, spaces[slot]);
      },
      [&](int slot) {
        total.totals += std::exchange(spaces[slot].totals, {});
        move_sums(spaces[slot].gradient, total.gradient);
        move_sums(spaces[slot].second, total.second);
      });
  if (unscaled_) apply_scales(source_.scales(), second, total);
  return total;
}

RowTotals SparsePasses::gradient(const double* coefficients, double* gradient, double* margins) {
  const SparseSpace<double> sums = add_up(coefficients, SecondOrder::none, margins);
  std::ranges::copy(sums.gradient, gradient);
  return sums.totals;
}

Sums SparsePasses::with_gram(const double* coefficients, Precision, double* margins) {
  SparseSpace<double> sums = add_up(coefficients, SecondOrder::gram, margins);
  return {sums.totals, to_extended(sums.gradient),
          join_triangles(std::move(sums.second), source_.basis.size())};
}

Sums SparsePasses::with_moments(const double* coefficients, double* margins) {
  const SparseSpace<double> sums = add_up(coefficients, SecondOrder::moments, margins);
  Sums all = as_moments(to_extended(sums.second));
  all += {sums.totals, to_extended(sums.gradient)};
  return all;
}

Sums SparsePasses::extended_gradient(const DoubleDouble* coefficients, double* margins) {
  SparseSpace<DoubleDouble> sums = add_up(coefficients, SecondOrder::none, margins);
  return {sums.totals, std::move(sums.gradient)};
}

Sums SparsePasses::extended_curvature(SecondOrder order) {
  ExtendedVector second = add_up<DoubleDouble>(nullptr, order, nullptr).second;
  if (order == SecondOrder::moments) return as_moments(second);
  return {.extended_gram = join_triangles(std::move(second), source_.basis.size())};
}

}  // namespace talweg::cpu
