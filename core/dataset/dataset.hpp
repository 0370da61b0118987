#pragma once

#include <optional>

#include "core/dataset/executor.hpp"
#include "core/dataset/parts.hpp"
#include "core/dataset/verifier.hpp"

namespace talweg {

struct LabelWeight;

/// Some columns of a few used rows.
struct SampledRows {
  Index width = 0;
  /// Each row's values, and then the weight that it stands for.
  std::vector<double> entries;

  Index rows() const { return std::ssize(entries) / (width + 1); }
  double value(Index row, Index k) const { return entries[row * (width + 1) + k]; }
  double weight(Index row) const { return value(row, width); }
};

/// Squared loss at zero, with its Gram matrix, over some rows.
struct GramSums {
  Census census;
  Sums sums;

  GramSums& operator+=(GramSums other) {
    census += other.census;
    sums += std::move(other.sums);
    return *this;
  }
};

/// A design's rows on the executor's backend, for a whole command. The solver never reads a row: it
/// asks these questions, which are those of ResidentRows, with the answers merged over a stream's
/// blocks, a GPU's slices and MPI's ranks. What fits on a GPU goes there once, and the rest passes
/// through it. After a fault, the CPU takes over if it may.
class Dataset {
 public:
  /// A pass over these rows counts as `share` of a pass. Throws InputError, naming the row, for a
  /// weight, offset or target that the loss cannot take.
  Dataset(Executor& executor, const Design& design, const LossFunction& loss, double share = 1);
  /// Some of another's rows. Only a selection from a whole design can be `checked`.
  Dataset(Dataset& parent, Selection selection, bool checked = true);
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;

  Executor& executor() const { return executor_; }
  /// Some rank began on a GPU.
  bool on_gpu() const { return root_.on_gpu_; }
  /// Some rank began on a card whose float64 is far slower than its float32.
  bool slow_float64() const { return root_.slow_float64_; }
  /// The rows are in a card's memory alone.
  bool on_device() const { return root_.design_.rows.columns.on_device(); }
  Verifier& verifier() const { return *root_.verifier_; }

  /// What a pass over the whole design counts as.
  double share() const { return root_.share_; }
  /// The rows in the host's memory, for the CPU to pass over. Those that a selection from a whole
  /// design leaves out have weight 0.
  Design host_design() const;

  const Census& census();
  /// About `count` rows, spread by weight, and those among the first and last `edge_rows`.
  SampledRows sample(Index count, std::span<const Index> columns, Index edge_rows = 0);
  /// For each column, of about that many stretches.
  std::vector<std::vector<Range>> ranges(std::span<const Index> columns, Index stretches = 1);
  /// A column's value in the row whose margin is the largest in size, unless all are zero.
  std::optional<double> value_at_extreme(const Point& point, Index column);

  Sums evaluate(const Point& point, Curvature curvature = {});
  /// Of each fold's held-out rows, from one pass.
  std::vector<GramSums> fold_grams(const Basis& basis, int folds, int threads);
  /// Keeps squared loss's sums at zero, with a float64 Gram matrix, so that `evaluate` need not
  /// read the rows for them again.
  void remember(const Basis& basis, Sums at_zero) {
    remembered_.emplace(basis, std::move(at_zero));
  }
  Sums hessian_product(const Point& point, std::span<const DoubleDouble> vector);

  /// Of each of a multinomial's labels.
  const std::vector<double>& weights_of_labels(LossFunction loss);

  LevelGram level_gram(const Point& point, std::span<const Index> border);
  /// Gives `visit` some of this process's rows at a time, each with the `rank` entries of w ℓ′ R φ.
  /// The CPU makes them, since checking a GPU's would cost the same. It must not throw.
  using ScoreVisitor = std::function<void(const RowBlock& rows, std::span<const double> scores)>;
  void visit_scores(const Point& point, InverseRoot root, int threads, const ScoreVisitor& visit);

  Score score(const Point& point);
  Extremes extremes(const Point& point);
  /// The weighted median of the margins, or 0 if there are none. It is exact, and takes bounded
  /// memory.
  double median(const Point& point, MedianOf kind);

  /// The rows' margins, labels and weights, from which to rank them. A GPU puts many rows in bins.
  std::vector<LabelWeight> label_weights(const Point& point);

  Likelihood likelihood(const Point& point, LikelihoodRule rule);
  Meat meat(const Point& point, const MeatRequest& request);
  /// Σ w ℓ′ φ over each cluster's rows, one cluster after another.
  std::vector<double> cluster_scores(const Point& point, ClusterRange range);

  BatchSums evaluate_batch(Batch batch);
  /// Has the CPU check what a GPU gave for one fit.
  void spot_check(const Batch& batch, const BatchSums& sums, Index fit);
  /// The CPU checks a few of `all_fits`.
  std::vector<BatchScore> score_batch(const Batch& batch, const Leverages& leverages,
                                      Index all_fits);
  /// Of a whole design that is in memory. The CPU checks a few groups.
  std::vector<double> fit_groups(const SmallFits& fits);
  /// Those that lower ranks hold.
  Index rows_before();

  // These four need all the rows in this process's memory.
  std::vector<double> margins(const Point& point);
  std::vector<double> curvatures(const Point& point);
  ExtendedVector transposed_product(const Basis& basis, std::span<const double> by_row,
                                    Arithmetic arithmetic);
  Sums kernel(const Basis& basis, const TermScaling& scaling, Arithmetic arithmetic);

  void advance(const Basis& basis, LossFunction loss, std::span<Run> runs, Index steps);

  /// Gives a whole design's rows to `visit`, with their margins as the CPU finds them. With a GPU,
  /// this is the pass that checks it.
  void visit_margins(const Point& point, const MarginVisitor& visit);

  /// Calls work(), and throws Rejection if the CPU does not bear out what it was told.
  template <class Work>
  auto verified(Work work) {
    try {
      auto result = work();
      verifier().verify();
      return result;
    } catch (const InputError&) {
      // Wrong sums can look like bad input. Other ranks may not have come this way.
      if (design_.ranks() == nullptr) verifier().verify();
      throw;
    }
  }

 private:
  bool checks() const { return checked_ && root_.checked_; }
  Ranks* ranks() const { return design_.ranks(); }
  bool in_one_part();
  void plan_parts();
  void for_each_part(const PartVisitor& visit);

  /// Calls begin(), and then visits this process's parts. After a fault, the CPU does both again.
  void visit_parts(const std::function<void()>& begin, const PartVisitor& visit);
  void note_batch_fit(const Batch& batch, Index fit, BatchFitClaim claim);
  /// Returns what visit(result, part, first row) makes of this process's parts.
  template <class Result, class Visit>
  Result over_parts(Visit visit);
  /// Merges ask(part) over the parts and the ranks.
  template <class Ask>
  auto ask_all(Ask ask);
  template <class Ask>
  std::vector<double> join_all(Ask ask);

  Executor& executor_;
  Dataset& root_;
  Dataset* parent_ = nullptr;
  Design design_;
  LossFunction loss_;
  std::shared_ptr<const Selection> selection_;
  double share_ = 1;
  bool on_gpu_ = false;
  bool slow_float64_ = false;
  bool checked_;
  std::unique_ptr<Verifier> verifier_;
  std::optional<Census> census_;
  std::optional<std::pair<Basis, Sums>> remembered_;
  std::vector<double> label_weights_;
  std::optional<Index> rows_before_;
  Index own_rows_ = 0;  ///< In this process.

  const Backend* planned_for_ = nullptr;
  Index slice_rows_ = 0;
  Index rows_to_keep_ = 0;
  std::vector<std::unique_ptr<ResidentRows>> kept_;  ///< The first parts.
  bool all_kept_ = false;
};

}  // namespace talweg
