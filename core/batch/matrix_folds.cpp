#include <algorithm>

#include "core/batch/fold_dealer.hpp"
#include "core/batch/folds.hpp"
#include "core/dataset/copied_rows.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

class MatrixFolds final : public Folds {
 public:
  MatrixFolds(const MatrixView& predictors, std::span<const double> target, MatrixTerms terms,
              const FitOptions& options, const TuneOptions& tune_options)
      : terms_(std::move(terms)),
        whole_(make_design(predictors, target, terms_)),
        splits_(tune_options.splits) {
    splits_.empty() ? deal(options, tune_options) : check_splits();
  }

  int count() const override { return static_cast<int>(splits_.size()); }

  void set_degree(int degree) override {
    if (degree == terms_.degree) return;
    terms_.degree = degree;
    whole_ = make_design(whole_.rows.columns, whole_.rows.target, terms_);
  }

  Design whole() const override { return whole_; }
  Design training(int fold) const override { return part(splits_[fold].training); }
  Design held_out(int fold, const Design&) const override { return part(splits_[fold].held_out); }

  bool partitions(const Design&) const override { return partitions_; }

  void for_each_block(const Design& whole, const FoldVisitor& visit) const override {
    std::vector<int> folds(whole.row_count(), kNone);
    for (int fold = 0; fold < count(); ++fold) {
      for (const Index row : splits_[fold].held_out) folds[row] = fold;
    }
    visit(whole.rows, folds);
  }

 private:
  Design part(const std::vector<Index>& rows) const {
    const auto copy = std::make_shared<CopiedRows>();
    Design design = whole_;
    design.rows = copy->copy(whole_.rows, rows);
    design.storage = copy;
    return design;
  }

  void deal(const FitOptions& options, const TuneOptions& tune_options) {
    const RowBlock& rows = whole_.rows;
    const auto class_of = [&](Index row) -> std::size_t {
      return options.loss == Loss::logistic && rows.target[row] == 1 ? 1 : 0;
    };
    FoldDealer::Counts counts{};
    for (Index row = 0; row < rows.columns.rows; ++row)
      counts.at(class_of(row)) += rows.weight(row) > 0 ? 1 : 0;
    const FoldDealer dealer(counts, tune_options, options.seed);
    splits_.resize(dealer.folds());
    counts = {};
    for (Index row = 0; row < rows.columns.rows; ++row) {
      if (!(rows.weight(row) > 0)) continue;
      const int own = dealer.fold_of(class_of(row), counts.at(class_of(row))++);
      for (int fold = 0; fold < count(); ++fold)
        (fold == own ? splits_[fold].held_out : splits_[fold].training).push_back(row);
    }
    partitions_ = count() > 1;
  }

  void check_splits() {
    const Index rows = whole_.row_count();
    std::vector<int> times_held(rows);
    partitions_ = true;
    for (const Split& split : splits_) {
      std::vector<int> times_used(rows);
      for (const std::vector<Index>* side : {&split.training, &split.held_out}) {
        if (side->empty() || std::ranges::min(*side) < 0 || std::ranges::max(*side) >= rows)
          throw InputError("each side of a split must list some rows of the predictors");
        for (const Index row : *side) ++times_used[row];
      }
      for (const Index row : split.held_out) ++times_held[row];
      partitions_ = partitions_ && std::ranges::count(times_used, 1) == rows;
    }
    partitions_ = partitions_ && std::ranges::count(times_held, 1) == rows;
  }

  MatrixTerms terms_;
  Design whole_;
  std::vector<Split> splits_;
  bool partitions_ = false;
};

}  // namespace

std::unique_ptr<Folds> matrix_folds(const MatrixView& predictors, std::span<const double> target,
                                    const MatrixTerms& terms, const FitOptions& options,
                                    const TuneOptions& tune_options) {
  return std::make_unique<MatrixFolds>(predictors, target, terms, options, tune_options);
}

}  // namespace talweg
