// An `if` with no `else`: a cheap test passes for a few threads, which then do heavy work.
#include "common.cuh"

__device__ __forceinline__ float refine(float x, int rounds) {
    for (int r = 0; r < rounds; r++) x = sqrtf(x * x + 0.37f) * 0.9f + expf(-x) * 0.1f;
    return x;
}

extern "C" __global__ void sparse_branch(const float* in, float* out, float share, int rounds, u32 n) {
    u32 i = global_id();
    if (i >= n) return;
    float x = in[i];
    if (x < share) x = refine(x, rounds);
    out[i] = x;
}
