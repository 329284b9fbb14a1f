// A sparse matrix in compressed rows times a vector, one row a thread.
#include "common.cuh"

extern "C" __global__ void spmv(const u32* offsets, const u32* columns, const float* values, const float* x, float* y,
                                u32 n) {
    u32 row = global_id();
    if (row >= n) return;
    float sum = 0.0f;
    for (u32 at = offsets[row]; at < offsets[row + 1]; at++) sum += values[at] * x[columns[at]];
    y[row] = sum;
}
