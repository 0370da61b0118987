#include <thread>

#include "tools/cli/commands.hpp"
#include "tools/cli/process.hpp"

namespace talweg::cli {
namespace {

int fail(std::string_view message) {
  // Where every rank meets the same error, the first ends the job before the rest repeat it.
  if (!leads()) std::this_thread::sleep_for(std::chrono::seconds(1));
  print_error(message);
  if (process().ranks && process().ranks->size() > 1) process().ranks->abort(kExitBadInput);
  return kExitBadInput;
}

int run(int argc, char** argv) {
  process().arguments.assign(argv, argv + argc);
  process().arguments[0] = "talweg";
  guard_process();
  try {
    return dispatch(
        {{"fit", "Fit a model to a table.",
          "talweg fit curve.csv --target y --degree 14 --model curve.json", declare_fit},
         {"predict", "Apply a saved model to a table.",
          "talweg predict curve.json curve.csv --keep x", declare_predict},
         {"export", "Print a saved model as C, Python or a spreadsheet's formula.",
          "talweg export curve.json --to c", declare_export},
         {"tune", "Choose a penalty, degree or step by cross-validation.",
          "talweg tune curve.csv --target y --degree 1:14 --lambda 0", declare_tune},
         {"compare", "Check GPU against CPU against closed form.",
          "talweg compare curve.csv --target y --degree 14", declare_compare},
         {"explore", "Describe a table's columns, and suggest a formula.",
          "talweg explore curve.csv --target y --report curve.html", declare_explore},
         {"minimize", "Descend on any expression.", "talweg minimize 'x^4 - 4*x^2' --start x=0.5",
          declare_minimize},
         {"devices", "List the backends, and why any is unavailable.", "talweg devices --json",
          declare_devices}},
        process().arguments);
  } catch (const std::bad_alloc&) {
    return fail("out of memory");
  } catch (const std::exception& error) {
    return fail(error.what());
  }
}

}  // namespace
}  // namespace talweg::cli

int main(int argc, char** argv) {
  const int code = talweg::cli::run(argc, argv);
  talweg::cli::process().ranks.reset();
  return code;
}
