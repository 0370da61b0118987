#include "cpu/extended_passes.hpp"

#include <utility>

#include "cpu/kernels/extended.hpp"
#include "cpu/parallel.hpp"
#include "cpu/row_passes.hpp"

namespace talweg::cpu {
namespace {

/// Adds up pass(begin, end, space) over chunks of rows. The result's `gradient` holds the sums.
template <class Pass>
Audit sum_chunks(const Machine& machine, const RowSource& source, bool with_gram, Pass pass) {
  constexpr Index kOperationsPerProduct = 8;
  constexpr Index kScratchBytes = Index{1} << 30;
  const Index rows = source.rows.columns.rows;
  std::vector<ExtendedSpace> spaces;
  spaces.emplace_back(source, with_gram);
  const Index count = spaces.front().sums.size();
  const Index chunk = chunk_rows(rows, kOperationsPerProduct * count, spaces.front().tile_rows);
  const Index chunks = divide_up(rows, chunk);
  const Index affordable = kScratchBytes / (count * Index{sizeof(DoubleDouble)}) + 1;
  const int threads = useful_threads(
      machine.threads, std::min(chunks, affordable),
      static_cast<double>(rows) * static_cast<double>(kOperationsPerProduct * count));
  while (std::ssize(spaces) < slots_for(threads)) spaces.emplace_back(source, with_gram);

  Audit total{{}, std::vector<DoubleDouble>(count)};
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

Audit extended_audit(const Machine& machine, const RowSource& source, const DoubleDouble* weights,
                     double* residuals) {
  return sum_chunks(machine, source, false, [&](Index begin, Index end, ExtendedSpace& space) {
    extended_kernels(machine.set).sweep(source, weights, begin, end, space, residuals);
  });
}

std::vector<DoubleDouble> extended_gram(const Machine& machine, const RowSource& source) {
  std::vector<DoubleDouble> gram =
      sum_chunks(machine, source, true, [&](Index begin, Index end, ExtendedSpace& space) {
        extended_kernels(machine.set).gram(source, begin, end, space);
      }).gradient;
  mirror_upper_triangle(gram, source.basis.size());
  return gram;
}

}  // namespace talweg::cpu
