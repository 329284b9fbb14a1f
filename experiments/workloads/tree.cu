// A decision tree run on every pixel: each node asks one of four kinds of question, and leaves
// lie at different depths. A node is four words: kind (4 marks a leaf), offset, threshold, left child.
#include "common.cuh"

__device__ __forceinline__ bool ask(uint4 node, const float* image, u32 i, u32 mask) {
    float here = image[i], there = image[(i + node.y) & mask], limit = node.z * (1.0f / 1024.0f);
    switch (node.x) {
        case 0: return there > limit;
        case 1: return sqrtf(0.5f * (here * here + there * there)) > limit;
        case 2: return there / (here + there + 1e-3f) > limit;
        default: return expf(-2.0f * fabsf(here - there)) > limit;
    }
}

extern "C" __global__ void tree(const uint4* nodes, const float* image, u32* label, u32 n) {
    u32 i = global_id();
    if (i >= n) return;
    uint4 node = nodes[0];
    while (node.x != 4) node = nodes[node.w + ask(node, image, i, n - 1)];
    label[i] = node.y;
}

// Set-up: joins the random fields of each node. A node with no children is a leaf, labelled by its position.
extern "C" __global__ void pack_nodes(uint4* nodes, const u32* left, const u32* kind, const u32* offset, const u32* threshold, u32 n) {
    u32 i = global_id();
    if (i < n) nodes[i] = left[i] ? make_uint4(kind[i], offset[i], threshold[i], left[i]) : make_uint4(4, i, 0, 0);
}
