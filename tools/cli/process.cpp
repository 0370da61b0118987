#include "tools/cli/process.hpp"

#include <algorithm>

namespace talweg::cli {

Process& process() {
  static Process instance;
  return instance;
}

bool leads() { return !process().ranks || process().ranks->rank() == 0; }

std::string shell_words(const std::vector<std::string>& words) {
  const auto safe = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("-_./=,:+").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  std::string line;
  for (const std::string& word : words) {
    const bool bare = !word.empty() && std::ranges::all_of(word, safe);
    line += line.empty() ? "" : " ";
    line += bare ? "" : "'";
    for (const char letter : word) line += letter == '\'' ? "'\\''" : std::string(1, letter);
    line += bare ? "" : "'";
  }
  return line;
}

void save_page(report::Page page, const OutputOptions& output) {
  if (!leads()) return;
  page.heading("The command that made this page");
  page.code(shell_words(process().arguments));
  page.save(output.report, output.plots);
}

}  // namespace talweg::cli
