// Steps from a Gram matrix. A run gets part of a warp, a block, or a column of a cuBLAS product.
#include "cuda/blas.cuh"
#include "cuda/block_steps.cuh"
#include "cuda/residents.cuh"

namespace talweg::gpu {
namespace {

struct QuadraticView {
  const double* gram;
  const double* moment;
  const double* anchor;
  const double* anchor_gradient;
  double anchor_loss;
};

/// `Width` neighbouring lanes, each with one coefficient in a register.
template <int Width>
struct LaneTeam {
  static TALWEG_DEVICE Index first() { return 0; }
  static TALWEG_DEVICE Index stride() { return 1; }
  static TALWEG_DEVICE double sum(double value) {
    const unsigned lanes = (kWholeWarp >> (kWarpSize - Width))
                           << (threadIdx.x % kWarpSize / Width * Width);
    return sum_over_lanes(value, 1, Width, lanes);
  }
};

/// One lane's row of the Gram matrix.
template <int Width>
struct GramRow {
  double entries[Width];
  double negated_moment;

  /// The whole warp calls this together.
  TALWEG_DEVICE double gradient(double coefficient) const {
    double sums[4] = {negated_moment, 0, 0, 0};  // Four short chains wait less than one long one.
#pragma unroll
    for (int k = 0; k < Width; ++k) {
      sums[k % 4] =
          mul_add(entries[k], __shfl_sync(kWholeWarp, coefficient, k, Width), sums[k % 4]);
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
};

constexpr int kLaneBlockSize = 2 * kWarpSize;

/// A whole burst in registers. Lanes beyond the size hold zeros, and teams beyond the last run
/// repeat it without saving.
template <int Width>
__global__ void __launch_bounds__(kLaneBlockSize, 1)
    burst_in_lanes(QuadraticView quadratic, BatchView batch, Index steps) {
  const Index team = thread_in_grid() / Width;
  const Index index = team < batch.runs ? team : batch.runs - 1;
  const int j = thread_in_block() % Width;
  const bool live = j < batch.size;
  if (thread_in_grid() / kWarpSize * (kWarpSize / Width) >= batch.runs) return;
  GramRow<Width> row;
#pragma unroll
  for (int k = 0; k < Width; ++k)
    row.entries[k] = live && k < batch.size ? quadratic.gram[k * batch.size + j] : 0;
  row.negated_moment = live ? -quadratic.moment[j] : 0;
  const double anchor = live ? quadratic.anchor[j] : 0;
  const double anchor_gradient = live ? quadratic.anchor_gradient[j] : 0;
  const Index at = index * batch.size + j;
  double coefficient = live ? batch.coefficients[at] : 0;
  const double l1 = live ? batch.l1[at] : 0;
  const double lp = live ? batch.lp[at] : 0;
  const StepRule rule = batch.rules[index];
  RunProgress progress = batch.progress[index];

  for (Index left = steps; left > 0; --left) {
    const bool running = progress.state == RunState::running;
    if (!__any_sync(kWholeWarp, running)) break;
    // Up to the next step that settles, nothing need be tested if the whole warp agrees.
    const auto until_settling =
        static_cast<int>(kSettleInterval - 1 - progress.steps % kSettleInterval);
    const bool in_step = __shfl_sync(kWholeWarp, until_settling, 0) == until_settling;
    if (__all_sync(kWholeWarp, running && in_step && !rule.proximal && !has_stop_rule(rule))) {
      const int count = left < until_settling ? static_cast<int>(left) : until_settling;
      for (int k = 0; k < count; ++k)
        coefficient = descend(coefficient, with_ridge(row.gradient(coefficient), lp, coefficient),
                              -rule.step);
      progress.steps += count;
      left -= count;
      if (left == 0) break;
    }
    const double gradient = row.gradient(coefficient);
    if (!running) continue;
    const RunView run{&coefficient, &gradient, &l1, &lp, 1};
    const LaneTeam<Width> lanes;
    const double loss =
        rule.stop_change < 0
            ? 0
            : quadratic.anchor_loss + rise_from_anchor(lanes, run, &anchor, &anchor_gradient);
    take_step(lanes, rule, run, loss, progress);
  }
  __syncwarp();  // A repeating team has read what the last run is about to overwrite.
  if (team >= batch.runs || !live) return;
  batch.coefficients[at] = coefficient;
  if (j == 0) batch.progress[index] = progress;
}

TALWEG_DEVICE double loss_in_block(const QuadraticView& quadratic, const RunView& run,
                                   const StepRule& rule) {
  if (rule.stop_change < 0) return 0;
  return quadratic.anchor_loss +
         rise_from_anchor(BlockTeam{}, run, quadratic.anchor, quadratic.anchor_gradient);
}

/// A whole burst in one block. The matrix is symmetric, so threads read along its columns.
__global__ void __launch_bounds__(kBlockSize, 1)
    burst_in_block(QuadraticView quadratic, BatchView batch, Index steps) {
  step_in_block(batch, steps, [&](const RunView& run, double* gradient, const StepRule& rule) {
    for (Index j = BlockTeam::first(); j < run.count; j += BlockTeam::stride()) {
      double sum = -quadratic.moment[j];
#pragma unroll 8
      for (Index k = 0; k < run.count; ++k)
        sum = mul_add(quadratic.gram[k * run.count + j], run.coefficients[k], sum);
      gradient[j] = sum;
    }
    return loss_in_block(quadratic, run, rule);
  });
}

/// One step, once the gradients hold gram × coefficients.
__global__ void __launch_bounds__(kBlockSize, 1)
    step_after_product(QuadraticView quadratic, BatchView batch) {
  step_in_block(batch, 1, [&](const RunView& run, double* gradient, const StepRule& rule) {
    for (Index j = BlockTeam::first(); j < run.count; j += BlockTeam::stride())
      gradient[j] -= quadratic.moment[j];
    return loss_in_block(quadratic, run, rule);
  });
}

class GpuQuadratic final : public ResidentQuadratic {
 public:
  GpuQuadratic(Card& card, const Quadratic& quadratic)
      : card_(card),
        view_{card.upload(quadratic.gram, gram_), card.upload(quadratic.moment, moment_),
              card.upload(quadratic.anchor, anchor_),
              card.upload(quadratic.anchor_gradient, anchor_gradient_), quadratic.anchor_loss} {}

  void advance(std::span<Run> runs, Index steps) override {
    if (runs.empty()) return;
    card_.run([&] {
      const BatchView batch = batch_.load(card_, runs);
      // A matrix's entry costs far less than a row's term.
      in_short_launches(card_, batch, steps, batch.size * (4 + batch.size / 16),
                        [&](const BatchView& some, Index count) { enqueue(view_, some, count); });
      batch_.save(runs, steps);
    });
  }

 private:
  template <int Width>
  static void enqueue_in_lanes(const QuadraticView& quadratic, const BatchView& batch,
                               Index steps) {
    launch(burst_in_lanes<Width>, divide_up(batch.runs * Width, kLaneBlockSize), kLaneBlockSize,
           quadratic, batch, steps);
  }

  void enqueue(const QuadraticView& quadratic, const BatchView& batch, Index steps) {
    // Once blocks must queue for the card, one product that reads the matrix once is faster.
    const Index widest_in_block = batch.runs <= 4 * Index{card_.multiprocessors} ? 256 : 64;
    if (batch.size <= 4) {
      enqueue_in_lanes<4>(quadratic, batch, steps);
    } else if (batch.size <= 8) {
      enqueue_in_lanes<8>(quadratic, batch, steps);
    } else if (batch.size <= 16) {
      enqueue_in_lanes<16>(quadratic, batch, steps);
    } else if (batch.size <= kWarpSize) {
      enqueue_in_lanes<kWarpSize>(quadratic, batch, steps);
    } else if (batch.size <= widest_in_block) {
      launch(burst_in_block, batch.runs, kBlockSize, quadratic, batch, steps);
    } else {
      for (Index count = 0; count < steps; ++count) {
        card_.blas.multiply<double>({quadratic.gram, batch.size}, {batch.coefficients, batch.size},
                                    batch.size, batch.runs, batch.size, batch.gradients);
        launch(step_after_product, batch.runs, kBlockSize, quadratic, batch);
      }
    }
  }

  Card& card_;
  DeviceBuffer gram_;
  DeviceBuffer moment_;
  DeviceBuffer anchor_;
  DeviceBuffer anchor_gradient_;
  QuadraticView view_;
  RunBatch batch_;
};

}  // namespace

std::unique_ptr<ResidentQuadratic> load_quadratic(Card& card, const Quadratic& quadratic) {
  return card.run([&] { return std::make_unique<GpuQuadratic>(card, quadratic); });
}

}  // namespace talweg::gpu
