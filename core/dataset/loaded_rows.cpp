#include "core/dataset/loaded_rows.hpp"

#include "core/base/across_ranks.hpp"

namespace talweg {
void add_sums(Sums& total, Sums part) {
  if (total.gradient.empty()) {
    total = std::move(part);
    return;
  }
  total.loss += part.loss;
  std::ranges::transform(total.gradient, part.gradient, total.gradient.begin(), std::plus());
  std::ranges::transform(total.gram, part.gram, total.gram.begin(), std::plus());
}

Sums added(Ranks* ranks, Sums sums, Index terms, Gram gram) {
  sums.gradient.resize(terms);
  if (gram != Gram::none) sums.gram.resize(terms * terms);
  if (ranks == nullptr) return sums;
  sums.gradient.push_back(sums.loss);
  sums.gradient = added(ranks, std::move(sums.gradient));
  sums.loss = sums.gradient.back();
  sums.gradient.pop_back();
  if (gram != Gram::none) sums.gram = added(ranks, std::move(sums.gram));
  return sums;
}

void LoadedRows::plan_for(Backend& backend) {
  if (planned_for_ == &backend) return;
  kept_.clear();
  all_kept_ = false;
  const MatrixView& columns = problem_.rows().columns;
  const auto terms = static_cast<double>(basis_.size());
  const bool made_in_passing =
      basis_.linear() || (basis_.chain() && basis_.size() <= kLongestChain);
  const double row_bytes = static_cast<double>(columns.columns * columns.element_bytes()) + 24 +
                           (made_in_passing ? 0 : 8 * terms);
  // The rest is left for the Gram matrix and scratch space.
  const double room = (0.75 * backend.free_bytes() - 16 * terms * terms) / row_bytes;
  const Index rows = problem_.design.row_count();
  if (room >= static_cast<double>(rows)) {
    slice_rows_ = rows;
    // The CPU borrows a block, and a streamed one does not last.
    rows_to_keep_ = problem_.streamed() && problem_.executor.on_host() ? 0 : rows;
  } else {
    slice_rows_ = static_cast<Index>(std::max(room / 8, 1024.0));
    rows_to_keep_ = static_cast<Index>(std::max(room, 0.0)) - slice_rows_;
  }
  planned_for_ = &backend;
}

std::unique_ptr<ResidentRows> LoadedRows::load(Backend& backend, RowBlock block) const {
  if (target_ == Target::zero) block.target = block.offsets = {};
  return backend.load(block, basis_, loss_);
}

Sums LoadedRows::evaluate_here(Backend& backend, std::span<const double> weights, Gram gram) {
  plan_for(backend);
  Sums total;
  for (const auto& resident : kept_) add_sums(total, resident->evaluate(weights, gram));
  if (all_kept_) return total;
  std::size_t slices = 0;
  Index passed = 0;
  problem_.design.for_each_block([&](const RowBlock& block) {
    for (Index first = 0; first < block.columns.rows; first += slice_rows_) {
      const Index count = std::min(slice_rows_, block.columns.rows - first);
      passed += count;
      if (slices++ < kept_.size()) continue;
      std::unique_ptr<ResidentRows> resident = load(backend, block.slice(first, count));
      add_sums(total, resident->evaluate(weights, gram));
      if (passed <= rows_to_keep_) kept_.push_back(std::move(resident));
    }
  });
  all_kept_ = slices == kept_.size();
  return total;
}

Sums LoadedRows::evaluate(std::span<const double> weights, Gram gram) {
  return added(problem_.ranks(), problem_.executor.run([&](Backend& backend) {
    return evaluate_here(backend, weights, gram);
  }),
               basis_.size(), gram);
}

void LoadedRows::advance(std::span<Run> runs, Index steps) {
  const bool done = !problem_.streamed() && problem_.executor.run([&](Backend& backend) {
    plan_for(backend);
    if (slice_rows_ < problem_.design.row_count()) return false;
    if (kept_.empty()) kept_.push_back(load(backend, problem_.rows()));
    kept_.front()->advance(runs, steps);
    return true;
  });
  for (Index count = 0; count < steps && !done; ++count) {
    for (Run& run : runs) {
      if (run.progress.state == RunState::running)
        problem_.host().step(run, evaluate(run.weights, Gram::none));
    }
  }
}

}  // namespace talweg
