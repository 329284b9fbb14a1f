// An if/else whose two sides do the same kind of work on different operands.
#include "common.cuh"

__device__ __forceinline__ float relax(float x, float a, float b) { return a * expf(-x * x) + b * logf(1.0f + x * x); }

extern "C" __global__ void twin_paths(const u32* seed, float* out, int steps, u32 n) {
    u32 i = global_id();
    if (i >= n) return;
    u32 rng = seed[i];
    float x = 0.3f, y = 0.7f;
    for (int s = 0; s < steps; s++) {
        if (next(rng) & 256) x = relax(x + y, 0.8f, 0.3f);
        else y = relax(y + 0.5f, 0.6f, 0.4f);
    }
    out[i] = x + y;
}
