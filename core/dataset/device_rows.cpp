#include "talweg/design.hpp"

namespace talweg {

void Design::for_each_block(const BlockVisitor& visit) const {
  stream ? stream->for_each(visit) : visit(rows);
}

}  // namespace talweg
