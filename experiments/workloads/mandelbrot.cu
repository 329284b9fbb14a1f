// Escape times over a square of the complex plane. Neighbouring pixels agree, except along the set's edge.
#include "common.cuh"

extern "C" __global__ void mandelbrot(u32* counts, float left, float top, float span, u32 limit, u32 width) {
    u32 column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= width || row >= width) return;
    float cx = left + span * column / width, cy = top + span * row / width, x = 0.0f, y = 0.0f;
    u32 count = 0;
    while (count < limit && x * x + y * y <= 4.0f) {
        float next_x = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = next_x;
        count++;
    }
    counts[row * width + column] = count;
}
