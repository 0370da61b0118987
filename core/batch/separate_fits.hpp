#pragma once

#include <atomic>

#include "core/base/stopwatch.hpp"
#include "core/base/threads.hpp"
#include "core/dataset/executor.hpp"

namespace talweg {

/// Counts a batch's finished fits for the caller.
class BatchProgress {
 public:
  BatchProgress(const FitOptions& options, Index total) : options_(options), total_(total) {}

  /// Returns false once the caller has asked to stop.
  bool report(Index finished) {
    done_ = std::min(done_ + finished, total_);
    stopped_ = stopped_ || (options_.on_progress &&
                            !options_.on_progress({done_, total_, clock_.seconds(), false}));
    return !stopped_;
  }
  bool stopped() const { return stopped_; }

  /// For one fit of the batch, whose own steps count for nothing.
  FitOptions member_options() {
    FitOptions own = options_;
    own.history = false;
    own.on_progress = [this](const Progress&) { return caller_.here() ? report(0) : !stopped_; };
    return own;
  }

 private:
  const FitOptions& options_;
  Index total_;
  Index done_ = 0;
  std::atomic<bool> stopped_ = false;
  CallingThread caller_;
  Stopwatch clock_;
};

/// Members of a batch that need a descent of their own.
struct SeparateFits {
  std::vector<Index> members;
  Index terms;
  /// A member's rows, or nothing if they are a stream.
  std::function<std::optional<Index>(Index member)> rows;
  std::function<void(Index member, Executor& executor, const FitOptions& options)> fit;
  double repeats = 1;  ///< A member takes about as long as that many fits.
};

/// Small ones run side by side, each on one thread of the CPU. The others have the executor in
/// turn.
void run_separately(const SeparateFits& fits, Executor& executor, BatchProgress& progress);

/// For designs that differ from one only in a number of each row.
inline std::optional<Index> rows_in_memory(const Design& design) {
  return design.stream ? std::nullopt : std::optional(design.row_count());
}

}  // namespace talweg
