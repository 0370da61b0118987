// A design that stays on the device.
#include <thrust/reduce.h>

#include <algorithm>

#include "cuda/blas.cuh"
#include "cuda/residents.cuh"
#include "cuda/row_kernels.cuh"
#include "cuda/row_store.cuh"

namespace talweg::gpu {
namespace {

struct PassKernels {
  void (*sum)(RowsView, const double*, const RunProgress*, double*, double*);
  void (*burst)(RowsView, BatchView, Index);

  template <class Pass>
  static PassKernels of() {
    return {sum_rows<Pass>, burst_over_rows<Pass>};
  }
};

template <class T>
PassKernels choose_pass(Index size, bool chain) {
  if (chain && size <= 16) return PassKernels::of<RegisterPass<ChainTerms<T, 16>>>();
  if (chain) return PassKernels::of<RegisterPass<ChainTerms<T, kLongestChain>>>();
  if (size <= ColumnTerms<T>::kMostTerms) return PassKernels::of<RegisterPass<ColumnTerms<T>>>();
  return PassKernels::of<WidePass<T>>();
}

void enqueue_sum(const double* parts, Index count, Index size, double* totals) {
  launch(add_parts, divide_up(size, kWarps), kBlockSize, parts, count, size, totals);
}

class GpuRows final : public ResidentRows {
 public:
  GpuRows(const Card& card, const RowBlock& rows, const Basis& basis, LossFunction loss)
      : card_(card),
        store_(card, rows),
        size_(basis.size()),
        single_(rows.columns.precision == Precision::float32) {
    upload(basis.terms, terms_);
    stored_ = {store_.values(),
               rows.columns.rows,
               rows.columns.columns,
               store_.target(),
               store_.weights(),
               store_.offsets(),
               address(terms_),
               size_,
               basis.target_shift,
               basis.target_scale,
               loss};
    const bool chain = basis.chain() && size_ <= kLongestChain;
    expands_ = !chain && !(basis.linear() && size_ == stored_.columns + basis.first_slope());
    pass_ =
        single_ && !expands_ ? choose_pass<float>(size_, chain) : choose_pass<double>(size_, chain);
    // Enough blocks to fill the card, each with enough entries to pay for its share of the sums.
    blocks_ = std::clamp<Index>(std::min(stored_.rows * size_ / 4096, stored_.rows / kWarps), 1,
                                (size_ > 2048 ? 1 : 4) * Index{card.multiprocessors});
    gradient_parts_.resize(blocks_ * size_);
    loss_parts_.resize(blocks_);
  }

  Sums evaluate(std::span<const double> weights, Gram gram) override {
    return card_.run([&] {
      upload(std::vector(weights.begin(), weights.end()), point_);
      Sums sums;
      if (gram != Gram::none) sums.gram = gram_at_point();
      gradient_.resize(size_);
      enqueue_gradient(address(point_), nullptr, address(gradient_));
      sums.gradient = download(gradient_);
      sums.loss = thrust::reduce(loss_parts_.begin(), loss_parts_.end());
      return sums;
    });
  }

  void advance(std::span<Run> runs, Index steps) override {
    if (runs.empty()) return;
    card_.run([&] {
      enqueue_burst(batch_.load(runs), steps);
      batch_.save(runs);
    });
  }

 private:
  void enqueue_terms(Index first, const double* weights, const TermMatrix& out) {
    store_.require(std::min(stored_.rows, first + out.rows));
    launch(single_ ? write_terms<float> : write_terms<double>, divide_up(out.rows, kBlockSize),
           kBlockSize, stored_, first, weights, out);
  }

  /// The rows that the fused pass reads. Terms that it cannot make itself are stored, once.
  RowsView pass_rows() {
    store_.require(stored_.rows);
    if (!expands_) return stored_;
    if (expanded_.empty()) {
      std::vector<Term> plain(size_);
      for (Index j = 0; j < size_; ++j) plain[j].column = j;
      upload(plain, plain_terms_);
      DeviceVector<double> expanded(stored_.rows * size_);
      enqueue_terms(0, nullptr, {address(expanded), stored_.rows, size_, 1});
      expanded_.swap(expanded);
    }
    RowsView rows = stored_;
    rows.values = address(expanded_);
    rows.columns = size_;
    rows.terms = address(plain_terms_);
    return rows;
  }

  void enqueue_gradient(const double* weights, const RunProgress* progress, double* gradient) {
    launch(pass_.sum, blocks_, kBlockSize, pass_rows(), weights, progress, address(gradient_parts_),
           address(loss_parts_));
    enqueue_sum(address(gradient_parts_), blocks_, size_, gradient);
  }

  /// Nothing here waits for the device: a stopped run's kernels return at once.
  void enqueue_burst(const BatchView& batch, Index steps) {
    const Index entries = stored_.rows * size_;
    const bool runs_fill_card = batch.runs >= card_.multiprocessors;
    if (entries <= (runs_fill_card ? Index{1} << 22 : Index{1} << 15)) {
      launch(pass_.burst, batch.runs, kBlockSize, pass_rows(), batch, steps);
      return;
    }
    losses_.resize(batch.runs);
    for (Index count = 0; count < steps; ++count) {
      for (Index k = 0; k < batch.runs; ++k) {
        enqueue_gradient(batch.weights + k * size_, batch.progress + k,
                         batch.gradients + k * size_);
        enqueue_sum(address(loss_parts_), blocks_, 1, address(losses_) + k);
      }
      launch(step_after_sums, batch.runs, kBlockSize, batch, address(losses_));
    }
  }

  /// One narrow product would leave most of the card idle, so slices of rows get a product each.
  std::vector<double> gram_at_point() {
    const Index scratch = Index{card_.multiprocessors} * 65536;
    const Index entries = size_ * size_;
    const Index slices = std::clamp<Index>(std::min(scratch / 2 / entries, stored_.rows / 64), 1,
                                           2 * Index{card_.multiprocessors});
    const Index height =
        std::min(std::max<Index>(scratch / (slices * size_), 64), divide_up(stored_.rows, slices));
    const Index chunk = slices * height;
    DeviceVector<double> terms(chunk * size_);
    DeviceVector<double> grams(slices * entries);
    for (Index first = 0; first < stored_.rows; first += chunk) {
      enqueue_terms(first, address(point_), {address(terms), chunk, 1, chunk});
      card_.blas->add_grams(address(terms), height, slices, size_, address(grams));
    }
    DeviceVector<double> total(slices > 1 ? entries : 0);
    if (slices > 1) enqueue_sum(address(grams), slices, entries, address(total));
    std::vector<double> gram = download(slices > 1 ? total : grams);
    mirror_upper_triangle(gram, size_);
    return gram;
  }

  Card card_;
  RowStore store_;
  Index size_;
  bool single_;
  bool expands_ = false;
  RowsView stored_{};
  PassKernels pass_{};
  Index blocks_ = 1;
  DeviceVector<Term> terms_;
  DeviceVector<Term> plain_terms_;
  DeviceVector<double> expanded_;
  DeviceVector<double> point_;
  DeviceVector<double> gradient_;
  DeviceVector<double> gradient_parts_;
  DeviceVector<double> loss_parts_;
  DeviceVector<double> losses_;
  Batch batch_;
};

}  // namespace

std::unique_ptr<ResidentRows> load_rows(const Card& card, const RowBlock& rows, const Basis& basis,
                                        LossFunction loss) {
  return card.run([&] { return std::make_unique<GpuRows>(card, rows, basis, loss); });
}

}  // namespace talweg::gpu
