#include "core/output/report/page.hpp"

#include <fmt/format.h>

#include "core/base/atomic_file.hpp"
#include "core/output/report/gnuplot.hpp"
#include "talweg/error.hpp"

namespace talweg::report {
namespace {

constexpr std::string_view kStyle = R"(
body { font: 15px/1.5 sans-serif; color: #222; background: white; max-width: 1140px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.6em; overflow-wrap: anywhere }
h2 { font-size: 1.15em; margin-top: 1.8em; border-bottom: 1px solid #ddd }
p { overflow-wrap: anywhere }
.warning { background: #fff4e5; border-left: 4px solid #d95f02; padding: 0.4em 0.8em }
summary { cursor: pointer; margin: 0.8em 0 }
div { overflow-x: auto; margin: 1em 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 2px 18px 2px 0; text-align: left; vertical-align: top }
th { border-bottom: 1px solid #bbb }
.number { text-align: right; white-space: nowrap }
td { overflow-wrap: break-word; max-width: 44em }
pre { background: #f5f5f5; padding: 0.8em; white-space: pre-wrap; overflow-wrap: anywhere }
figure { display: inline-block; vertical-align: top; width: 49%; min-width: min(100%, 420px); margin: 0.8em 0 }
figure.small { width: 32%; min-width: min(100%, 280px) }
figcaption { color: #555; font-size: 0.9em; padding: 0 1em; overflow-wrap: anywhere }
)";

std::string warning_html(std::string_view text) {
  return "<p class=\"warning\">Warning: " + escaped(text) + "</p>\n";
}

}  // namespace

void Page::heading(std::string_view text) { html_.back() += "<h2>" + escaped(text) + "</h2>\n"; }

void Page::paragraph(std::string_view text) {
  if (!text.empty()) html_.back() += "<p>" + escaped(text) + "</p>\n";
}

void Page::warning(std::string_view text) { html_.back() += warning_html(text); }

void Page::code(std::string_view text) { html_.back() += "<pre>" + escaped(text) + "</pre>\n"; }

void Page::table(const TextTable& table, std::string_view fold) {
  if (table.rows.empty()) return;
  std::string& html = html_.back();
  if (!fold.empty()) html += "<details><summary>" + escaped(fold) + "</summary>";
  html += "<div><table>\n";
  for (const auto& row : table.rows) {
    const char* tag = table.headed && &row == table.rows.data() ? "th" : "td";
    html += "<tr>";
    for (std::size_t j = 0; j < row.size(); ++j)
      html += fmt::format("<{0}{1}>{2}</{0}>", tag,
                          table.alignment[j] == '>' ? " class=\"number\"" : "", escaped(row[j]));
    html += "</tr>\n";
  }
  html += fold.empty() ? "</table></div>\n" : "</table></div></details>\n";
}

void Page::figure(Figure figure, bool small) {
  if (figure.empty()) return;
  html_.emplace_back();
  figures_.emplace_back(std::move(figure), small);
}

void Page::save(const std::string& path, const std::string& plot_folder) const {
  constexpr std::string_view kSvgEnd = "</svg>";
  std::string script;
  for (const auto& [figure, small] : figures_) script += figure.script();
  const std::optional<std::string> drawn = run_gnuplot(script);
  std::string html = fmt::format(
      "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"><meta name=\"viewport\" "
      "content=\"width=device-width\">\n"
      "<title>{0}</title><style>{1}</style></head><body>\n<h1>{0}</h1>\n",
      escaped(title_), kStyle);
  if (!drawn) html += warning_html(kNoGnuplot);
  std::size_t end = 0;
  for (std::size_t k = 0; k < figures_.size(); ++k) {
    html += html_[k];
    if (!drawn) continue;
    const auto& [figure, small] = figures_[k];
    const std::size_t start = drawn->find("<svg", end);
    end = drawn->find(kSvgEnd, start);
    if (end == std::string::npos)
      throw InputError("gnuplot drew no SVG; install a build that has its svg terminal");
    const std::string svg = figure.finish(drawn->substr(start, end + kSvgEnd.size() - start));
    if (!plot_folder.empty())
      write_file(fmt::format("{}/{}.svg", plot_folder, figure.name()), svg + "\n");
    html += fmt::format("<figure{}>{}<figcaption>{}</figcaption></figure>",
                        small ? " class=\"small\"" : "", svg, escaped(figure.caption()));
  }
  if (!path.empty()) write_file(path, html + html_.back() + "</body></html>\n");
}

}  // namespace talweg::report
