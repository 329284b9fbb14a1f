// Helpers shared by the built-in workloads.
#pragma once

typedef unsigned int u32;
constexpr u32 FULL = 0xffffffffu;

__device__ __forceinline__ u32 global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ __forceinline__ u32 lane_id() { return threadIdx.x & 31; }

__device__ __forceinline__ u32 next(u32& s) {
    s ^= s << 13;
    s ^= s >> 17;
    s ^= s << 5;
    return s;
}

// Uniform in [0, 1).
__device__ __forceinline__ float uniform(u32& s) { return (next(s) >> 8) * (1.0f / 16777216.0f); }
