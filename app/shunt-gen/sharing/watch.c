#include "watch.h"

#include <err.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/user.h>
#include <unistd.h>

#include "base/compiler.h"

enum {
    FAULT_WAS_WRITE = 1 << 1, /* in a page fault's error code */
    TRAP_FLAG = 1 << 8,
};

static _Thread_local struct watch *current;

static void on_fault(int signal_number, siginfo_t *info, void *context)
{
    struct watch *watch = current;
    if (!watch || info->si_code != SEGV_ACCERR || watch->open_count == WATCH_MAX_OPEN_PAGES) {
        (void)signal(signal_number, SIG_DFL);
        return;
    }
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uintptr_t address = (uintptr_t)info->si_addr;
    bool is_write = registers[REG_ERR] & FAULT_WAS_WRITE;
    if (watch->count++ < WATCH_MAX_ACCESSES)
        watch->accesses[watch->count - 1] = (struct access){
            address - address % CACHE_LINE, (uintptr_t)registers[REG_RIP], is_write};
    char *page = (char *)info->si_addr - address % PAGE_SIZE;
    watch->open_pages[watch->open_count++] = page;
    mprotect(page, PAGE_SIZE, is_write ? PROT_READ | PROT_WRITE : PROT_READ);
    registers[REG_EFL] |= TRAP_FLAG;
}

static void on_step(int signal_number UNUSED, siginfo_t *info UNUSED, void *context)
{
    while (current->open_count > 0)
        mprotect(current->open_pages[--current->open_count], PAGE_SIZE, PROT_NONE);
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

static size_t count_awake_threads(void)
{
    glob_t threads;
    if (glob("/proc/self/task/*/stat", 0, NULL, &threads) != 0)
        errx(EXIT_FAILURE, "cannot list the threads");
    size_t awake = 0;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char state = 0;
        FILE *file = fopen(threads.gl_pathv[i], "r");
        awake += !file || fscanf(file, "%*[^)]) %c", &state) != 1 || state != 'S';
        if (file)
            (void)fclose(file);
    }
    globfree(&threads);
    return awake;
}

static void add_range(struct watch *watch, char *start, const char *end)
{
    if (watch->range_count == WATCH_MAX_RANGES)
        errx(EXIT_FAILURE, "too many mappings to watch");
    if (start < end) {
        watch->ranges[watch->range_count].start = start;
        watch->ranges[watch->range_count++].length = (size_t)(end - start);
    }
}

/* A thread's own data lies in the block of its stack. */
static void find_ranges(struct watch *watch)
{
    pthread_attr_t attributes;
    void *stack;
    size_t size;
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps || pthread_getattr_np(pthread_self(), &attributes) != 0)
        errx(EXIT_FAILURE, "cannot list the mappings");
    pthread_attr_getstack(&attributes, &stack, &size);
    pthread_attr_destroy(&attributes);
    watch->range_count = watch->open_count = 0;
    void *start;
    void *end;
    for (char rights[5]; fscanf(maps, "%p-%p %4s%*[^\n]", &start, &end, rights) == 3;) {
        if (strncmp(rights, "rw-", 3) != 0)
            continue;
        add_range(watch, start, MIN(end, stack));
        add_range(watch, MAX((char *)start, (char *)stack + size), end);
    }
    (void)fclose(maps);
}

static void protect(const struct watch *watch, int rights)
{
    for (size_t i = 0; i < watch->range_count; i++)
        if (mprotect(watch->ranges[i].start, watch->ranges[i].length, rights) != 0)
            abort();
}

void watch_begin(struct watch *watch)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    while (count_awake_threads() > 1)
        usleep(100);
    find_ranges(watch);
    current = watch;
    protect(watch, PROT_NONE);
}

void watch_end(struct watch *watch)
{
    protect(watch, PROT_READ | PROT_WRITE);
    current = NULL;
    if (watch->count > WATCH_MAX_ACCESSES)
        errx(EXIT_FAILURE, "too many accesses to record; lower --turn");
}

static int compare_lines(const void *a, const void *b)
{
    uintptr_t first = ((const struct access *)a)->line;
    uintptr_t second = ((const struct access *)b)->line;
    return (first > second) - (first < second);
}

void watch_condense(struct watch *watch)
{
    qsort(watch->accesses, watch->count, sizeof(struct access), compare_lines);
    size_t kept = 0;
    for (size_t i = 0; i < watch->count; i++) {
        bool is_new = kept == 0 || watch->accesses[kept - 1].line != watch->accesses[i].line;
        kept += is_new;
        if (is_new || watch->accesses[i].is_write)
            watch->accesses[kept - 1] = watch->accesses[i];
    }
    watch->count = kept;
}

const struct access *watch_find(const struct watch *watch, uintptr_t line)
{
    return bsearch(&(struct access){.line = line}, watch->accesses, watch->count,
                   sizeof(struct access), compare_lines);
}
