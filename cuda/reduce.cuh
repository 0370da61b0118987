#pragma once

#include "cuda/card.cuh"
#include "cuda/device_maths.cuh"

// Any sum or summary, in a fixed order. A Summand is called as summand(output, k), for each k below
// the depth, and returns a State, which is merged by += and starts as State{}.
namespace talweg::gpu {
namespace {

/// A thread merges every `slices`-th summand of one output, from `first` up to `depth`.
template <class State, class Summand>
__global__ void __launch_bounds__(kBlockSize, 1)
    reduce_slices(Summand summand, Index outputs, Index first, Index depth, Index slices, bool adds,
                  State* parts) {
  const Index thread = thread_in_grid();
  if (thread >= outputs * slices) return;
  const Index output = thread % outputs;
  State total = adds ? parts[thread] : State{};
  for (Index k = first + thread / outputs; k < depth; k += slices) total += summand(output, k);
  parts[thread] = total;
}

template <class State, class Stored = State>
struct Parts {
  const Stored* parts;
  Index outputs;

  TALWEG_DEVICE State operator()(Index output, Index k) const {
    return parts[k * outputs + output];
  }
};

/// Overwrites the totals, or `adds` to them.
template <class State, class Summand>
void enqueue_reduction(Card& card, Summand summand, Index outputs, Index depth, State* totals,
                       bool adds = false) {
  constexpr Index kFanIn = 32;
  if (outputs == 0) return;
  Index slices = std::min(Index{card.multiprocessors} * 1024 / outputs, divide_up(depth, kFanIn));
  slices = std::max<Index>(slices, 1);
  State* parts = slices == 1 ? totals : card.workspace.parts.hold<State>(2 * outputs * slices);
  // A summand may be in double-double, which costs several times a term.
  const Index stretch = slices * std::max<Index>(card.launch_limit / 4 / (outputs * slices), 1);
  for (Index first = 0; first == 0 || first < depth; first += stretch) {
    launch_each(reduce_slices<State, Summand>, outputs * slices, summand, outputs, first,
                std::min(depth, first + stretch), slices, first > 0 || (adds && slices == 1),
                parts);
  }
  while (slices > 1) {
    const Index fewer = divide_up(slices, kFanIn);
    State* next = fewer == 1 ? totals : parts + outputs * slices;
    launch_each(reduce_slices<State, Parts<State>>, outputs * fewer, {parts, outputs}, outputs, 0,
                slices, fewer, adds && fewer == 1, next);
    parts = next;
    slices = fewer;
  }
}

template <class Summand, class State = Summand::State>
std::vector<State> reduce(Card& card, Summand summand, Index outputs, Index depth) {
  State* totals = card.workspace.results.hold<State>(outputs);
  enqueue_reduction(card, summand, outputs, depth, totals);
  return download(totals, outputs);
}

}  // namespace
}  // namespace talweg::gpu
