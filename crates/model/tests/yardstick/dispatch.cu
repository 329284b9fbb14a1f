#include "../../../../experiments/workloads/dispatch.cu"
#include "variants.cuh"

// Each block sorts its own requests by kind.
extern "C" __global__ void dispatch_block_sorted(const u32* kind, const u32* payload, u32* out, int rounds, u32 n) {
    u32 i = global_id();
    i = blockIdx.x * blockDim.x + regroup<17>(i < n ? kind[i] : 16);
    if (i < n) out[i] = handle(kind[i], payload[i], rounds);
}

// Each block sorts a tile of 8192 requests, then walks the sorted tile.
extern "C" __global__ void dispatch_tile_sorted(const u32* kind, const u32* payload, u32* out, int rounds, u32 n) {
    constexpr u32 TILE = 8192;
    __shared__ u32 start[16];
    __shared__ unsigned short order[TILE];
    u32 base = blockIdx.x * TILE, size = min(TILE, n - base);
    if (threadIdx.x < 16) start[threadIdx.x] = 0;
    __syncthreads();
    for (u32 j = threadIdx.x; j < size; j += blockDim.x) atomicAdd(&start[kind[base + j]], 1);
    __syncthreads();
    if (threadIdx.x == 0)
        for (u32 k = 0, sum = 0; k < 16; k++) { u32 count = start[k]; start[k] = sum; sum += count; }
    __syncthreads();
    for (u32 j = threadIdx.x; j < size; j += blockDim.x) order[atomicAdd(&start[kind[base + j]], 1)] = j;
    __syncthreads();
    for (u32 j = threadIdx.x; j < size; j += blockDim.x) {
        u32 i = base + order[j];
        out[i] = handle(kind[i], payload[i], rounds);
    }
}
