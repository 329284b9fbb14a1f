// Kernels whose threads take several items each.
#include "common.cuh"

// The value of an option that may be used early, on a short lattice.
__device__ __forceinline__ float early_exercise(float spot, float strike) {
    float value = 0, price = spot;
    for (int step = 0; step < 48; step++) {
        price *= __expf(-0.011f * sqrtf(price));
        value = fmaxf(strike - price, 0.995f * value + 0.002f * log1pf(price));
    }
    return value;
}

// A grid-stride sum over contracts, of which a few are costly to value. Each warp adds up its floats at the end.
extern "C" __global__ void exposure(const float* spot, const float* strike, float* by_warp, float share, u32 n) {
    float sum = 0;
    for (u32 i = global_id(); i < n; i += gridDim.x * blockDim.x)
        sum += strike[i] < share ? early_exercise(spot[i], 2 + strike[i]) : fmaxf(spot[i] - strike[i], 0);
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(FULL, sum, distance);
    if (lane_id() == 0) by_warp[global_id() / 32] = sum;
}

// The time that a walk with a drift takes to pass a level.
__device__ __forceinline__ float passage(u32& rng, float level) {
    float place = 0, time = 0;
    while (place < level) {
        place += 0.1f + __cosf(6.2831853f * uniform(rng));
        time -= __logf(1 - uniform(rng));
    }
    return time;
}

// The mean of four such times. The compiler unrolls that loop, and leaves four copies of the walk.
extern "C" __global__ void passages(const u32* seeds, float* mean, float level, u32 n) {
    u32 i = global_id();
    if (i >= n) return;
    u32 rng = seeds[i];
    float sum = 0;
    for (int sample = 0; sample < 4; sample++) sum += passage(rng, level);
    mean[i] = sum / 4;
}
