// Steps from a Gram matrix.
//
// A product by broadcast would wait on one cross-lane move for every coefficient. Here each
// coefficient vector is used as it stands, against the diagonals of its block of the matrix, and
// only the few finished sums change lanes.
#include "cpu/kernels/steps.hpp"

#include <array>
#include <cmath>
#include <utility>

#include "cpu/kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/steps.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace talweg::cpu::HWY_NAMESPACE {
namespace {

#include "cpu/kernels/vector_maths.inl"
#include "talweg/backend/penalties.inl"
#include "talweg/backend/step_rule.inl"

/// Sum `turn` holds, in lane l, a part of row l XOR turn.
constexpr Index kTurns = std::min<Index>(kLanes, 4);
/// Vectors of eight lanes are also used with their halves swapped.
constexpr Index kHalves = kLanes / kTurns;
constexpr Index kPanelVectors = 2;
/// Up to this many vectors of coefficients stay in registers from step to step.
constexpr Index kResidentVectors = std::min<Index>(8, 32 / kLanes);

/// With more coefficients, the rule costs little beside the product, which threads may share.
constexpr Index kMostGliding = 128;

struct VectorTeam {
  static Index first() { return 0; }
  static Index stride() { return kLanes; }
  static TALWEG_SHARED double sum(Real value) { return sum_lanes(value); }
};

TALWEG_SHARED RunView view_of(RunBuffers& buffers) {
  return {buffers.coefficients.data(), buffers.gradient.data(), buffers.l1.data(),
          buffers.lp.data(), buffers.size};
}

PackedQuadratic pack(const Quadratic& quadratic) {
  const Index size = quadratic.size();
  const Index vectors = divide_up(size, kLanes);
  Buffer<double> gram(vectors * vectors * kLanes * kLanes);
  double* next = gram.data();
  for (Index panel = 0; panel < vectors; panel += kPanelVectors) {
    for (Index input = 0; input < vectors * kHalves; ++input) {
      for (Index output = panel; output < std::min(vectors, panel + kPanelVectors); ++output) {
        for (Index slot = 0; slot < kTurns * kLanes; ++slot) {
          const Index lane = slot % kLanes;
          const Index row = output * kLanes + (lane ^ (slot / kLanes));
          const Index column = input / kHalves * kLanes + (lane ^ (input % kHalves * kTurns));
          *next++ = row < size && column < size ? quadratic.gram[row * size + column] : 0;
        }
      }
    }
  }
  Buffer<double> negated_moment(quadratic.moment);
  for (Index j = 0; j < size; ++j) negated_moment[j] = -negated_moment[j];
  return {divide_up(vectors, kPanelVectors),
          vectors,
          std::move(gram),
          std::move(negated_moment),
          Buffer<double>(quadratic.anchor),
          Buffer<double>(quadratic.anchor_gradient),
          quadratic.anchor_loss};
}

/// The gradient of `Outputs` vectors of rows.
template <Index Outputs>
struct PanelSums {
  Real sums[Outputs][kTurns];

  /// With `First`, the sums start here, from sums[·][0] alone.
  template <bool First>
  TALWEG_SHARED void add(const double*& gram, Real coefficients) {
    add_diagonals<First>(gram, coefficients);
#if HWY_MAX_BYTES == 64
    add_diagonals<false>(gram, hn::ConcatLowerUpper(kTag, coefficients, coefficients));
#endif
  }

  template <bool First>
  TALWEG_SHARED void add_diagonals(const double*& gram, Real coefficients) {
    TALWEG_UNROLL
    for (Index output = 0; output < Outputs; ++output) {
      TALWEG_UNROLL
      for (Index turn = kTurns - 1; turn >= 0; --turn) {
        const Real entries = load(gram + (output * kTurns + turn) * kLanes);
        Real& sum = sums[output][turn];
        sum = First && turn > 0 ? entries * coefficients : mul_add(entries, coefficients, sum);
      }
    }
    gram += Outputs * kTurns * kLanes;
  }

  TALWEG_SHARED Real total(Index output) const {
    const Real* turns = sums[output];
#if HWY_TARGET == HWY_SCALAR
    return turns[0];
#elif HWY_MAX_BYTES == 16
    return turns[0] + hn::Reverse2(kTag, turns[1]);
#else
    return (turns[0] + hn::Reverse2(kTag, turns[1])) +
           hn::SwapAdjacentBlocks(turns[2] + hn::Reverse2(kTag, turns[3]));
#endif
  }
};

/// Calls finish(at, start(at) + gram × coefficients) for each vector of rows in one panel.
template <Index Outputs, class Start, class Finish>
TALWEG_SHARED void multiply_panel(const PackedQuadratic& quadratic, Index first,
                                  const double* coefficients, Start start, Finish finish) {
  const double* gram = quadratic.gram.data() + first * quadratic.vectors * kLanes * kLanes;
  PanelSums<Outputs> panel;
  TALWEG_UNROLL
  for (Index output = 0; output < Outputs; ++output)
    panel.sums[output][0] = start((first + output) * kLanes);
  panel.template add<true>(gram, load(coefficients));
  for (Index input = 1; input < quadratic.vectors; ++input) {
    panel.template add<false>(gram, load(coefficients + input * kLanes));
  }
  TALWEG_UNROLL
  for (Index output = 0; output < Outputs; ++output)
    finish((first + output) * kLanes, panel.total(output));
}

template <class Start, class Finish>
TALWEG_SHARED void multiply_panels(const PackedQuadratic& quadratic, Index first, Index last,
                                   const double* coefficients, Start start, Finish finish) {
  for (Index vector = first * kPanelVectors; vector < last * kPanelVectors;
       vector += kPanelVectors) {
    if (vector + kPanelVectors <= quadratic.vectors) {
      multiply_panel<kPanelVectors>(quadratic, vector, coefficients, start, finish);
    } else {
      multiply_panel<1>(quadratic, vector, coefficients, start, finish);
    }
  }
}

void multiply(const PackedQuadratic& quadratic, Index first, Index last, RunBuffers& buffers) {
  multiply_panels(
      quadratic, first, last, buffers.coefficients.data(),
      [from = quadratic.negated_moment.data()](Index at)
          TALWEG_INLINE_LAMBDA { return load(from + at); },
      [to = buffers.gradient.data()](Index at, Real total)
          TALWEG_INLINE_LAMBDA { store(total, to + at); });
}

double loss(const PackedQuadratic& quadratic, RunBuffers& buffers) {
  return quadratic.anchor_loss + rise_from_anchor(VectorTeam{}, view_of(buffers),
                                                  quadratic.anchor.data(),
                                                  quadratic.anchor_gradient.data());
}

void step(const StepRule& rule, RunBuffers& buffers, double loss, RunProgress& progress) {
  take_step(VectorTeam{}, rule, view_of(buffers), loss, progress);
}

/// Steps with nothing to watch and no proximal part, the coefficients held in registers.
template <Index Vectors, bool Ridge>
struct Glide {
  const double* negated_moment;
  const double* ridge;
  Real negated_step;
  Real coefficients[Vectors];
  Real next[Vectors];

  template <Index First>
  TALWEG_SHARED void step_panels(const double* gram) {
    constexpr Index kOutputs = std::min(kPanelVectors, Vectors - First);
    PanelSums<kOutputs> panel;
    TALWEG_UNROLL
    for (Index output = 0; output < kOutputs; ++output) {
      const Index at = (First + output) * kLanes;
      const Real start = load(negated_moment + at);
      panel.sums[output][0] =
          Ridge ? with_ridge(start, load(ridge + at), coefficients[First + output]) : start;
    }
    panel.template add<true>(gram, coefficients[0]);
    TALWEG_UNROLL
    for (Index input = 1; input < Vectors; ++input)
      panel.template add<false>(gram, coefficients[input]);
    TALWEG_UNROLL
    for (Index output = 0; output < kOutputs; ++output) {
      next[First + output] =
          descend(coefficients[First + output], panel.total(output), negated_step);
    }
    if constexpr (First + kOutputs < Vectors) step_panels<First + kOutputs>(gram);
  }

  static void run(const PackedQuadratic& quadratic, double step, RunBuffers& buffers, Index steps) {
    Glide glide{quadratic.negated_moment.data(), buffers.lp.data(), constant(-step), {}, {}};
    TALWEG_UNROLL
    for (Index v = 0; v < Vectors; ++v)
      glide.coefficients[v] = load(&buffers.coefficients[v * kLanes]);
    const double* gram = quadratic.gram.data();
    for (Index count = 0; count < steps; ++count) {
      // Hides that the matrix never changes, or the compiler copies it to the stack first.
      if constexpr (Vectors > 1) asm volatile("" : "+r"(gram));
      glide.template step_panels<0>(gram);
      TALWEG_UNROLL
      for (Index v = 0; v < Vectors; ++v) glide.coefficients[v] = glide.next[v];
    }
    TALWEG_UNROLL
    for (Index v = 0; v < Vectors; ++v)
      store(glide.coefficients[v], &buffers.coefficients[v * kLanes]);
  }
};

/// As Glide, for more coefficients. They pass to and fro between two buffers.
template <bool Ridge>
void glide_in_memory(const PackedQuadratic& quadratic, double step, RunBuffers& buffers,
                     Index steps) {
  const double* negated_moment = quadratic.negated_moment.data();
  const double* ridge = buffers.lp.data();
  double* coefficients = buffers.coefficients.data();
  double* next = buffers.gradient.data();
  for (Index count = 0; count < steps; ++count, std::swap(coefficients, next)) {
    multiply_panels(
        quadratic, 0, quadratic.panels, coefficients,
        [=](Index at) TALWEG_INLINE_LAMBDA {
          const Real start = load(negated_moment + at);
          return Ridge ? with_ridge(start, load(ridge + at), load(coefficients + at)) : start;
        },
        [=](Index at, Real gradient) TALWEG_INLINE_LAMBDA {
          store(descend(load(coefficients + at), gradient, constant(-step)), next + at);
        });
  }
  if (steps % 2 == 1) std::copy_n(coefficients, quadratic.vectors * kLanes, next);
}

using GlideFunction = void (*)(const PackedQuadratic&, double, RunBuffers&, Index);

template <Index Vectors = kResidentVectors>
GlideFunction glide_for(Index vectors, bool ridge) {
  if constexpr (Vectors == 0) {
    if (vectors * kLanes > kMostGliding) return nullptr;
    return ridge ? glide_in_memory<true> : glide_in_memory<false>;
  } else {
    if (vectors != Vectors) return glide_for<Vectors - 1>(vectors, ridge);
    return ridge ? Glide<Vectors, true>::run : Glide<Vectors, false>::run;
  }
}

void burst(const PackedQuadratic& quadratic, const StepRule& rule, RunBuffers& buffers, Index steps,
           RunProgress& progress) {
  bool ridge = false;
  for (Index j = 0; j < buffers.size; ++j) ridge |= buffers.lp[j] != 0;
  const GlideFunction glide =
      rule.proximal || has_stop_rule(rule) ? nullptr : glide_for(quadratic.vectors, ridge);
  const Index end = progress.steps + steps;
  while (progress.steps < end && progress.state == RunState::running) {
    if (glide != nullptr) {
      // The step that settles always goes through the full rule below.
      const Index count =
          std::min(end - progress.steps, kSettleInterval - 1 - progress.steps % kSettleInterval);
      glide(quadratic, rule.step, buffers, count);
      progress.steps += count;
      if (progress.steps == end) break;
    }
    multiply(quadratic, 0, quadratic.panels, buffers);
    step(rule, buffers, rule.stop_change >= 0 ? loss(quadratic, buffers) : 0, progress);
  }
}

void add_scaled(double* y, double factor, const double* x, Index count) {
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes)
    store(mul_add(constant(factor), load(x + i), load(y + i)), y + i);
  for (; i < count; ++i) y[i] += factor * x[i];
}

constexpr StepKernels kKernels{pack, multiply, loss, step, burst, add_scaled};

}  // namespace
}  // namespace talweg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace talweg::cpu {

const StepKernels& step_kernels(InstructionSet set) {
  return *TALWEG_FOR_INSTRUCTION_SET(set, kKernels);
}

}  // namespace talweg::cpu
#endif
