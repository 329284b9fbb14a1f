// The steps that the 3n + 1 map takes to reach 1: a tiny loop whose trip count nothing predicts.
extern "C" __global__ void collatz(const unsigned* start, unsigned short* steps, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned count = 0;
    for (unsigned long long x = start[i]; x > 1; count++) x = x & 1 ? 3 * x + 1 : x / 2;
    steps[i] = count;
}
