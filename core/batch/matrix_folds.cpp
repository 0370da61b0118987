#include <algorithm>
#include <utility>

#include "core/base/threads.hpp"
#include "core/batch/fold_dealer.hpp"
#include "core/batch/folds.hpp"
#include "core/dataset/device_rows.hpp"
#include "core/objective/family.hpp"
#include "talweg/backend/large_vector.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

class MatrixFolds final : public Folds {
 public:
  using Designer = std::function<Design(const MatrixTerms&)>;

  MatrixFolds(Designer designer, MatrixTerms terms, const FitOptions& options,
              const TuneOptions& tune_options)
      : designer_(std::move(designer)),
        terms_(std::move(terms)),
        whole_(designer_(terms_)),
        splits_(tune_options.splits),
        count_(static_cast<int>(splits_.size())),
        stratified_(family_of(options.loss).targets == Targets::labels),
        dealt_({whole_.rows.columns, stratified_ ? whole_.rows.target : std::span<const double>(),
                whole_.rows.weights}) {
    splits_.empty() ? deal(options, tune_options) : check_splits();
  }

  int count() const override { return count_; }

  void set_degree(int degree) override {
    if (degree == terms_.degree) return;
    terms_.degree = degree;
    whole_ = designer_(terms_);
  }

  Design whole() const override {
    Design design = whole_;
    design.rows.folds = labels_;
    return design;
  }

  bool partition() const override { return !labels_.empty(); }

  Selection side(int fold, bool held_out) const override {
    if (partition()) return Folds::side(fold, held_out);
    return {held_out ? splits_[fold].held_out : splits_[fold].training};
  }

  /// The copies that a row stands for go to their folds one by one, as if each were a row.
  bool have_own_designs() const override { return copy_dealer_.has_value(); }

  Designs own_designs(int fold) const override {
    const std::span<const double> counts = dealt_.rows.weights;
    const auto sides = std::make_shared<std::array<std::vector<double>, 2>>();
    auto& [kept, held] = *sides;
    FoldDealer::Counts places = FoldDealer::no_rows(whole_.labels);
    for (Index row = 0; row < std::ssize(counts) && copy_dealer_; ++row) {
      const std::size_t k = class_of(row);
      const auto copies = static_cast<Index>(counts[row]);
      held.push_back(static_cast<double>(copy_dealer_->copies_in(fold, k, places.at(k), copies)));
      kept.push_back(counts[row] - held.back());
      places.at(k) += copies;
    }
    const auto weighted_by = [&](const std::vector<double>& weights) {
      Design design = whole_;
      design.rows.weights = weights;
      design.rows.clusters = {};
      design.clusterings = {};
      design.storage = sides;
      return design;
    };
    return {weighted_by(kept), weighted_by(held)};
  }

 private:
  std::size_t class_of(Index row) const {
    const double label = stratified_ ? dealt_.rows.target[row] : 0;
    const auto classes = static_cast<double>(std::max<Index>(whole_.margins(), 2));
    return label >= 1 && label < classes ? static_cast<std::size_t>(label) : 0;
  }

  void deal(const FitOptions& options, const TuneOptions& tune_options) {
    const RowBlock& rows = dealt_.rows;
    FoldDealer::Counts counts = FoldDealer::no_rows(whole_.labels);
    constexpr Index kPart = 65536;
    std::vector<FoldDealer::Counts> places;  // At which each part of the rows starts.
    for (Index row = 0; row < rows.columns.rows; ++row) {
      if (row % kPart == 0) places.push_back(counts);
      Index& count = counts.at(class_of(row));
      if (rows.weight(row) > 0) count += whole_.counts ? copies_of(rows.weight(row), count) : 1;
    }
    const FoldDealer dealer(counts, tune_options, options.seed);
    count_ = dealer.folds();
    if (whole_.counts) {
      copy_dealer_ = dealer;
      return;
    }
    labels_ = large_vector<int>(rows.columns.rows, kNone);
    for_each_index(std::ssize(places), options.threads, [&](Index part) {
      FoldDealer::Counts next = places[part];
      for (Index row = part * kPart; row < std::min(rows.columns.rows, (part + 1) * kPart); ++row) {
        if (rows.weight(row) > 0)
          labels_[row] = dealer.fold_of(class_of(row), next.at(class_of(row))++);
      }
    });
  }

  void check_splits() {
    const Index rows = whole_.row_count();
    labels_.assign(rows, kNone);
    bool partition = true;
    for (int fold = 0; fold < count_; ++fold) {
      std::vector<int> times_used(rows);
      for (std::vector<Index>* side : {&splits_[fold].training, &splits_[fold].held_out}) {
        std::ranges::sort(*side);
        if (side->empty() || side->front() < 0 || side->back() >= rows)
          throw InputError("each side of a split must list some rows of the predictors");
        for (const Index row : *side) ++times_used[row];
      }
      for (const Index row : splits_[fold].held_out)
        partition = std::exchange(labels_[row], fold) == kNone && partition;
      partition = partition && std::ranges::count(times_used, 1) == rows;
    }
    if (!partition || std::ranges::count(labels_, kNone) > 0) labels_.clear();
  }

  Designer designer_;
  MatrixTerms terms_;
  Design whole_;
  std::vector<Split> splits_;
  int count_;
  bool stratified_;
  HostVectors dealt_;  ///< What the dealing looks at.
  std::optional<FoldDealer> copy_dealer_;
  std::vector<int> labels_;  ///< The fold that holds out each row, if they are a partition.
};

}  // namespace

std::unique_ptr<Folds> matrix_folds(const MatrixView& predictors, std::span<const double> target,
                                    const MatrixTerms& terms, const FitOptions& options,
                                    const TuneOptions& tune_options) {
  const auto designer = [=](const MatrixTerms& wanted) {
    return make_design(predictors, target, wanted);
  };
  return std::make_unique<MatrixFolds>(designer, terms, options, tune_options);
}

std::unique_ptr<Folds> matrix_folds(const MatrixView& predictors, const MatrixView& targets,
                                    const MatrixTerms& terms, const FitOptions& options,
                                    const TuneOptions& tune_options) {
  const auto designer = [=](const MatrixTerms& wanted) {
    return make_design(predictors, targets, wanted);
  };
  return std::make_unique<MatrixFolds>(designer, terms, options, tune_options);
}

}  // namespace talweg
