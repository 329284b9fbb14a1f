#include "../../../../experiments/workloads/ragged.cu"
#include "variants.cuh"

// Each block sorts its own records by a logarithmic bucket of their length, longest first.
extern "C" __global__ void ragged_block_sorted(const u32* length, u32* out, u32 n) {
    u32 i = global_id();
    u32 bucket = (__float_as_uint(float(i < n ? length[i] + 1 : 1)) >> 20) - (127 << 3);
    i = blockIdx.x * blockDim.x + regroup<128>(127 - min(bucket, 127u));
    if (i < n) out[i] = digest(i + 1, length[i]);
}

// The whole grid sorted by the same buckets: count, scan, scatter, then the kernel through `order`.
__device__ __forceinline__ u32 ragged_key(u32 length) { return 127 - min((__float_as_uint(float(length + 1)) >> 20) - (127 << 3), 127u); }

extern "C" __global__ void ragged_count(const u32* length, u32* start, u32 n) {
    __shared__ u32 count[128];
    if (threadIdx.x < 128) count[threadIdx.x] = 0;
    __syncthreads();
    for (u32 i = global_id(); i < n; i += gridDim.x * blockDim.x) atomicAdd(&count[ragged_key(length[i])], 1);
    __syncthreads();
    if (threadIdx.x < 128) atomicAdd(&start[threadIdx.x], count[threadIdx.x]);
}

extern "C" __global__ void ragged_scan(u32* start) {
    __shared__ u32 count[128];
    count[threadIdx.x] = start[threadIdx.x];
    __syncthreads();
    u32 sum = 0;
    for (u32 k = 0; k < threadIdx.x; k++) sum += count[k];
    start[threadIdx.x] = sum;
}

extern "C" __global__ void ragged_scatter(const u32* length, u32* start, u32* order, u32 n) {
    __shared__ u32 count[128];
    if (threadIdx.x < 128) count[threadIdx.x] = 0;
    __syncthreads();
    u32 i = global_id(), key = i < n ? ragged_key(length[i]) : 0;
    u32 rank = i < n ? atomicAdd(&count[key], 1) : 0;
    __syncthreads();
    if (threadIdx.x < 128) count[threadIdx.x] = atomicAdd(&start[threadIdx.x], count[threadIdx.x]);
    __syncthreads();
    if (i < n) order[count[key] + rank] = i;
}

extern "C" __global__ void ragged_ordered(const u32* length, u32* out, const u32* order, u32 n) {
    if (global_id() >= n) return;
    u32 i = order[global_id()];
    out[i] = digest(i + 1, length[i]);
}
