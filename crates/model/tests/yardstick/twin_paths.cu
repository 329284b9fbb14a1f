#include "../../../../experiments/workloads/twin_paths.cu"
#include "variants.cuh"

// One copy of the work, its operands selected.
extern "C" __global__ void twin_paths_melded(const u32* seed, float* out, int steps, u32 n) {
    u32 i = global_id();
    if (i >= n) return;
    u32 rng = seed[i];
    float x = 0.3f, y = 0.7f;
    for (int s = 0; s < steps; s++) {
        bool first = next(rng) & 256;
        float r = relax(y + (first ? x : 0.5f), first ? 0.8f : 0.6f, first ? 0.3f : 0.4f);
        x = first ? r : x;
        y = first ? y : r;
    }
    out[i] = x + y;
}
