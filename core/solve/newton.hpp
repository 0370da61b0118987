#pragma once

#include "core/solve/expansion.hpp"

namespace talweg {

/// Newton's method for one loss, from the optimum's state. A Hessian is kept for as long as the
/// steps that it gives shrink fast.
class Newton {
 public:
  /// Any loss above `typical_loss` is that of far outliers, and does not loosen the tolerance.
  Newton(const Problem& problem, Optimum& optimum, double tol, double typical_loss = HUGE_VAL);

  /// Takes the first pass, and returns the objective there. An estimate of the Gram matrix, if
  /// there is one, steers the first steps.
  double start(std::vector<double> estimated_gram = {});

  /// Counts on from the optimum's steps, and sets its status.
  void descend(Index last_step);

 private:
  enum class Verdict { go_on, converged, no_optimum };

  /// What the passes' rounding alone puts in the gap.
  double rounding_floor() const;
  Verdict judge(const Proposal& proposal, double contraction, bool closed, double floor);
  bool runs_off(const Proposal& proposal);
  bool lost_rank() const;
  /// Returns the share of the step that was taken.
  double search_line(const Proposal& proposal, bool curvature, bool closed);
  void renew_model();
  double counted_loss() const { return std::min(pass_.audit.totals.loss, typical_loss_); }
  double bulk() const;

  const Problem& problem_;
  Optimum& optimum_;
  double tol_;
  double typical_loss_;
  Expansion expansion_;
  Pass pass_;
  bool cheap_hessian_;
  bool can_run_off_;
  bool estimated_ = false;  ///< The model is from that estimate, so its gap proves nothing.
  bool fresh_ = false;      ///< The model was made at this state.
  bool settled_ = false;    ///< It was made in full, and since the gap closed.
  int idle_steps_ = 0;
};

}  // namespace talweg
