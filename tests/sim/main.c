/* Runs a range of seeds (docs/simulation.md). */
#include <getopt.h>
#include <rte_eal.h>
#include <sched.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "cases.h"
#include "memory.h"
#include "reach.h"
#include "run.h"
#include "wire.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

enum {
    EXIT_USAGE = 2,
    REPLAY_EVERY = 10,
    CPU_SECONDS_FOR_A_RUN = 30,
};

static void (*script)(void);

/* Made beforehand, since a signal handler may not format it. */
static char last_words[64];
static size_t last_words_length;

static void say_last_words(void)
{
    if (write(STDOUT_FILENO, last_words, last_words_length) < 0)
        _exit(EXIT_FAILURE);
}

static void die(int number)
{
    say_last_words();
    signal(number, SIG_DFL);
    raise(number);
}

static void catch_crashes(void)
{
    signal(SIGABRT, die);
    signal(SIGVTALRM, die);
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_set_death_callback(say_last_words);
#else
    signal(SIGSEGV, die);
#endif
}

static void start_dpdk(void)
{
    char cores[32];
    cpu_set_t cpus;
    snprintf(cores, sizeof cores, "--lcores=0@%d", sched_getcpu());
    char *words[] = {"sim",   cores,         "--no-pci",       "--no-huge",
                     "-m256", "--no-shconf", "--no-telemetry", "--log-level=*:error"};
    sched_getaffinity(0, sizeof cpus, &cpus);
    SIM_REQUIRE(rte_eal_init(ARRAY_SIZE(words), words) >= 0, "cannot start DPDK");
    /* Pinning would only get in the way of whatever else runs. */
    sched_setaffinity(0, sizeof cpus, &cpus);
}

static uint64_t run_watched(uint64_t seed, struct counters *outcome)
{
    last_words_length =
        (size_t)snprintf(last_words, sizeof last_words, "seed %" PRIu64 " crashed or hung\n", seed);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = CPU_SECONDS_FOR_A_RUN}, NULL);
    return run_seed(seed, script, outcome);
}

/* A replay comes after other seeds, so that whatever one run leaves to the next shows too. */
static uint64_t run_seeds(uint64_t first, uint64_t count)
{
    uint64_t sum = 0;
    uint64_t expected = 0;
    for (uint64_t done = 0; done < count; done++) {
        struct counters outcome;
        uint64_t digest = run_watched(first + done, &outcome);
        reach_add(&outcome);
        uint64_t since = done % REPLAY_EVERY;
        sum += digest;
        expected = since == 0 ? digest : expected;
        if (sim_verbosity == 0 && (since == REPLAY_EVERY - 1 || done == count - 1))
            SIM_REQUIRE(run_watched(first + done - since, &outcome) == expected,
                        "its replay went differently");
    }
    return sum;
}

static bool read_number(const char *text, uint64_t *number)
{
    char *end;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && *end == '\0';
}

static bool choose_case(const char *name)
{
    for (size_t i = 0; i < sim_case_count; i++)
        if (strcmp(sim_cases[i].name, name) == 0)
            script = sim_cases[i].play;
    return script;
}

int main(int argc, char **argv)
{
    int option;
    while ((option = getopt(argc, argv, "vc:")) == 'v' || (option == 'c' && choose_case(optarg)))
        sim_verbosity += option == 'v';
    uint64_t first;
    uint64_t count = 1;
    int given = argc - optind;
    if (option != -1 || given < 1 || given > 2 || !read_number(argv[optind], &first) ||
        (given == 2 && (!read_number(argv[optind + 1], &count) || count == 0))) {
        fputs("usage: sim [-v | -vv] [-c CASE] FIRST_SEED [COUNT]\n", stderr);
        return EXIT_USAGE;
    }

    setlinebuf(stdout);
    start_dpdk();
    catch_crashes();
    memory_init();
    wire_init();
    sim_begin(0);
    sim_fill(sim_noise, sizeof sim_noise);

    uint64_t digest = run_seeds(first, count);
    last_words_length = 0;
    bool has_reached_all = script || reach_report();
    printf("%" PRIu64 " seeds from %" PRIu64 " passed, with digest %016" PRIx64 "\n", count, first,
           digest);
    rte_eal_cleanup();
    return has_reached_all ? EXIT_SUCCESS : EXIT_FAILURE;
}
