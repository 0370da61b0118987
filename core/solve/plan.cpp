#include "core/solve/plan.hpp"

#include <fmt/format.h>
#include <omp.h>

#include "core/dataset/backends.hpp"
#include "core/objective/level_terms.hpp"
#include "core/solve/rates.hpp"
#include "talweg/backend/accelerator.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

/// A double-double pass costs less than a tenth of a millisecond.
bool tiny(const Problem& problem) { return problem.rows * problem.size() <= 32768; }

bool sparse(const Problem& problem) { return problem.design.rows.columns.sparse(); }

/// Large enough that what float32 saves outweighs the passes that correct it.
bool large_gram(double rows, double terms) {
  const double side = std::min(rows, terms);
  return side >= 40 && rows * terms * side >= 5e7;
}

/// It only steers: the gradient stays float64. It takes half the time on the CPU, and a small part
/// of it on a workstation's card. A card with fast float64 gains nothing.
bool float32_gram_pays(const Problem& problem) {
  if ((problem.data.on_gpu() && !problem.data.slow_float64()) ||
      !large_gram(static_cast<double>(problem.rows), static_cast<double>(problem.size())))
    return false;
  return problem.wide() ? problem.family.quadratic
                        : problem.design.terms.linear() && !sparse(problem);
}

/// The CPU makes a polynomial's float32 Gram matrix from two sums for each term. A penalty needs
/// the SDs from the exact one, and a sandwich has it twice.
bool banded_gram_pays(const Problem& problem) {
  const bool sandwich =
      problem.options.errors != Errors::classical || !problem.design.clusterings.empty();
  return problem.design.terms.chain() && !sandwich && !problem.penalty.active() &&
         !problem.data.on_gpu() && problem.size() > kNarrowGramTerms && problem.size() <= 24 &&
         problem.used_rows >= 50'000;
}

/// A ridge fit with so many terms that dozens of passes cost less than its Hessians. With more rows
/// for each term, a sample's Hessian is cheap and good. A path shares its Hessians.
bool conjugate_gradients_pay(const Problem& problem) {
  // A multinomial's Hessian is a pass for each pair of labels.
  if (problem.multinomial())
    return problem.penalty.quadratic() &&
           (problem.loss.labels > 20 ||
            problem.rows * problem.size() * problem.loss.labels > 3'000'000 ||
            problem.size() > 400);
  return !problem.family.quadratic && problem.penalty.active() && problem.penalty.quadratic() &&
         !problem.on_path && !problem.design.stream && !sparse(problem) &&
         problem.design.terms.linear() && std::min(problem.size(), problem.used_rows) >= 128 &&
         problem.rows < 500 * problem.size();
}

HessianForm hessian_form(const Problem& problem) {
  if (!problem.penalty.active() || problem.size() < 400 || problem.sufficient != nullptr)
    return HessianForm::stored;
  if (problem.penalty.sparse() &&
      (problem.wide() || problem.multinomial() || problem.design.terms.linear()))
    return HessianForm::working_set;
  const bool penalised = problem.penalty.lambda > 0 &&
                         std::ranges::count(problem.penalty.factors, 0.0) < problem.used_rows;
  return penalised && problem.wide() && problem.size() > 2 * problem.used_rows
             ? HessianForm::implicit
             : HessianForm::stored;
}

/// Ridge needs only a factorisation, but along a path that would be one for each λ.
Plan plan_with_hessians(const Problem& problem, bool on_path) {
  const bool factorises = problem.penalty.quadratic() && !(on_path && problem.penalty.active());
  Plan plan;
  if (factorises && problem.family.quadratic && problem.wide() &&
      (problem.penalty.uniform() || !problem.penalty.active())) {
    plan.direction = Direction::dual;
  } else {
    plan.form = hessian_form(problem);
    if (!factorises || plan.form != HessianForm::stored) plan.direction = Direction::proximal;
  }
  // Standard errors are not improved by refinement. Other losses end with a Hessian for them.
  const bool steers_only = !(problem.family.quadratic && problem.wants_inference());
  if (plan.form == HessianForm::stored && problem.sufficient == nullptr &&
      ((steers_only && float32_gram_pays(problem)) ||
       (problem.family.quadratic && banded_gram_pays(problem))))
    plan.hessian = Arithmetic::float32;
  if (problem.size() > kNarrowGramTerms && !tiny(problem))
    plan.max_gap_ratio = problem.size() > 400 ? 0.1 : 0.02;
  return plan;
}

/// Time and memory go with the entries that the rows store.
Plan plan_without_gram(const Problem& problem) {
  if (level_terms(problem)) return {.direction = Direction::elimination, .max_gap_ratio = 0.02};
  if (problem.penalty.quadratic()) return {Direction::conjugate_gradients};
  if (!problem.penalty.sparse()) return {Direction::proximal, HessianForm::products};
  return {.direction = Direction::proximal, .form = HessianForm::working_set, .max_gap_ratio = 0.1};
}

/// If those ways fail, a Gram matrix is still within reach.
bool affords_gram(const Problem& problem) {
  return problem.size() <= 5000 && problem.design.absorbed_terms == 0;
}

/// A Cholesky factorisation reaches about half the rate of a product. A GPU's matrix goes there and
/// back, and is read again by the CPU's check.
double factor_seconds(double size, const Throughput& rates) {
  const double bytes = sizeof(double) * size * size;
  return size * size * size / 3 / rates.gram_multiply_adds +
         (rates.upload_bytes > 0 ? 8 * bytes / rates.upload_bytes : 0);
}

std::string_view name_of(Arithmetic arithmetic) {
  constexpr std::array kNames{"float32", "float64", "double-double"};
  return kNames.at(static_cast<std::size_t>(arithmetic));
}

}  // namespace

Curvature Plan::curvature() const {
  const bool stored = direction == Direction::cholesky ||
                      (direction == Direction::proximal && form == HessianForm::stored);
  return stored ? Curvature{SecondOrder::gram, hessian} : Curvature{};
}

std::string Plan::name() const {
  constexpr std::array kDirections{"Cholesky", "dual", "conjugate gradients", "proximal Newton",
                                   "elimination of levels"};
  constexpr std::array kForms{"", " on a working set", " by Woodbury's identity",
                              " by products with the Hessian"};
  return fmt::format("{}{}{} in {}, gradients in {}", interior_point ? "interior point, by " : "",
                     kDirections.at(static_cast<std::size_t>(direction)),
                     kForms.at(static_cast<std::size_t>(form)), name_of(hessian),
                     name_of(gradient));
}

Plan make_plan(const Problem& problem) {
  if (problem.skips_gram()) return plan_without_gram(problem);
  if (problem.bounds_intercept())
    return {Direction::proximal, HessianForm::stored, Arithmetic::double_double,
            Arithmetic::double_double};
  if (conjugate_gradients_pay(problem))
    return {.direction = Direction::conjugate_gradients,
            .max_gap_ratio = problem.multinomial() ? 0.1 : 0};
  return plan_with_hessians(problem, problem.on_path);
}

bool raise_hessian(const Problem& problem, Plan& plan) {
  // A double-double factorisation of more terms takes many seconds, and a descent needs several.
  constexpr Index kMaxRefactorised = 2000;
  if (problem.sufficient != nullptr || plan.hessian == Arithmetic::double_double) return false;
  if (problem.skips_gram() && plan.curvature().order == SecondOrder::none) {
    if (!affords_gram(problem)) return false;
    plan = {.direction = problem.penalty.quadratic() ? Direction::cholesky : Direction::proximal,
            .max_gap_ratio = 0.1};
    return true;
  }
  if (plan.direction == Direction::conjugate_gradients) {
    plan = plan_with_hessians(problem, false);
    return true;
  }
  if (plan.hessian == Arithmetic::float32) {
    plan.hessian = Arithmetic::float64;
    return true;
  }
  // Only the active set tells unpenalised terms that are dependent from a penalty that is too
  // small.
  const bool mixed = problem.penalty.active() && problem.penalty.spares_any();
  if (plan.direction == Direction::proximal || mixed) {
    const Plan alone = plan_with_hessians(problem, false);
    if (alone.form == HessianForm::implicit && problem.size() > kMaxRefactorised) return false;
    plan.form = problem.size() > kMaxRefactorised ? alone.form : HessianForm::stored;
    plan.direction = !problem.penalty.quadratic() || mixed ? Direction::proximal
                     : alone.direction == Direction::dual  ? Direction::dual
                                                           : Direction::cholesky;
  }
  plan.hessian = plan.gradient = Arithmetic::double_double;
  return true;
}

double passes_per_digit(const Problem& problem) {
  if (problem.skips_gram()) return affords_gram(problem) ? 200 : 5000;
  return 12 + static_cast<double>(std::min(problem.size(), problem.used_rows)) / 100;
}

bool multiplies_working_set(const Problem& problem, Index terms) {
  return problem.skips_gram()
             ? terms > 1000
             : problem.wide() && terms > std::max<Index>(4 * problem.used_rows, 2000);
}

double max_condition(const Problem& problem, const Plan& plan) {
  // Each leaves a step at least three digits.
  if (plan.hessian == Arithmetic::float32) return 1e4;
  if (!problem.family.quadratic) return 1e9;
  // Standard errors, and the least norm of a wide fit, keep only the digits of the factor.
  if (problem.wants_inference() || plan.direction == Direction::dual)
    return tiny(problem) ? 1e4 : 1e7;
  return 1e10;
}

Arithmetic gradient_arithmetic(const Problem& problem, double condition) {
  if (problem.sufficient != nullptr) return Arithmetic::float64;
  // Rounding errors build up in a block of rows, and average out over the blocks.
  const double error =
      kEpsilon *
      (std::sqrt(condition) + 16 * condition / std::sqrt(static_cast<double>(problem.used_rows)));
  return tiny(problem) || error > 2e-13 ? Arithmetic::double_double : Arithmetic::float64;
}

bool confirms_dependence(const Problem& problem, const Plan& plan) {
  return plan.hessian == Arithmetic::float64 && problem.family.quadratic &&
         problem.sufficient == nullptr && !problem.penalty.active() &&
         !problem.design.terms.chain() && !sparse(problem) &&
         problem.used_rows >= std::max<Index>(10'000, 4 * problem.size());
}

bool factorises_on_gpu(const Problem& problem, Index size) {
  // It must also repay the loading of cuSOLVER. Ranks must all get the same bits, and a card takes
  // one thread's calls.
  constexpr double kMinSaving = 0.05;
  const Executor& executor = problem.data.executor();
  if (size < 256 || executor.on_cpu() || problem.design.ranks() != nullptr ||
      omp_in_parallel() != 0)
    return false;
  const auto side = static_cast<double>(size);
  return factor_seconds(side, known_rates(executor.backend())) + kMinSaving <
         factor_seconds(side, known_rates(executor.cpu()));
}

Index starting_sample(const Problem& problem) {
  const Index count = std::max(
      {problem.rows / 50, (problem.multinomial() ? 30 : 100) * problem.size(), Index{4000}});
  return problem.design.stream || sparse(problem) || count > problem.rows / 6 ? 0 : count;
}

Index quantile_band(const Problem& problem) {
  // Rounding the corner over k rows moves the fit past about √(k × terms) of them, and biases it by
  // about k² / rows.
  const auto rows = static_cast<double>(problem.used_rows);
  const Index count =
      std::max(40 * problem.size(),
               static_cast<Index>(3 * std::sqrt(rows * static_cast<double>(problem.size()))));
  return problem.used_rows >= 10'000 && 8 * count <= problem.used_rows ? count : 0;
}

Selection spread_rows(Index rows, Index count) {
  constexpr Index kRun = 8;  // Neighbouring rows share cache lines.
  Selection picked{std::vector<Index>(count / kRun * kRun)};
  for (Index k = 0; k < std::ssize(picked.rows); ++k)
    picked.rows[k] = (k - k % kRun) * (rows / count) + k % kRun;
  return picked;
}

std::pair<Curvature, Index> multinomial_preconditioner(const Problem& problem) {
  // Each should cost no more than a few of the passes that it saves.
  constexpr Index kRowsPerCoefficient = 30;
  constexpr Index kMaxBlockTerms = 400;
  const Index terms = problem.design.terms.size();
  const bool samples = !problem.design.stream;
  const Index for_whole = std::max<Index>(kRowsPerCoefficient * problem.size(), 4000);
  const Arithmetic arithmetic =
      problem.design.terms.linear() && !sparse(problem) ? Arithmetic::float32 : Arithmetic::float64;
  if (samples &&
      for_whole * (problem.size() + Index{50} * problem.loss.labels) <= 100 * problem.rows &&
      2 * for_whole <= problem.rows)
    return {{SecondOrder::gram, arithmetic}, for_whole};
  if (terms > kMaxBlockTerms) return {{SecondOrder::moments}, problem.rows};
  const Index for_blocks =
      std::max<Index>(kRowsPerCoefficient * problem.size(), problem.rows * 30 / terms);
  return {{SecondOrder::blocks, arithmetic},
          samples && 2 * for_blocks <= problem.rows ? for_blocks : problem.rows};
}

bool may_store_hessian(const Problem& problem) { return problem.size() <= 4000; }

Index multinomial_patience(const Problem& problem) {
  return may_store_hessian(problem) ? 30 + problem.size() / 8 + Index{2} * problem.loss.labels
                                    : 2000;
}

bool tunes_from_grams(const Problem& whole) {
  if (sparse(whole) && whole.size() > 2000) return false;
  return whole.size() < 400 || (whole.size() <= 4000 && whole.size() <= 2 * whole.rows);
}

bool sums_folds_at_once(const Problem& whole, int folds) {
  constexpr Index kMaxGramBytes = 500'000'000;
  return folds <= 50 && 16 * whole.size() * whole.size() * folds <= kMaxGramBytes;
}

bool tunes_from_kernels(const Problem& whole, Index ridges) {
  return whole.wide() && ridges >= 10 && !(sparse(whole) && whole.size() > 1000);
}

Index plain_steps(const FitOptions& options) {
  if (options.steps) return *options.steps;
  return options.plain.stop_gradient || options.plain.stop_change ? 10'000'000'000 : 10'000;
}

bool steps_from_gram(Index rows, Index terms, const FitOptions& options) {
  if (!family_of(options.loss).quadratic) return false;
  if (options.plain.gradient != GradientSource::automatic)
    return options.plain.gradient == GradientSource::gram;
  // A step reads terms² numbers from the Gram matrix, or rows × terms twice from the rows. Making
  // the matrix takes as long as about terms / 25 such passes.
  return terms <= std::min<Index>(2 * rows, 20'000) &&
         (terms <= 2048 || plain_steps(options) > terms / 25);
}

Workload workload_of(const Design& design, const FitOptions& options) {
  const MatrixView& columns = design.rows.columns;
  const Index rows = design.row_count() / (design.ranks() != nullptr ? design.ranks()->size() : 1);
  const bool quadratic = family_of(options.loss).quadratic;
  Workload work{
      .stored_bytes = static_cast<double>(rows * (columns.row_bytes() + Index{sizeof(double)})),
      .rows = static_cast<double>(rows),
      .terms = static_cast<double>(design.terms.size()),
      .grams = quadratic ? 1.0 : 3.0,
      .row_steps = quadratic ? 0.0 : 8.0,
      .sparse = columns.sparse(),
      .device = columns.device};
  const auto targets = static_cast<double>(design.rows.targets.columns);
  work.stored_bytes += work.rows * targets * sizeof(double);
  work.batch_steps = (quadratic ? 1.5 : 20) * targets + 10 * static_cast<double>(options.bootstrap);
  if (design.margins() > 1)
    work.batch_steps += 25 * static_cast<double>(design.margins() * (1 + options.bootstrap));
  work.float32_grams = options.method != Method::plain && design.terms.linear() &&
                       large_gram(work.rows, work.terms) &&
                       !(quadratic && options.standard_errors && options.lambda == 0);
  if (options.method == Method::plain) {
    ++work.grams;
    const auto steps = static_cast<double>(options.plain.fast_forward ? 0 : plain_steps(options));
    const bool from_gram = steps_from_gram(design.row_count(), design.terms.size(), options);
    (from_gram ? work.gram_steps : work.row_steps) += steps;
  }
  return work;
}

double estimated_seconds(const Workload& work, const Throughput& rates) {
  // Work this small stays on one core, or in one block of GPU threads.
  constexpr double kSmallEntries = 65536;
  constexpr double kSerialMultiplyAdds = 1.6e10;
  const auto steps = [&](double count, double entries, double multiply_adds, double bytes) {
    const double together = work.runs * multiply_adds / rates.multiply_adds;
    if (entries <= kSmallEntries) {
      return count * std::max(rates.step_seconds + multiply_adds / kSerialMultiplyAdds, together);
    }
    return count *
           (rates.launch_seconds + std::max(together, work.runs * bytes / rates.memory_bytes));
  };
  const double entries = work.rows * work.terms;
  const double square = work.terms * work.terms;
  const double upload = rates.upload_bytes > 0 ? work.stored_bytes / rates.upload_bytes : 0;
  const double side = std::min(work.rows, work.terms);
  const double gram_rate = work.float32_grams
                               ? std::max(rates.float32_multiply_adds, rates.gram_multiply_adds)
                               : rates.gram_multiply_adds;
  const double gram =
      std::max(entries * side / 2 / gram_rate, work.stored_bytes / rates.memory_bytes);
  // Two products, and a loss that costs as much as some dozens of multiply-adds.
  const double batch_step =
      2 * entries / rates.gram_multiply_adds + 60 * work.rows / rates.multiply_adds;
  return upload + work.grams * gram + work.batch_steps * batch_step +
         steps(work.row_steps, entries, 4 * entries, work.stored_bytes) +
         steps(work.gram_steps, square, square, sizeof(double) * square);
}

double gpu_seconds(const Workload& work, const Throughput& gpu, const Throughput& cpu) {
  // The check is one read, with about ten passes over each slice while it is in cache.
  const double check = std::max(work.stored_bytes / cpu.memory_bytes,
                                40 * work.rows * work.terms / cpu.multiply_adds);
  return gpu.start_seconds + estimated_seconds(work, gpu) + check;
}

Executor choose_backend(const FitOptions& options, const Workload& work) {
  // No card is started in less, with its libraries.
  constexpr double kMinCudaSeconds = 0.5;
  // Faster than any card, so that CUDA is loaded only where some card could win.
  constexpr Throughput kBestCard{5e13, 1e13, 6e10, 5e-8, 5e-6, 1e14, 1e14, 0.1};
  const std::shared_ptr<Backend> cpu = open_cpu(options.threads);
  const bool automatic = options.backend == BackendChoice::automatic;
  const auto on = [&](std::shared_ptr<Backend> gpu, std::string reason) {
    return Executor(cpu, std::move(gpu), automatic ? OnFault::fall_back : OnFault::fail,
                    std::move(reason), options.on_notice);
  };
  if (options.backend == BackendChoice::cpu) return on(nullptr, "asked for");

  const bool weighs = automatic && work.device < 0;
  if (weighs && work.sparse && work.gram_steps == 0)
    return on(nullptr, "sparse rows go to a GPU only if it is asked for");
  // Looking up the measured rates would slow the smallest jobs.
  const bool tiny_job = estimated_seconds(work, cpu->throughput()) < 0.01;
  const Throughput cpu_rates = tiny_job ? cpu->throughput() : known_rates(*cpu);
  const double on_cpu = estimated_seconds(work, cpu_rates);
  if (weighs && on_cpu <= kMinCudaSeconds) return on(nullptr, "too small for a GPU");
  if (weighs && on_cpu <= gpu_seconds(work, kBestCard, cpu_rates))
    return on(nullptr, "no GPU would finish this sooner");

  try {
    const std::shared_ptr<Backend> gpu = borrow_cuda(
        work.device < 0 ? card_for_rank(options.device, options.local_rank) : work.device,
        options.threads);
    std::string reason = automatic ? "the rows are already there" : "asked for";
    if (weighs) {
      const double on_gpu = gpu_seconds(work, known_rates(*gpu), cpu_rates);
      reason = fmt::format("estimated {:.2g} s on the CPU, {:.2g} s on {}", on_cpu, on_gpu,
                           gpu->device());
      if (on_cpu <= on_gpu) return on(nullptr, reason);
    }
    gpu->accelerator()->start();
    return on(gpu, reason);
  } catch (const BackendError& error) {
    const std::string reason = fmt::format("CUDA is unavailable: {}", error.what());
    return weighs ? on(nullptr, reason) : throw BackendError(reason);
  }
}

}  // namespace talweg
