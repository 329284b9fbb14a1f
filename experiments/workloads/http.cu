// Parses one HTTP request a thread, byte by byte, and routes it. Requests differ in method, path and length.
#include "common.cuh"

enum Route { NONE, HOME, USER, SEARCH, STATIC, LOGIN };

struct Reader {
    const char *at, *end;

    __device__ bool take(const char* word) {
        const char* p = at;
        for (; *word; word++, p++)
            if (p == end || *p != *word) return false;
        at = p;
        return true;
    }

    __device__ u32 number() {
        u32 value = 0;
        for (; at < end && *at >= '0' && *at <= '9'; at++) value = 10 * value + (*at - '0');
        return value;
    }

    // The FNV-1a hash of the text before `stop`.
    __device__ u32 hash_until(char stop) {
        u32 hash = 2166136261u;
        for (; at < end && *at != stop; at++) hash = (hash ^ *at) * 16777619u;
        return hash;
    }

    __device__ void skip_line() {
        while (at < end && *at++ != '\n') {}
    }
};

// A reply is the status, the route, the route's argument and the hash of the session cookie.
__device__ uint4 handle(Reader r) {
    bool post = r.take("POST ");
    if (!post && !r.take("GET ")) return make_uint4(501, NONE, 0, 0);

    u32 route = NONE, argument = 0;
    if (r.take("/users/")) route = USER, argument = r.number();
    else if (r.take("/search?q=")) route = SEARCH, argument = r.hash_until(' ');
    else if (r.take("/static/")) route = STATIC, argument = r.hash_until(' ');
    else if (r.take("/login")) route = LOGIN;
    else if (r.take("/")) route = HOME;
    if (!r.take(" HTTP/1.1\r\n")) return make_uint4(404, NONE, 0, 0);
    if (post != (route == LOGIN)) return make_uint4(405, route, 0, 0);

    u32 session = 0;
    while (!r.take("\r\n")) {
        if (r.at == r.end) return make_uint4(400, route, 0, 0);
        if (r.take("Cookie: session=")) session = r.hash_until('\r');
        else if (route == LOGIN && r.take("Content-Length: ")) argument = r.number();
        r.skip_line();
    }
    return make_uint4(route == USER && !session ? 401 : 200, route, argument, session);
}

extern "C" __global__ void http(const char* text, const u32* offsets, uint4* replies, u32 n) {
    u32 i = global_id();
    if (i < n) replies[i] = handle({text + offsets[i], text + offsets[i + 1]});
}

struct Writer {
    char *at, *end;
    u32 state;

    __device__ void put(const char* word) {
        for (; *word && at < end; word++) *at++ = *word;
    }

    __device__ void random(char first, u32 choices, u32 count) {
        for (; count && at < end; count--) *at++ = first + next(state) % choices;
    }
};

// Set-up: fills each request's space. `mix` is the share of requests that are not for the home page.
extern "C" __global__ void write_requests(char* text, const u32* offsets, const u32* seeds, float mix, u32 n) {
    u32 i = global_id();
    if (i >= n) return;
    Writer w = {text + offsets[i], text + offsets[i + 1] - 4, seeds[i]};
    switch (uniform(w.state) < mix ? next(w.state) % 12 : 12) {
        case 0: case 1: case 2: w.put("GET /users/"), w.random('0', 10, 1 + next(w.state) % 8); break;
        case 3: case 4: w.put("GET /search?q="), w.random('a', 26, 2 + next(w.state) % 24); break;
        case 5: case 6: case 7: w.put("GET /static/"), w.random('a', 26, 4 + next(w.state) % 16), w.put(".css"); break;
        case 8: w.put("POST /login"); break;
        case 9: w.put("GET /"), w.random('a', 26, 6); break;
        case 10: w.put("POST /users/7"); break;
        case 11: w.put("PUT /"); break;
        default: w.put("GET /");
    }
    w.put(" HTTP/1.1");
    while (w.at < w.end) {
        switch (next(w.state) % 4) {
            case 0: w.put("\r\nCookie: session="), w.random('a', 26, 16); break;
            case 1: w.put("\r\nContent-Length: "), w.random('0', 10, 3); break;
            case 2: w.put("\r\nAccept: text/html"); break;
            default: w.put("\r\nUser-Agent: "), w.random('a', 26, 8 + next(w.state) % 40);
        }
    }
    w.end += 4;
    w.put(next(w.state) % 50 ? "\r\n\r\n" : "more");
}
