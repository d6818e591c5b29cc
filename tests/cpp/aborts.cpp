// With exceptions off, a failed check() ends the process and says why.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "test.hpp"

TEST(check_aborts_with_the_message) {
    int pipe_ends[2], outcome = 0;
    EXPECT(pipe(pipe_ends) == 0);
    const cuh::Status failed = cuh::StreamHandle().synchronize();
    const pid_t child = fork();
    if (child == 0) {
        dup2(pipe_ends[1], STDERR_FILENO);
        failed.check();
        _exit(0);
    }
    close(pipe_ends[1]);
    EXPECT(waitpid(child, &outcome, 0) == child && WIFSIGNALED(outcome) && WTERMSIG(outcome) == SIGABRT);
    char printed[256] = {};
    EXPECT(read(pipe_ends[0], printed, sizeof printed - 1) > 0 && strstr(printed, "cuh_stream_synchronize"));
    close(pipe_ends[0]);
}
