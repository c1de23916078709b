// The writers' side of the ring, which every thread of every process shares.
//
// A writer takes the next sequence number with one atomic addition, and fills that number's slot. It
// never waits, and never learns whether anybody reads: a full ring overwrites its oldest call. The
// checksum covers the sequence number, so the reader can tell a finished slot from one that is stale,
// half written or damaged. Nothing in the ring can direct a write outside it.
#include "ring.h"

enum { SLOTS = 16384, WORDS = sizeof(struct call) / 8 };
_Static_assert(sizeof(struct call) == 48, "the recorder's layout");

typedef uint64_t __attribute__((may_alias)) word;

struct ring {
    uint64_t next_sequence, padding[7];
    volatile uint64_t slots[SLOTS][WORDS];
};

static struct ring *ring;

// The descriptor is closed at once, so the program neither sees it nor can take it away.
void ring_open(const char *path) {
    enum { O_RDWR = 2, O_NOCTTY = 0400, O_NONBLOCK = 04000, O_CLOEXEC = 02000000, READ_WRITE = 3, MAP_SHARED = 1 };
    long fd = system_call(SYS_openat, AT_FDCWD, (long)path, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC, 0, 0);
    if (is_error(fd)) return;
    struct file_status status;
    if (!system_call(SYS_fstat, fd, (long)&status, 0, 0, 0) && status.size == sizeof *ring) {
        long address = system_call(SYS_mmap, 0, sizeof *ring, READ_WRITE, MAP_SHARED, fd);
        if (!is_error(address)) __atomic_store_n(&ring, (struct ring *)address, __ATOMIC_RELEASE);
    }
    system_call(SYS_close, fd, 0, 0, 0, 0);
}

int ring_is_open(void) { return __atomic_load_n(&ring, __ATOMIC_ACQUIRE) != NULL; }

// The library does not see a fork, but the child has a new tid, so the pid is cached by tid. An entry
// lasts for about a second, which is too short for the kernel to give its tid to another process.
static uint32_t process_of(uint32_t tid, uint64_t time_ns) {
    enum { ID_BITS = 22, ID_MASK = (1 << ID_BITS) - 1, CACHED_THREADS = 16 };
    static uint64_t entries[CACHED_THREADS];
    uint64_t key = (time_ns >> 30 << ID_BITS | tid) << ID_BITS, *slot = &entries[tid % CACHED_THREADS];
    uint64_t entry = __atomic_load_n(slot, __ATOMIC_RELAXED);
    if ((entry & ~(uint64_t)ID_MASK) != key) {
        entry = key | (system_call(SYS_getpid, 0, 0, 0, 0, 0) & ID_MASK);
        __atomic_store_n(slot, entry, __ATOMIC_RELAXED);
    }
    return entry & ID_MASK;
}

void ring_append(struct call *call) {
    call->tid = system_call(SYS_gettid, 0, 0, 0, 0, 0);
    call->pid = process_of(call->tid, call->start_ns);
    call->checksum = 0;
    const word *words = (const word *)call;
    uint64_t sequence = __atomic_fetch_add(&ring->next_sequence, 1, __ATOMIC_RELAXED);
    uint64_t hash = mix(0, ~sequence);
    for (int index = 0; index < WORDS; index++) hash = mix(hash, words[index]);
    call->checksum = hash;
    for (int index = 0; index < WORDS; index++) ring->slots[sequence % SLOTS][index] = words[index];
}
