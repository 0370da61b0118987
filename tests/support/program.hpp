#pragma once

#include <chrono>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace talweg::test {

using Json = nlohmann::json;

struct Outcome {
  int code = -1;  ///< 128 plus the signal, if one ended it.
  std::string out;
  std::string err;

  Json json() const { return Json::parse(out); }
};

struct Launch {
  std::string program;  ///< The default is this build's talweg.
  std::vector<std::string> environment;
  std::string input = "/dev/null";
  /// Sends Ctrl-C once standard error holds this.
  std::string interrupt_after;
  bool terminal = false;  ///< Makes standard error one.
};

Outcome talweg_cli(const std::vector<std::string>& arguments, const Launch& launch = {});

/// The JSON of a command that must succeed.
Json talweg_json(std::vector<std::string> arguments);

}  // namespace talweg::test
