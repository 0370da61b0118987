#pragma once

#include "core/dataset/claims.hpp"
#include "core/dataset/executor.hpp"

namespace talweg {

using MarginVisitor = std::function<void(const RowBlock& rows, std::vector<double> margins)>;

/// Notes what a GPU says of a design's rows, and checks it all in one pass of the CPU over them.
///
/// A descent's earlier answers only steer, so each claim replaces the last of its kind, unless that
/// one was pinned or had more terms. Claims that are linear are added up, and so checked together.
class Verifier {
 public:
  using Rows = std::shared_ptr<const Selection>;

  Verifier(Executor& executor, const Design& design, double share)
      : executor_(executor), design_(design), share_(share) {}

  void note_census(const Rows& rows, const LossFunction& loss, const Census& census);
  /// Any Gram matrix is checked through its product with a random vector.
  void note_sums(const Rows& rows, const Point& point, const Sums& sums, Arithmetic of_gram);
  void note_product(const Rows& rows, const Point& point, std::span<const DoubleDouble> vector,
                    const ExtendedVector& product);
  void note_transposed_product(const Rows& rows, const Basis& basis, std::span<const double> by_row,
                               const ExtendedVector& product);
  void note_kernel(const Rows& rows, const Basis& basis, const TermScaling& scaling,
                   const Sums& kernel, Arithmetic arithmetic);
  void note_by_row(const Rows& rows, const Point& point, ByRow ask, std::vector<double> values);
  void note_score(const Rows& rows, const Point& point, const Score& score);
  void note_extremes(const Rows& rows, const Point& point, const Extremes& extremes);
  void note_median(const Rows& rows, const Point& point, MedianOf kind, double median);
  void note_likelihood(const Rows& rows, const Point& point, LikelihoodRule rule, Likelihood sums);
  void note_meat(const Rows& rows, const Point& point, const MeatRequest& request,
                 const Meat& meat);
  void note_cluster_scores(const Rows& rows, const Point& point, ClusterRange range,
                           std::vector<double> sums);
  /// The last step of a burst. Of bursts 1, 2, 4, 8, … and the last, one run each is checked.
  void note_step(const Rows& rows, const Basis& basis, LossFunction loss,
                 std::span<const Run> before, std::span<const Run> after);

  void note_batch_fit(const Rows& rows, const Point& point, BatchFitClaim claim) {
    kept_.push_back({rows, SavedPoint(point), std::move(claim)});
  }
  /// Whether the next of that many fits is one of the 16 or so that are checked in full.
  bool samples_next(Index fits) {
    constexpr std::uint64_t kSampledFits = 16;
    ++fits_;
    return fits_ == 1 || mixed(fits_) % static_cast<std::uint64_t>(fits) < kSampledFits;
  }

  /// Of either sign, and from a half to 1 in size. Every rank draws the same.
  double draw();

  /// The answer rests on the claims so far, whatever follows them.
  void pin();
  /// Ends one fit of a batch. Unless it is `sampled`, only a gradient of squared loss is checked,
  /// through a random combination with the other fits'.
  void end_fit(bool sampled);

  /// Throws Rejection. In the same pass, it gives `visit` the margins at a point, if there is one.
  void verify(const Point* point = nullptr, const MarginVisitor& visit = {});

 private:
  template <class Content>
  Claim* latest(const Rows& rows, const Basis& basis);
  template <class Content>
  Claim& note(const Rows& rows, const Point& point, Content content);
  void combine(Claim claim);

  Executor& executor_;
  const Design& design_;
  double share_;
  std::vector<Claim> latest_;
  std::vector<Claim> pinned_;
  std::vector<Claim> kept_;
  std::vector<Claim> combined_;
  std::uint64_t draws_ = 0;
  std::uint64_t fits_ = 0;
  std::uint64_t bursts_ = 0;
};

}  // namespace talweg
