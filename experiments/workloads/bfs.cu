// Breadth-first search, a level a launch, one vertex a thread. A vertex's level is 0 until it is reached.
#include "common.cuh"

struct Search {
    u32 level, reached_more;
};

extern "C" __global__ void bfs(const u32* offsets, const u32* neighbours, u32* levels, Search* search, u32 n) {
    u32 vertex = global_id(), level = search->level;
    if (vertex >= n || levels[vertex] != level) return;
    for (u32 at = offsets[vertex]; at < offsets[vertex + 1]; at++) {
        u32 neighbour = neighbours[at];
        if (levels[neighbour] == 0) {
            levels[neighbour] = level + 1;
            search->reached_more = 1;
        }
    }
}

extern "C" __global__ void next_level(Search* search) { *search = {search->level + 1, 0}; }
