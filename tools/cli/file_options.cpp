#include <fmt/format.h>

#include <filesystem>

#include "core/atomic_file.hpp"
#include "tools/cli/problem_options.hpp"
#include "tools/report/gnuplot.hpp"

namespace talweg::cli {
namespace {

using Text = const std::string&;

char to_delimiter(Text value) {
  if (value == "tab" || value == "\\t") return '\t';
  if (value == "space") return ' ';
  if (value.size() != 1) throw InputError("'" + value + "' is not one character, tab or space");
  return value[0];
}

bool same_file(Text a, Text b) {
  std::error_code missing;
  if (std::filesystem::exists(a, missing))
    return std::filesystem::is_regular_file(a) && std::filesystem::equivalent(a, b, missing);
  return std::filesystem::absolute(a).lexically_normal() ==
         std::filesystem::absolute(b).lexically_normal();
}

}  // namespace

void FileOptions::declare(Arguments& arguments) {
  const auto option = [&](Text name, Text placeholder, Text help, const Arguments::Setter& set) {
    arguments.option(name, placeholder, help, [this, name, set](Text value) {
      set(value);
      given.insert(given.end(), {name, value});
    });
  };
  arguments.group("File (all but the encoding are normally worked out)");
  option("--delimiter", "C", "One character, tab or space",
         [&](Text value) { read.delimiter = to_delimiter(value); });
  option("--decimal", ".|,", "The decimal mark",
         [&](Text value) { read.decimal = value.size() == 1 ? value[0] : '?'; });
  option("--encoding", "NAME", "Such as windows-1252 or utf-16 (utf-8)",
         [&](Text value) { read.encoding = value; });
  option("--skip", "N", "Lines above the header", [&](Text value) { read.skip = to_count(value); });
  for (const bool header : {false, true}) {
    const std::string name = header ? "--header" : "--no-header";
    arguments.flag(name,
                   header ? "The first row holds names, whatever it looks like"
                          : "The first row is data; the columns are c1, c2, ...",
                   [this, name, header] {
                     read.header = header;
                     given.push_back(name);
                   });
  }
  arguments.list("--missing", "A,B", "More spellings of a missing value", [&](Text value) {
    read.missing.push_back(value);
    given.push_back("--missing=" + value);
  });
}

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
