#pragma once

#include "core/solve/problem.hpp"

namespace talweg {

/// `total` may start empty.
void add_sums(Sums& total, Sums part);

/// Over all ranks. `sums` is empty where there were no rows.
Sums added(Ranks* ranks, Sums sums, Index terms, Gram gram);

/// A problem's rows on its backend, however many blocks and ranks they lie in. What fits on a GPU
/// stays there, and the rest passes through it. After a fault, the CPU takes over if it may.
class LoadedRows final : public ResidentRows {
 public:
  enum class Target { given, zero };

  LoadedRows(const Problem& problem, Basis basis, LossFunction loss, Target target = Target::given)
      : problem_(problem), basis_(std::move(basis)), loss_(loss), target_(target) {}

  Sums evaluate(std::span<const double> weights, Gram gram) override;
  void advance(std::span<Run> runs, Index steps) override;

 private:
  void plan_for(Backend& backend);
  std::unique_ptr<ResidentRows> load(Backend& backend, RowBlock block) const;
  Sums evaluate_here(Backend& backend, std::span<const double> weights, Gram gram);

  const Problem& problem_;
  Basis basis_;
  LossFunction loss_;
  Target target_;
  const Backend* planned_for_ = nullptr;
  Index slice_rows_ = 0;
  Index rows_to_keep_ = 0;
  std::vector<std::unique_ptr<ResidentRows>> kept_;  ///< The first slices.
  bool all_kept_ = false;
};

}  // namespace talweg
