// Feature detection: a block stages its tile of an image in shared memory, and pixels with a strong gradient are
// refined to a sub-pixel position.
constexpr int TILE = 16;

extern "C" __global__ void corners(const float* image, float2* offset, float threshold, int steps, int width, int height) {
    __shared__ float tile[TILE + 2][TILE + 2];
    int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
    for (int k = threadIdx.y * TILE + threadIdx.x; k < (TILE + 2) * (TILE + 2); k += TILE * TILE) {
        int u = min(max(int(blockIdx.x * TILE) + k % (TILE + 2) - 1, 0), width - 1);
        int v = min(max(int(blockIdx.y * TILE) + k / (TILE + 2) - 1, 0), height - 1);
        tile[k / (TILE + 2)][k % (TILE + 2)] = image[v * width + u];
    }
    __syncthreads();
    if (x >= width || y >= height) return;
    int tx = threadIdx.x + 1, ty = threadIdx.y + 1;
    float gx = tile[ty][tx + 1] - tile[ty][tx - 1], gy = tile[ty + 1][tx] - tile[ty - 1][tx];
    float2 at = {0, 0};
    if (gx * gx + gy * gy > threshold) {
        for (int s = 0; s < steps; s++) {
            float total = 0, sx = 0, sy = 0;
            for (int v = -1; v <= 1; v++)
                for (int u = -1; u <= 1; u++) {
                    float weight = tile[ty + v][tx + u] * __expf(-(u - at.x) * (u - at.x) - (v - at.y) * (v - at.y));
                    total += weight, sx += weight * u, sy += weight * v;
                }
            at = {sx / total, sy / total};
        }
    }
    offset[y * width + x] = at;
}
