#include "tools/cli/arguments.hpp"

#include <fast_float/fast_float.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <utility>

#include "talweg/devices.hpp"

namespace talweg::cli {
namespace {

void set_named(const std::string& name, const Arguments::Setter& set, const std::string& value) {
  try {
    set(value);
  } catch (const InputError& error) {
    throw InputError(name + ": " + error.what());
  }
}

}  // namespace

void Arguments::positional(const std::string& name, std::vector<std::string>& values,
                           const std::string& help) {
  app_.add_option(name, values, help)->required()->type_name("");
}

void Arguments::positional(const std::string& name, std::string& value, const std::string& help) {
  app_.add_option(name, value, help)->required()->type_name("");
}

void Arguments::flag(const std::string& name, const std::string& help,
                     const std::function<void()>& set) {
  app_.add_flag_callback(name, set, help)->group(group_);
}

void Arguments::option(const std::string& name, const std::string& placeholder,
                       const std::string& help, const Setter& set) {
  app_.add_option_function<std::string>(
          name, [name, set](const std::string& value) { set_named(name, set, value); }, help)
      ->type_name(placeholder)
      ->group(group_);
}

void Arguments::repeated(const std::string& name, const std::string& placeholder,
                         const std::string& help, const Setter& add) {
  app_.add_option(
          name,
          [name, add](const CLI::results_t& values) {
            for (const std::string& value : values) set_named(name, add, value);
            return true;
          },
          help)
      ->type_name(placeholder)
      ->group(group_)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void Arguments::list(const std::string& name, const std::string& placeholder,
                     const std::string& help, const Setter& add) {
  const auto add_all = [name, add](const CLI::results_t& values) {
    for (const std::string& value : values) {
      std::string item;
      for (const std::string& part : CLI::detail::split(value, ',')) {
        item += part;
        if (item.ends_with('\\') && value.find(part + ',') != std::string::npos) {
          item.back() = ',';
        } else {
          set_named(name, add, CLI::detail::trim_copy(std::exchange(item, {})));
        }
      }
      if (!item.empty()) set_named(name, add, item);
    }
    return true;
  };
  app_.add_option(name, add_all, help)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->type_name(placeholder)
      ->group(group_);
}

double to_number(std::string_view text) {
  const std::string_view digits = text.substr(text.starts_with('+') ? 1 : 0);
  double value = 0;
  const auto [end, error] =
      fast_float::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size() || !std::isfinite(value)) {
    throw InputError("'" + std::string(text) + "' is not a number");
  }
  return value;
}

Index to_count(std::string_view text) {
  Index count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error == std::errc() && end == text.data() + text.size()) return count;
  const double value = to_number(text);
  if (value != std::floor(value))
    throw InputError("'" + std::string(text) + "' is not a whole number");
  if (std::abs(value) > 9e18) throw InputError("'" + std::string(text) + "' is too large");
  return static_cast<Index>(value);
}

int to_int(std::string_view text) {
  const Index count = to_count(text);
  if (!std::in_range<int>(count)) throw InputError("'" + std::string(text) + "' is too large");
  return static_cast<int>(count);
}

int dispatch(const std::vector<Subcommand>& subcommands, std::vector<std::string> words) {
  if (words.size() > 1 && words[1] == "help") {
    words.erase(words.begin() + 1);
    words.emplace_back("--help");
  }
  const std::string named = words.size() > 1 ? words[1] : "";
  CLI::App app("Regression by gradient descent, on the CPU or an NVIDIA GPU.", "talweg");
  app.set_version_flag("--version", "talweg " + version());
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(32);
  std::function<int()> run;
  for (const Subcommand& subcommand : subcommands) {
    CLI::App& command = *app.add_subcommand(subcommand.name, subcommand.summary);
    command.footer("Example:\n  " + subcommand.example);
    if (subcommand.name != named) continue;
    Arguments arguments(command);
    run = subcommand.declare(arguments);
  }
  if (!run && !named.empty() && !named.starts_with('-'))
    throw InputError("there is no command '" + named + "'\n\n" + app.help());
  // CLI11 would take an expression such as -x^2 for an option, but not after a space.
  for (std::size_t k = 2; k < words.size() && named == "minimize"; ++k) {
    if (words[k].starts_with('-') && !words[k].starts_with("--") && words[k] != "-h" &&
        !words[k - 1].starts_with("--st"))
      words[k].insert(0, " ");
  }
  try {
    app.parse(std::vector(words.rbegin(), words.rend() - 1));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw InputError(error.what() + std::string("; see talweg ") + (run ? named + " " : "") +
                     "--help");
  }
  if (!run) throw InputError("name a command\n\n" + app.help());
  return run();
}

}  // namespace talweg::cli
