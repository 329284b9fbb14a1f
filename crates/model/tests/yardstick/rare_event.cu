#include "../../../../experiments/workloads/rare_event.cu"
#include "variants.cuh"

// Lanes wait at the heavy branch until WAIT of them can take it together.
template <int WAIT>
__device__ void rare_event_delayed(const u32* seed, float* out, float chance, int steps, u32 n) {
    u32 i = global_id();
    u32 rng = i < n ? seed[i] : 1;
    float e = 1.0f;
    int s = i < n ? 0 : steps;
    bool waiting = false;
    for (;;) {
        if (!waiting && s < steps) {
            s++;
            e = e * 0.999f + 0.001f;
            waiting = uniform(rng) < chance;
        }
        if (__popc(__ballot_sync(FULL, waiting || s == steps)) >= WAIT) {
            if (waiting) e = collide(e, rng);
            waiting = false;
            if (__all_sync(FULL, s == steps)) break;
        }
    }
    if (i < n) out[i] = e;
}
extern "C" __global__ void rare_event_delayed16(const u32* s, float* o, float c, int t, u32 n) { rare_event_delayed<16>(s, o, c, t, n); }
extern "C" __global__ void rare_event_delayed24(const u32* s, float* o, float c, int t, u32 n) { rare_event_delayed<24>(s, o, c, t, n); }
