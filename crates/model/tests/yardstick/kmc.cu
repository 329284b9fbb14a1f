#include "../../../../experiments/workloads/kmc.cu"
#include "variants.cuh"

// The two loops merged: every BURST sites, the lanes that found their site start their next event.
// The vote keeps the compiler from splitting the loops apart again.
template <int BURST>
__device__ void kmc_merged(const u32* seed, u32* out, int events, u32 n) {
    u32 i = global_id();
    u32 rng = i < n ? seed[i] : 1, state = i;
    int left = i < n ? events : 0, site = SITES;
    float u = 0, sum = 0;
    do {
        if (site == SITES && left > 0) {
            left--;
            u = -logf(1.0f - uniform(rng));
            sum = 0;
            site = 0;
        }
        __syncwarp();
        int stop = min(site + BURST, SITES);
        bool found = false;
#pragma unroll 1
        for (; site < stop && !found; site++) {
            sum += rate(state, site);
            found = sum > u;
        }
        state = found ? state * 31 + site - 1 : state;
        site = found ? SITES : site;
    } while (__any_sync(FULL, site < SITES || left > 0));
    if (i < n) out[i] = state;
}
extern "C" __global__ void kmc_merged4(const u32* s, u32* o, int e, u32 n) { kmc_merged<4>(s, o, e, n); }
extern "C" __global__ void kmc_merged8(const u32* s, u32* o, int e, u32 n) { kmc_merged<8>(s, o, e, n); }
extern "C" __global__ void kmc_merged16(const u32* s, u32* o, int e, u32 n) { kmc_merged<16>(s, o, e, n); }
