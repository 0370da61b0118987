// A block's threads, as fibers that run until they must wait for each other.
#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <boost/context/detail/fcontext.hpp>
#include <numeric>
#include <random>
#include <vector>

#include "tests/standin/device.hpp"
#include "tests/standin/prelude.hpp"

// NOLINTBEGIN(readability-identifier-naming): these are CUDA's names.
uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;  // NOLINT(bugprone-throwing-static-initialization): CUDA omits noexcept.
dim3 gridDim;   // NOLINT(bugprone-throwing-static-initialization)
// NOLINTEND(readability-identifier-naming)

namespace standin {
namespace {

// The raw switch, since a failed block's threads must be dropped without unwinding.
namespace context = boost::context::detail;

constexpr unsigned kWarp = 32;
constexpr std::size_t kStackBytes = std::size_t{64} << 10U;

enum class State { ready, at_barrier, meeting, done };

struct Thread {
  std::vector<char> stack = std::vector<char>(kStackBytes);
  context::fcontext_t resume = nullptr;
  State state = State::ready;
  int line = 0;
  unsigned mask = 0;
  std::uint64_t given = 0;
  WarpValues received{};
};

struct Block {
  std::vector<Thread> threads;
  std::vector<unsigned> meeting;  ///< For each warp, the lanes that wait for others.
  unsigned count = 0;
  context::fcontext_t scheduler = nullptr;
  const std::function<void()>* body = nullptr;
  std::string problem;
} block;

void yield(State state) {
  block.threads[threadIdx.x].state = state;
  block.scheduler = context::jump_fcontext(block.scheduler, nullptr).fctx;
}

void enter(context::transfer_t from) {
  block.scheduler = from.fctx;
  (*block.body)();
  yield(State::done);
}

/// Lets one warp get as far ahead of the others as it can.
void run_warp(unsigned warp, const std::vector<unsigned>& lanes) {
  for (bool moved = true; moved && block.problem.empty();) {
    moved = false;
    for (const unsigned lane : lanes) {
      const unsigned index = warp * kWarp + lane;
      if (index >= block.count || block.threads[index].state != State::ready) continue;
      threadIdx = {index, 0, 0};
      block.threads[index].resume =
          context::jump_fcontext(block.threads[index].resume, nullptr).fctx;
      moved = true;
    }
  }
}

std::vector<unsigned> ordered(unsigned count, Order order) {
  // NOLINTNEXTLINE(bugprone-random-generator-seed,cert-msc*): failures must repeat.
  static std::minstd_rand random;
  std::vector<unsigned> indexes(count);
  std::iota(indexes.begin(), indexes.end(), 0);
  if (order == Order::backward) std::ranges::reverse(indexes);
  if (order == Order::shuffled) std::ranges::shuffle(indexes, random);
  return indexes;
}

}  // namespace

void fail_thread(const char* problem) {
  block.problem = problem;
  for (;;) yield(State::done);
}

void barrier(int line) {
  block.threads[threadIdx.x].line = line;
  yield(State::at_barrier);
}

const WarpValues& meet(unsigned mask, std::uint64_t value, int line) {
  Thread& self = block.threads[threadIdx.x];
  const unsigned warp = threadIdx.x / kWarp;
  const unsigned own = 1U << (threadIdx.x % kWarp);
  if ((mask & own) == 0) fail_thread("a lane is not in its own mask");
  self.line = line;
  self.mask = mask;
  self.given = value;
  block.meeting[warp] |= own;
  const std::span<Thread> lanes(&block.threads[std::size_t{warp} * kWarp], kWarp);
  bool complete = (block.meeting[warp] & mask) == mask;
  WarpValues values{};
  for (unsigned lane = 0; lane < kWarp && complete; ++lane) {
    if ((mask >> lane & 1U) == 0) continue;
    complete = lanes[lane].line == line && lanes[lane].mask == mask;
    values.at(lane) = lanes[lane].given;
  }
  if (complete) {
    block.meeting[warp] &= ~mask;
    for (unsigned lane = 0; lane < kWarp; ++lane) {
      if ((mask >> lane & 1U) == 0) continue;
      lanes[lane].received = values;
      lanes[lane].state = State::ready;
    }
  }
  yield(complete ? State::ready : State::meeting);
  return self.received;
}

std::string run_block(unsigned threads, Order order, const std::function<void()>& thread) {
  const unsigned warps = (threads + kWarp - 1) / kWarp;
  block.threads.resize(std::max<std::size_t>(block.threads.size(), std::size_t{warps} * kWarp));
  block.meeting.assign(warps, 0);
  block.count = threads;
  block.body = &thread;
  block.problem.clear();
  const std::span<Thread> all(block.threads.data(), threads);
  for (Thread& fiber : all) {
    ASAN_UNPOISON_MEMORY_REGION(fiber.stack.data(), kStackBytes);
    fiber.resume = context::make_fcontext(fiber.stack.data() + kStackBytes, kStackBytes, enter);
    fiber.state = State::ready;
  }
  for (;;) {
    for (const unsigned warp : ordered(warps, order)) run_warp(warp, ordered(kWarp, order));
    if (!block.problem.empty()) return block.problem;
    if (std::ranges::all_of(all, [](const Thread& fiber) { return fiber.state == State::done; }))
      return "";
    for (const Thread& fiber : all) {
      if (fiber.state == State::meeting)
        return "a divergent shuffle at line " + std::to_string(fiber.line);
    }
    const int line = std::ranges::find(all, State::at_barrier, &Thread::state)->line;
    for (Thread& fiber : all) {
      if (fiber.state != State::at_barrier || fiber.line != line)
        return "a divergent barrier at line " + std::to_string(line);
      fiber.state = State::ready;
    }
  }
}

}  // namespace standin
