#include <fmt/format.h>
#include <gtest/gtest.h>

#include <thread>

#include "talweg/table.hpp"
#include "tests/support/files.hpp"

namespace talweg::test {
namespace {

TEST(StreamTable, GivesEveryRowInOrderOnTheCallersThread) {
  constexpr Index kRows = 200'000;
  std::string text = "A title\nx,y,note\n";
  for (Index row = 0; row < kRows; ++row) text += fmt::format("{},1,{:n<100}\n", row, "");
  const Scratch scratch;
  scratch.write("long.csv", text);
  const std::thread::id caller = std::this_thread::get_id();
  Index rows = 0;
  Index pieces = 0;
  std::size_t notices = 0;
  stream_table(scratch.path("long.csv"), {.threads = 3}, [&](const Table& piece) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    EXPECT_EQ(piece.columns[0].values(0, 0), rows);
    EXPECT_TRUE(piece.place(0).ends_with(fmt::format("line {}", rows + 3)));
    rows += piece.rows;
    notices += piece.notices.size();
    ++pieces;
  });
  EXPECT_EQ(rows, kRows);
  EXPECT_GT(pieces, 1);
  EXPECT_EQ(notices, 1);
}

}  // namespace
}  // namespace talweg::test
