#include "cpu/cholesky.hpp"

#include <Eigen/Cholesky>

#include "cpu/kernels/cross.hpp"
#include "cpu/parallel.hpp"

namespace talweg::cpu {

// Eigen is compiled for the baseline instruction set, so it gets only the thin diagonal blocks.
// The bulk, A(i, j) −= R(:, i) · R(:, j), is the Gram kernel's.
bool cholesky(const Machine& machine, double* matrix, Index size) {
  constexpr Index kBlock = 32;
  constexpr Index kDepth = 256;
  constexpr Index kStrip = 8 * kCrossUnit;
  Eigen::Map<Eigen::MatrixXd> factor(matrix, size, size);
  const CrossKernel cross = cross_kernel(machine.set);

  for (Index row = 0; row < size; row += kBlock) {
    const Index height = std::min(kBlock, size - row);
    const auto subtract_earlier_rows = [&](Index first, Index last) {
      Prefetcher none;
      for (Index k = 0; k < row; k += kDepth) {
        cross({matrix + k, Precision::float64, size, std::min(kDepth, row - k), row, row + height,
               first, last, -1, matrix, size},
              none);
      }
    };
    const Index rest = row + height;
    subtract_earlier_rows(row, rest);
    Eigen::Ref<Eigen::MatrixXd> diagonal = factor.block(row, row, height, height);
    if (Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>, Eigen::Upper>(diagonal).info() != Eigen::Success) {
      return false;
    }
    const Index strips = divide_up(size - rest, kStrip);
    const int threads =
        useful_threads(machine.threads, strips, static_cast<double>(rest * height * (size - rest)));
    for_each_task(strips, threads, [&](Index strip, int) {
      const Index first = rest + strip * kStrip;
      const Index width = std::min(kStrip, size - first);
      subtract_earlier_rows(first, first + width);
      diagonal.transpose().triangularView<Eigen::Lower>().solveInPlace(
          factor.block(row, first, height, width));
    });
  }
  return factor.diagonal().allFinite();
}

}  // namespace talweg::cpu
