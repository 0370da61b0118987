#include "core/base/atomic_file.hpp"
#include "tools/cli/commands.hpp"

namespace talweg::cli {
namespace {

struct ExportCommand {
  std::string model;
  std::optional<Language> language;
  bool original_units = false;
  std::string path;
  OutputOptions output;
};

int run_export(ExportCommand& options) {
  if (!options.language) throw InputError("give --to c, --to python or --to excel");
  if (options.path == "-") options.path.clear();
  options.output.check({options.model}, {options.path});
  const Export exported =
      export_model(load_model(options.model).model, *options.language, options.original_units);
  options.path.empty() ? print_output(exported.code) : write_file(options.path, exported.code);
  if (options.language != Language::excel) return 0;
  Console console(options.output.quiet);  // A formula has no comments.
  for (const std::string& note : exported.notes) console.notice(note);
  return 0;
}

}  // namespace

std::function<int()> declare_export(Arguments& arguments) {
  const auto options = std::make_shared<ExportCommand>();
  arguments.positional("MODEL", options->model, "A file from --model");
  arguments.choice("--to", options->language,
                   {{"c", Language::c}, {"python", Language::python}, {"excel", Language::excel}},
                   "A function named predict, or a formula of the cells A2, B2, ...");
  arguments.flag("--original-units", options->original_units, true,
                 "Undo a logarithm or square root of the target");
  arguments.text("--output", "FILE", options->path, "Write it here, not to standard output");
  arguments.flag("--quiet", options->output.quiet, true, "Print no notes beside a formula");
  return [options] { return run_export(*options); };
}

}  // namespace talweg::cli
