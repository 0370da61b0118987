#pragma once

#include "core/batch/folds.hpp"
#include "core/dataset/dataset.hpp"
#include "core/objective/family.hpp"

namespace talweg {

/// One fold's rows on the backend: selections from the whole's, unless it has designs of its own.
class Fold {
 public:
  Fold(const Folds& folds, int fold, const Design& whole, Dataset& data, const LossFunction& loss)
      : whole_(whole),
        scored_by_(family_of(loss.kind).scored_by_squares() ? LossFunction() : loss) {
    if (!folds.have_own_designs()) {
      training = std::make_unique<Dataset>(data, folds.side(fold, false));
      held_out = std::make_unique<Dataset>(data, folds.side(fold, true));
      return;
    }
    own_ = folds.own_designs(fold);
    const auto load = [&](const Design& design) {
      return std::make_unique<Dataset>(
          data.executor(), design, loss,
          static_cast<double>(design.row_count()) / static_cast<double>(whole.row_count()));
    };
    training = load(own_->training);
    held_out = load(own_->held_out);
  }

  /// For its terms.
  const Design& design() const { return own_ ? own_->training : whole_; }
  /// Held-out rows with a level that the training rows lack.
  Index unscored_rows() const { return own_ ? own_->held_out.rows_dropped : 0; }

  /// Of the held-out rows, in the data's units. Huber's loss is scored by its square,
  /// which needs no δ; and where each fit has a θ of its own, all are scored as Poisson's.
  Score score(const Model& model) {
    const Score found = held_out->score({model.basis, to_extended(model.weights), scored_by_});
    const auto unscaled = [&](double deviance) {
      return family_of(scored_by_.kind).unscaled_deviance(deviance, model.basis.target_scale);
    };
    return {found.weight, unscaled(found.deviance), unscaled(unscaled(found.squares))};
  }

  /// As Verifier::end_fit.
  void end_fit(bool sampled) {
    training->verifier().end_fit(sampled);
    held_out->verifier().end_fit(sampled);
  }

  /// As Dataset::verified. The whole's rows are left to their own check.
  template <class Work>
  auto verified(Work work) {
    if (!own_) return work();
    return training->verified([&] { return held_out->verified(work); });
  }

  std::unique_ptr<Dataset> training;
  std::unique_ptr<Dataset> held_out;

 private:
  const Design& whole_;
  LossFunction scored_by_;
  std::optional<Folds::Designs> own_;
};

}  // namespace talweg
