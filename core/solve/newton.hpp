#pragma once

#include "core/solve/expansion.hpp"

namespace talweg {

/// Newton's method for one loss, from the optimum's state. A Hessian is kept for as long as the
/// steps that it gives shrink fast.
class Newton {
 public:
  Newton(const Problem& problem, Optimum& optimum, double tol);

  /// Takes the first pass, and returns the objective there.
  double start();

  /// Counts on from the optimum's steps, and sets its status.
  void descend(Index last_step);

 private:
  enum class Verdict { go_on, converged, no_optimum };

  Verdict judge(const Proposal& proposal, double contraction);
  bool runs_off(const Proposal& proposal);
  bool lost_rank() const;
  /// Returns the share of the step that was taken.
  double search_line(const Proposal& proposal, bool curvature);
  void renew_model();
  double bulk() const;

  const Problem& problem_;
  Optimum& optimum_;
  double tol_;
  Expansion expansion_;
  Pass pass_;
  bool cheap_hessian_;
  bool can_run_off_;
  bool fresh_ = false;  ///< The model was made at this state.
  bool settled_ = false;  ///< It was made in full, and since the gap closed.
  int idle_steps_ = 0;
};

}  // namespace talweg
