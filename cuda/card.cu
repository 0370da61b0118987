#include "cuda/card.cuh"

namespace talweg::gpu {

Card::~Card() {
  if (has_context_) closing_.emplace(index);
}

void Card::send(void* to, const void* from, Index bytes) {
  if (bytes == 0) return;
  check(cudaMemcpy(to, from, bytes, cudaMemcpyHostToDevice), "copying to the GPU");
  usage.bytes_uploaded += bytes;
}

void Card::upload_rows(const MatrixView& matrix, void* to) {
  uploader.send(matrix, to);
  usage.bytes_uploaded += matrix.rows * matrix.columns * matrix.element_bytes();
}

const Term* Card::terms_of(const Basis& basis) {
  if (basis.terms != terms_) {
    terms_.clear();
    upload(basis.terms, device_terms_);
    terms_ = basis.terms;
  }
  return device_terms_.hold<Term>(basis.size());
}

}  // namespace talweg::gpu
