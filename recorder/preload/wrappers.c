// The library that `tacho-record --npu-jobs` preloads. It times the NPU driver's requests and the
// main calls of the RKNN runtime, and passes each on with the same arguments, result and errno.
//
// Once a function has been looked up, a call to it takes no lock and allocates nothing, so it is safe
// after a fork and in a signal handler.
#include "device.h"
#include "lookup.h"
#include "ring.h"

#define EXPORT __attribute__((visibility("default")))

// /dev/rknpu takes the MISC numbers, and a DRM node the DRM numbers.
#define MISC_SUBMIT 0xC0687201u
#define MISC_MEM_SYNC 0xC0207205u
#define DRM_SUBMIT 0xC0686441u
#define DRM_MEM_SYNC 0xC0206445u

// This is the start of the driver's rknpu_submit. The program need not have aligned it.
struct __attribute__((packed)) submit {
    uint32_t flags, unused[5];
    uint64_t task_buffer, more_unused[2];
    int64_t hardware_ns;
    uint32_t core_mask, fence;
};
enum { SUBMIT_NONBLOCK = 2, SMALLEST_PAGE = 4096, RKNN_ERR_FAIL = -1, MAX_CALL_SITES = 32 };

typedef int ioctl_function(int fd, unsigned long request, ...);
// Every argument of the runtime's functions fits a register, and a function ignores any extra ones.
// The result is a whole register too, in case another library has a function of the same name.
typedef intptr_t runtime_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

// Two plug-ins may each have a runtime of their own, so the function depends on the caller.
struct call_sites {
    unsigned count;
    struct {
        const void *caller;
        runtime_function *function;
    } sites[MAX_CALL_SITES];
};

static ioctl_function *next_ioctl;

static int raw_ioctl(int fd, unsigned long request, ...) {
    __builtin_va_list arguments;
    __builtin_va_start(arguments, request);
    long result = system_call(SYS_ioctl, fd, request, __builtin_va_arg(arguments, long), 0, 0);
    __builtin_va_end(arguments);
    if (is_error(result)) set_errno(-result);
    return is_error(result) ? -1 : result;
}

INLINE ioctl_function *resolve_ioctl(ioctl_function **cache, const char *name) {
    ioctl_function *next = __atomic_load_n(cache, __ATOMIC_RELAXED);
    if (next) return next;
    next = (ioctl_function *)lookup_next(name);
    if (!next) next = raw_ioctl;
    __atomic_store_n(cache, next, __ATOMIC_RELAXED);
    return next;
}

// The constructors of other libraries run before this one's, and may already use the NPU.
static int is_recording(void) {
    static int has_started;
    if (!__atomic_load_n(&has_started, __ATOMIC_ACQUIRE) && getenv) {
        const char *ring = getenv("TACHO_NPU_RING"), *sysroot = getenv("TACHO_NPU_SYSROOT");
        if (sysroot) device_set_sysroot(sysroot);
        if (ring) ring_open(ring);
        __atomic_store_n(&has_started, 1, __ATOMIC_RELEASE);
    }
    return ring_is_open();
}

// The ring is mapped before the program can clear its environment or give up its privileges.
__attribute__((constructor)) static void start(void) {
    is_recording();
    resolve_ioctl(&next_ioctl, "ioctl");
}

// The fields are set one by one, because a compiler may turn an initialiser into a call to memset.
INLINE void begin_call(struct call *call, enum call_kind kind) {
    call->kind = kind;
    call->hardware_ns = call->context = call->is_nonblocking = call->requested_cores = call->cores = 0;
    call->start_ns = now_ns();
}

// A bad address must give the program EFAULT from the driver, and not a crash here.
static int is_job_readable(const struct submit *job) {
    int is_in_one_page = (uintptr_t)job % SMALLEST_PAGE + sizeof *job <= SMALLEST_PAGE;
    // A job that is a local variable is usually in the same page of the stack as this function.
    if (is_in_one_page && (uintptr_t)job / SMALLEST_PAGE == (uintptr_t)&is_in_one_page / SMALLEST_PAGE) return 1;
    return is_readable(job) && (is_in_one_page || is_readable((const char *)(job + 1) - 8));
}

INLINE int wrap_ioctl(ioctl_function *next, int fd, unsigned long request, void *argument) {
    // The kernel ignores the upper half, which is set if the request was passed as an int.
    uint32_t number = request;
    int is_submit = number == MISC_SUBMIT || number == DRM_SUBMIT;
    if (!(is_submit || number == MISC_MEM_SYNC || number == DRM_MEM_SYNC) || !is_recording() || !device_is_npu(fd))
        return next(fd, request, argument);

    const struct submit *job = is_submit && is_job_readable(argument) ? argument : NULL;
    struct call call;
    begin_call(&call, is_submit ? SUBMIT : MEM_SYNC);
    if (job) {
        call.context = mix(0, job->task_buffer);
        call.is_nonblocking = (job->flags & SUBMIT_NONBLOCK) != 0;
        call.requested_cores = job->core_mask;
    }
    int result = next(fd, request, argument);
    call.error = result < 0 ? get_errno() : 0;
    call.duration_ns = now_ns() - call.start_ns;
    if (job) {
        call.hardware_ns = job->hardware_ns;
        call.cores = job->core_mask;
    }
    ring_append(&call);
    return result;
}

// On these architectures, a variadic argument is passed just as a named one is.
EXPORT int ioctl(int fd, unsigned long request, void *argument) {
    return wrap_ioctl(resolve_ioctl(&next_ioctl, "ioctl"), fd, request, argument);
}

#ifdef __arm__
// glibc gives ioctl this name in a 32-bit program that is built with 64-bit time.
EXPORT int __ioctl_time64(int fd, unsigned long request, void *argument) {
    static ioctl_function *next;
    return wrap_ioctl(resolve_ioctl(&next, "__ioctl_time64"), fd, request, argument);
}
#endif

static runtime_function *resolve_runtime(struct call_sites *known, const char *name, const void *caller) {
    for (int index = 0; index < MAX_CALL_SITES; index++)
        if (__atomic_load_n(&known->sites[index].caller, __ATOMIC_ACQUIRE) == caller) return known->sites[index].function;
    runtime_function *function = (runtime_function *)lookup_for_caller(name, caller);
    if (!function || __atomic_load_n(&known->count, __ATOMIC_RELAXED) >= MAX_CALL_SITES) return function;
    unsigned index = __atomic_fetch_add(&known->count, 1, __ATOMIC_RELAXED);
    if (index < MAX_CALL_SITES) {
        known->sites[index].function = function;
        __atomic_store_n(&known->sites[index].caller, caller, __ATOMIC_RELEASE);
    }
    return function;
}

INLINE intptr_t wrap_runtime(runtime_function *next, enum call_kind kind, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e) {
    if (!next) return RKNN_ERR_FAIL;
    if (!is_recording()) return next(a, b, c, d, e);
    struct call call;
    begin_call(&call, kind);
    intptr_t result = next(a, b, c, d, e);
    call.error = result;
    call.duration_ns = now_ns() - call.start_ns;
    ring_append(&call);
    return result;
}

#define RUNTIME_FUNCTION(name) \
    static struct call_sites known; \
    runtime_function *next = resolve_runtime(&known, name, __builtin_return_address(0))

EXPORT intptr_t rknn_init(uintptr_t context, uintptr_t model, uintptr_t size, uintptr_t flags, uintptr_t extend) {
    RUNTIME_FUNCTION("rknn_init");
    return wrap_runtime(next, INIT, context, model, size, flags, extend);
}

EXPORT intptr_t rknn_inputs_set(uintptr_t context, uintptr_t count, uintptr_t inputs) {
    RUNTIME_FUNCTION("rknn_inputs_set");
    return wrap_runtime(next, INPUTS_SET, context, count, inputs, 0, 0);
}

EXPORT intptr_t rknn_run(uintptr_t context, uintptr_t extend) {
    RUNTIME_FUNCTION("rknn_run");
    return wrap_runtime(next, RUN, context, extend, 0, 0, 0);
}

EXPORT intptr_t rknn_outputs_get(uintptr_t context, uintptr_t count, uintptr_t outputs, uintptr_t extend) {
    RUNTIME_FUNCTION("rknn_outputs_get");
    return wrap_runtime(next, OUTPUTS_GET, context, count, outputs, extend, 0);
}

// AddressSanitizer refuses to start unless it is the first library. The recorder turns that check off
// in $ASAN_OPTIONS, and this does so for a program whose launcher has replaced the variable.
EXPORT const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }
