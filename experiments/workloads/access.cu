// Two kernels that lose time to their addresses, and none to divergence.
#include "common.cuh"

// Lanes read words of global memory that lie `stride` apart.
extern "C" __global__ void strides(const u32* in, u32* out, u32 stride, u32 shift, u32 n) {
    u32 i = global_id();
    if (i < n) out[i] = in[i * stride + shift];
}

constexpr u32 WORDS = 2048;

// Lanes read words of shared memory that lie `stride` apart.
extern "C" __global__ void banks(u32* out, u32 stride, u32 trips, u32 n) {
    __shared__ u32 table[WORDS];
    for (u32 at = threadIdx.x; at < WORDS; at += blockDim.x) table[at] = at * at;
    __syncthreads();
    u32 sum = 0;
    for (u32 trip = 0; trip < trips; trip++) sum += table[(threadIdx.x * stride + trip) % WORDS];
    if (global_id() < n) out[global_id()] = sum;
}
