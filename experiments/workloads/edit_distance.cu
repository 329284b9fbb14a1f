// The edit distance from each word of a list to one query, with a row of the table in a local array.
constexpr int QUERY = 12;

extern "C" __global__ void edit_distance(const int* offsets, const char* words, const char* query, int* distance, int length, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int row[QUERY + 1];
    for (int q = 0; q <= length; q++) row[q] = q;
    for (int w = offsets[i]; w < offsets[i + 1]; w++) {
        int diagonal = row[0]++;
        for (int q = 1; q <= length; q++) {
            int best = min(diagonal + (words[w] != query[q - 1]), min(row[q], row[q - 1]) + 1);
            diagonal = row[q];
            row[q] = best;
        }
    }
    distance[i] = row[length];
}
