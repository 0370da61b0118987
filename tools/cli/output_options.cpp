#include <filesystem>

#include "core/base/atomic_file.hpp"
#include "core/output/report/gnuplot.hpp"
#include "tools/cli/problem_options.hpp"

namespace talweg::cli {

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
  other_outputs.push_back(report);
  require_writable(other_outputs, inputs);
  if (draws() && !report::has_gnuplot()) {
    if (!plots.empty()) throw InputError(report::kNoGnuplot);
    print_warning(report::kNoGnuplot);
  }
  if (!plots.empty()) std::filesystem::create_directories(plots);
}

}  // namespace talweg::cli
