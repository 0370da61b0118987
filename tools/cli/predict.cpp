#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "core/base/atomic_file.hpp"
#include "core/model/target_transform.hpp"
#include "core/output/prediction_csv.hpp"
#include "core/output/tables.hpp"
#include "tools/cli/commands.hpp"

namespace talweg::cli {
namespace {

struct PredictCommand {
  std::string model;
  std::string data;
  std::string path;
  PredictOptions wanted;
  std::optional<double> level;
  FileOptions file;
  OutputOptions output;
};

int run_predict(PredictCommand& options) {
  if (options.path == "-") options.path.clear();
  options.output.check({options.model, options.data}, {options.path});
  validate(FitOptions{.threads = options.file.read.threads});
  if (options.level && options.wanted.interval == Interval::none)
    throw InputError("--level needs --interval");
  options.wanted.level = options.level.value_or(options.wanted.level);
  const Fit saved = load_model(options.model);
  ReadOptions& read = options.file.read;
  Predictor predictor(saved.model, options.wanted, read.threads);
  predictor.prepare(read);
  std::optional<AtomicFile> file;
  if (!options.path.empty()) file.emplace(options.path);
  Console console(options.output.quiet);
  if (const std::string units = units_notice(saved.model, options.wanted.original_units);
      !units.empty())
    console.notice(units);
  const PredictionCsv writer(saved.model, read, options.wanted);
  const auto write = [&](std::string_view text) { file ? file->write(text) : print_output(text); };
  Index empty = 0;
  bool headed = false;
  predictor.predict_file(
      options.data, read, [&](const Table& table, const std::vector<double>& predictions) {
        const Index gaps =
            std::ranges::count_if(predictions | std::views::stride(writer.width()),
                                  [](double prediction) { return std::isnan(prediction); });
        return [&, gaps, header = writer.header(table),
                text = writer.rows(table, predictions)](std::span<const std::string> notices) {
          for (const std::string& notice : notices) console.notice(notice);
          if (!std::exchange(headed, true)) write(header);
          write(text);
          empty += gaps;
        };
      });
  if (file) file->commit();
  empty -= predictor.rows_without_fit();
  if (empty > 0)
    console.notice(fmt::format("a missing predictor left {} {} with no prediction", empty,
                               empty == 1 ? "row" : "rows"));
  for (const std::string& notice : predictor.notices()) console.notice(notice);
  if (!predictor.target_fault().empty())
    console.notice("there are no metrics: " + predictor.target_fault());
  if (!options.output.quiet) std::fputs(aligned(metric_table(predictor.metrics())).c_str(), stderr);
  return 0;
}

}  // namespace

std::function<int()> declare_predict(Arguments& arguments) {
  const auto options = std::make_shared<PredictCommand>();
  arguments.positional("MODEL", options->model, "A file from --model");
  arguments.positional("DATA", options->data, "A table with the model's columns");
  arguments.text("--output", "FILE", options->path, "Write the CSV here, not to standard output");
  arguments.list(
      "--keep", "A,B", "Copy these columns into the output",
      [options](const std::string& name) { options->file.read.verbatim.push_back(name); });
  PredictOptions& wanted = options->wanted;
  arguments.choice("--interval", wanted.interval,
                   {{"confidence", Interval::confidence}, {"prediction", Interval::prediction}},
                   "Add lower and upper ends: for the mean, or for one new row");
  arguments.option("--level", "P", "The interval's coverage (0.95)",
                   [options](const std::string& value) { options->level = to_number(value); });
  arguments.flag("--original-units", wanted.original_units, true,
                 "Undo a logarithm or square root of the target");
  arguments.option("--threshold", "P", "The probability above which the label changes (0.5)",
                   [&wanted](const std::string& value) { wanted.threshold = to_number(value); });
  arguments.option(
      "--threads", "N", "CPU threads (one for each processor)",
      [options](const std::string& value) { options->file.read.threads = to_int(value); });
  arguments.flag("--quiet", options->output.quiet, true, "Print no notices or metrics");
  options->file.declare(arguments);
  return [options] { return run_predict(*options); };
}

}  // namespace talweg::cli
