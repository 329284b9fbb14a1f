// Ambient occlusion in a volume: each cell of a 3D grid marches rays in random directions until they hit a lattice of
// spheres or get far enough.
#include "common.cuh"

struct Scene {
    float spacing, radius, reach;
    int rays;
};

__device__ float clearance(const Scene& scene, float3 p) {
    auto wrap = [&](float x) { return x - scene.spacing * rintf(x / scene.spacing); };
    return norm3df(wrap(p.x), wrap(p.y), wrap(p.z)) - scene.radius;
}

template <int MOST_STEPS>
__device__ bool escapes(const Scene& scene, float3 from, float3 along) {
    float t = 0.01f;
    for (int step = 0; step < MOST_STEPS; step++) {
        float free = clearance(scene, {from.x + t * along.x, from.y + t * along.y, from.z + t * along.z});
        if (free < 1e-3f) return false;
        if ((t += free) > scene.reach) break;
    }
    return true;
}

extern "C" __global__ void occlusion(Scene scene, float* light, u32 side) {
    u32 x = global_id(), y = blockIdx.y * blockDim.y + threadIdx.y, z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x >= side || y >= side || z >= side) return;
    u32 cell = (z * side + y) * side + x, rng = cell * 2654435761u | 1;
    int lit = 0;
    for (int ray = 0; ray < scene.rays; ray++) {
        float up = 2 * uniform(rng) - 1, across = sqrtf(1 - up * up), turn = 6.2831853f * uniform(rng);
        lit += escapes<96>(scene, {0.13f * x, 0.13f * y, 0.13f * z}, {across * __cosf(turn), across * __sinf(turn), up});
    }
    light[cell] = float(lit) / scene.rays;
}
