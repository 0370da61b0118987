#include "core/output/report/reports.hpp"
#include "core/output/tables.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/process.hpp"

namespace talweg::cli {
namespace {

struct ExploreCommand {
  std::vector<std::string> files;
  std::string target;
  std::vector<std::string> ignore;
  FileOptions file;
  OutputOptions output;
};

int run_explore(ExploreCommand& options) {
  if (options.target.empty()) throw InputError("give --target");
  options.output.check(options.files, {});
  options.file.read.select = [&](const std::vector<std::string>& names) {
    return columns_used(
        {.target = options.target, .ignore = options.ignore, .loss = Loss::logistic}, names);
  };
  const Table table = read_table(options.files, options.file.read);
  const Exploration result = explore(table, options.target);
  Console console(options.output.quiet);
  for (const std::string& notice : result.notices) console.notice(notice);

  std::vector<std::string> command{"talweg", "fit"};
  command.insert(command.end(), options.files.begin(), options.files.end());
  command.insert(command.end(), options.file.given.begin(), options.file.given.end());
  command.insert(command.end(), {"--formula", result.formula});
  std::string line = shell_words(command);
  for (const std::string& option : suggested_options(result)) line += " " + option;
  options.output.print(result);
  if (!options.output.json) print_output("\nTo fit it:\n  " + printable(line) + "\n");
  for (const std::string& warning : result.warnings) print_warning(warning);
  if (options.output.draws()) save_page(report::explore_page(result, table, line), options.output);
  return 0;
}

}  // namespace

std::function<int()> declare_explore(Arguments& arguments) {
  const auto options = std::make_shared<ExploreCommand>();
  arguments.positional("DATA", options->files, "A table with a row for each observation");
  arguments.text("--target", "NAME", options->target, "The column to be fitted");
  arguments.list("--ignore", "A,B", "Leave these columns out",
                 [options](const std::string& name) { options->ignore.push_back(name); });
  options->file.declare(arguments);
  options->output.declare(arguments, true);
  return [options] { return run_explore(*options); };
}

}  // namespace talweg::cli
