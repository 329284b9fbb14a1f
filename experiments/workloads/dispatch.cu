// Request dispatch: each thread runs one of sixteen different handlers, chosen by its request.
#include "common.cuh"

template <int K>
__device__ __forceinline__ u32 handler(u32 x, int rounds) {
    for (int r = 0; r < rounds; r++) {
        if (K & 1) x = x * (2654435761u + 2 * K) + r; else x ^= x << (5 + K / 2);
        if (K & 2) x ^= x >> (7 + K / 4); else x += __brev(x) | K;
        if (K & 4) x = __funnelshift_l(x, x, K) - r; else x = (x ^ r) * (2 * K + 3);
        if (K & 8) x += __umulhi(x, 0x85ebca6bu + K); else x ^= (x + K) >> 3;
    }
    return x;
}

__device__ __forceinline__ u32 handle(u32 kind, u32 x, int rounds) {
#define CASE(K) case K: return handler<K>(x, rounds);
    switch (kind) {
        CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7)
        CASE(8) CASE(9) CASE(10) CASE(11) CASE(12) CASE(13) CASE(14) CASE(15)
    }
    return x;
}

extern "C" __global__ void dispatch(const u32* kind, const u32* payload, u32* out, int rounds, u32 n) {
    u32 i = global_id();
    if (i < n) out[i] = handle(kind[i], payload[i], rounds);
}
