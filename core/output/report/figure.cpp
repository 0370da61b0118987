#include "core/output/report/figure.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/output/text_table.hpp"
#include "core/table/dates.hpp"

namespace talweg::report {
namespace {

constexpr char kTokenMark = '~';

void erase_between(std::string& text, std::string_view first, std::string_view last) {
  for (std::size_t at = 0; (at = text.find(first, at)) != std::string::npos;)
    text.erase(at, text.find(last, at) + last.size() - at);
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char letter : printable(text)) {
    safe += letter == '&'    ? "&amp;"
            : letter == '<'  ? "&lt;"
            : letter == '>'  ? "&gt;"
            : letter == '"'  ? "&quot;"
            : letter == '\'' ? "&#39;"
                             : std::string(1, letter);
  }
  return safe;
}

Figure::Figure(std::string name, std::string caption, int width, int height)
    : name_(std::move(name)), caption_(std::move(caption)), width_(width), height_(height) {
  set(fmt::format(
      "terminal svg size {},{} dynamic noenhanced font 'sans-serif,13' background rgb 'white'",
      width, height));
  for (const char* setting :
       {"border 3 lc rgb '#666666'", "tics nomirror out scale 0.6 textcolor rgb '#333333'",
        "grid back lt 1 lc rgb '#ececec'", "key above left Left reverse samplen 2 width 1",
        "format '%.13g'", "rmargin 4", "offsets graph 0.02, graph 0.02, graph 0.03, graph 0.03",
        "autoscale noextend", "zero 0"}) {
    set(setting);
  }
}

std::string Figure::text(std::string_view shown, std::size_t most) {
  std::string kept;
  std::size_t letters = 0;
  for (const char byte : shown) {
    if ((static_cast<unsigned char>(byte) & 0xC0U) != 0x80 && ++letters > most) break;
    kept += byte;
  }
  texts_.push_back(escaped(letters > most ? kept + "…" : kept));
  return fmt::format("'{:x<{}}'", fmt::format("{}{}", kTokenMark, texts_.size() - 1), letters);
}

void Figure::axes(std::string_view x, std::string_view y) {
  // A letter is about 7 wide, and the labels are centred on the plot, not on the picture.
  set("xlabel " + text(x, (width_ - 140) / 7));
  set("ylabel " + text(y, (height_ - 60) / 7));
}

void Figure::name_ticks(const std::string& axis, const std::vector<std::string>& names,
                        std::size_t most, bool slanted) {
  std::vector<std::string> ticks(names.size());
  for (std::size_t k = 0; k < names.size(); ++k)
    ticks[k] = fmt::format("{} {}", text(names[k], most), k);
  set(fmt::format("{}tics ({}) {}", axis, fmt::join(ticks, ", "),
                  slanted ? "rotate by 45 right" : ""));
}

void Figure::space_ticks(const std::string& axis, std::span<const double> values, int most,
                         bool dates) {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (const double value : values) {
    low = std::fmin(low, value);
    high = std::fmax(high, value);
  }
  const double size = std::max(std::abs(low), std::abs(high));
  if (!(high - low > 1e-12 * size && high - low > 1e-150 && size < 1e150)) return;
  const bool long_labels = dates || size >= 1e6 || size < 1e-3 || size > 1e4 * (high - low);
  const double least_step = (high - low) / (long_labels ? std::min(most, 4) : most);
  const double unit = std::pow(10.0, std::floor(std::log10(least_step)));
  double step = unit;
  for (const double factor : {2.0, 2.5, 5.0, 10.0}) {
    if (step < least_step && 2 * factor * unit <= high - low) step = factor * unit;
  }
  if (!dates) {
    set(fmt::format("{}tics {:e}", axis, step));
    return;
  }
  if (step > 1) step = std::ceil(step);
  std::vector<std::string> ticks;
  for (auto k = std::llround(std::ceil(low / step)); static_cast<double>(k) * step <= high; ++k) {
    const double days = static_cast<double>(k) * step;
    ticks.push_back(fmt::format("{} {:.17e}", text(spell_date(days)), days));
  }
  if (!ticks.empty()) set(fmt::format("{}tics ({})", axis, fmt::join(ticks, ", ")));
}

void Figure::make_logarithmic(const std::string& axis) {
  unset("offsets");
  set("autoscale " + axis);
  set("logscale " + axis);
  set("format " + axis + " '%g'");
}

void Figure::add(const Points& points, const std::string& style, std::string_view title,
                 const std::string& columns) {
  // gnuplot's own arithmetic overflows well before float64 does.
  const auto drawable = [](const std::vector<double>& point) {
    return !point.empty() &&
           std::ranges::all_of(point, [](double value) { return std::abs(value) < 1e150; });
  };
  if (std::ranges::none_of(points, drawable)) return;
  settings_ += fmt::format("$data{} << END\n", series_.size());
  for (std::vector<double> point : points) {
    std::ranges::replace_if(point, [](double value) { return !(std::abs(value) < 1e150); }, NAN);
    settings_ += fmt::format("{}\n", fmt::join(point, " "));
  }
  settings_ += "END\n";
  series_.push_back(fmt::format("$data{} {} with {} {}", series_.size(),
                                columns.empty() ? "" : "using " + columns, style,
                                title.empty() ? "notitle" : "title " + text(title, 34)));
}

std::string Figure::script() const {
  return fmt::format("reset\nunset output\n{}{} {}\nunset output\n", settings_, command_,
                     fmt::join(series_, ", "));
}

std::string Figure::finish(std::string svg) const {
  erase_between(svg, "<title>", "</title>");
  erase_between(svg, "<desc>", "</desc>");
  std::string whole;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = svg.find(kTokenMark, done)) != std::string::npos;
       done = svg.find_first_not_of("0123456789x", at + 1)) {
    whole += svg.substr(done, at - done) + texts_.at(std::stoul(svg.substr(at + 1, 10)));
  }
  return whole + svg.substr(done);
}

std::vector<double> grid(double low, double high, int count) {
  std::vector<double> values(count);
  for (int k = 0; k < count; ++k)
    values[k] = std::lerp(low, high, static_cast<double>(k) / (count - 1));
  return values;
}

std::string colour(std::size_t k) {
  constexpr std::array kColours{kBlue,     kOrange,   "#1b9e77", "#7570b3",
                                "#e7298a", "#a6761d", "#17becf", "#444444"};
  return fmt::format("lc rgb '{}'", kColours.at(k % kColours.size()));
}

}  // namespace talweg::report
