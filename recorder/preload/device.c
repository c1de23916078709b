// Descriptors are reused, so every request checks which file its descriptor is open on. Only the
// verdict on that file is cached.
#include "device.h"

#include "system.h"

enum { MAX_PATH = 4096, CACHED_VERDICTS = 16 };

// This is a copy, because programs overwrite their environment to change their title.
static char sysroot[MAX_PATH];
// Each entry is a file's identity, with the verdict in its lowest bit.
static uint64_t verdicts[CACHED_VERDICTS];

void device_set_sysroot(const char *folder) {
    for (int index = 0; index < MAX_PATH - 1 && folder[index]; index++) sysroot[index] = folder[index];
}

static int is_character_device(const struct file_status *file) { return (file->mode & 0170000) == 0020000; }

// Any node with the same numbers is the same device. An ordinary file simulates one.
static uint64_t identity(const struct file_status *file) {
    uint64_t hash = is_character_device(file) ? mix(1, file->node) : mix(mix(2, file->device), file->inode);
    return hash & ~(uint64_t)1;
}

static char *append_text(char *end, const char *text) {
    while ((*end = *text++)) end++;
    return end;
}

static char *append_number(char *end, uint32_t number) {
    if (number >= 10) end = append_number(end, number / 10);
    *end = '0' + number % 10;
    return end + 1;
}

// This is not inlined, so that a request whose verdict is cached needs little stack.
__attribute__((noinline)) static int examine(const struct file_status *file) {
    char path[MAX_PATH + 64], *root_end = append_text(path, sysroot);
    append_text(root_end, "/dev/rknpu");
    struct file_status misc;
    if (!system_call(SYS_fstatat, AT_FDCWD, (long)path, (long)&misc, 0, 0) && identity(&misc) == identity(file))
        return 1;
    if (!is_character_device(file)) return 0;

    uint32_t node = file->node, major = node >> 8 & 0xfff, minor = (node & 0xff) | (node >> 12 & 0xfff00);
    char *end = append_number(append_text(root_end, "/sys/dev/char/"), major);
    append_text(append_number(append_text(end, ":"), minor), "/device/driver");
    char driver[256];
    long length = system_call(SYS_readlinkat, AT_FDCWD, (long)path, (long)driver, sizeof driver - 1, 0);
    if (length < 6) return 0;
    driver[length] = 0;
    return is_same_text(driver + length - 6, "/RKNPU");
}

int device_is_npu(int fd) {
    struct file_status file;
    if (system_call(SYS_fstat, fd, (long)&file, 0, 0, 0)) return 0;
    uint64_t key = identity(&file), *entry = &verdicts[(key >> 1) % CACHED_VERDICTS];
    uint64_t verdict = __atomic_load_n(entry, __ATOMIC_RELAXED);
    if ((verdict & ~(uint64_t)1) != key) {
        verdict = key | examine(&file);
        __atomic_store_n(entry, verdict, __ATOMIC_RELAXED);
    }
    return verdict & 1;
}
