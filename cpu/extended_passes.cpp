#include "cpu/extended_passes.hpp"

#include <utility>

#include "cpu/kernels/extended.hpp"
#include "cpu/parallel.hpp"
#include "cpu/row_passes.hpp"

namespace talweg::cpu {
namespace {

/// Adds up pass(begin, end, space) over chunks of rows. The result's `gradient` holds the sums.
template <class Pass>
Sums sum_chunks(const Machine& machine, const RowSource& source, SecondOrder order, Pass pass) {
  constexpr Index kOperationsPerProduct = 8;
  constexpr Index kScratchBytes = Index{1} << 30;
  const Index rows = source.rows.columns.rows;
  std::vector<ExtendedSpace> spaces;
  spaces.emplace_back(source, order);
  const Index count = spaces.front().sums.size();
  const Index chunk = chunk_rows(rows, kOperationsPerProduct * count, spaces.front().tile_rows);
  const Index chunks = divide_up(rows, chunk);
  const Index affordable = kScratchBytes / (count * Index{sizeof(DoubleDouble)}) + 1;
  const int threads = useful_threads(
      machine.threads, std::min(chunks, affordable),
      static_cast<double>(rows) * static_cast<double>(kOperationsPerProduct * count));
  while (std::ssize(spaces) < slots_for(threads)) spaces.emplace_back(source, order);

  Sums total{{}, std::vector<DoubleDouble>(count)};
  reduce_in_order(
      chunks, threads, slots_for(threads),
      [&](Index task, int slot) {
        pass(task * chunk, std::min(rows, (task + 1) * chunk), spaces[slot]);
      },
      [&](int slot) {
        ExtendedSpace& space = spaces[slot];
        total.totals += std::exchange(space.totals, {});
        for (Index j = 0; j < count; ++j) total.gradient[j] += std::exchange(space.sums[j], {});
      });
  return total;
}

}  // namespace

Sums extended_gradient(const Machine& machine, const RowSource& source,
                       const DoubleDouble* coefficients, double* margins) {
  return sum_chunks(
      machine, source, SecondOrder::none, [&](Index begin, Index end, ExtendedSpace& space) {
        extended_kernels(machine.set).sweep(source, coefficients, begin, end, space, margins);
      });
}

Sums extended_curvature(const Machine& machine, const RowSource& source, SecondOrder order) {
  ExtendedVector sums =
      sum_chunks(machine, source, order, [&](Index begin, Index end, ExtendedSpace& space) {
        extended_kernels(machine.set).curvature(source, order, begin, end, space);
      }).gradient;
  if (order == SecondOrder::moments) return as_moments(sums);
  mirror_upper_triangle(sums, source.basis.size());
  return {.extended_gram = std::move(sums)};
}

}  // namespace talweg::cpu
