#include "core/table/csv/fields.hpp"

#include <algorithm>

#include "core/table/names.hpp"

namespace talweg {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

/// Where the quoted text that starts at `from` has its closing quote.
std::size_t closing_quote(std::string_view text, std::size_t from) {
  for (;; from += 2) {
    from = text.find('"', from);
    if (from == kNowhere || from + 1 == text.size() || text[from + 1] != '"') return from;
  }
}

/// A quote inside a field, as in 5'11", is only a character.
bool opens_field(std::string_view text, std::size_t at, const Syntax& syntax) {
  for (; at > 0; --at) {
    const char before = text[at - 1];
    if (before == syntax.delimiter || before == syntax.newline ||
        (syntax.delimiter == ' ' && before == '\t'))
      return true;
    if (before != ' ' && before != '\t' && before != '\r') return false;
  }
  return true;
}

bool is_comment(std::string_view text, std::size_t at, const Syntax& syntax) {
  const std::size_t before = text.rfind(syntax.newline, at);
  return text.substr(before == kNowhere ? 0 : before + 1).starts_with("# ");
}

}  // namespace

void FieldCursor::skip_blanks() {
  while (next_ != end_ && is_blank(*next_)) ++next_;
}

std::string_view FieldCursor::bare() {
  const char* const start = next_;
  const char delimiter = syntax_.delimiter;
  const char other = delimiter == ' ' ? '\t' : delimiter;
  const char* stop = std::find_if(start, end_, [&](char letter) {
    return letter == delimiter || letter == other || letter == syntax_.newline;
  });
  next_ = stop;
  while (stop != start && is_blank(stop[-1])) --stop;
  return {start, stop};
}

std::string_view FieldCursor::quoted() {
  const std::string_view rest(next_ + 1, end_);
  const std::size_t close = closing_quote(rest, 0);
  unclosed_ = close == kNowhere;
  const std::string_view inside = rest.substr(0, close);
  lines_ += std::ranges::count(inside, syntax_.newline);
  next_ = unclosed_ ? end_ : rest.data() + close + 1;
  const std::string_view after = bare();
  if (after.empty() && inside.find_first_of("\"\r") == kNowhere) return inside;
  unquoted_.clear();
  for (std::size_t k = 0; k < inside.size(); ++k) {
    if (inside[k] == '"' || inside.substr(k, 2) == "\r\n") ++k;
    unquoted_ += inside[k];
  }
  return unquoted_.append(after);
}

std::string_view FieldCursor::field() {
  skip_blanks();
  was_quoted_ = next_ != end_ && *next_ == '"';
  const std::string_view text = was_quoted_ ? quoted() : bare();
  if (syntax_.delimiter == ' ') skip_blanks();
  ended_ = next_ == end_ || *next_ == syntax_.newline;
  if (next_ != end_ && (ended_ || syntax_.delimiter != ' ')) {
    ++next_;
    lines_ += ended_ ? 1 : 0;
  }
  return trimmed(text);
}

std::vector<std::string> FieldCursor::record() {
  std::vector<std::string> fields;
  do {
    const std::string_view text = field();
    if (std::ssize(fields) <= kMaxColumns) fields.emplace_back(text);
  } while (!ended_);
  return fields;
}

void FieldCursor::skip_line() {
  next_ = std::find(next_, end_, syntax_.newline);
  ended_ = true;
  if (next_ == end_) return;
  ++next_;
  ++lines_;
}

std::size_t record_end(std::string_view text, const Syntax& syntax, std::size_t from) {
  std::size_t end = text.find(syntax.newline, from);
  for (std::size_t at = 0; end != kNowhere && (at = text.substr(0, end).find('"', at)) != kNowhere;
       ++at) {
    if (!opens_field(text, at, syntax)) continue;
    const std::size_t close = closing_quote(text, at + 1);
    // Only a quote that runs over a line's end matters, and one in a comment opens nothing.
    if (const std::size_t line_end = text.substr(0, close).find(syntax.newline, at);
        line_end != kNowhere && is_comment(text, at, syntax)) {
      at = line_end;
      continue;
    }
    at = close;
    if (at > end) end = text.find(syntax.newline, at);
  }
  return end;
}

bool may_span_lines(std::string_view text, const Syntax& syntax) {
  std::size_t line_end = 0;
  for (std::size_t at = 0; (at = text.find('"', at)) != kNowhere; ++at) {
    if (!opens_field(text, at, syntax)) continue;
    if (at >= line_end) line_end = text.find(syntax.newline, at);
    at = closing_quote(text, at + 1);
    if (at >= line_end) return true;
  }
  return false;
}

}  // namespace talweg
