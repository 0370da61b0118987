#include "core/solve/optimum.hpp"

#include <algorithm>

#include "core/base/memory.hpp"
#include "core/objective/stable_basis.hpp"
#include "core/objective/survey.hpp"
#include "core/solve/directions/gram_model.hpp"
#include "core/solve/directions/proximal_model.hpp"
#include "core/solve/directions/row_space_model.hpp"

namespace talweg {
namespace {

/// The condition up to which a Gram matrix of this kind is worth descending on.
double most_condition(const Problem& problem, Gram kind) {
  if (kind == Gram::rough) return 1e4;
  // Standard errors, and the least norm of a wide fit, are not improved by refinement.
  if (wants_inference(problem) || problem.wide()) return problem.tiny() ? 1e4 : 1e7;
  return 1e10;
}

/// Its rough Gram matrix takes two sums for each term. A penalty needs the exact one's deviations.
bool long_polynomial(const Problem& problem) {
  return problem.design.terms.chain() && !problem.penalty.active() && problem.on_host() &&
         problem.size() > kNarrowGramTerms && problem.size() <= 24 && problem.used_rows >= 50'000;
}

/// With few rows, a double-double Gram matrix costs little more, and is surer.
bool passes_can_confirm_dependence(const Problem& problem) {
  return !problem.penalty.active() && !problem.design.terms.chain() &&
         !problem.rows().columns.sparse() &&
         problem.used_rows >= std::max<Index>(10'000, 4 * problem.size());
}

/// For squared loss.
class Search {
 public:
  Search(const Problem& problem, std::optional<Index> most_steps)
      : problem_(problem),
        most_steps_(most_steps),
        in_row_space_(problem.wide() && !needs_proximal_model(problem)) {}

  Optimum run() {
    if (!in_row_space_ && avoids_gram(problem_)) return run_without_gram();
    start(Scan::sample);
    if (!wants_inference(problem_) && (rough_gram_pays(problem_) || long_polynomial(problem_)) &&
        attempt(Gram::rough))
      return std::move(optimum_);
    if (attempt(Gram::full)) return std::move(optimum_);
    if (optimum_.model && optimum_.model->condition <= 1e10 &&
        std::isfinite(optimum_.totals.target_squares) && !problem_.on_host()) {
      // The matrix looked sound, so descent on it should have converged.
      if (!problem_.executor.on_host())
        problem_.executor.abandon_backend("the CPU's pass over the rows rejected its answer");
      if (attempt(Gram::full)) return std::move(optimum_);
    }
    start(Scan::all_rows);
    attempt_extended();
    return std::move(optimum_);
  }

 private:
  Optimum run_without_gram() {
    Survey found = survey(problem_);
    optimum_.frame = std::move(found.frame);
    optimum_.model =
        gramless_model(problem_, *optimum_.frame, {}, ExtendedVector(problem_.size()), Gram::full);
    descend(std::move(found.at_zero));
    return std::move(optimum_);
  }

  void start(Scan scan) {
    optimum_ = {};
    optimum_.frame = std::make_unique<Frame>(stable_basis(problem_, scan),
                                             problem_.penalty.active() || in_row_space_);
  }

  /// Returns true if there is nothing more to try.
  bool attempt(Gram kind) {
    Frame& frame = *optimum_.frame;
    optimum_.model.reset();
    if (in_row_space_) {
      optimum_.model = row_space_model(problem_, frame, kind, most_condition(problem_, kind));
      return descend(target_pass());
    }
    const Index size = problem_.size();
    require_gram_memory(size);
    if (!optimum_.rows)
      optimum_.rows = std::make_unique<LoadedRows>(problem_, frame.basis, LossFunction{});
    Sums sums = optimum_.rows->evaluate(std::vector<double>(size), kind);
    if (!describe_terms(problem_, frame, sums.loss,
                        [&](Index i, Index j) { return sums.gram[i * size + j]; }))
      return false;
    const bool may_be_dependent = kind == Gram::full && passes_can_confirm_dependence(problem_);
    optimum_.model =
        dense_gram_model(problem_, frame, may_be_dependent ? sums.gram : std::move(sums.gram), kind,
                         most_condition(problem_, kind));
    if (!optimum_.model && may_be_dependent)
      optimum_.model = dependent_gram_model(problem_, frame, std::move(sums.gram));
    return descend(Pass{{{.loss = sums.loss}, to_extended(sums.gradient)}, {}});
  }

  void attempt_extended() {
    Frame& frame = *optimum_.frame;
    optimum_.model = in_row_space_ ? row_space_model(problem_, frame, Gram::none, 0)
                                   : extended_gram_model(problem_, frame,
                                                         describe_terms_exactly(problem_, frame));
    descend(std::nullopt);
  }

  /// All of the pass at zero that the row-space model needs, which takes no stored column.
  Pass target_pass() const {
    const Basis& basis = optimum_.frame->basis;
    RowBlock rows = problem_.rows();
    rows.columns.columns = 0;
    Pass pass{{}, std::vector<double>(rows.columns.rows)};
    pass.audit = problem_.host().audit(rows, {{Term{}}, basis.target_shift, basis.target_scale}, {},
                                       ExtendedVector(1), Arithmetic::float64, pass.residuals);
    return pass;
  }

  bool descend(std::optional<Pass> first) {
    if (!optimum_.model) return false;
    optimum_.state.assign(problem_.size(), {});
    refine(problem_, optimum_, std::move(first), most_steps_);
    return optimum_.status != Status::not_converged || optimum_.steps == most_steps_;
  }

  const Problem& problem_;
  std::optional<Index> most_steps_;
  bool in_row_space_;
  Optimum optimum_;
};

}  // namespace

bool rough_gram_pays(const Problem& problem) {
  const auto rows = static_cast<double>(problem.design.row_count());
  const auto terms = static_cast<double>(problem.size());
  const double side = std::min(rows, terms);
  return side >= 40 && !(problem.rows().columns.sparse() && !problem.wide()) &&
         rows * terms * side >= 5e7 && (problem.wide() || problem.design.terms.linear());
}

Optimum find_optimum(const Problem& problem, std::optional<Index> most_steps, Optimum previous) {
  const bool warm = previous.status == Status::converged && problem.penalty.active() &&
                    previous.model->follows_penalty();
  if (problem.options.loss != Loss::squared) {
    if (!warm) previous = {};
    descend_by_newton(problem, previous, most_steps);
    return previous;
  }
  if (warm) {
    refine(problem, previous, std::nullopt, most_steps);
    if (previous.status != Status::not_converged) return previous;
  }
  previous = {};
  return Search(problem, most_steps).run();
}

}  // namespace talweg
