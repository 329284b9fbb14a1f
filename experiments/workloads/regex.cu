// Finds the first match of a regular expression in each line of a text, with a backtracking matcher.
#include "common.cuh"

enum Op { RANGE, SPLIT, JUMP, MATCH };

// RANGE takes one character from a to b. SPLIT tries a, and b if that fails. JUMP goes to a.
struct Step {
    unsigned char op, a, b;
};

// [0-9]+(\.[0-9]+)?(ms|[a-f]+s)
__constant__ Step program[] = {
    {RANGE, '0', '9'}, {SPLIT, 0, 2},                                        // 0
    {SPLIT, 3, 6},     {RANGE, '.', '.'}, {RANGE, '0', '9'}, {SPLIT, 4, 6},  // 2
    {SPLIT, 7, 9},     {RANGE, 'm', 'm'}, {JUMP, 11},                        // 6
    {RANGE, 'a', 'f'}, {SPLIT, 9, 11},                                       // 9
    {RANGE, 's', 's'}, {MATCH},                                              // 11
};

constexpr int CHOICES = 64;

// The end of the match that starts here, or -1. Past CHOICES open choices, further ones are not come back to.
__device__ int match(const unsigned char* line, int length, int at) {
    u32 choices[CHOICES];
    int open = 0, pc = 0;
    while (true) {
        Step step = program[pc];
        switch (step.op) {
            case RANGE:
                if (at < length && line[at] >= step.a && line[at] <= step.b) {
                    at++, pc++;
                } else if (open > 0) {
                    open--;
                    pc = choices[open] & 255, at = choices[open] >> 8;
                } else {
                    return -1;
                }
                break;
            case SPLIT:
                if (open < CHOICES) choices[open++] = at << 8 | step.b;
                pc = step.a;
                break;
            case JUMP: pc = step.a; break;
            default: return at;
        }
    }
}

extern "C" __global__ void regex(const unsigned char* text, const u32* offsets, int2* matches, u32 n) {
    u32 i = global_id();
    if (i >= n) return;
    int length = offsets[i + 1] - offsets[i];
    int2 found = make_int2(-1, -1);
    for (int start = 0; start < length; start++) {
        int end = match(text + offsets[i], length, start);
        if (end >= 0) {
            found = make_int2(start, end);
            break;
        }
    }
    matches[i] = found;
}
