#include "cuda/run_batch.cuh"

#include <algorithm>

namespace talweg::gpu {
namespace {

template <class T>
std::vector<T> each(std::span<const Run> runs, T Run::* member) {
  std::vector<T> all;
  all.reserve(runs.size());
  for (const Run& run : runs) all.push_back(run.*member);
  return all;
}

std::vector<double> joined(std::span<const Run> runs, std::vector<double> Run::* member) {
  std::vector<double> all;
  for (const Run& run : runs) all.insert(all.end(), (run.*member).begin(), (run.*member).end());
  return all;
}

}  // namespace

BatchView RunBatch::load(Card& card, std::span<const Run> runs) {
  const Index size = std::ssize(runs.front().coefficients);
  return view_ = {std::ssize(runs),
                  size,
                  card.upload(each(runs, &Run::rule), rules_),
                  card.upload(each(runs, &Run::progress), progress_),
                  card.upload(joined(runs, &Run::coefficients), coefficients_),
                  gradients_.hold<double>(std::ssize(runs) * size),
                  card.upload(joined(runs, &Run::l1), l1_),
                  card.upload(joined(runs, &Run::lp), lp_)};
}

Index RunBatch::save(std::span<Run> runs, Index steps) const {
  const std::vector<RunProgress> progress = download(view_.progress, view_.runs);
  const std::vector<double> coefficients = download(view_.coefficients, view_.runs * view_.size);
  Index total = 0;
  for (Index k = 0; k < view_.runs; ++k) {
    const Index taken = progress[k].steps - runs[k].progress.steps;
    if (taken < (progress[k].state == RunState::running ? steps : 0) || taken > steps)
      throw BackendError("a run did not take the steps that were asked for");
    total += taken;
  }
  for (Index k = 0; k < view_.runs; ++k) {
    runs[k].progress = progress[k];
    std::copy_n(&coefficients[k * view_.size], view_.size, runs[k].coefficients.begin());
  }
  return total;
}

}  // namespace talweg::gpu
