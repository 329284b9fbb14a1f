// The last ply of a chess perft: each thread counts the legal moves of one position, castling, en passant and
// promotion included. The board is turned after every move, so the side to move always plays up it.
#include "common.cuh"

typedef unsigned long long u64;

// A rook that may still castle, and a pawn that may be taken en passant, are kinds of their own.
enum Kind { EMPTY, PAWN, KNIGHT, BISHOP, ROOK, QUEEN, KING, SPECIAL };
constexpr u64 BACK_RANKS = 0xff000000000000ffull, NOT_A = 0xfefefefefefefefeull, NOT_H = 0x7f7f7f7f7f7f7f7full;

// Bit s of each word belongs to square s: three words spell the kind, and one marks the mover's pieces.
struct __align__(16) Board {
    u64 low, middle, high, own;

    __device__ u64 occupied() const { return low | middle | high; }
    __device__ u64 all(int kind) const {
        return (kind & 1 ? low : ~low) & (kind & 2 ? middle : ~middle) & (kind & 4 ? high : ~high);
    }
    __device__ int kind(u64 square) const {
        return !!(low & square) | !!(middle & square) << 1 | !!(high & square) << 2;
    }
    __device__ void put(u64 squares, int kind) {
        low = kind & 1 ? low | squares : low & ~squares;
        middle = kind & 2 ? middle | squares : middle & ~squares;
        high = kind & 4 ? high | squares : high & ~squares;
    }
};

__device__ u64 west(u64 squares) { return (squares & NOT_A) >> 1; }
__device__ u64 east(u64 squares) { return (squares & NOT_H) << 1; }
__device__ u64 sideways(u64 squares) { return west(squares) | east(squares); }

__device__ u64 knight_moves(u64 from) {
    u64 one = sideways(from), two = west(west(from)) | east(east(from));
    return one << 16 | one >> 16 | two << 8 | two >> 8;
}

__device__ u64 king_moves(u64 from) {
    u64 row = from | sideways(from);
    return (row | row << 8 | row >> 8) ^ from;
}

__device__ u64 ray(u64 square, u64 occupied, int files, int ranks) {
    u64 reached = 0;
    do {
        square = files < 0 ? west(square) : files > 0 ? east(square) : square;
        square = ranks < 0 ? square >> 8 : ranks > 0 ? square << 8 : square;
        reached |= square;
    } while (square & ~occupied);
    return reached;
}

__device__ u64 straight(u64 from, u64 occupied) {
    return ray(from, occupied, 1, 0) | ray(from, occupied, -1, 0) |
           ray(from, occupied, 0, 1) | ray(from, occupied, 0, -1);
}

__device__ u64 diagonal(u64 from, u64 occupied) {
    return ray(from, occupied, 1, 1) | ray(from, occupied, -1, 1) |
           ray(from, occupied, 1, -1) | ray(from, occupied, -1, -1);
}

__device__ bool attacked(const Board& b, u64 square) {
    u64 pawns = b.all(PAWN) | (b.all(SPECIAL) & ~BACK_RANKS), rooks = b.all(ROOK) | (b.all(SPECIAL) & BACK_RANKS);
    u64 near = (sideways(square) << 8 & pawns) | (knight_moves(square) & b.all(KNIGHT)) |
               (king_moves(square) & b.all(KING));
    u64 far = (straight(square, b.occupied()) & (rooks | b.all(QUEEN))) |
              (diagonal(square, b.occupied()) & (b.all(BISHOP) | b.all(QUEEN)));
    return (near | far) & ~b.own;
}

__device__ u64 castlings(const Board& b) {
    u64 rooks = b.all(SPECIAL) & b.own, targets = 0;
    for (int side = 0; side < 2; side++) {
        u64 rook = side ? 0x80 : 0x01, between = side ? 0x60 : 0x0e, crossed = side ? 0x20 : 0x08;
        if ((rooks & rook) && !(b.occupied() & between) && !attacked(b, 0x10) && !attacked(b, crossed))
            targets |= side ? 0x40 : 0x04;
    }
    return targets;
}

__device__ u64 targets_of(const Board& b, u64 from, int kind) {
    u64 occupied = b.occupied();
    switch (kind) {
        case PAWN: {
            u64 step = from << 8 & ~occupied, passed = (b.all(SPECIAL) & ~BACK_RANKS) << 8;
            return step | ((step & 0xff0000) << 8 & ~occupied) | (sideways(from) << 8 & (occupied | passed));
        }
        case KNIGHT: return knight_moves(from);
        case BISHOP: return diagonal(from, occupied);
        case QUEEN: return diagonal(from, occupied) | straight(from, occupied);
        case KING: return king_moves(from) | castlings(b);
        default: return straight(from, occupied);
    }
}

__device__ Board moved(Board b, u64 from, u64 to, int kind) {
    if (kind == PAWN && to != from << 8 && to != from << 16 && !(to & b.occupied())) b.put(to >> 8, EMPTY);
    b.put(b.all(SPECIAL) & ~BACK_RANKS, PAWN);
    if (kind == KING) {
        b.put(b.all(SPECIAL) & b.own, ROOK);
        if (from == 0x10 && (to & 0x44)) {
            b.put(to == 0x40 ? 0x80 : 0x01, EMPTY);
            b.put(to == 0x40 ? 0x20 : 0x08, ROOK);
            b.own |= to == 0x40 ? 0x20 : 0x08;
        }
    }
    b.put(from, EMPTY);
    b.put(to, kind == SPECIAL ? ROOK : kind == PAWN && to == from << 16 ? SPECIAL : kind);
    b.own = (b.own | to) & b.occupied();
    return b;
}

// Calls `visit` with the board after each legal move.
template <class Visit>
__device__ void for_each_move(const Board& b, Visit visit) {
    for (u64 pieces = b.own; pieces; pieces &= pieces - 1) {
        u64 from = pieces & -pieces;
        int kind = b.kind(from);
        for (u64 targets = targets_of(b, from, kind) & ~b.own; targets; targets &= targets - 1) {
            u64 to = targets & -targets;
            Board after = moved(b, from, to, kind);
            if (attacked(after, after.all(KING) & after.own)) continue;
            if (kind != PAWN || !(to & BACK_RANKS)) {
                visit(after);
                continue;
            }
            for (int promoted = KNIGHT; promoted <= QUEEN; promoted++) {
                after.put(to, promoted);
                visit(after);
            }
        }
    }
}

extern "C" __global__ void perft(const Board* boards, u32* moves, u32 n) {
    u32 i = global_id();
    if (i >= n) return;
    Board board = boards[i];
    u32 count = 0;
    for_each_move(board, [&](const Board&) { count++; });
    moves[i] = count;
}

// Set-up: reads a diagram, rank 8 first. White is in capitals and moves first; C is a rook that may castle.
extern "C" __global__ void read_diagram(Board* boards, u32* size, const char* diagrams, u32 which) {
    Board b = {};
    for (int at = 0; at < 64; at++) {
        char letter = diagrams[64 * which + at];
        for (int kind = PAWN; kind <= SPECIAL; kind++)
            if ((letter | 32) == " pnbrqkc"[kind]) b.put(1ull << (at ^ 56), kind);
        if (letter >= 'A' && letter <= 'Z') b.own |= 1ull << (at ^ 56);
    }
    boards[0] = b;
    size[1] = 1;
}

// Set-up, for one block of 256: turns the counts into each position's first place in the next ply.
extern "C" __global__ void place_children(u32* moves, u32* size, u32 n) {
    __shared__ u32 sums[256];
    u32 share = (n + 255) / 256, begin = threadIdx.x * share, end = min(begin + share, n), sum = 0;
    for (u32 i = begin; i < end; i++) sum += moves[i];
    sums[threadIdx.x] = sum;
    __syncthreads();
    u32 place = 0;
    for (u32 before = 0; before < threadIdx.x; before++) place += sums[before];
    for (u32 i = begin; i < end; i++) {
        u32 count = moves[i];
        moves[i] = place;
        place += count;
    }
    if (threadIdx.x == 255) size[1] = place;
}

__device__ u64 turned(u64 squares) {
    return (u64)__byte_perm(squares, 0, 0x0123) << 32 | __byte_perm(squares >> 32, 0, 0x0123);
}

// Set-up: writes the first `room` positions of the next ply.
extern "C" __global__ void write_children(const Board* boards, const u32* places, Board* children, u32 n, u32 room) {
    u32 i = global_id();
    if (i >= n) return;
    Board board = boards[i];
    u32 place = places[i];
    for_each_move(board, [&](const Board& b) {
        if (place < room)
            children[place++] = {turned(b.low), turned(b.middle), turned(b.high), turned(b.occupied() & ~b.own)};
    });
}

// Set-up: the two words of `size` count the positions of this ply and of the next.
extern "C" __global__ void next_ply(u32* size) { size[0] = size[1]; }
