// A fuzzer's inner loop: each thread mutates one input and runs the same bytecode program on it, noting what it covers.
#include "common.cuh"

enum Op { SET, READ, ADD, MULTIPLY, XOR, DIVIDE, INCREASE, JUMP, IF_IS, IF_BELOW, STOP };
enum Outcome { ACCEPTED, REJECTED, OUT_OF_BOUNDS, DIVIDED_BY_ZERO, TIMED_OUT };
enum Register { AT, SUM, TAG, END, BYTE, FACTOR };
constexpr u32 INPUT_BYTES = 64;

struct Instruction {
    unsigned char op, a, b, target;
};

// A reader of records: a tag, a length, and that many bytes. Tag 0 ends the input, and tags above 3 are refused.
__constant__ Instruction program[] = {
    {SET, FACTOR, 31},
    {READ, TAG, AT}, {IF_IS, TAG, 0, 21}, {READ, END, AT}, {ADD, END, AT},        // 1: the next record
    {IF_BELOW, AT, END, 7}, {JUMP, 0, 0, 1},                                      // 5: its next byte
    {READ, BYTE, AT}, {IF_IS, TAG, 1, 12}, {IF_IS, TAG, 2, 14}, {IF_IS, TAG, 3, 17},  // 7
    {STOP, REJECTED},
    {ADD, SUM, BYTE}, {JUMP, 0, 0, 5},                                            // 12: tag 1 adds
    {MULTIPLY, SUM, FACTOR}, {XOR, SUM, BYTE}, {JUMP, 0, 0, 5},                   // 14: tag 2 hashes
    {INCREASE, SUM, 100}, {MULTIPLY, SUM, FACTOR}, {DIVIDE, SUM, BYTE}, {JUMP, 0, 0, 5},  // 17: tag 3 scales
    {STOP, ACCEPTED},                                                             // 21
};

// A result is the outcome, the sum, the instructions covered as a mask, and the number that ran.
extern "C" __global__ void fuzzer(const unsigned char* sample, const u32* seeds, uint4* results, u32 mutations,
                                  u32 limit, u32 n) {
    u32 i = global_id();
    if (i >= n) return;
    unsigned char input[INPUT_BYTES];
    for (u32 at = 0; at < INPUT_BYTES; at++) input[at] = sample[at];
    u32 state = seeds[i];
    for (u32 m = 0; m < mutations; m++) {
        u32 random = next(state);
        input[random % INPUT_BYTES] ^= 1 << (random >> 29);
    }

    u32 r[6] = {}, pc = 0, covered = 0, steps = 0, outcome = TIMED_OUT;
    while (outcome == TIMED_OUT && steps < limit) {
        covered |= 1 << pc;
        steps++;
        Instruction it = program[pc++];
        switch (it.op) {
            case SET: r[it.a] = it.b; break;
            case READ:
                if (r[it.b] < INPUT_BYTES) r[it.a] = input[r[it.b]++];
                else outcome = OUT_OF_BOUNDS;
                break;
            case ADD: r[it.a] += r[it.b]; break;
            case MULTIPLY: r[it.a] *= r[it.b]; break;
            case XOR: r[it.a] ^= r[it.b]; break;
            case DIVIDE:
                if (r[it.b]) r[it.a] /= r[it.b];
                else outcome = DIVIDED_BY_ZERO;
                break;
            case INCREASE: r[it.a] += it.b; break;
            case JUMP: pc = it.target; break;
            case IF_IS: if (r[it.a] == it.b) pc = it.target; break;
            case IF_BELOW: if (r[it.a] < r[it.b]) pc = it.target; break;
            default: outcome = it.a;
        }
    }
    results[i] = make_uint4(outcome, r[SUM], covered, steps);
}
