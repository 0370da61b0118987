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

}  // namespace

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
  const SparsePass<Number> pass{
      source_, groups_, loss_, coefficients, second, margins, extended_kernels(machine_.set)};
  const auto sweep = [&](Index begin, Index end, SparseSpace<Number>& space) {
    if constexpr (std::is_same_v<Number, double>) {
      sparse_kernels(machine_.set).sweep(pass, begin, end, space);
    } else {
      sparse_kernels(machine_.set).extended_sweep(pass, begin, end, space);
    }
  };

  // A group costs about as much as twenty dense multiply-adds, and a chunk must outweigh its sums.
  const Index operations = 20 * std::ssize(groups_);
  const Index chunk =
      std::max(chunk_rows(rows, operations, SparseSpace<Number>::kRows), (size + count) / 4);
  const Index chunks = divide_up(rows, chunk);
  SparseSpace<Number> total = make_space();
  if (chunks <= 1) {
    sweep(0, rows, total);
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
        sweep(task * chunk, std::min(rows, (task + 1) * chunk), spaces[slot]);
      },
      [&](int slot) {
        total.totals += std::exchange(spaces[slot].totals, {});
        move_sums(spaces[slot].gradient, total.gradient);
        move_sums(spaces[slot].second, total.second);
      });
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
