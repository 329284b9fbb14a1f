// A block sum with interleaved addressing: `tid % (2 * s) == 0` leaves most lanes idle.
#include "common.cuh"

extern "C" __global__ void reduce(const u32* in, u32* out) {
    extern __shared__ u32 partial[];
    u32 tid = threadIdx.x;
    partial[tid] = in[global_id()];
    __syncthreads();
    for (u32 s = 1; s < blockDim.x; s *= 2) {
        if (tid % (2 * s) == 0) partial[tid] += partial[tid + s];
        __syncthreads();
    }
    if (tid == 0) out[blockIdx.x] = partial[0];
}
