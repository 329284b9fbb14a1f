#include "../../../../experiments/workloads/reduce.cu"
#include "variants.cuh"

// The same sums, done by the first threads of the block.
extern "C" __global__ void reduce_packed(const u32* in, u32* out) {
    extern __shared__ u32 partial[];
    u32 tid = threadIdx.x;
    partial[tid] = in[global_id()];
    __syncthreads();
    for (u32 s = 1; s < blockDim.x; s *= 2) {
        u32 at = 2 * s * tid;
        if (at < blockDim.x) partial[at] += partial[at + s];
        __syncthreads();
    }
    if (tid == 0) out[blockIdx.x] = partial[0];
}
