#include "core/formula/bins.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/formula/settings.hpp"
#include "core/table/limits.hpp"
#include "talweg/error.hpp"

namespace talweg {

Bins::Bins(const Expression& call) {
  const Settings settings(call, {"breaks", "labels", "include.lowest", "right"});
  closed_ = settings.flag("include.lowest", false);
  right_ = settings.flag("right", true);
  breaks_ = settings.numbers("breaks");
  if (breaks_.empty() || std::ranges::adjacent_find(breaks_) != breaks_.end())
    throw FormulaFault{call.position, "cut() takes different breaks, as in cut(x, c(0, 10, 20))"};
  learnt_ = breaks_.size() == 1;
  count_ = learnt_ ? settings.whole("breaks", 2, kMaxGuessedLevels).value_or(0)
                   : std::ssize(breaks_) - 1;
  if (learnt_) breaks_.clear();
  const Expression* labels = settings.find("labels");
  if (labels == nullptr) return;
  for (const Expression& label : items_of(*labels)) {
    if (label.kind == Expression::Kind::text) labels_.push_back(label.text);
  }
  if (std::ssize(labels_) != count_ ||
      std::set(std::from_range, labels_).size() != labels_.size()) {
    throw FormulaFault{
        labels->position,
        fmt::format("labels takes {} different texts, one for each interval", count_)};
  }
}

void Bins::learn(double min, double max) {
  std::vector<double> breaks(count_ + 1);
  const double width = (max - min) / static_cast<double>(count_);
  for (Index k = 1; k < count_; ++k) breaks[k] = min + static_cast<double>(k) * width;
  breaks.front() = min - (max - min) / 1000;
  breaks.back() = max + (max - min) / 1000;
  set_breaks(std::move(breaks));
}

void Bins::set_breaks(std::vector<double> breaks) {
  if (std::ssize(breaks) != count_ + 1 ||
      std::ranges::adjacent_find(breaks, std::not_fn(std::less())) != breaks.end())
    throw InputError(fmt::format("cut() has too little range for {} intervals", count_));
  breaks_ = std::move(breaks);
}

double Bins::bin_of(double x) const {
  if (x == breaks_.front()) return holds_low_end(0) ? 0 : NAN;
  if (x == breaks_.back())
    return holds_high_end(count_ - 1) ? static_cast<double>(count_ - 1) : NAN;
  const auto above =
      right_ ? std::ranges::lower_bound(breaks_, x) : std::ranges::upper_bound(breaks_, x);
  return above == breaks_.begin() || above == breaks_.end()
             ? NAN
             : static_cast<double>(above - breaks_.begin() - 1);
}

std::vector<std::string> Bins::names() const {
  if (!labels_.empty()) return labels_;
  // Given breaks are shown whole, and learnt ones with the digits that tell them apart.
  std::vector<std::string> ends;
  for (int digits = learnt_ ? 3 : 15;
       ends.empty() || std::ranges::adjacent_find(ends) != ends.end(); ++digits) {
    ends.clear();
    for (const double end : breaks_) {
      ends.push_back(std::isfinite(end) ? fmt::format("{:.{}g}", end + 0.0, digits)
                     : end < 0          ? "-Inf"
                                        : "Inf");
    }
  }
  std::vector<std::string> names(count_);
  for (Index bin = 0; bin < count_; ++bin) {
    names[bin] = fmt::format("{}{},{}{}", holds_low_end(bin) ? '[' : '(', ends[bin], ends[bin + 1],
                             holds_high_end(bin) ? ']' : ')');
  }
  return names;
}

}  // namespace talweg
