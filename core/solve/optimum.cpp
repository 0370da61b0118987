#include "core/solve/optimum.hpp"

#include <algorithm>
#include <cmath>

#include "core/solve/gram_model.hpp"
#include "core/solve/row_space_model.hpp"
#include "core/solve/stable_basis.hpp"

namespace talweg {
namespace {

bool wide(const Problem& problem) {
  return problem.size() > std::max<Index>(problem.rows().columns.rows, 64) &&
         !problem.design.terms.chain();
}

bool wants_inference(const Problem& problem) {
  return problem.options.standard_errors && problem.options.lambda == 0 && !wide(problem);
}

/// A float32 Gram matrix takes half the time, and only steers: the gradient stays float64.
bool rough_gram_pays(const Problem& problem) {
  const auto rows = static_cast<double>(problem.rows().columns.rows);
  const auto terms = static_cast<double>(problem.size());
  const double side = std::min(rows, terms);
  return side >= 40 && rows * terms * side >= 5e7 && !wants_inference(problem) &&
         (wide(problem) || problem.design.terms.linear());
}

/// The condition up to which a Gram matrix of this kind is worth descending on.
double most_condition(const Problem& problem, Gram kind) {
  if (kind == Gram::rough) return 1e4;
  // Standard errors, and the least norm of a wide fit, are not improved by refinement.
  if (wants_inference(problem) || wide(problem)) return problem.tiny() ? 1e4 : 1e7;
  return 1e10;
}

bool all_zero(const Problem& problem, const MatrixView& matrix, Index column) {
  const std::span<const double> weights = problem.rows().weights;
  for (Index row = 0; row < matrix.rows; ++row) {
    if (matrix(row, column) != 0 && (weights.empty() || weights[row] > 0)) return false;
  }
  return true;
}

/// False if a sum of squares shows that scaling by a sample left values that overflow or underflow.
bool well_scaled(const Problem& problem, double squares, double shift, const MatrixView& matrix,
                 Index column) {
  if (squares == 0) return shift != 0 || all_zero(problem, matrix, column);
  const double mean_square = squares / problem.total_weight;
  return mean_square >= 1e-100 && mean_square <= 1e100;
}

bool well_scaled(const Problem& problem, const Basis& basis, const Sums& sums) {
  const RowBlock& rows = problem.rows();
  for (Index j = basis.first_slope(); j < basis.size(); ++j) {
    const Term& term = basis.terms[j];
    const double squares = sums.gram[j * basis.size() + j];
    // A sample can hide a column's rarer values, and with them the need for its higher powers.
    if (squares == 0 && !basis.linear()) return false;
    if (!well_scaled(problem, squares, term.shift, rows.columns, term.column)) return false;
  }
  return well_scaled(problem, sums.loss, basis.target_shift,
                     MatrixView::by_columns(rows.target.data(), rows.columns.rows, 1), 0);
}

class Search {
 public:
  Search(const Problem& problem, std::optional<Index> most_steps)
      : problem_(problem), most_steps_(most_steps) {}

  Optimum run() {
    start(Scan::sample);
    if (rough_gram_pays(problem_) && attempt(Gram::rough)) return std::move(optimum_);
    if (attempt(Gram::full)) return std::move(optimum_);
    if (optimum_.model && std::isfinite(optimum_.totals.target_squares) &&
        !problem_.executor.on_host()) {
      // The matrix looked sound, so descent on it should have converged.
      resident_.reset();
      problem_.executor.abandon_backend("the CPU's pass over the rows rejected its answer");
      if (attempt(Gram::full)) return std::move(optimum_);
    }
    start(Scan::all_rows);
    attempt_extended();
    return std::move(optimum_);
  }

 private:
  void start(Scan scan) {
    resident_.reset();
    optimum_.model.reset();
    optimum_.frame = std::make_unique<Frame>(stable_basis(problem_, scan),
                                             problem_.options.lambda > 0 || wide(problem_));
  }

  /// Returns true if there is nothing more to try.
  bool attempt(Gram kind) {
    Frame& frame = *optimum_.frame;
    optimum_.model.reset();
    if (wide(problem_)) {
      optimum_.model = row_space_model(problem_, frame, kind, most_condition(problem_, kind));
      return descend(target_pass());
    }
    const Index size = problem_.size();
    Sums sums = evaluate_at_zero(kind);
    if (!well_scaled(problem_, frame.basis, sums)) return false;
    frame.statistics = term_statistics(
        problem_, frame.basis, frame.coordinates,
        [&](Index i, Index j) { return widen(sums.gram[i * size + j]); }, kEpsilon);
    optimum_.model =
        dense_gram_model(problem_, frame, std::move(sums.gram), most_condition(problem_, kind));
    return descend(Pass{{{.loss = sums.loss}, widen(sums.gradient)}, {}});
  }

  void attempt_extended() {
    Frame& frame = *optimum_.frame;
    if (wide(problem_)) {
      optimum_.model = row_space_model(problem_, frame, Gram::none, 0);
    } else {
      const Index size = problem_.size();
      WideVector gram = problem_.host().extended_gram(problem_.rows(), frame.basis);
      frame.statistics = term_statistics(
          problem_, frame.basis, frame.coordinates,
          [&](Index i, Index j) { return gram[i * size + j]; }, kExtendedEpsilon);
      optimum_.model = extended_gram_model(problem_, frame, std::move(gram));
    }
    if (!optimum_.model) {
      throw InputError(
          "--lambda is too small to be told from 0 for these terms; raise it, or use 0");
    }
    descend(std::nullopt);
  }

  /// All of the pass at zero that the row-space model needs, which takes no stored column.
  Pass target_pass() const {
    const Basis& basis = optimum_.frame->basis;
    RowBlock rows = problem_.rows();
    rows.columns.columns = 0;
    Pass pass{{}, std::vector<double>(rows.columns.rows)};
    pass.audit = problem_.host().audit(rows, {{Term{}}, basis.target_shift, basis.target_scale},
                                       WideVector(1), Arithmetic::float64, pass.residuals);
    return pass;
  }

  Sums evaluate_at_zero(Gram kind) {
    return problem_.executor.run([&](Backend& backend) {
      // Held in a local while it works, so that a fault frees it before its backend goes.
      std::unique_ptr<ResidentRows> resident = std::move(resident_);
      if (!resident) resident = backend.load(problem_.rows(), optimum_.frame->basis, Loss::squared);
      Sums sums = resident->evaluate(std::vector<double>(problem_.size()), kind);
      resident_ = std::move(resident);
      return sums;
    });
  }

  bool descend(std::optional<Pass> first) {
    if (!optimum_.model) return false;
    optimum_.steps = 0;
    refine(problem_, optimum_, std::move(first), most_steps_);
    return optimum_.status != Status::not_converged || optimum_.steps == most_steps_;
  }

  const Problem& problem_;
  std::optional<Index> most_steps_;
  Optimum optimum_;
  std::unique_ptr<ResidentRows> resident_;
};

}  // namespace

Optimum find_optimum(const Problem& problem, std::optional<Index> most_steps) {
  return Search(problem, most_steps).run();
}

}  // namespace talweg
