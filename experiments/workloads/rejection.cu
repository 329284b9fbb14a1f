// Rejection sampling: each thread averages draws from a narrow density, and retries each until it is accepted.
#include "common.cuh"

extern "C" __global__ void rejection(const u32* seed, float* mean, float sharpness, int draws, u32 n) {
    u32 i = global_id();
    if (i >= n) return;
    u32 rng = seed[i];
    float sum = 0;
    for (int d = 0; d < draws; d++) {
        float angle;
        do {
            angle = 3.14159265f * (2.0f * uniform(rng) - 1.0f);
        } while (uniform(rng) > expf(sharpness * (__cosf(angle) - 1.0f)));
        sum += angle * angle;
    }
    mean[i] = sum / draws;
}
