// libFuzzer's entry. The first byte chooses the reader, and anything but InputError is a fault.
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/model/sealed_json.hpp"
#include "talweg/talweg.hpp"

namespace {

using namespace talweg;

constexpr std::string_view kTable = "a,b,town,y\n1,2,p,3\n2,0.5,q,1\n4,3,p,4\n5,1,r,9\n7,8,q,2\n";

Table read_text(std::string_view text, ReadOptions options = {}) {
  const int file = memfd_create("table", 0);
  const std::shared_ptr<void> closer(nullptr, [file](void*) { close(file); });
  if (write(file, text.data(), text.size()) != std::ssize(text)) std::abort();
  options.threads = 1;
  return read_table({fmt::format("/proc/self/fd/{}", file)}, options);
}

void fit_if_small(const Design& design) {
  if (design.terms.size() > 40) return;
  const Fit result = fit(design, {.standard_errors = true, .threads = 1});
  summary(result);
  if (usable(result.status)) parse_model(model_text(result), "model");
}

void read_model(std::string_view text) {
  // Sealed again, or the checksum would keep every change from the code behind it.
  Json json = std::ranges::count(text, '[') + std::ranges::count(text, '{') < 500
                  ? Json::parse(text, nullptr, false)
                  : Json();
  if (json.is_object()) json.erase("checksum");
  const Fit loaded =
      parse_model(json.is_object() ? sealed("model", json) : std::string(text), "model");
  summary(loaded);
  Predictor predictor(loaded.model, 1);
  ReadOptions options;
  predictor.prepare(options);
  predictor.predict(read_text(kTable, options));
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (size == 0) return 0;
  const std::string_view text(data + 1, size - 1);
  try {
    if (data[0] == 't') {
      const Table table = read_text(text);
      fit_if_small(make_design(table, {.target = table.columns.back().name}));
    } else if (data[0] == 'f') {
      static const Table table = read_text(kTable);
      fit_if_small(make_design(table, {.formula = std::string(text)}));
    } else if (data[0] == 'm') {
      read_model(text);
    }
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}
