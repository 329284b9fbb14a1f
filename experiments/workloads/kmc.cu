// Kinetic Monte Carlo: for each event a thread scans the rates of its own sublattice until their
// running sum passes a random threshold, then updates that site.
#include "common.cuh"

constexpr int SITES = 128;

__device__ __forceinline__ float rate(u32 state, int site) {
    u32 h = (state + site) * 0x9e3779b1u;
    float barrier = (h >> 8) * (2.0f / 16777216.0f);
    return expf(-barrier) * 0.12f;
}

extern "C" __global__ void kmc(const u32* seed, u32* out, int events, u32 n) {
    u32 i = global_id();
    if (i >= n) return;
    u32 rng = seed[i], state = i;
    for (int e = 0; e < events; e++) {
        float u = -logf(1.0f - uniform(rng)), sum = 0;
        for (int site = 0; site < SITES; site++) {
            sum += rate(state, site);
            if (sum > u) {
                state = state * 31 + site;
                break;
            }
        }
    }
    out[i] = state;
}
