// The CRC-32 of packets of uneven length, through a table that each block builds in shared memory.
extern "C" __global__ void checksums(const unsigned* offsets, const unsigned* words, unsigned* crc, unsigned n) {
    __shared__ unsigned table[256];
    for (unsigned k = threadIdx.x; k < 256; k += blockDim.x) {
        unsigned entry = k;
        for (int bit = 0; bit < 8; bit++) entry = entry >> 1 ^ (entry & 1 ? 0xedb88320u : 0);
        table[k] = entry;
    }
    __syncthreads();
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned sum = ~0u;
    for (unsigned w = offsets[i]; w < offsets[i + 1]; w++) {
        sum ^= words[w];
        for (int byte = 0; byte < 4; byte++) sum = table[sum & 255] ^ sum >> 8;
    }
    crc[i] = ~sum;
}
