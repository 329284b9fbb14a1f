// Photon transport: a random walk that ends on absorption, so trip counts are geometric and
// cannot be known before the loop runs.
#include "common.cuh"

struct Photon { u32 rng; float x, y, z, path; };

__device__ __forceinline__ bool scatter(Photon& p, float absorb) {
    float step = -logf(1.0f - uniform(p.rng));
    float mu = 2.0f * uniform(p.rng) - 1.0f;
    float across = sqrtf(1.0f - mu * mu), s, c;
    sincospif(2.0f * uniform(p.rng), &s, &c);
    p.x += step * across * c;
    p.y += step * across * s;
    p.z += step * mu;
    p.path += step;
    return uniform(p.rng) >= absorb;
}

__device__ __forceinline__ float score(const Photon& p) { return fmaf(p.x, p.x, fmaf(p.y, p.y, fmaf(p.z, p.z, p.path))); }

extern "C" __global__ void photon(const u32* seed, float* out, float absorb, u32 n) {
    u32 i = global_id();
    if (i >= n) return;
    Photon p = {seed[i], 0, 0, 0, 0};
    while (scatter(p, absorb)) {}
    out[i] = score(p);
}
