// Joins two tables that are sorted on a skewed key. Each thread merges a few left rows against the right table.
#include "common.cuh"

extern "C" __global__ void merge_join(const u32* left, const u32* right, const u32* value, uint2* totals, u32 left_rows,
                                      u32 right_rows, u32 rows_per_thread) {
    u32 row = global_id() * rows_per_thread, end = min(row + rows_per_thread, left_rows);
    if (row >= end) return;

    u32 at = 0;
    for (u32 high = right_rows; at < high;) {
        u32 middle = (at + high) / 2;
        if (right[middle] < left[row]) at = middle + 1;
        else high = middle;
    }

    u32 pairs = 0, sum = 0;
    while (row < end && at < right_rows) {
        if (left[row] < right[at]) {
            row++;
        } else if (left[row] > right[at]) {
            at++;
        } else {
            for (u32 run = at; run < right_rows && right[run] == left[row]; run++) {
                pairs++;
                sum += value[run];
            }
            row++;
        }
    }
    totals[global_id()] = make_uint2(pairs, sum);
}
