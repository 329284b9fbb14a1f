// A primality test: small divisors turn most numbers away, and the rest take Miller and Rabin's test in a function
// that the compiler does not inline. Primes are counted with an atomic.
__device__ __noinline__ unsigned power(unsigned base, unsigned exponent, unsigned modulus) {
    unsigned long long result = 1, square = base;
    for (; exponent; exponent >>= 1) {
        if (exponent & 1) result = result * square % modulus;
        square = square * square % modulus;
    }
    return result;
}

__device__ bool passes(unsigned base, unsigned x) {
    int twos = __ffs(x - 1) - 1;
    unsigned long long y = power(base, (x - 1) >> twos, x);
    if (y == 1) return true;
    for (; twos > 1 && y != x - 1; twos--) y = y * y % x;
    return y == x - 1;
}

extern "C" __global__ void primes(const unsigned* numbers, unsigned char* is_prime, unsigned* count, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned x = numbers[i];
    bool prime = x % 2 && x % 3 && x % 5 && x % 7 && x % 11 && x % 13;
    if (prime) prime = passes(2, x) && passes(7, x) && passes(61, x);
    is_prime[i] = prime;
    if (prime) atomicAdd(count, 1);
}
