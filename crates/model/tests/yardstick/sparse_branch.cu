#include "../../../../experiments/workloads/sparse_branch.cu"
#include "variants.cuh"

// The block packs the threads that pass into its first warps.
extern "C" __global__ void sparse_branch_compacted(const float* in, float* out, float share, int rounds, u32 n) {
    __shared__ u32 count, item[1024];
    __shared__ float value[1024];
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    u32 i = global_id();
    if (i < n) {
        float x = in[i];
        if (x < share) {
            u32 slot = atomicAdd(&count, 1);
            item[slot] = i;
            value[slot] = x;
        } else {
            out[i] = x;
        }
    }
    __syncthreads();
    if (threadIdx.x < count) out[item[threadIdx.x]] = refine(value[threadIdx.x], rounds);
}
