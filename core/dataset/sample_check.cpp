#include "core/dataset/sample_check.hpp"

#include <random>

#include "core/dataset/device_rows.hpp"
#include "core/dataset/verifier.hpp"

namespace talweg {
namespace {

/// A stretch of neighbouring rows from each of a few parts of the whole. They come by plain copies,
/// which share no mistake with the kernels.
class CheckedSample {
 public:
  CheckedSample(const RowBlock& all, Accelerator& card, std::uint64_t seed) {
    constexpr Index kStretches = 8;
    constexpr Index kEntries = 4096;
    const MatrixView& columns = all.columns;
    const Index length = std::clamp<Index>(kEntries / (columns.columns + 1), 4, 32);
    std::mt19937_64 random(seed);
    for (Index k = 0; k < kStretches; ++k) {
      const Index start = columns.rows * k / kStretches;
      const Index room = columns.rows * (k + 1) / kStretches - start;
      const Index count = std::min(length, room);
      const Index first = start + static_cast<Index>(random() % (room - count + 1));
      if (count > 0) append(HostRows(all.slice(first, count), card).rows, first);
    }
    design.rows = {MatrixView::by_rows(values_.data(), std::ssize(picked.rows), columns.columns),
                   target_, weights_, offsets_};
  }

  Selection picked;
  Design design;

 private:
  void append(const RowBlock& rows, Index first) {
    for (Index i = 0; i < rows.columns.rows; ++i) {
      picked.rows.push_back(first + i);
      for (Index j = 0; j < rows.columns.columns; ++j) values_.push_back(rows.columns(i, j));
    }
    target_.append_range(rows.target);
    weights_.append_range(rows.weights);
    offsets_.append_range(rows.offsets);
  }

  std::vector<double> values_;
  std::vector<double> target_;
  std::vector<double> weights_;
  std::vector<double> offsets_;
};

/// Asks the card each kind of claim's question, and notes its answer.
struct Replay {
  ResidentRows& rows;
  Verifier& verifier;
  const Point& point;

  void operator()(const CensusClaim&) const {
    verifier.note_census({}, point.loss, rows.census(point.loss, 1)[0]);
  }

  void operator()(const SumsClaim& claim) const {
    const bool moments = !claim.claimed.term_squares.empty();
    note_sums(point, {moments ? SecondOrder::moments : SecondOrder::none});
  }

  void operator()(const ProductClaim& claim) const {
    // A whole wide Gram matrix would take as long to bring back as the fit's own.
    constexpr Index kMaxGramTerms = 300;
    Basis leading = point.basis;
    leading.terms.resize(std::min(leading.size(), kMaxGramTerms));
    leading.labels.resize(std::min(leading.labels.size(), leading.terms.size()));
    note_sums({leading,
               point.coefficients.first(std::min(point.coefficients.size(), leading.terms.size())),
               point.loss, std::max(point.arithmetic, claim.arithmetic)},
              {SecondOrder::gram, claim.arithmetic});
    if (leading.size() < point.basis.size())
      verifier.note_product({}, point, claim.vector,
                            rows.hessian_product(point, claim.vector).gradient);
  }

  void operator()(const KernelClaim& claim) const {
    verifier.note_kernel({}, point.basis, claim.scaling,
                         rows.kernel(point.basis, claim.scaling, claim.arithmetic),
                         claim.arithmetic);
  }

  void operator()(const ScoreClaim&) const { verifier.note_score({}, point, rows.score(point)); }

  void operator()(const ExtremesClaim&) const {
    verifier.note_extremes({}, point, rows.extremes(point));
  }

  void operator()(const StepClaim& claim) const {
    Run run = claim.before;
    rows.advance(point.basis, point.loss, {&run, 1}, 1);
    verifier.note_step({}, point.basis, point.loss, {&claim.before, 1}, {&run, 1});
  }

  /// The sample has no folds, and only the first target.
  void operator()(const BatchFitClaim& claim) const {
    const BatchFit fit{.resample = claim.fit.resample};
    verifier.note_batch_fit(
        {}, point,
        {.fit = fit,
         .claimed = rows.evaluate_batch(
             {point.basis, point.loss, {&fit, 1}, to_double(point.coefficients)})});
  }

  /// The others rest on the margins, which a gradient shows.
  void operator()(const auto&) const { note_sums(point, {}); }

  void note_sums(const Point& at, Curvature curvature) const {
    verifier.note_sums({}, at, rows.evaluate(at, curvature), curvature.arithmetic);
    verifier.pin();
  }
};

}  // namespace

void check_on_sample(Executor& executor, const Design& design, std::span<const Claim> claims,
                     std::uint64_t seed) {
  if (claims.empty()) return;
  const RowBlock& whole = design.rows;
  const RowBlock all{whole.columns, whole.target, whole.weights, whole.offsets};
  const CheckedSample sample(all, *executor.backend().accelerator(), seed);
  const std::unique_ptr<ResidentRows> rows = executor.backend().load(all)->select(sample.picked);
  Verifier verifier(executor, sample.design,
                    static_cast<double>(rows->rows()) / static_cast<double>(all.columns.rows));
  for (const Claim& claim : claims) {
    std::visit(Replay{*rows, verifier, claim.point.view()}, claim.content);
    verifier.pin();
  }
  verifier.verify();
}

}  // namespace talweg
