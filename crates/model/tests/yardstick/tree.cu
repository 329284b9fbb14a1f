#include "../../../../experiments/workloads/tree.cu"
#include "variants.cuh"

// Persistent warps: idle lanes take a new pixel once eight of them wait.
extern "C" __global__ void tree_refill(const uint4* nodes, const float* image, u32* label, u32 n, u32* counter) {
    LaneQueue<256> queue;
    uint4 node = {4, 0, 0, 0};
    u32 i = FULL;
    for (;;) {
        u32 idle = __ballot_sync(FULL, node.x == 4);
        if (__popc(idle) >= 8) {
            u32 item = queue.take(counter, idle);
            if (node.x == 4) {
                if (i < n) label[i] = node.y;
                i = item;
                if (i < n) node = nodes[0];
            }
            if (queue.head >= n && !__any_sync(FULL, i < n)) return;
        }
        if (node.x != 4) node = nodes[node.w + ask(node, image, i, n - 1)];
    }
}
