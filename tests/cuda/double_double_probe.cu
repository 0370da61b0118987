// Each operation of double-double arithmetic as a kernel, for test_nvcc_output.py to read.
#include "talweg/backend/double_double.hpp"

using talweg::DoubleDouble;

extern "C" {

__global__ void add(DoubleDouble* x) { x[0] = x[1] + x[2]; }
__global__ void subtract(DoubleDouble* x) { x[0] = x[1] - x[2]; }
__global__ void scale(DoubleDouble* x) { x[0] = x[1] * x[2].hi; }
__global__ void multiply(DoubleDouble* x) { x[0] = x[1] * x[2]; }
__global__ void multiply_add(DoubleDouble* x) { x[0] += x[1] * x[2]; }
__global__ void accumulate(DoubleDouble* x) { talweg::scalar::accumulate(x[0], x[1], x[2]); }
__global__ void add_product(DoubleDouble* x) { x[0] = talweg::two_sum(x[1].hi * x[2].hi, x[3].hi); }
}
