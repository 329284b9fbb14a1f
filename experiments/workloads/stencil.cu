// A cross-shaped average over a grid, with zeros outside it: from the cache, or through a tile in shared memory.
#include "common.cuh"

__device__ float cell(const float* grid, int x, int y, int width, int height) {
    if (x < 0 || y < 0 || x >= width || y >= height) return 0.0f;
    return grid[y * width + x];
}

extern "C" __global__ void stencil(const float* in, float* out, int radius, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    float sum = in[y * width + x];
    for (int d = 1; d <= radius; d++)
        sum += cell(in, x - d, y, width, height) + cell(in, x + d, y, width, height) +
               cell(in, x, y - d, width, height) + cell(in, x, y + d, width, height);
    out[y * width + x] = sum / (4 * radius + 1);
}

// The threads at a block's edges also load its halo, so the radius is at most the block's shorter side.
extern "C" __global__ void stencil_shared(const float* in, float* out, int radius, int width, int height) {
    extern __shared__ float tile[];
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int columns = blockDim.x, rows = blockDim.y, pitch = columns + 2 * radius;
    float* own = tile + (threadIdx.y + radius) * pitch + threadIdx.x + radius;
    *own = cell(in, x, y, width, height);
    if (threadIdx.x < radius) {
        own[-radius] = cell(in, x - radius, y, width, height);
        own[columns] = cell(in, x + columns, y, width, height);
    }
    if (threadIdx.y < radius) {
        own[-radius * pitch] = cell(in, x, y - radius, width, height);
        own[rows * pitch] = cell(in, x, y + rows, width, height);
    }
    __syncthreads();
    if (x >= width || y >= height) return;
    float sum = *own;
    for (int d = 1; d <= radius; d++) sum += own[-d] + own[d] + own[-d * pitch] + own[d * pitch];
    out[y * width + x] = sum / (4 * radius + 1);
}
