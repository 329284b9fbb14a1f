// A loop whose body now and then takes a heavy branch: nearly every iteration, some lane takes it.
#include "common.cuh"

__device__ __forceinline__ float collide(float e, u32& rng) {
#pragma unroll
    for (int k = 0; k < 6; k++) e = e * expf(-0.1f * uniform(rng)) + sqrtf(e + 1.0f) * 0.05f;
    return e;
}

extern "C" __global__ void rare_event(const u32* seed, float* out, float chance, int steps, u32 n) {
    u32 i = global_id();
    if (i >= n) return;
    u32 rng = seed[i];
    float e = 1.0f;
    for (int s = 0; s < steps; s++) {
        e = e * 0.999f + 0.001f;
        if (uniform(rng) < chance) e = collide(e, rng);
    }
    out[i] = e;
}
