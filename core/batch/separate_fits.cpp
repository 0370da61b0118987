#include "core/batch/separate_fits.hpp"

#include "core/base/threads.hpp"
#include "core/dataset/backends.hpp"
#include "core/solve/plan.hpp"

namespace talweg {

void run_separately(const SeparateFits& fits, Executor& executor, BatchProgress& progress) {
  // In multiply-adds. A fit takes some tens of microseconds however small it is.
  constexpr double kLeastWork = 1e5;
  constexpr double kWorkBetweenReports = 2e8;
  const double max_work = executor.on_cpu() ? 5e7 : 1e6;
  const FitOptions options = progress.member_options();
  FitOptions on_one_thread = options;
  on_one_thread.threads = 1;
  on_one_thread.on_progress = {};
  on_one_thread.on_notice = {};
  const auto terms = static_cast<double>(fits.terms);
  const double steps =
      options.method == Method::plain ? static_cast<double>(plain_steps(options)) : 0;
  const double repeats = fits.repeats + static_cast<double>(options.bootstrap);

  std::vector<Index> small;
  double waiting = 0;
  const auto run_small = [&] {
    std::vector<double> passes(small.size());
    for_each_index(std::ssize(small), options.threads, [&](Index k) {
      Executor own(open_cpu(1), nullptr, OnFault::fail);
      fits.fit(small[k], own, on_one_thread);
      passes[k] = own.passes().cpu;
    });
    executor.count_passes(executor.cpu(), std::reduce(passes.begin(), passes.end()));
    progress.report(std::ssize(small));
    small.clear();
    waiting = 0;
  };
  for (const Index member : fits.members) {
    if (progress.stopped()) return;
    const std::optional<Index> rows = fits.rows(member);
    const double work = repeats * (kLeastWork + static_cast<double>(rows.value_or(0)) * terms *
                                                    (terms + 20 + steps));
    if (!rows || work > max_work) {
      fits.fit(member, executor, options);
      progress.report(1);
      continue;
    }
    small.push_back(member);
    waiting += work;
    if (waiting > kWorkBetweenReports * thread_count(options.threads)) run_small();
  }
  if (!progress.stopped()) run_small();
}

}  // namespace talweg
