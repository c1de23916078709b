// What the library needs from the kernel and from libc.
//
// The library is not linked with any libc, so that it loads under all of them. It makes its own
// system calls, which also leaves errno alone. Each function of libc is a weak symbol, which is null
// if the program's libc lacks it: before glibc 2.34, the dl functions are in a library of their own.
#pragma once
#include <stddef.h>
#include <stdint.h>

#define FROM_LIBC extern __attribute__((weak, visibility("default")))
#define INLINE static inline __attribute__((always_inline))

FROM_LIBC int *__errno_location(void);
FROM_LIBC char *getenv(const char *name);
FROM_LIBC int clock_gettime(int clock, void *time);

// The file_status structs are the kernel's own, with only the fields that are used.
#if defined(__x86_64__)

enum {
    SYS_close = 3, SYS_fstat = 5, SYS_mmap = 9, SYS_rt_sigprocmask = 14, SYS_ioctl = 16, SYS_getpid = 39,
    SYS_gettid = 186, SYS_clock_gettime = 228, SYS_openat = 257, SYS_fstatat = 262, SYS_readlinkat = 267,
};
struct file_status { uint64_t device, inode, links; uint32_t mode, owners[3]; uint64_t node, size, rest[11]; };

INLINE long system_call(long number, long a, long b, long c, long d, long e) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
    return number;
}

#elif defined(__aarch64__)

enum {
    SYS_ioctl = 29, SYS_openat = 56, SYS_close = 57, SYS_readlinkat = 78, SYS_fstatat = 79, SYS_fstat = 80,
    SYS_clock_gettime = 113, SYS_rt_sigprocmask = 135, SYS_getpid = 172, SYS_gettid = 178, SYS_mmap = 222,
};
struct file_status { uint64_t device, inode; uint32_t mode, links, owners[2]; uint64_t node, padding, size, rest[9]; };

INLINE long system_call(long number, long a, long b, long c, long d, long e) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = 0;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
}

#elif defined(__arm__)

// These are mmap2, fstat64 and fstatat64.
enum {
    SYS_close = 6, SYS_getpid = 20, SYS_ioctl = 54, SYS_rt_sigprocmask = 175, SYS_mmap = 192, SYS_fstat = 197,
    SYS_gettid = 224, SYS_clock_gettime = 263, SYS_openat = 322, SYS_fstatat = 327, SYS_readlinkat = 332,
};
struct file_status { uint64_t device, padding; uint32_t mode, links, owners[2]; uint64_t node, more_padding, size, rest[5], inode; };

// Thumb code keeps its frame pointer in r7, so the compiler cannot be asked for that register.
INLINE long system_call(long number, long a, long b, long c, long d, long e) {
    register long r0 __asm__("r0") = a, r1 __asm__("r1") = b, r2 __asm__("r2") = c, r3 __asm__("r3") = d;
    register long r4 __asm__("r4") = e, r5 __asm__("r5") = 0, r6 __asm__("r6") = number;
    __asm__ volatile("mov ip, r7; mov r7, r6; svc 0; mov r7, ip"
                     : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5), "r"(r6) : "ip", "memory");
    return r0;
}

// The unwind tables name these routines, which the program's own unwinder supplies.
__asm__(".weak __aeabi_unwind_cpp_pr0, __aeabi_unwind_cpp_pr1");

#endif

enum { AT_FDCWD = -100, EFAULT = 14 };

INLINE int is_error(long result) { return (unsigned long)result > -4096ul; }

INLINE int get_errno(void) { return __errno_location ? *__errno_location() : 0; }

INLINE void set_errno(int value) {
    if (__errno_location) *__errno_location() = value;
}

// Reads the monotonic clock. libc's function avoids a system call.
INLINE uint64_t now_ns(void) {
    enum { CLOCK_MONOTONIC = 1 };
    long words[4] = {0, 0, -1, -1};
    if (!clock_gettime || clock_gettime(CLOCK_MONOTONIC, words))
        system_call(SYS_clock_gettime, CLOCK_MONOTONIC, (long)words, 0, 0, 0);
    // A 32-bit libc may have 64-bit seconds, which puts the nanoseconds in the third word.
    return (uint64_t)words[0] * 1000000000 + (words[2] == -1 ? words[1] : words[2]);
}

// Whether eight bytes can be read. The kernel fetches the signal set before it rejects the invalid
// operation, so this call changes nothing.
INLINE int is_readable(const void *address) {
    return address && system_call(SYS_rt_sigprocmask, -1, (long)address, 0, 8, 0) != -EFAULT;
}

INLINE uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

INLINE int is_same_text(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}
