// dlsym(RTLD_NEXT) is not enough. It does not search a library that a plug-in loaded with RTLD_LOCAL,
// and a program may have no dlsym at all. The last resort is to read the loaded symbol tables.
#include "lookup.h"

#include "system.h"

// These are ELF's structures. A compiler that is told to use no libc may have no elf.h.
#if UINTPTR_MAX > UINT32_MAX
struct program_header { uint32_t type, flags; uint64_t offset, address, rest[4]; };
struct symbol { uint32_t name; uint8_t info, other; uint16_t section; uint64_t value, size; };
#else
struct program_header { uint32_t type, offset, address, rest[5]; };
struct symbol { uint32_t name, value, size; uint8_t info, other; uint16_t section; };
#endif
struct dynamic_entry { intptr_t tag; uintptr_t value; };
enum { PT_DYNAMIC = 2, DT_NULL = 0, DT_HASH = 4, DT_STRTAB = 5, DT_SYMTAB = 6, DT_GNU_HASH = 0x6ffffef5, SHN_UNDEF = 0, STT_FUNC = 2 };

// These are the start of dl_phdr_info, and Dl_info. They and the constants are the same in every libc.
struct loaded_object { uintptr_t base; const char *path; const struct program_header *headers; uint16_t header_count; };
struct address_info { const char *path; void *base; const char *symbol_name; void *symbol; };
enum { RTLD_LAZY = 1, RTLD_NOLOAD = 4 };
#define RTLD_NEXT ((void *)-1)

FROM_LIBC int dl_iterate_phdr(int (*visit)(struct loaded_object *, size_t, void *), void *data);
FROM_LIBC int dladdr(const void *address, struct address_info *info);
FROM_LIBC void *dlopen(const char *path, int flags);
FROM_LIBC void *dlsym(void *handle, const char *name);
FROM_LIBC int dlclose(void *handle);
FROM_LIBC char *dlerror(void);

extern const struct dynamic_entry _DYNAMIC[] __attribute__((visibility("hidden")));

struct search {
    const char *name;
    int is_past_this_library;
    void *found;
};

// A GNU hash table does not say how many symbols there are. They end with the last bucket's chain.
static uint32_t count_symbols(const uint32_t *table) {
    uint32_t bucket_count = table[0], first_hashed = table[1], last = 0;
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(uintptr_t) / 4), *chains = buckets + bucket_count;
    for (uint32_t index = 0; index < bucket_count; index++)
        if (buckets[index] > last) last = buckets[index];
    if (!last) return 0;
    while (!(chains[last - first_hashed] & 1)) last++;
    return last + 1;
}

static void *find_function(uintptr_t base, const struct dynamic_entry *entry, const char *name) {
    const struct symbol *symbols = NULL;
    const char *names = NULL;
    uint32_t count = 0;
    for (; entry->tag != DT_NULL; entry++) {
        // glibc relocates most of these addresses in place, and musl does not.
        uintptr_t address = entry->value + (entry->value < base ? base : 0);
        if (entry->tag == DT_SYMTAB) symbols = (const struct symbol *)address;
        if (entry->tag == DT_STRTAB) names = (const char *)address;
        if (entry->tag == DT_HASH) count = ((const uint32_t *)address)[1];
        if (entry->tag == DT_GNU_HASH) count = count_symbols((const uint32_t *)address);
    }
    for (uint32_t index = 0; symbols && names && index < count; index++) {
        const struct symbol *symbol = &symbols[index];
        int is_function = symbol->section != SHN_UNDEF && (symbol->info & 15) == STT_FUNC;
        if (is_function && is_same_text(names + symbol->name, name)) return (void *)(base + symbol->value);
    }
    return NULL;
}

static int search_object(struct loaded_object *object, size_t size, void *data) {
    (void)size;
    struct search *search = data;
    for (int index = 0; index < object->header_count; index++) {
        if (object->headers[index].type != PT_DYNAMIC) continue;
        const struct dynamic_entry *dynamic = (const struct dynamic_entry *)(object->base + object->headers[index].address);
        if (search->is_past_this_library) search->found = find_function(object->base, dynamic, search->name);
        if (dynamic == _DYNAMIC) search->is_past_this_library = 1;
    }
    return search->found != NULL;
}

static void *find_in_load_order(const char *name) {
    struct search search = {name, 0, NULL};
    if (dl_iterate_phdr) dl_iterate_phdr(search_object, &search);
    return search.found;
}

// A failure of ours must not be what the program's next dlerror returns.
static void *clear_error_if_null(void *result) {
    if (!result && dlerror) dlerror();
    return result;
}

static void *find_symbol(void *handle, const char *name) {
    return dlsym ? clear_error_if_null(dlsym(handle, name)) : NULL;
}

// Returns a new reference to the library that holds an address, or null.
static void *open_library_at(const void *address) {
    struct address_info info;
    if (!dladdr || !dlopen || !dladdr(address, &info) || !info.path) return NULL;
    return clear_error_if_null(dlopen(info.path, RTLD_LAZY | RTLD_NOLOAD));
}

static int is_in_this_library(const void *address) {
    struct address_info theirs, ours;
    return dladdr(address, &theirs) && dladdr(_DYNAMIC, &ours) && theirs.base == ours.base;
}

// Searches the caller's library and its dependencies.
static void *find_in_scope_of(const void *caller, const char *name) {
    void *library = open_library_at(caller);
    if (!library) return NULL;
    void *function = find_symbol(library, name);
    if (dlclose) dlclose(library);
    return function && !is_in_this_library(function) ? function : NULL;
}

void *lookup_next(const char *name) {
    int saved_errno = get_errno();
    void *function = find_symbol(RTLD_NEXT, name);
    if (!function) function = find_in_load_order(name);
    set_errno(saved_errno);
    return function;
}

void *lookup_for_caller(const char *name, const void *caller) {
    int saved_errno = get_errno();
    void *function = find_symbol(RTLD_NEXT, name);
    if (!function) function = find_in_scope_of(caller, name);
    // After a tail call, the return address is not in the plug-in that made the call.
    if (!function) function = find_in_load_order(name);
    if (function) open_library_at(function);
    set_errno(saved_errno);
    return function;
}
