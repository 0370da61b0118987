#include "core/table/csv/cutting.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/base/across_ranks.hpp"
#include "core/base/threads.hpp"
#include "core/table/scratch_file.hpp"
#include "talweg/backend/late_threads.hpp"

namespace talweg {
namespace {

/// With `carefully`, it reads all the text, so that no cut falls inside quotes.
std::vector<Piece> cut(std::span<const Body> bodies, std::size_t most_bytes, bool carefully) {
  std::vector<Piece> pieces;
  for (const Body& body : bodies) {
    const Syntax& syntax = body.layout->syntax;
    const std::size_t bytes =
        std::min(std::max(body.text.size() / 64, body.least_piece_bytes), most_bytes);
    for (std::string_view rest = body.text; !rest.empty();
         rest.remove_prefix(pieces.back().text.size())) {
      const std::size_t end =
          carefully ? record_end(rest, syntax, bytes) : rest.find(syntax.newline, bytes);
      pieces.push_back({body.layout, rest.substr(0, end == std::string_view::npos ? end : end + 1),
                        body.mapping});
      release_pages(body.mapping, pieces.back().text);
    }
  }
  return pieces;
}

void keep_share(std::vector<Piece>& pieces, const Ranks& ranks) {
  std::size_t total = 0;
  for (const Piece& piece : pieces) total += piece.text.size();
  std::size_t passed = 0;
  std::erase_if(pieces, [&](const Piece& piece) {
    passed += piece.text.size();
    return std::cmp_not_equal((passed - piece.text.size() / 2 - 1) * ranks.size() / total,
                              ranks.rank());
  });
}

}  // namespace

void for_each_piece(std::vector<Piece>& pieces, int threads,
                    const std::function<void(Piece&)>& work) {
  constexpr double kOperationsPerByte = 2.5;
  double bytes = 0;
  for (const Piece& piece : pieces) bytes += static_cast<double>(piece.text.size());
  for_each_index(std::ssize(pieces), may_start_threads(kOperationsPerByte * bytes) ? threads : 1,
                 [&](Index k) {
                   work(pieces[k]);
                   release_pages(pieces[k].mapping, pieces[k].text);
                 });
}

std::vector<Piece> cut_into_pieces(std::span<Body> bodies, std::size_t most_bytes, int threads,
                                   Ranks* ranks) {
  std::size_t total = 0;
  for (const Body& body : bodies) total += body.text.size();
  if (ranks != nullptr) most_bytes = std::min(most_bytes, total / 16 / ranks->size());
  std::vector<Piece> pieces;
  for (const bool carefully : {false, true}) {
    pieces = cut(bodies, most_bytes, carefully);
    if (ranks != nullptr) keep_share(pieces, *ranks);
    std::atomic<bool> doubtful = false;
    for_each_piece(pieces, threads, [&](Piece& piece) {
      const Syntax& syntax = piece.layout->syntax;
      piece.cut_carefully = carefully;
      piece.census = census_of(piece.text, syntax);
      piece.capacity = piece.census.lines + (piece.text.ends_with(syntax.newline) ? 0 : 1);
      if (!carefully && !doubtful && piece.census.has_odd_quotes &&
          may_span_lines(piece.text, syntax))
        doubtful = true;
    });
    if (!on_any(ranks, doubtful)) break;
  }

  const auto body_of = [&](const Piece& piece) {
    return std::ranges::find(bodies, piece.layout, &Body::layout) - bodies.begin();
  };
  std::vector<Index> lines(bodies.size());
  for (const Piece& piece : pieces) lines[body_of(piece)] += piece.census.lines;
  const std::vector<Index> by_rank = joined(ranks, lines);
  for (std::size_t k = 0; k < bodies.size(); ++k) {
    Index& line = bodies[k].next_line = bodies[k].first_line;
    for (int rank = 0; rank * bodies.size() < by_rank.size(); ++rank) {
      if (ranks == nullptr || rank == ranks->rank()) lines[k] = line;
      line += by_rank[rank * bodies.size() + k];
    }
  }
  for (Piece& piece : pieces)
    piece.first_line =
        std::exchange(lines[body_of(piece)], lines[body_of(piece)] + piece.census.lines);
  return pieces;
}

}  // namespace talweg
