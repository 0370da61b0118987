#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <utility>

#include <algorithm>
#include "core/atomic_file.hpp"
#include "core/output/tables.hpp"
#include "core/table/cells.hpp"
#include "core/table/names.hpp"
#include "core/threads.hpp"
#include "tools/cli/commands.hpp"

namespace talweg::cli {
namespace {

struct PredictCommand {
  std::string model;
  std::string data;
  std::string path;
  FileOptions file;
  OutputOptions output;
};

/// A spreadsheet would run a field that starts like a formula, so that gets an apostrophe first.
void append_field(std::string& line, std::string_view text) {
  const bool runs = !text.empty() &&
                    std::string_view("=+-@\t\r").find(text[0]) != std::string_view::npos &&
                    !parse_number(text, '.') && !parse_number(text, ',');
  const bool quoted = text.find_first_of(",;\t\"\r\n") != std::string_view::npos;
  line += quoted ? "\"" : "";
  line += runs ? "'" : "";
  for (const char letter : text) line.append(letter == '"' ? 2 : 1, letter);
  line += quoted ? "\"" : "";
}

class CsvWriter {
 public:
  CsvWriter(const Model& model, const ReadOptions& read)
      : labels_(model.labels.names), kept_(read.verbatim), threads_(read.threads) {}

  std::string rows(const Table& table, std::span<const double> predictions) {
    constexpr Index kPart = 2048;
    const ColumnNames names(table);
    std::vector<const Column*> columns(kept_.size());
    for (std::size_t k = 0; k < kept_.size(); ++k) columns[k] = &table.columns[names.at(kept_[k])];
    std::vector<std::string> parts((table.rows + kPart - 1) / kPart);
    for_each_index(std::ssize(parts), threads_, [&](Index part) {
      std::string text;
      for (Index row = part * kPart; row < std::min(table.rows, (part + 1) * kPart); ++row)
        append_row(text, columns, row, predictions[row]);
      parts[part] = std::move(text);
    });
    std::string text = std::exchange(headed_, true) ? "" : header(columns);
    for (const std::string& part : parts) text += part;
    return text;
  }

 private:
  std::string header(std::span<const Column* const> columns) const {
    std::string line;
    for (const Column* column : columns) {
      const bool taken =
          column->name == "prediction" || (column->name == "label" && !labels_.empty());
      append_field(line, taken ? column->name + "_kept" : column->name);
      line += ',';
    }
    return line + (labels_.empty() ? "prediction\n" : "prediction,label\n");
  }

  void append_row(std::string& text, std::span<const Column* const> columns, Index row,
                  double prediction) const {
    for (const Column* column : columns) {
      append_field(text, column->verbatim[row]);
      text += ',';
    }
    if (!std::isnan(prediction)) {
      std::array<char, 32> digits{};
      text.append(digits.data(),
                  std::to_chars(digits.data(), digits.data() + digits.size(), prediction).ptr);
    } else if (columns.empty() && labels_.empty()) {
      text += "\"\"";  // Most readers would skip an empty line, and lose count of the rows.
    }
    if (!labels_.empty()) text += ',';
    if (!labels_.empty() && !std::isnan(prediction))
      append_field(text, labels_[prediction > 0.5 ? 1 : 0]);
    text += '\n';
  }

  const std::vector<std::string>& labels_;
  const std::vector<std::string>& kept_;
  int threads_;
  bool headed_ = false;
};

int run_predict(PredictCommand& options) {
  options.output.check({options.model, options.data}, {options.path});
  const Fit saved = load_model(options.model);
  ReadOptions& read = options.file.read;
  Predictor predictor(saved.model, read.threads);
  predictor.prepare(read);
  std::optional<AtomicFile> file;
  if (!options.path.empty() && options.path != "-") file.emplace(options.path);
  Console console(options.output.quiet);
  CsvWriter writer(saved.model, read);
  Index empty = 0;
  stream_table(options.data, read, [&](const Table& table) {
    for (const std::string& notice : table.notices) console.notice(notice);
    const std::vector<double> predictions = predictor.predict(table);
    empty += std::ranges::count_if(predictions,
                                   [](double prediction) { return std::isnan(prediction); });
    const std::string text = writer.rows(table, predictions);
    file ? file->write(text) : print_output(text);
  });
  if (file) file->commit();
  if (empty > 0)
    console.notice(fmt::format("a missing predictor left {} {} with no prediction", empty,
                               empty == 1 ? "row" : "rows"));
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
  arguments.option("--threads", "N", "CPU threads (one for each processor)",
                   [options](const std::string& value) {
                     options->file.read.threads = std::clamp(to_int(value), 0, 1024);
                   });
  arguments.flag("--quiet", options->output.quiet, true, "Print no notices or metrics");
  options->file.declare(arguments);
  return [options] { return run_predict(*options); };
}

}  // namespace talweg::cli
