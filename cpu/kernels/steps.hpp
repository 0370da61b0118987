#pragma once

#include "cpu/buffer.hpp"
#include "cpu/instruction_set.hpp"
#include "talweg/backend/backend.hpp"

namespace talweg::cpu {

/// A Quadratic with its matrix in the order in which the kernels read it.
struct PackedQuadratic {
  Index panels = 0;   ///< Groups of rows that `multiply` can be given apart.
  Index vectors = 0;  ///< Vectors in one row.
  Buffer<double> gram;
  Buffer<double> negated_moment;
  Buffer<double> anchor;
  Buffer<double> anchor_gradient;
  double anchor_loss = 0;
};

/// A run's vectors, padded, for the length of a burst.
struct RunBuffers {
  explicit RunBuffers(const Run& run)
      : size(std::ssize(run.coefficients)),
        coefficients(run.coefficients),
        gradient(coefficients.size()),
        l1(run.l1),
        lp(run.lp) {
    gradient.clear();
  }

  Index size;
  Buffer<double> coefficients;
  Buffer<double> gradient;
  Buffer<double> l1;
  Buffer<double> lp;
};

struct StepKernels {
  PackedQuadratic (*pack)(const Quadratic& quadratic);
  /// gradient = gram × coefficients − moment, for the rows of panels [first, last).
  void (*multiply)(const PackedQuadratic& quadratic, Index first, Index last, RunBuffers& buffers);
  /// The loss, once `multiply` has left the gradient.
  double (*loss)(const PackedQuadratic& quadratic, RunBuffers& buffers);
  /// The shared step rule.
  void (*step)(const StepRule& rule, RunBuffers& buffers, double loss, RunProgress& progress);
  /// A whole burst on one thread.
  void (*burst)(const PackedQuadratic& quadratic, const StepRule& rule, RunBuffers& buffers,
                Index steps, RunProgress& progress);

  /// y += factor × x, which is one step of coordinate descent.
  void (*add_scaled)(double* y, double factor, const double* x, Index count);
};

const StepKernels& step_kernels(InstructionSet set);

}  // namespace talweg::cpu
