#pragma once

#include "core/solve/optimum.hpp"

namespace talweg {

/// Passes over the rows for a loss whose curvature varies, and the local models made from them.
/// Each is in the cheapest arithmetic that the Hessian's condition allows.
class Expansion {
 public:
  Expansion(const Problem& problem, Optimum& optimum);

  /// The loss and its gradient. With `curvature`, it also keeps what `renew_model` needs.
  Pass pass_at(const ExtendedVector& state, bool curvature);

  /// Remakes the optimum's model at its state, and updates `pass`, the last one, if it has to.
  void renew_model(Pass& pass);

  /// Makes the next model from this estimate of the Gram matrix.
  void assume_gram(std::vector<double> gram) { gram_ = std::move(gram); }
  /// From now on, Hessians have all the digits of float64.
  void demand_full_gram() { kind_ = Gram::full; }
  /// From now on, the CPU takes each pass that needs no Hessian.
  void demand_audits() { audits_ = true; }

  /// Models need no Hessian, and are cheap enough to renew at every step.
  bool conjugate() const { return conjugate_pays_ && !optimum_.needs_hessians && !extended(); }
  bool rough() const { return kind_ == Gram::rough; }
  bool extended() const { return optimum_.arithmetic == Arithmetic::double_double; }
  /// The last pass was the CPU's.
  bool audited() const { return audited_; }

 private:
  Pass extended_pass(const ExtendedVector& weights, bool curvature);

  const Problem& problem_;
  Optimum& optimum_;
  Gram kind_;
  bool conjugate_pays_;
  bool on_host_;
  bool audits_;
  bool audited_ = false;
  std::vector<double> gram_;
  ExtendedVector extended_gram_;
};

}  // namespace talweg
