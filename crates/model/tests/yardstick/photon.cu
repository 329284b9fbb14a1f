#include "../../../../experiments/workloads/photon.cu"
#include "variants.cuh"

// Persistent warps: idle lanes take a new photon once IDLE of them wait.
template <int IDLE>
__device__ void photon_refill(const u32* seed, float* out, float absorb, u32 n, u32* counter) {
    LaneQueue<64> queue;
    Photon p;
    u32 i = FULL;
    bool live = false;
    for (;;) {
        u32 idle = __ballot_sync(FULL, !live);
        if (__popc(idle) >= IDLE) {
            if (!live && i < n) out[i] = score(p);
            u32 item = queue.take(counter, idle);
            if (!live) {
                i = item;
                live = i < n;
                if (live) p = {seed[i], 0, 0, 0, 0};
            }
            if (queue.head >= n && !__any_sync(FULL, live)) return;
        }
        if (live) live = scatter(p, absorb);
    }
}
extern "C" __global__ void photon_refill2(const u32* s, float* o, float a, u32 n, u32* c) { photon_refill<2>(s, o, a, n, c); }
extern "C" __global__ void photon_refill4(const u32* s, float* o, float a, u32 n, u32* c) { photon_refill<4>(s, o, a, n, c); }
extern "C" __global__ void photon_refill8(const u32* s, float* o, float a, u32 n, u32* c) { photon_refill<8>(s, o, a, n, c); }
