#include <fmt/format.h>

#include <filesystem>

#include "core/atomic_file.hpp"
#include "tools/cli/problem_options.hpp"
#include "tools/report/gnuplot.hpp"

namespace talweg::cli {
namespace {

bool same_file(const std::string& a, const std::string& b) {
  std::error_code missing;
  if (std::filesystem::exists(a, missing))
    return std::filesystem::is_regular_file(a) && std::filesystem::equivalent(a, b, missing);
  return std::filesystem::absolute(a).lexically_normal() ==
         std::filesystem::absolute(b).lexically_normal();
}

}  // namespace

void OutputOptions::declare(Arguments& arguments, bool with_report) {
  arguments.group("Output");
  arguments.flag("--json", json, true, "Print one JSON object");
  arguments.flag("--quiet", quiet, true, "Print no notices or progress");
  if (!with_report) return;
  arguments.text("--report", "FILE.html", report, "Write a page with plots");
  arguments.text("--plots", "DIR", plots, "Save the plots as SVG files");
}

void OutputOptions::check(const std::vector<std::string>& inputs,
                          std::vector<std::string> other_outputs) const {
  std::vector<std::string> taken = inputs;
  other_outputs.push_back(report);
  std::erase(other_outputs, "");
  for (const std::string& output : other_outputs) {
    for (const std::string& other : taken) {
      if (same_file(output, other))
        throw InputError(fmt::format(
            "writing {} would overwrite {}, which this command also uses; name another file",
            output, other));
    }
    taken.push_back(output);
    if (!std::filesystem::is_fifo(output)) const AtomicFile trial(output);
  }
  if (draws()) report::require_gnuplot();
  if (!plots.empty()) std::filesystem::create_directories(plots);
}

}  // namespace talweg::cli
