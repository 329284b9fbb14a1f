// Helpers for the variants that were mitigated by hand. The plain kernels are the built-in workloads.
#pragma once

// Counting sort of one block's threads by a key below KEYS: which thread's item this thread takes.
template <int KEYS>
__device__ u32 regroup(u32 key) {
    __shared__ u32 start[KEYS];
    __shared__ unsigned short order[1024];
    for (u32 k = threadIdx.x; k < KEYS; k += blockDim.x) start[k] = 0;
    __syncthreads();
    u32 rank = atomicAdd(&start[key], 1);
    __syncthreads();
    if (threadIdx.x < 32) {
        u32 carry = 0;
        for (u32 k = threadIdx.x; k < (KEYS + 31) / 32 * 32; k += 32) {
            u32 own = k < KEYS ? start[k] : 0, sum = own;
            for (int d = 1; d < 32; d *= 2) {
                u32 up = __shfl_up_sync(FULL, sum, d);
                if (threadIdx.x >= d) sum += up;
            }
            if (k < KEYS) start[k] = carry + sum - own;
            carry += __shfl_sync(FULL, sum, 31);
        }
    }
    __syncthreads();
    order[start[key] + rank] = threadIdx.x;
    __syncthreads();
    return order[threadIdx.x];
}

// Hands out work items to idle lanes; the warp draws CHUNK items from the global counter at a time.
template <u32 CHUNK>
struct LaneQueue {
    u32 head = 0, end = 0;

    // Every lane calls this. A lane in `idle` gets an item, or FULL when the chunk ran out first.
    __device__ u32 take(u32* counter, u32 idle) {
        if (head == end) {
            u32 base = lane_id() == 0 ? atomicAdd(counter, CHUNK) : 0;
            head = __shfl_sync(FULL, base, 0);
            end = head + CHUNK;
        }
        u32 item = head + __popc(idle & ((1u << lane_id()) - 1));
        head = min(end, head + __popc(idle));
        return item < end ? item : FULL;
    }
};
