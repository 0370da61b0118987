#pragma once

#include <span>
#include <string>
#include <vector>

namespace talweg::report {

using Points = std::vector<std::vector<double>>;

inline constexpr const char* kBlue = "#2a6fb0";
inline constexpr const char* kOrange = "#d95f02";
/// Dots that show how thickly they lie.
inline constexpr const char* kDots = "points pt 7 ps 0.45 lc rgb '#702a6fb0'";

/// Text for HTML or SVG.
std::string escaped(std::string_view text);

/// One gnuplot picture. Users' text never reaches gnuplot: it draws a token of the same length,
/// which is replaced in the SVG.
class Figure {
 public:
  Figure(std::string name, std::string caption, int width = 560, int height = 380);

  const std::string& name() const { return name_; }
  const std::string& caption() const { return caption_; }
  bool empty() const { return series_.empty(); }

  /// A gnuplot string that will show this text, shortened to `most` letters.
  std::string text(std::string_view shown, std::size_t most = 60);

  void set(const std::string& setting) { settings_ += "set " + setting + "\n"; }
  void unset(const std::string& setting) { settings_ += "unset " + setting + "\n"; }
  void axes(std::string_view x, std::string_view y);
  /// Names in place of the numbers 0, 1, 2, … on the axis "x" or "y".
  void name_ticks(const std::string& axis, const std::vector<std::string>& names, std::size_t most,
                  bool slanted = false);

  /// At most about that many ticks over the values, and fewer if their labels are long.
  void space_ticks(const std::string& axis, std::span<const double> values, int most,
                   bool dates = false);
  void make_logarithmic(const std::string& axis);

  /// `style` follows gnuplot's `with`. An empty point breaks a line. With no finite point it adds
  /// nothing.
  void add(const Points& points, const std::string& style, std::string_view title = "",
           const std::string& columns = "");
  void make_three_dimensional() { command_ = "splot"; }

  std::string script() const;
  /// Puts the text into what gnuplot drew.
  std::string finish(std::string svg) const;

 private:
  std::string name_;
  std::string caption_;
  int width_;
  int height_;
  std::string settings_;
  std::string command_ = "plot";
  std::vector<std::string> series_;
  std::vector<std::string> texts_;
};

/// Evenly spaced, with both ends.
std::vector<double> grid(double low, double high, int count);

/// The kth of some colours that can be told apart.
std::string colour(std::size_t k);

}  // namespace talweg::report
