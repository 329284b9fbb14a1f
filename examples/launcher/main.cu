// A program that takes a rewrite of `ragged` from reconverge, and compares it with the kernel that it had.
//
//     reconverge rewrite ragged --strategy sort --out faster
//     nvcc -arch=sm_90 -I faster examples/launcher/main.cu -lcuda -o compare && ./compare
#include <cstdio>
#include <random>
#include <vector>

#include "../../experiments/workloads/ragged.cu"
#include "ragged.hpp"

// The time of the second of two calls.
template <class Call>
float milliseconds(Call call) {
    cudaEvent_t start, end;
    cudaEventCreate(&start);
    cudaEventCreate(&end);
    call();
    cudaEventRecord(start);
    call();
    cudaEventRecord(end);
    cudaEventSynchronize(end);
    float time = 0;
    cudaEventElapsedTime(&time, start, end);
    return time;
}

int main() try {
    const u32 n = 3000000;
    std::mt19937 random(7);
    std::lognormal_distribution<double> spread(4.5, 1.2);
    std::vector<u32> lengths(n), expected(n), found(n);
    for (u32& length : lengths) length = std::min(spread(random), 20000.0);

    u32 *length, *out;
    const size_t bytes = n * sizeof(u32);
    cudaMalloc(&length, bytes);
    cudaMalloc(&out, bytes);
    cudaMemcpy(length, lengths.data(), bytes, cudaMemcpyHostToDevice);

    float before = milliseconds([&] { ragged<<<(n + 255) / 256, 256>>>(length, out, n); });
    cudaMemcpy(expected.data(), out, bytes, cudaMemcpyDeviceToHost);
    cudaMemset(out, 0, bytes);

    reconverge::ragged faster;
    float after = milliseconds([&] { faster(length, out, n); });
    cudaMemcpy(found.data(), out, bytes, cudaMemcpyDeviceToHost);

    bool same = cudaGetLastError() == cudaSuccess && found == expected;
    std::printf("%.3f ms before, %.3f ms after, outputs %s\n", before, after, same ? "identical" : "DIFFERENT");
    return same ? 0 : 1;
} catch (const std::runtime_error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
