// The steps by which Mark Harris's "Optimizing Parallel Reduction in CUDA" speeds up a sum, each as a variant.
#include "common.cuh"

extern __shared__ int partial[];

__device__ int load(const int* values, u32 i, u32 n) { return i < n ? values[i] : 0; }

// Adds the upper half of the live sums to the lower, until `left` remain.
__device__ void fold(u32 left) {
    for (u32 s = blockDim.x / 2; s >= left; s /= 2) {
        if (threadIdx.x < s) partial[threadIdx.x] += partial[threadIdx.x + s];
        __syncthreads();
    }
}

// The threads that add lie ever further apart, so every warp diverges.
extern "C" __global__ void interleaved(const int* values, int* sum, u32 n) {
    partial[threadIdx.x] = load(values, global_id(), n);
    __syncthreads();
    for (u32 s = 1; s < blockDim.x; s *= 2) {
        if (threadIdx.x % (2 * s) == 0) partial[threadIdx.x] += partial[threadIdx.x + s];
        __syncthreads();
    }
    if (threadIdx.x == 0) atomicAdd(sum, partial[0]);
}

// The first threads do the same adds: no divergence, but bank conflicts.
extern "C" __global__ void strided(const int* values, int* sum, u32 n) {
    partial[threadIdx.x] = load(values, global_id(), n);
    __syncthreads();
    for (u32 s = 1; s < blockDim.x; s *= 2) {
        u32 at = 2 * s * threadIdx.x;
        if (at < blockDim.x) partial[at] += partial[at + s];
        __syncthreads();
    }
    if (threadIdx.x == 0) atomicAdd(sum, partial[0]);
}

// Neighbouring threads add neighbouring words.
extern "C" __global__ void sequential(const int* values, int* sum, u32 n) {
    partial[threadIdx.x] = load(values, global_id(), n);
    __syncthreads();
    fold(1);
    if (threadIdx.x == 0) atomicAdd(sum, partial[0]);
}

// Half as many blocks, each thread adding two values as it loads them.
extern "C" __global__ void first_add(const int* values, int* sum, u32 n) {
    u32 i = 2 * blockIdx.x * blockDim.x + threadIdx.x;
    partial[threadIdx.x] = load(values, i, n) + load(values, i + blockDim.x, n);
    __syncthreads();
    fold(1);
    if (threadIdx.x == 0) atomicAdd(sum, partial[0]);
}

// Each thread sums many values, and the last warp ends with shuffles in place of barriers.
extern "C" __global__ void shuffle(const int* values, int* sum, u32 n) {
    int own = 0;
    for (u32 i = global_id(); i < n; i += gridDim.x * blockDim.x) own += values[i];
    partial[threadIdx.x] = own;
    __syncthreads();
    fold(32);
    if (threadIdx.x >= 32) return;
    own = partial[threadIdx.x];
    for (int s = 16; s > 0; s /= 2) own += __shfl_down_sync(FULL, own, s);
    if (threadIdx.x == 0) atomicAdd(sum, own);
}
