// A chaos game: each step applies one of three maps at random. The maps differ only in their constants and operands.
#include "common.cuh"

__device__ __forceinline__ float2 swirl(float x, float y, float a, float b, float c) {
    float r = x * x + y * y + c, s = __sinf(a * r), t = __cosf(a * r), scale = b * rsqrtf(r);
    return {(x * s - y * t) * scale + c, (x * t + y * s) * scale - expf(-r)};
}

extern "C" __global__ void fern(const u32* seed, float2* point, int steps, u32 n) {
    u32 i = global_id();
    if (i >= n) return;
    u32 rng = seed[i];
    float2 p = {0.1f, 0.2f};
    for (int s = 0; s < steps; s++) {
        float u = uniform(rng);
        if (u < 0.3f) p = swirl(p.x, p.y, 1.5f, 0.8f, 0.1f);
        else if (u < 0.65f) p = swirl(p.y, p.x, 0.7f, 0.6f, 0.4f);
        else p = swirl(p.x + p.y, p.y, 2.1f, 0.9f, 0.2f);
    }
    point[i] = p;
}
