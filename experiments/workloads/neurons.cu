// Integrate-and-fire neurons: a cheap step, and now and then a spike that updates the neuron's synapses. The loop
// is small enough for the compiler to unroll, so the spike's code appears several times.
extern "C" __global__ void neurons(const float* current, float* weight, int steps, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float input = current[i], v = 0, w = weight[i], last = 0;
#pragma unroll 4
    for (int t = 0; t < steps; t++) {
        v += 0.05f * (input * w - v);
        if (v > 1.0f) {
            float gap = t - last;
            w = fminf(fmaxf(w + 0.02f * expf(-gap / 20.0f) - 0.004f * logf(1.0f + gap), 0.9f), 1.5f);
            v = -0.2f * tanhf(w);
            last = t;
        }
    }
    weight[i] = w;
}
