// Two loops whose lanes leave at different times.
#include "common.cuh"

__device__ u32 churn(u32 state, u32 trips) {
#pragma unroll 1
    for (u32 trip = 0; trip < trips; trip++) next(state);
    return state;
}

// Each thread of a block runs one trip more than the one before.
extern "C" __global__ void staircase(u32* out, u32 first, u32 n) {
    u32 i = global_id();
    if (i < n) out[i] = churn(i + 1, threadIdx.x + first);
}

// The first thread runs far longer than all the others.
extern "C" __global__ void straggler(u32* out, u32 trips, u32 usual, u32 n) {
    u32 i = global_id();
    if (i < n) out[i] = churn(i + 1, i == 0 ? trips : usual);
}
