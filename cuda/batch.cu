#include "cuda/batch.cuh"

#include <algorithm>

namespace talweg::gpu {
namespace {

template <class T>
void upload_each(std::span<const Run> runs, T Run::* member, DeviceVector<T>& to) {
  std::vector<T> all;
  all.reserve(runs.size());
  for (const Run& run : runs) all.push_back(run.*member);
  upload(all, to);
}

void upload_joined(std::span<const Run> runs, std::vector<double> Run::* member,
                   DeviceVector<double>& to) {
  std::vector<double> all;
  for (const Run& run : runs) all.insert(all.end(), (run.*member).begin(), (run.*member).end());
  upload(all, to);
}

}  // namespace

BatchView Batch::load(std::span<const Run> runs) {
  upload_each(runs, &Run::rule, rules_);
  upload_each(runs, &Run::progress, progress_);
  upload_joined(runs, &Run::weights, weights_);
  upload_joined(runs, &Run::l1, l1_);
  upload_joined(runs, &Run::lp, lp_);
  gradients_.resize(weights_.size());
  return {std::ssize(runs),  std::ssize(runs.front().weights),
          address(rules_),   address(progress_),
          address(weights_), address(gradients_),
          address(l1_),      address(lp_)};
}

void Batch::save(std::span<Run> runs) {
  const std::vector<RunProgress> progress = download(progress_);
  const std::vector<double> weights = download(weights_);
  for (std::size_t k = 0; k < runs.size(); ++k) {
    runs[k].progress = progress[k];
    std::copy_n(&weights[k * runs[k].weights.size()], runs[k].weights.size(),
                runs[k].weights.begin());
  }
}

}  // namespace talweg::gpu
