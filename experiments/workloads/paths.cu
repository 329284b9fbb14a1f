// A switch with up to 32 equally long paths, which differ in their constants.
#include "common.cuh"

template <u32 PATH>
__device__ u32 walk(u32 value, u32 trips) {
#pragma unroll 1
    for (u32 trip = 0; trip < trips; trip++) {
#pragma unroll
        for (int step = 0; step < 4; step++) value = (value ^ value >> 15) * (2654435761u + 2 * PATH);
    }
    return value;
}

#define PATH(p) case p: value = walk<p>(value, trips); break;
#define EIGHT(p) PATH(p) PATH(p + 1) PATH(p + 2) PATH(p + 3) PATH(p + 4) PATH(p + 5) PATH(p + 6) PATH(p + 7)

extern "C" __global__ void paths(const u32* path, u32* out, u32 trips, u32 n) {
    u32 i = global_id(), value = i + 1;
    if (i >= n) return;
    switch (path[i]) { EIGHT(0) EIGHT(8) EIGHT(16) EIGHT(24) }
    out[i] = value;
}
