// Finds the nearest sphere along each ray, by walking a bounding volume hierarchy with a stack.
#include "common.cuh"

// Node k has children 2k and 2k + 1; the nodes from `spheres` on are the leaves, one sphere each.
struct __align__(16) Box {
    float4 low, high;
};

__device__ bool enters(Box box, float3 origin, float3 inverse, float nearest) {
    float x0 = (box.low.x - origin.x) * inverse.x, x1 = (box.high.x - origin.x) * inverse.x;
    float y0 = (box.low.y - origin.y) * inverse.y, y1 = (box.high.y - origin.y) * inverse.y;
    float z0 = (box.low.z - origin.z) * inverse.z, z1 = (box.high.z - origin.z) * inverse.z;
    float in = fmaxf(fmaxf(fminf(x0, x1), fminf(y0, y1)), fmaxf(fminf(z0, z1), 0.0f));
    return in <= fminf(fminf(fmaxf(x0, x1), fmaxf(y0, y1)), fminf(fmaxf(z0, z1), nearest));
}

// Rays start in rows on one face of the unit cube; `tilts` says how far each leans from straight ahead.
extern "C" __global__ void rays(const Box* boxes, const float4* balls, const float2* tilts, int* hits, u32 spheres,
                                u32 width, u32 n) {
    u32 i = global_id();
    if (i >= n) return;
    float3 origin = {(i % width + 0.5f) / width, (i / width + 0.5f) / width, -0.1f};
    float2 tilt = tilts[i];
    float3 inverse = {1.0f / tilt.x, 1.0f / tilt.y, 1.0f};
    float length2 = tilt.x * tilt.x + tilt.y * tilt.y + 1.0f, nearest = 1e30f;

    u32 stack[32], open = 0;
    int hit = -1;
    stack[open++] = 1;
    while (open > 0) {
        u32 node = stack[--open];
        if (!enters(boxes[node], origin, inverse, nearest)) continue;
        if (node < spheres) {
            stack[open++] = 2 * node + 1;
            stack[open++] = 2 * node;
            continue;
        }
        float4 ball = balls[node - spheres];
        float3 to = {ball.x - origin.x, ball.y - origin.y, ball.z - origin.z};
        float along = (to.x * tilt.x + to.y * tilt.y + to.z) / length2;
        float3 miss = {to.x - along * tilt.x, to.y - along * tilt.y, to.z - along};
        float inside = ball.w * ball.w - (miss.x * miss.x + miss.y * miss.y + miss.z * miss.z);
        if (inside < 0.0f) continue;
        float distance = along - sqrtf(inside / length2);
        if (distance > 0.0f && distance < nearest) nearest = distance, hit = node - spheres;
    }
    hits[i] = hit;
}

// Set-up: moves each random sphere into its own cell of a cube of 8^levels cells, in Morton order.
extern "C" __global__ void place_spheres(float4* balls, u32 levels) {
    u32 i = global_id(), cell[3] = {};
    if (i >> 3 * levels) return;
    for (u32 bit = 0; bit < 3 * levels; bit++) cell[bit % 3] |= (i >> bit & 1) << bit / 3;
    float4 random = balls[i];
    float side = 1.0f / (1 << levels);
    balls[i] = {(cell[0] + random.x) * side, (cell[1] + random.y) * side, (cell[2] + random.z) * side,
                (0.05f + 0.35f * random.w * random.w) * side};
}

// Set-up: fits each node's box around the spheres below it.
extern "C" __global__ void fit_boxes(Box* boxes, const float4* balls, u32 spheres) {
    u32 node = global_id(), first = node, count = 1;
    if (node == 0 || node >= 2 * spheres) return;
    for (; first < spheres; first *= 2) count *= 2;
    Box box = {{2, 2, 2, 0}, {-1, -1, -1, 0}};
    for (u32 at = 0; at < count; at++) {
        float4 b = balls[first - spheres + at];
        box.low = {fminf(box.low.x, b.x - b.w), fminf(box.low.y, b.y - b.w), fminf(box.low.z, b.z - b.w), 0};
        box.high = {fmaxf(box.high.x, b.x + b.w), fmaxf(box.high.y, b.y + b.w), fmaxf(box.high.z, b.z + b.w), 0};
    }
    boxes[node] = box;
}
