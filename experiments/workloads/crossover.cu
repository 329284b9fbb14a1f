// A loop around an if/else with K dependent multiply-adds a side. The sides are written in PTX, as the compiler
// would turn short ones into selects. With `together` set, a warp's lanes all draw the same random numbers.
#include "common.cuh"

#define TWICE(text) text text
#define SIDE_2(a, b) TWICE("fma.rn.f32 %0, %0, " a ", " b ";")
#define SIDE_4(a, b) TWICE(SIDE_2(a, b))
#define SIDE_8(a, b) TWICE(SIDE_4(a, b))
#define SIDE_32(a, b) TWICE(TWICE(SIDE_8(a, b)))

#define CROSSOVER(K)                                                                                                \
    extern "C" __global__ void crossover_##K(const u32* seed, float* out, float scale, int together, u32 n) {       \
        u32 i = global_id();                                                                                        \
        if (i >= n) return;                                                                                         \
        u32 rng = seed[together ? i & ~31u : i];                                                                    \
        float x = 1.0f;                                                                                             \
        _Pragma("unroll 1") for (int trip = 0; trip < 256; trip++) {                                                \
            rng = rng * 1664525u + 1013904223u;                                                                     \
            asm("{ .reg .pred p; setp.lt.s32 p, %1, 0; @p bra other;" SIDE_##K("%2", "0f3E800000")                  \
                "bra.uni done; other:" SIDE_##K("%2", "0fBE000000") "done: }"                                       \
                : "+f"(x) : "r"(rng), "f"(scale));                                                                  \
        }                                                                                                           \
        out[i] = x;                                                                                                 \
    }

CROSSOVER(4)
CROSSOVER(8)
CROSSOVER(32)
