#include "cpu/passes.hpp"

#include "cpu/row_passes.hpp"
#include "cpu/sparse_passes.hpp"

namespace talweg::cpu {

std::unique_ptr<Passes> passes_over(const Machine& machine, const RowBlock& rows,
                                    const Basis& basis, LossFunction loss) {
  if (rows.columns.sparse())
    return std::make_unique<SparsePasses>(machine, RowSource(rows, basis), loss);
  return std::make_unique<RowPasses>(machine, RowSource(rows, basis), loss);
}

}  // namespace talweg::cpu
