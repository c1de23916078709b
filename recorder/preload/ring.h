// The ring through which calls reach the recorder. src/sources/npu_jobs/ring.rs reads it.
#pragma once
#include "system.h"

// These are the numbers of the schema's CallKind.
enum call_kind { SUBMIT, MEM_SYNC, INIT, INPUTS_SET, RUN, OUTPUTS_GET };

struct call {
    uint64_t start_ns, duration_ns;
    // These are the values that the driver left. The recorder decides which of them have a meaning.
    int64_t hardware_ns;
    int32_t pid, tid, error;
    // This is a hash, so that no kernel address leaves the process.
    uint32_t context;
    uint8_t kind, is_nonblocking, requested_cores, cores;
    uint32_t checksum;
};

// Maps the ring at this path. If that fails, the process records nothing.
void ring_open(const char *path);

int ring_is_open(void);

// Adds the ids of the calling thread and the checksum, and appends the call to the open ring.
void ring_append(struct call *call);
