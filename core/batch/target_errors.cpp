#include "core/batch/target_errors.hpp"

#include "core/base/threads.hpp"
#include "core/batch/gram_path.hpp"
#include "core/batch/leave_one_out.hpp"
#include "core/batch/targets.hpp"
#include "core/batch/winner.hpp"

namespace talweg {
namespace {

/// One fold's held-out squared error is yᵀy − 2 Σ cⱼ bⱼ fⱼ + Σ Mⱼₖ bⱼ bₖ fⱼ fₖ, where b and c are
/// the training and held-out moments along the training eigenvectors, M is the held-out Gram matrix
/// along them, and fⱼ = 1 / (eⱼ + λ). Since fⱼ fₖ = (fⱼ − fₖ) / (eₖ − eⱼ), one product with b
/// serves every λ. Only pairs of near eigenvalues, for which that would cancel, are summed for each
/// λ.
class SpectralErrors {
 public:
  SpectralErrors(const GramFold& fold, std::span<const double> lambdas)
      : spectrum_(*fold.objective(), fold.training().sums.gram),
        factors_(spectrum_.factors(lambdas)) {
    constexpr double kNear = 1e-3;
    constexpr Index kMaxTable = 50'000'000;
    const DenseMatrix& directions = spectrum_.directions();
    const Index size = directions.rows;
    const MatrixView held_out =
        MatrixView::by_columns(fold.held_out().sums.gram.data(), size, size);
    far_ = product_of(directions.transposed(), product_of(held_out, directions.view()).view());
    const double least_shift = spectrum_.shift(std::ranges::min(lambdas));
    for (Index k = 0; k < size; ++k) {
      for (Index j = 0; j <= k; ++j) {
        const double gap = spectrum_.eigenvalue(k) - spectrum_.eigenvalue(j);
        const bool far = gap > kNear * (std::abs(spectrum_.eigenvalue(k)) + least_shift);
        if (!far) near_.push_back({j, k, (j == k ? 1 : 2) * far_[j, k]});
        far_[j, k] = far ? far_[j, k] / gap : 0;
        far_[k, j] = -far_[j, k];
      }
    }
    if (std::ssize(near_) * factors_.columns > kMaxTable) return;
    table_ = {factors_.columns, size + std::ssize(near_)};
    for (Index l = 0; l < table_.rows; ++l) {
      resolved_.push_back(spectrum_.resolves(lambdas[l]));
      for (Index j = 0; j < size; ++j) table_[l, j] = factors_[j, l];
      for (Index n = 0; n < std::ssize(near_); ++n)
        table_[l, size + n] = factors_[near_[n].j, l] * factors_[near_[n].k, l];
    }
  }

  /// Overwrites each target's sums of squared errors, for those λ that keep ten digits.
  void find(const DenseMatrix& training, const MatrixView& held_out, const RowTotals* totals,
            double* errors) const {
    constexpr double kMinShare = 1e-5;
    if (resolved_.empty()) return;
    const DenseMatrix b = product_of(spectrum_.directions().transposed(), training.view());
    const DenseMatrix c = product_of(spectrum_.directions().transposed(), held_out);
    const DenseMatrix coupled = product_of(far_.view(), b.view());
    DenseMatrix parts(table_.columns, b.columns);
    for (Index t = 0; t < b.columns; ++t) {
      for (Index j = 0; j < b.rows; ++j) parts[j, t] = 2 * b[j, t] * (coupled[j, t] - c[j, t]);
      for (Index n = 0; n < std::ssize(near_); ++n)
        parts[b.rows + n, t] = near_[n].entry * b[near_[n].j, t] * b[near_[n].k, t];
    }
    const DenseMatrix changes = product_of(table_.view(), parts.view());
    for (Index t = 0; t < b.columns; ++t) {
      for (Index l = 0; l < changes.rows; ++l) {
        const double squares = 2 * totals[t].loss + changes[l, t];
        if (resolved_[l] && squares > kMinShare * 2 * totals[t].loss && totals[t].loss > 1e-150)
          errors[t * changes.rows + l] = squares;
      }
    }
  }

  Index targets_at_once() const {
    return std::clamp<Index>(2'000'000 / (table_.columns + 1), 1, 192);
  }

 private:
  struct NearPair {
    Index j;
    Index k;
    double entry;
  };

  Spectrum spectrum_;
  DenseMatrix factors_;
  DenseMatrix far_;  ///< Mⱼₖ / (eₖ − eⱼ), or 0 for a near pair.
  std::vector<NearPair> near_;
  DenseMatrix table_;  ///< For each λ, each fⱼ, and then fⱼ fₖ for each near pair.
  std::vector<bool> resolved_;
};

}  // namespace

TargetErrors::TargetErrors(const Problem& whole, const Folds& folds, bool leave_one_out,
                           std::vector<double> lambdas, const std::function<bool(Index)>& report)
    : whole_(whole), folds_(folds), lambdas_(std::move(lambdas)) {
  if (!targets_step_together(whole) || !whole.penalty.uniform() || folds.have_own_designs() ||
      !folds.partition() || folds.count() == 1)
    return;
  targets_ = centred_targets(whole);
  if (leave_one_out) {
    run_rows(report);
  } else if (sums_folds_at_once(whole, folds.count())) {
    run_folds(report);
  }
}

void TargetErrors::run_rows(const std::function<bool(Index)>& report) {
  const LeverageScores leverages(whole_, folds_);
  if (!leverages.serves({lambdas_[0]})) return;
  // Any λ of 0 is the last.
  for (const auto alike :
       lambdas_ | std::views::chunk_by([](double, double next) { return next > 0; }))
    by_row_.append_range(leverages.run(Vector(std::from_range, alike), targets_, report));
}

void TargetErrors::run_folds(const std::function<bool(Index)>& report) {
  const int count = folds_.count();
  const Index targets = std::ssize(targets_);
  const Index size = whole_.size();
  const FoldSums sums(whole_, count);
  std::vector<TargetMoments> held_out;
  std::vector<std::unique_ptr<GramFold>> grams;
  for (int fold = 0; fold < count; ++fold) {
    if (!report(0) ||
        grams.emplace_back(std::make_unique<GramFold>(whole_, sums, fold))->objective() == nullptr)
      return;
    Dataset rows(whole_.data, folds_.side(fold, true));
    held_out.push_back(moments_of(rows, sums.basis, targets_));
  }
  std::vector<std::unique_ptr<SpectralErrors>> spectra(count);
  for_each_index(count, whole_.threads(), [&](Index fold) {
    spectra[fold] = std::make_unique<SpectralErrors>(*grams[fold], lambdas_);
  });

  by_fold_.assign(count, Vector(targets * lambdas_.size(), NAN));
  for (int fold = 0; fold < count && report(fold == 0 ? 0 : targets * std::ssize(lambdas_));
       ++fold) {
    const Index at_once = spectra[fold]->targets_at_once();
    for_each_index((targets + at_once - 1) / at_once, whole_.threads(), [&](Index task) {
      const Index first = task * at_once;
      DenseMatrix training(size, std::min(at_once, targets - first));
      for (int other = 0; other < count; ++other) {
        if (other != fold)
          add_scaled(training.values.data(), 1, &held_out[other].moments[0, first],
                     std::ssize(training.values));
      }
      spectra[fold]->find(
          training,
          MatrixView::by_columns(&held_out[fold].moments[0, first], size, training.columns),
          &held_out[fold].totals[first], &by_fold_[fold][first * lambdas_.size()]);
    });
    const double unit = 1 / sums.basis.target_scale;
    for (double& error : by_fold_[fold])
      error = error / sums.parts[fold].census.total_weight() * unit * unit;
  }
}

bool TargetErrors::score(Index target, std::span<Candidate> candidates) const {
  if (by_fold_.empty() && by_row_.empty()) return false;
  for (std::size_t l = 0; l < candidates.size(); ++l) {
    Candidate& candidate = candidates[l];
    candidate.error.reset();
    candidate.fold_errors.clear();
    for (const Vector& errors : by_fold_) {
      if (!std::isfinite(candidate.fold_errors.emplace_back(errors[target * lambdas_.size() + l])))
        return false;
    }
    by_row_.empty()
        ? average_folds(candidate)
        : set_row_errors(by_row_[l * targets_.size() + target], folds_.count(), candidate);
    if (!candidate.error) return false;
  }
  return true;
}

}  // namespace talweg
