// Records of very different lengths: the trip count is in an array, so it is known before the loop.
#include "common.cuh"

__device__ __forceinline__ u32 digest(u32 h, u32 length) {
    for (u32 k = 0; k < length; k++) h = (next(h) + k) * 0x9e3779b1u;
    return h;
}

extern "C" __global__ void ragged(const u32* length, u32* out, u32 n) {
    u32 i = global_id();
    if (i < n) out[i] = digest(i + 1, length[i]);
}
