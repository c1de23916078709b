/* cc -pthread examples/phases.c -o phases && tacho-record -o run.tacho -- ./phases */

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int marks = -1;

static long long nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Each line takes a single write, so that the lines of different threads never mix. */
static void mark(const char *text, const char *id) {
    char line[256];
    int length = snprintf(line, sizeof line, "%s id=%s t=%lld cpu=%lld tid=%ld\n", text, id,
                          nanoseconds(CLOCK_MONOTONIC), nanoseconds(CLOCK_THREAD_CPUTIME_ID),
                          syscall(SYS_gettid));
    if (marks >= 0 && length < (int)sizeof line && write(marks, line, length) < 0)
        perror("TACHO_MARKS");
}

static void *work(void *id) {
    for (int frame = 0; frame < 100; frame++) {
        mark("begin frame", id);
        usleep(5000);
        mark("count frames 1", id);
        mark("end frame", id);
    }
    return NULL;
}

int main(void) {
    const char *path = getenv("TACHO_MARKS");
    if (path)
        marks = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);

    char *ids[] = {"a", "b", "c"};
    pthread_t workers[3];
    for (int n = 0; n < 3; n++)
        pthread_create(&workers[n], NULL, work, ids[n]);
    for (int n = 0; n < 3; n++)
        pthread_join(workers[n], NULL);
}
