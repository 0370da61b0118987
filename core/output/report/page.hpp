#pragma once

#include "core/output/report/figure.hpp"
#include "core/output/text_table.hpp"

namespace talweg::report {

/// One HTML file that needs no network and no scripts. All that it is given is text.
class Page {
 public:
  explicit Page(std::string title) : title_(std::move(title)) {}

  void heading(std::string_view text);
  void paragraph(std::string_view text);
  void code(std::string_view text);
  void warning(std::string_view text);
  /// With a `fold`, only that text shows until the reader opens it. An empty table is left out.
  void table(const TextTable& table, std::string_view fold = "");
  /// Figures in a row stand side by side. An empty one is left out.
  void figure(Figure figure, bool small = false);

  /// Either may be empty.
  void save(const std::string& path, const std::string& plot_folder) const;

 private:
  std::string title_;
  std::vector<std::string> html_{""};  ///< What stands before each figure, and after the last.
  std::vector<std::pair<Figure, bool>> figures_;  ///< With whether each is small.
};

}  // namespace talweg::report
