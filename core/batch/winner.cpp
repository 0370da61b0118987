#include "core/batch/winner.hpp"

#include <fmt/format.h>

#include "core/base/if_finite.hpp"
#include "core/base/moments.hpp"
#include "core/base/option.hpp"

namespace talweg {
namespace {

double error_of(const Candidate& candidate) { return candidate.error.value_or(HUGE_VAL); }

/// Nothing lies below `floor`, so a winner there is at no edge.
template <class T>
void warn_at_edge(Option option, const std::vector<T>& list, T winner, T floor,
                  std::vector<std::string>& warnings) {
  if (list.empty()) return;
  const auto [min, max] = std::ranges::minmax(list);
  if (min == max || (winner != max && (winner != min || winner <= floor))) return;
  warnings.push_back(
      fmt::format("the winner has the {} {} that was tried, {}; a {} one may be better",
                  winner == max ? "largest" : "smallest", option, winner,
                  winner == max ? "larger" : "smaller"));
}

}  // namespace

void average_folds(Candidate& candidate) {
  std::vector<double> scored = candidate.fold_errors;
  std::erase_if(scored, [](double error) { return std::isnan(error); });
  if (!usable(candidate.status) || scored.empty()) {
    candidate.error_se.reset();
    return;
  }
  const Moments errors = Moments::of(scored);
  candidate.error = if_finite(errors.average());
  if (scored.size() > 1)
    candidate.error_se =
        if_finite(errors.deviation() / std::sqrt(static_cast<double>(scored.size() - 1)));
}

bool clearly_beats(const Candidate& better, const Candidate& other) {
  return error_of(better) * (1 + 1e-6) + 0.01 * better.error_se.value_or(0) < error_of(other);
}

std::optional<std::size_t> choose_winner(std::span<const Candidate> candidates, Rule rule,
                                         bool prefers_no_penalty) {
  const auto least = std::ranges::min_element(candidates, {}, error_of);
  if (!least->error) return std::nullopt;
  auto best = least;
  if (rule == Rule::one_standard_error) {
    const double limit = error_of(*least) + least->error_se.value_or(0);
    best = std::ranges::min_element(candidates, {}, [&](const Candidate& candidate) {
      return std::tuple(error_of(candidate) > limit, candidate.degree, -candidate.lambda,
                        error_of(candidate));
    });
  } else if (prefers_no_penalty) {
    const auto none = std::ranges::find_if(candidates, [&](const Candidate& candidate) {
      return candidate.lambda == 0 && candidate.degree == least->degree &&
             candidate.step == least->step;
    });
    if (none != candidates.end() && !clearly_beats(*least, *none)) best = none;
  }
  return best - candidates.begin();
}

void explain_failure(Tuning& tuning) {
  const Status status = tuning.candidates.front().status;
  if (usable(status))
    throw InputError(
        "no held-out row could be scored: each has a level that its fold's model has not seen, or "
        "overflows");
  tuning.fit.status = status;
  tuning.fit.message =
      status == Status::diverged
          ? fmt::format("every candidate diverged in some fold; use a smaller {}", Option::step)
      : status == Status::no_optimum
          ? fmt::format(
                "no candidate has an optimum in every fold; give a {} above 0, or fewer {} "
                "if a label is rare",
                Option::lambda, Option::folds)
          : "no candidate reached its optimum in every fold";
}

std::vector<std::string> winner_warnings(const Tuning& tuning, const TuneOptions& lists) {
  std::vector<std::string> warnings;
  const auto failed = [](const Candidate& candidate) { return !usable(candidate.status); };
  if (const auto count = std::ranges::count_if(tuning.candidates, failed); count > 0) {
    warnings.push_back(
        fmt::format("{} of the {} candidates failed in some fold ({}), and could not win", count,
                    tuning.candidates.size(),
                    name_of(std::ranges::find_if(tuning.candidates, failed)->status)));
  }
  const Candidate& winner = tuning.candidates[tuning.best.value_or(0)];
  warn_at_edge(Option::lambda, lists.lambdas, winner.lambda, 0.0, warnings);
  warn_at_edge(Option::degree, lists.degrees, winner.degree, 1, warnings);
  warn_at_edge(Option::step, lists.step_sizes, winner.step.value_or(0), 0.0, warnings);
  return warnings;
}

}  // namespace talweg
