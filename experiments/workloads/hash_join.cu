// Joins orders to offers on a skewed key through a chained hash table, and totals the offers within each budget.
#include "common.cuh"

__device__ u32 bucket_of(u32 key, u32 buckets) { return __umulhi(key * 2654435761u, buckets); }

// Links are row numbers plus one, so that zero ends a chain.
extern "C" __global__ void hash_join(const u32* order_key, const u32* budget, const u32* offer_key, const u32* price,
                                     const u32* heads, const u32* links, uint2* totals, u32 buckets, u32 n) {
    for (u32 i = global_id(); i < n; i += gridDim.x * blockDim.x) {
        u32 key = order_key[i], count = 0, sum = 0;
        for (u32 link = heads[bucket_of(key, buckets)]; link; link = links[link - 1]) {
            if (offer_key[link - 1] == key && price[link - 1] <= budget[i]) {
                count++;
                sum += price[link - 1];
            }
        }
        totals[i] = make_uint2(count, sum);
    }
}

// Set-up: builds the table. The order within a chain depends on the schedule; the totals do not.
extern "C" __global__ void build_table(const u32* offer_key, u32* heads, u32* links, u32 buckets, u32 offers) {
    u32 i = global_id();
    if (i < offers) links[i] = atomicExch(&heads[bucket_of(offer_key[i], buckets)], i + 1);
}
