/* How the examples stop at the first failure. */
#ifndef CHECK_H
#define CHECK_H

#include <cuhandle.h>
#include <stdio.h>
#include <stdlib.h>

/* Exits with the library's message unless `call` succeeds. */
#define CHECK(call) check_status((call), __FILE__, __LINE__)

/* Exits unless `condition` holds. */
#define EXPECT(condition) check_condition((condition), #condition, __FILE__, __LINE__)

static inline void check_status(cuh_status status, const char *file, int line) {
    char message[512];
    if (status == CUH_OK) return;
    cuh_error_message(status, message, sizeof message);
    fprintf(stderr, "%s:%d: %s\n", file, line, message);
    exit(EXIT_FAILURE);
}

static inline void check_condition(int holds, const char *text, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: expected %s\n", file, line, text);
    exit(EXIT_FAILURE);
}

/* Waits for the deferred releases, and exits with a report if anything is still alive. */
static inline void expect_nothing_alive(void) {
    char report[4096];
    uint64_t alive;
    CHECK(cuh_flush(-1));
    CHECK(cuh_live_count(CUH_KIND_ANY, &alive));
    if (alive == 0) return;
    CHECK(cuh_report(CUH_REPORT_TEXT, report, sizeof report, NULL));
    fputs(report, stderr);
    exit(EXIT_FAILURE);
}

#endif
