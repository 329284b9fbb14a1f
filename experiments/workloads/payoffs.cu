// A book of four kinds of contract, each priced its own way in double precision, under a grid-stride loop.
__device__ double european(double spot, double vol) {
    double d = (log(spot) + 0.5 * vol * vol) / vol;
    return spot * normcdf(d) - normcdf(d - vol);
}

__device__ double bond(double rate, int coupons) {
    double value = 0;
    for (int k = 1; k <= coupons; k++) value += 0.04 * exp(-rate * k);
    return value + exp(-rate * coupons);
}

__device__ double implied(double spot, double price) {
    double vol = 0.3;
    for (int k = 0; k < 4; k++) vol = fmin(fmax(vol - (european(spot, vol) - price) / (0.4 * spot), 0.05), 2.0);
    return vol;
}

extern "C" __global__ void payoffs(const unsigned char* kind, const double* spot, double* value, int coupons, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        double s = spot[i];
        switch (kind[i]) {
            case 0: value[i] = s - 0.97; break;
            case 1: value[i] = european(s, 0.25); break;
            case 2: value[i] = bond(0.03 * s, coupons); break;
            default: value[i] = implied(s, 0.2); break;
        }
    }
}
