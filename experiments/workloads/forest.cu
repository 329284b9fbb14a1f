// A decision forest labels each pixel of a depth image. A node compares the depths at two offsets, which shrink with
// distance, and each tree votes for one of four classes. Background pixels are skipped.
#include "common.cuh"

constexpr int BACKGROUND = 10000;

// A leaf has no `left`, and its `threshold` gives its class. The right child follows the left.
struct __align__(4) Node {
    signed char ux, uy, vx, vy;
    int threshold;
    u32 left;
};

__device__ int probe(const unsigned short* depth, int x, int y, int width, int height) {
    return x < 0 || y < 0 || x >= width || y >= height ? BACKGROUND : depth[y * width + x];
}

// The trees are the subtrees of the nodes from `trees` - 1 on: one level of one big tree.
extern "C" __global__ void forest(const Node* nodes, const unsigned short* depth, unsigned char* labels, int trees,
                                  int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int here = depth[y * width + x];
    if (here == BACKGROUND) {
        labels[y * width + x] = 255;
        return;
    }

    int votes[4] = {}, scale = (1 << 18) / here;
    for (int tree = 0; tree < trees; tree++) {
        Node node = nodes[trees - 1 + tree];
        while (node.left) {
            int u = probe(depth, x + (node.ux * scale >> 8), y + (node.uy * scale >> 8), width, height);
            int v = probe(depth, x + (node.vx * scale >> 8), y + (node.vy * scale >> 8), width, height);
            node = nodes[node.left + (u - v > node.threshold)];
        }
        votes[node.threshold & 3]++;
    }
    int best = 0;
    for (int label = 1; label < 4; label++)
        if (votes[label] > votes[best]) best = label;
    labels[y * width + x] = best;
}

// Set-up: joins the random fields of each node.
extern "C" __global__ void pack_forest(Node* nodes, const u32* left, const char4* offsets, const int* thresholds,
                                       u32 n) {
    u32 i = global_id();
    if (i < n) nodes[i] = {offsets[i].x, offsets[i].y, offsets[i].z, offsets[i].w, thresholds[i], left[i]};
}

// Set-up: puts rounded bodies, 128 pixels apart, under the sensor's noise.
extern "C" __global__ void draw_bodies(unsigned short* depth, int width, int n) {
    int i = global_id();
    if (i >= n) return;
    int dx = i % width % 128 - 64, dy = i / width % 128 - 64, radius2 = dx * dx + dy * dy;
    depth[i] = radius2 > 60 * 60 ? BACKGROUND : 1500 + radius2 / 16 + depth[i];
}
