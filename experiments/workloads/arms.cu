// A loop around an if/else with a chain of k dependent FMAs on each side: is a branch or predication faster?
#include "common.cuh"

// Volatile, so that the compiler neither merges the two sides nor runs both.
template <int K>
__device__ __forceinline__ float chain(float x, float factor, float term) {
#pragma unroll
    for (int at = 0; at < K; at++) asm volatile("fma.rn.f32 %0, %0, %1, %2;" : "+f"(x) : "f"(factor), "f"(term));
    return x;
}

template <int K>
__device__ __forceinline__ float walk(u32 rng, int trips) {
    float x = 0.25f, y = 0.75f;
#pragma unroll 1
    for (int trip = 0; trip < trips; trip++) {
        rng = rng * 1664525u + 1013904223u;
        if (int(rng) < 0) x = chain<K>(x, 0.99f, y);
        else y = chain<K>(y, 0.5f, 0.125f);
    }
    return x + y;
}

// `run` neighbours share a seed, and so take the same sides.
extern "C" __global__ void arms(const u32* seeds, float* out, int k, u32 run, int trips, u32 n) {
    u32 i = global_id();
    if (i >= n) return;
    u32 rng = seeds[i / run];
    out[i] = k <= 2    ? walk<2>(rng, trips)
             : k <= 4  ? walk<4>(rng, trips)
             : k <= 8  ? walk<8>(rng, trips)
             : k <= 16 ? walk<16>(rng, trips)
                       : walk<32>(rng, trips);
}
