#include "core/solve/expansion.hpp"

#include <utility>

#include "core/base/memory.hpp"
#include "core/dataset/margins.hpp"
#include "core/objective/scalar_maths.hpp"
#include "core/solve/directions/conjugate_model.hpp"
#include "core/solve/directions/gram_model.hpp"
#include "core/solve/directions/proximal_model.hpp"
#include "core/solve/directions/row_curvatures.hpp"

namespace talweg {

Expansion::Expansion(const Problem& problem, Optimum& optimum)
    : problem_(problem),
      optimum_(optimum),
      kind_(rough_gram_pays(problem) && !problem.wide() ? Gram::rough : Gram::full),
      conjugate_pays_(conjugate_gradients_pay(problem)),
      on_host_(problem.on_host()),
      audits_(on_host_) {
  if (!avoids_gram(problem)) require_gram_memory(problem.size());
  if (!optimum.rows)
    optimum.rows = std::make_unique<LoadedRows>(problem, optimum.frame->basis, optimum.loss);
}

Pass Expansion::pass_at(const ExtendedVector& state, bool curvature) {
  const ExtendedVector weights = optimum_.frame->coordinates.weights(state);
  curvature = curvature && !avoids_gram(problem_) && !conjugate();
  gram_.clear();
  extended_gram_.clear();
  audited_ = on_host_ || extended() || (audits_ && !curvature);
  const bool keeps_margins = !extended() && audits_ && !curvature && !problem_.streamed();
  optimum_.margins.resize(keeps_margins ? problem_.design.row_count() : 0);
  if (extended()) return extended_pass(weights, curvature);
  if (audits_ && !curvature)
    return {problem_.audit(optimum_.frame->basis, optimum_.loss, weights, Arithmetic::float64,
                           optimum_.margins),
            {}};
  Sums sums = optimum_.rows->evaluate(to_double(weights), curvature ? kind_ : Gram::none);
  gram_ = std::move(sums.gram);
  return {{{.loss = sums.loss}, to_extended(sums.gradient)}, {}};
}

/// Once each row's slope and curvature are known, the sums are those of least squares.
Pass Expansion::extended_pass(const ExtendedVector& weights, bool curvature) {
  const Basis& basis = optimum_.frame->basis;
  const Basis terms{basis.terms};
  const Index size = basis.size();
  HostBackend& host = problem_.host();
  Audit audit = problem_.add_up(curvature ? size + size * size : size, [&](const RowBlock& block) {
    std::vector<double> pulls = margins_of(host, block, basis, weights, Arithmetic::double_double);
    std::vector<double> curvatures(pulls.size());
    DoubleDouble loss{};
    for (Index i = 0; i < block.columns.rows; ++i) {
      const double target = (block.target[i] - basis.target_shift) * basis.target_scale;
      const shared::LossTerms row =
          shared::weighted_loss(optimum_.loss, pulls[i], target, block.weight(i));
      loss += to_extended(row.value);
      pulls[i] = block.weight(i) > 0 ? -row.slope / block.weight(i) : 0;
      curvatures[i] = row.curvature;
    }
    Audit part = host.audit({block.columns, pulls, block.weights}, terms, {}, ExtendedVector(size),
                            Arithmetic::double_double, {});
    part.totals = {.loss = loss.hi};
    if (curvature)
      std::ranges::copy(host.extended_gram({block.columns, {}, curvatures}, terms),
                        std::back_inserter(part.gradient));
    return part;
  });
  extended_gram_.assign(audit.gradient.begin() + size, audit.gradient.end());
  audit.gradient.resize(size);
  return {std::move(audit), {}};
}

void Expansion::renew_model(Pass& pass) {
  const Frame& frame = *optimum_.frame;
  optimum_.model.reset();
  if (conjugate()) {
    optimum_.model = conjugate_model(
        problem_, frame,
        row_curvatures(problem_.rows(), frame.basis, optimum_.loss, optimum_.margins));
    if (optimum_.model) return;
    optimum_.needs_hessians = true;
  }
  if (avoids_gram(problem_)) {
    optimum_.model = gramless_model(problem_, frame, optimum_.loss, optimum_.state, Gram::full);
    return;
  }
  for (;;) {
    if (gram_.empty() && extended_gram_.empty()) pass = pass_at(optimum_.state, true);
    optimum_.model = extended()
                         ? extended_gram_model(problem_, frame, std::exchange(extended_gram_, {}))
                         : dense_gram_model(problem_, frame, std::exchange(gram_, {}), kind_,
                                            rough() ? 1e4 : 1e9);
    if (optimum_.model) return;
    if (!rough()) optimum_.arithmetic = Arithmetic::double_double;
    kind_ = Gram::full;
  }
}

}  // namespace talweg
