#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "talweg/error.hpp"
#include "talweg/matrix_view.hpp"

namespace CLI {
class App;
}

namespace talweg::cli {

/// A subcommand's options. It keeps CLI11, which is slow to compile, in one file, and reads
/// numbers itself: CLI11 rejects 1e10 as a count.
class Arguments {
 public:
  using Setter = std::function<void(const std::string&)>;

  explicit Arguments(CLI::App& app) : app_(app) {}

  /// The heading in the help for the options that follow.
  void group(const std::string& heading) { group_ = heading; }

  void positional(const std::string& name, std::vector<std::string>& values,
                  const std::string& help);
  void positional(const std::string& name, std::string& value, const std::string& help);
  void flag(const std::string& name, const std::string& help, const std::function<void()>& set);
  void flag(const std::string& name, bool& target, bool value, const std::string& help) {
    flag(name, help, [&target, value] { target = value; });
  }
  /// An InputError from `set` gets the option's name put before its message.
  void option(const std::string& name, const std::string& placeholder, const std::string& help,
              const Setter& set);
  /// May be repeated, and calls `add` for each item between commas. \, is a comma in an item.
  /// It may be given again, and a comma is part of its value.
  void repeated(const std::string& name, const std::string& placeholder, const std::string& help,
                const Setter& add);
  void list(const std::string& name, const std::string& placeholder, const std::string& help,
            const Setter& add);

  void text(const std::string& name, const std::string& placeholder, std::string& target,
            const std::string& help) {
    option(name, placeholder, help, [&target](const std::string& value) { target = value; });
  }

  template <class Value>
  void choice(const std::string& name, Value& target,
              const std::vector<std::pair<std::string, Value>>& choices, const std::string& help) {
    std::string names;
    for (const auto& entry : choices) names += (names.empty() ? "" : "|") + entry.first;
    option(name, names, help, [&target, choices, names](const std::string& given) {
      for (const auto& [word, value] : choices) {
        if (word != given) continue;
        target = value;
        return;
      }
      throw InputError("'" + given + "' is not one of " + names);
    });
  }

 private:
  CLI::App& app_;
  std::string group_ = "Options";
};

/// These throw InputError.
double to_number(std::string_view text);
Index to_count(std::string_view text);
int to_int(std::string_view text);

struct Subcommand {
  std::string name;
  std::string summary;
  std::string example;
  /// Declares the options, and returns what runs once they are parsed and gives the exit code.
  std::function<int()> (*declare)(Arguments& arguments);
};

/// Parses the command line and runs its subcommand. Throws InputError for bad usage.
int dispatch(const std::vector<Subcommand>& subcommands, std::vector<std::string> words);

}  // namespace talweg::cli
