// Times the backends, and keeps their rates for later plans.
#include "core/solve/rates.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "core/base/atomic_file.hpp"
#include "core/base/memory.hpp"
#include "core/base/stopwatch.hpp"
#include "core/dataset/backends.hpp"
#include "talweg/backend/accelerator.hpp"
#include "talweg/design.hpp"
#include "talweg/devices.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

constexpr std::array<std::pair<const char*, double Throughput::*>, 7> kMeasuredRates{
    {{"bytes_read_per_second", &Throughput::memory_bytes},
     {"bytes_uploaded_per_second", &Throughput::upload_bytes},
     {"multiply_adds_per_second", &Throughput::multiply_adds},
     {"float64_gram_multiply_adds_per_second", &Throughput::gram_multiply_adds},
     {"float32_gram_multiply_adds_per_second", &Throughput::float32_multiply_adds},
     {"seconds_per_step", &Throughput::step_seconds},
     {"seconds_to_start", &Throughput::start_seconds}}};

/// Empty if the user has no cache folder.
std::filesystem::path rates_file() {
  const auto folder_in = [](const char* variable) {
    const char* value = std::getenv(variable);
    return std::filesystem::path(value != nullptr && value[0] == '/' ? value : "");
  };
  std::filesystem::path cache = folder_in("XDG_CACHE_HOME");
  if (cache.empty() && !folder_in("HOME").empty()) cache = folder_in("HOME") / ".cache";
  return cache.empty() ? cache : cache / "talweg" / "rates.json";
}

/// A file that is missing or damaged holds none.
nlohmann::json saved_rates() {
  std::ifstream file;
  if (std::error_code error; std::filesystem::is_regular_file(rates_file(), error))
    file.open(rates_file());
  nlohmann::json saved = nlohmann::json::parse(file, nullptr, false);
  return saved.is_object() ? saved : nlohmann::json::object();
}

/// Machines may share a home folder, so a CPU goes by its model, with its instruction set.
std::string hardware_name(const Backend& backend) {
  static const std::string model = [] {
    std::ifstream processors("/proc/cpuinfo");
    for (std::string line; std::getline(processors, line);) {
      if (line.starts_with("model name")) return line.substr(line.find(':') + 1);
    }
    return std::string();
  }();
  const std::string device = backend.device();
  return backend.name() == "cpu" ? device.substr(0, device.find(',')) + model : device;
}

double best_of_two(const std::function<void()>& work) {
  double best = HUGE_VAL;
  for (int count = 0; count < 2; ++count) {
    const Stopwatch clock;
    work();
    best = std::min(best, clock.seconds());
  }
  return best;
}

/// What one more unit of work takes. `seconds(count)` is called for larger and larger counts, and
/// the difference of the last two leaves out what a call costs in itself.
double seconds_for_each(Index count, Index max_count, const std::function<double(Index)>& seconds) {
  constexpr double kLongEnough = 0.05;
  double before = seconds(count);
  for (;;) {
    count *= 4;
    const double now = seconds(count);
    if (now >= kLongEnough || 4 * count > max_count)
      return std::max(now - before, now / 8) / (0.75 * static_cast<double>(count));
    before = now;
  }
}

double seconds_for_a_step(Backend& backend, Index size, Index runs) {
  const std::vector<double> ones(size, 1);
  const std::vector<double> zeros(size);
  const auto resident = backend.load(Quadratic{std::vector(size * size, 0.5), ones, zeros, zeros});
  std::vector<Run> batch(runs, {{.step = 1e-9}, {}, ones, zeros, zeros});
  return seconds_for_each(1, Index{1} << 30, [&](Index steps) {
    return best_of_two([&] { resident->advance(batch, steps); });
  });
}

Throughput measure(Backend& backend) {
  // More than any cache holds.
  constexpr double kBytes = 0x1p29;
  const double bytes = std::min({kBytes, memory_budget({}, kBytes), backend.free_bytes() / 4});
  std::vector<double> values(static_cast<std::size_t>(bytes) / sizeof(double));
  for (std::size_t k = 0; k < values.size(); ++k) values[k] = static_cast<double>(k % 1009) / 1009;

  const auto seconds_for_an_entry = [&](Index columns, std::optional<Curvature> pass) {
    return seconds_for_each(Index{1} << 14, std::ssize(values), [&](Index entries) {
      const Index rows = entries / columns;
      const Design design = make_design(MatrixView::by_rows(values.data(), rows, columns),
                                        std::span(values).first(rows), {.intercept = false});
      const auto load = [&] {
        std::unique_ptr<ResidentRows> loaded = backend.load(design.rows);
        loaded->gather(std::array{rows - 1}, {});  // It waits for the last copy.
        return loaded;
      };
      if (!pass) return best_of_two(load);
      const std::unique_ptr<ResidentRows> loaded = load();
      return best_of_two([&] { loaded->evaluate({design.terms, {}, {}}, *pass); });
    });
  };
  const auto gram_rate = [&](Arithmetic arithmetic) {
    constexpr Index kTerms = 512;
    return 0.5 * kTerms / seconds_for_an_entry(kTerms, Curvature{SecondOrder::gram, arithmetic});
  };
  constexpr Index kSize = 16;
  constexpr Index kRuns = 4096;
  const bool uploads = backend.throughput().upload_bytes > 0;
  return {.multiply_adds = kRuns * kSize * kSize / seconds_for_a_step(backend, kSize, kRuns),
          .memory_bytes = sizeof(double) / seconds_for_an_entry(128, Curvature{}),
          .upload_bytes = uploads ? sizeof(double) / seconds_for_an_entry(128, std::nullopt) : 0,
          .step_seconds = seconds_for_a_step(backend, 4, 1),
          .gram_multiply_adds = gram_rate(Arithmetic::float64),
          .float32_multiply_adds = gram_rate(Arithmetic::float32)};
}

BackendStatus status_with(const Backend& backend, const Throughput& measured,
                          const Throughput& estimated, nlohmann::json& saved) {
  BackendStatus status{backend.name(), true, backend.device()};
  nlohmann::json& entry = saved[hardware_name(backend)] = nlohmann::json::object();
  for (const auto& [name, rate] : kMeasuredRates) {
    if (estimated.*rate == 0) continue;
    status.rates.push_back({name, measured.*rate, estimated.*rate});
    entry[name] = {{"measured", measured.*rate}, {"estimated", estimated.*rate}};
  }
  return status;
}

}  // namespace

// An estimate follows the count of threads, which may have changed, so it is scaled and not
// replaced.
Throughput known_rates(const Backend& backend) {
  Throughput rates = backend.throughput();
  const nlohmann::json entry = saved_rates()[hardware_name(backend)];
  for (const auto& [name, rate] : kMeasuredRates) {
    const auto number = [&](const char* key) {
      const bool given = entry.contains(name) && entry[name].contains(key);
      return given && entry[name][key].is_number() ? entry[name][key].get<double>() : NAN;
    };
    const double ratio = number("measured") / number("estimated");
    if (std::isnormal(ratio) && ratio > 0) rates.*rate *= ratio;
  }
  return rates;
}

std::vector<BackendStatus> measure_devices(int cuda_device, int threads) {
  const std::filesystem::path file = rates_file();
  if (file.empty())
    throw InputError("there is nowhere to keep the rates; set HOME or XDG_CACHE_HOME");
  std::error_code ignored;  // The next call says what is wrong.
  std::filesystem::create_directories(file.parent_path(), ignored);
  require_writable({file.string()}, {});

  nlohmann::json saved = saved_rates();
  const std::unique_ptr<Backend> cpu = open_cpu(threads);
  std::vector<BackendStatus> found{status_with(*cpu, measure(*cpu), cpu->throughput(), saved)};
  try {
    const std::shared_ptr<Backend> gpu = borrow_cuda(cuda_device, threads);
    const Throughput estimated = gpu->throughput();
    const Stopwatch clock;
    gpu->accelerator()->start();
    const std::vector<double> one{1};
    gpu->load({MatrixView::by_rows(one.data(), 1, 1)})  // cuBLAS starts at its first product.
        ->evaluate({Basis{{Term{}}}, {}, {}}, {SecondOrder::gram});
    const double start_seconds = clock.seconds();
    Throughput measured = measure(*gpu);
    measured.start_seconds = start_seconds;
    found.push_back(status_with(*gpu, measured, estimated, saved));
  } catch (const BackendError& error) {
    found.push_back({"cuda", false, "", error.what()});
  }
  write_file(file.string(), saved.dump(2) + "\n");
  return found;
}

}  // namespace talweg
