// What the launchers that `reconverge rewrite` writes have in common. C++17; link with -lcuda.
#ifndef RECONVERGE_HPP_1
#define RECONVERGE_HPP_1

#include <cuda.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <map>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace reconverge::detail {

inline void check(CUresult status, const std::string& what) {
    if (status == CUDA_SUCCESS) return;
    const char* text = "unknown error";
    cuGetErrorString(status, &text);
    throw std::runtime_error(what + ": " + (text ? text : "unknown error"));
}

// A number as plans have them: whole numbers stay exact, anything else is a double, and 1 / 2 is a half.
struct Number {
    long double value;

    template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
    Number(T value) : value(value) {}

    bool whole() const { return value == std::floor(value); }

    template <class T>
    T as() const {
        if constexpr (std::is_integral_v<T>) {
            long double range = std::ldexp(1.0L, 8 * sizeof(T));
            if (!whole() || value >= range || value < -range / 2)
                throw std::runtime_error(std::to_string(value) + " does not fit an integer argument");
            return value < 0 ? T(std::int64_t(value)) : T(std::uint64_t(value));
        } else {
            return T(double(value));
        }
    }

    template <class T = unsigned>
    T count() const {
        if (value < 0) throw std::runtime_error("a size is negative");
        return as<T>();
    }
};

template <class F>
Number apply(Number a, Number b, F f) {
    Number exact = f(a.value, b.value);
    return a.whole() && b.whole() && exact.whole() ? exact : Number(f(double(a.value), double(b.value)));
}

inline Number operator+(Number a, Number b) { return apply(a, b, [](auto x, auto y) { return x + y; }); }
inline Number operator-(Number a, Number b) { return apply(a, b, [](auto x, auto y) { return x - y; }); }
inline Number operator*(Number a, Number b) { return apply(a, b, [](auto x, auto y) { return x * y; }); }
inline Number operator/(Number a, Number b) { return apply(a, b, [](auto x, auto y) { return x / y; }); }
inline Number operator%(Number a, Number b) { return std::fmod(a.value, b.value); }
inline Number operator<<(Number a, Number b) { return std::ldexp(a.value, b.as<int>()); }
inline Number operator>>(Number a, Number b) { return std::floor(std::ldexp(a.value, -b.as<int>())); }
inline Number pow(Number a, Number b) { return apply(a, b, [](auto x, auto y) { return std::pow(x, y); }); }
inline Number min(Number a, Number b) { return a.value < b.value ? a : b; }
inline Number max(Number a, Number b) { return a.value > b.value ? a : b; }
inline Number ceil(Number a) { return std::ceil(a.value); }
inline Number floor(Number a) { return std::floor(a.value); }
inline Number round(Number a) { return std::round(a.value); }
inline Number abs(Number a) { return std::fabs(a.value); }
inline Number sqrt(Number a) { return std::sqrt(double(a.value)); }
inline Number log2(Number a) { return std::log2(double(a.value)); }

inline Number within(Number a, Number least, Number most) {
    if (a.value >= least.value && a.value <= most.value) return a;
    throw std::runtime_error("a size is " + std::to_string(a.as<long long>()) + ", and this rewrite holds from " +
                             std::to_string(least.as<long long>()) + " to " + std::to_string(most.as<long long>()));
}

// The bytes of one of a kernel's arguments.
struct Argument {
    std::vector<unsigned char> bytes;

    template <class T>
    Argument(T value) : bytes(sizeof value) {
        std::memcpy(bytes.data(), &value, sizeof value);
    }

    // A struct, from its fields and their offsets.
    Argument(std::size_t size, const std::vector<std::pair<std::size_t, Argument>>& fields) : bytes(size) {
        for (auto& [offset, field] : fields) std::copy(field.bytes.begin(), field.bytes.end(), bytes.begin() + offset);
    }
};

using Shape = std::array<Number, 3>;

// A loaded module and its scratch memory, in the current context.
class Module {
public:
    CUstream stream = nullptr;

    explicit Module(const char* ptx) {
        CUcontext context = nullptr;
        check(cuInit(0), "starting CUDA");
        check(cuCtxGetCurrent(&context), "finding the context");
        if (!context) {
            check(cuDeviceGet(&device, 0), "finding a GPU");
            check(cuDevicePrimaryCtxRetain(&context, device), "making a context");
            check(cuCtxSetCurrent(context), "using the context");
        }
        check(cuCtxGetDevice(&device), "finding the GPU");
        check(cuModuleLoadData(&module, ptx), "compiling the PTX");
    }

    Module(const Module&) = delete;
    Module& operator=(const Module&) = delete;

    ~Module() {
        cuCtxSynchronize();
        for (auto& entry : buffers) cuMemFree(entry.second.first);
        cuModuleUnload(module);
    }

    Number sms() const {
        int count = 0;
        check(cuDeviceGetAttribute(&count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device), "counting SMs");
        return count;
    }

    // Memory that is kept between calls, and grows when it must.
    void* scratch(int number, Number size) {
        auto& [memory, room] = buffers[number];
        std::size_t bytes = std::max<std::size_t>(size.count<std::size_t>(), 1);
        if (bytes > room) {
            check(cuStreamSynchronize(stream), "waiting for the last call");
            room = 0;
            if (memory) cuMemFree(std::exchange(memory, 0));
            check(cuMemAlloc(&memory, bytes), "allocating scratch memory");
            room = bytes;
        }
        return reinterpret_cast<void*>(memory);
    }

    void* variable(const char* name) const {
        CUdeviceptr at = 0;
        check(cuModuleGetGlobal(&at, nullptr, module, name), name);
        return reinterpret_cast<void*>(at);
    }

    void fill(const void* buffer, unsigned char byte, Number size) const {
        if (size.value > 0) check(cuMemsetD8Async(address(buffer), byte, size.count<std::size_t>(), stream), "filling");
    }

    void copy(const void* from, const void* to, Number size) const {
        if (size.value > 0)
            check(cuMemcpyAsync(address(to), address(from), size.count<std::size_t>(), stream), "copying");
    }

    // A 32-bit word of a buffer, once all earlier steps have ended.
    Number word(const void* buffer, std::size_t index) const {
        std::uint32_t value = 0;
        check(cuMemcpyDtoHAsync(&value, address(buffer) + 4 * index, 4, stream), "reading a word");
        check(cuStreamSynchronize(stream), "running the kernels");
        return value;
    }

    Number occupancy(const char* name, Shape block, Number shared) const {
        int blocks = 0, threads = (block[0] * block[1] * block[2]).count();
        CUfunction function = kernel(name, shared);
        check(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, threads, shared.count()), name);
        return std::max(blocks, 1);
    }

    void launch(const char* name, Shape grid, Shape block, Number shared, std::vector<Argument> arguments) const {
        if ((grid[0] * grid[1] * grid[2]).value == 0) return;
        std::vector<void*> pointers;
        for (auto& argument : arguments) pointers.push_back(argument.bytes.data());
        check(cuLaunchKernel(kernel(name, shared), grid[0].count(), grid[1].count(), grid[2].count(), block[0].count(),
                             block[1].count(), block[2].count(), shared.count(), stream, pointers.data(), nullptr),
              name);
    }

private:
    CUdevice device = 0;
    CUmodule module = nullptr;
    std::map<int, std::pair<CUdeviceptr, std::size_t>> buffers;

    static CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

    CUfunction kernel(const char* name, Number shared) const {
        CUfunction function = nullptr;
        check(cuModuleGetFunction(&function, module, name), name);
        if (shared.value > 0)
            check(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared.count()), name);
        return function;
    }
};

}  // namespace reconverge::detail

#endif
