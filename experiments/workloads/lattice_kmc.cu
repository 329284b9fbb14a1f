// Kinetic Monte Carlo of adsorption, desorption and hopping on a ring of sites. Each thread has a ring of its own in
// global memory, and picks each event by scanning the sites' rates. Rates are whole numbers, so sums are exact.
#include "common.cuh"

constexpr u32 ADSORB = 2, DESORB = 3, HOP = 5;

struct Ring {
    unsigned char* first;
    u32 sites, stride;

    __device__ unsigned char& operator[](u32 site) const { return first[(size_t)site * stride]; }
    __device__ u32 after(u32 site) const { return site + 1 == sites ? 0 : site + 1; }
    __device__ u32 before(u32 site) const { return site ? site - 1 : sites - 1; }

    // An atom may hop to the next site if that is free.
    __device__ u32 rate(u32 site) const {
        return !(*this)[site] ? ADSORB : (*this)[after(site)] ? DESORB : DESORB + HOP;
    }
    __device__ u32 rate_around(u32 site) const { return rate(before(site)) + rate(site) + rate(after(site)); }
};

// Site s of ring i is at s * n + i. A ring has at least three sites.
extern "C" __global__ void lattice_kmc(unsigned char* lattice, const u32* seeds, float* times, u32 sites,
                                       u32 events, u32 n) {
    u32 i = global_id();
    if (i >= n) return;
    Ring ring = {lattice + i, sites, n};
    u32 state = seeds[i], total = 0;
    float time = 0.0f;
    for (u32 site = 0; site < sites; site++) total += ring.rate(site);

    for (u32 event = 0; event < events; event++) {
        time -= logf(1.0f - uniform(state)) / total;
        u32 pick = __umulhi(next(state), total), site = 0;
        for (u32 rate; pick >= (rate = ring.rate(site)); site++) pick -= rate;

        total -= ring.rate_around(site);
        if (ring[site] && pick >= DESORB) ring[ring.after(site)] = 1;
        ring[site] = !ring[site];
        total += ring.rate_around(site);
    }
    times[i] = time;
}
