/* Puts two things that are not the driver's behind cuh_owner: a compiler's program, and a file descriptor.
 * Each then lives as long as what needs it, and is destroyed once. */
#define _POSIX_C_SOURCE 200809L
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#define pipe(ends) _pipe(ends, 16, _O_BINARY)
#else
#include <unistd.h>
#endif

#include "add_one.h"
#include "check.h"
#include "simulated_kernels.h"

/* ---- A stand-in with the shape of NVRTC's API. NVVM and nvJitLink have the same. ---- */

typedef struct program_s { char *ptx; } *program;
static int programs_alive;

static void compile_program(program *out) {
    EXPECT((*out = malloc(sizeof **out)) != NULL && ((*out)->ptx = strdup(ADD_ONE_PTX)) != NULL);
    programs_alive++;
}

static void destroy_program(program *which) {
    free((*which)->ptx);
    free(*which);
    *which = NULL;
    programs_alive--;
}

/* ---- The owners' callbacks ---- */

static void release_program(void *user) {
    program which = user;
    destroy_program(&which);
}

static void close_descriptor(void *user) { EXPECT(close((int)(intptr_t)user) == 0); }

static void report_progress(void *user) { EXPECT(write((int)(intptr_t)user, "!", 1) == 1); }

/* The program lives as long as the library made from it, and so as long as that library's kernels. */
static cuh_kernel compile_kernel(void) {
    program compiled;
    cuh_owner owner;
    cuh_library library, same;
    cuh_kernel kernel;
    struct CUlib_st *raw;

    compile_program(&compiled);
    CHECK(cuh_owner_create(NULL, release_program, compiled, &owner));
    CHECK(cuh_library_load(compiled->ptx, strlen(compiled->ptx), NULL, 0, &library));
    CHECK(cuh_library_raw(library, &raw));
    CHECK(cuh_library_borrow(raw, owner, &same)); /* Borrowing what is known adds the keep-alive. */
    EXPECT(same == library);
    CHECK(cuh_library_kernel(library, "add_one", &kernel));
    CHECK(cuh_release(same));
    CHECK(cuh_release(library));
    CHECK(cuh_release(owner));
    return kernel;
}

int main(void) {
    uint32_t value = 41, count = 1;
    int ends[2];
    char byte;
    cuh_context context;
    cuh_stream stream;
    cuh_kernel add_one;
    cuh_device_ptr buffer;
    cuh_owner descriptor;
    uint64_t address;

    register_simulated_kernels();
    CHECK(cuh_context_primary(0, &context));
    CHECK(cuh_stream_create(context, CUH_STREAM_NON_BLOCKING, 0, &stream));
    add_one = compile_kernel();
    CHECK(cuh_flush(-1));
    EXPECT(programs_alive == 1);

    CHECK(cuh_device_ptr_alloc(stream, sizeof value, &buffer));
    CHECK(cuh_device_ptr_write(buffer, 0, &value, sizeof value, stream));
    CHECK(cuh_device_ptr_address(buffer, &address));
    {
        void *parameters[] = {&address, &count};
        cuh_handle uses[] = {buffer};
        CHECK(cuh_kernel_launch(add_one, stream, NULL, parameters, uses, 1));
    }
    CHECK(cuh_release(add_one));

    /* The descriptor stays open until the host function that writes to it has run. */
    EXPECT(pipe(ends) == 0);
    CHECK(cuh_owner_create(NULL, close_descriptor, (void *)(intptr_t)ends[1], &descriptor));
    CHECK(cuh_stream_launch_host_function(stream, NULL, report_progress, (void *)(intptr_t)ends[1], descriptor));
    CHECK(cuh_release(descriptor));
    EXPECT(read(ends[0], &byte, 1) == 1 && byte == '!');
    EXPECT(read(ends[0], &byte, 1) == 0); /* The end of the file: it was closed. */
    EXPECT(close(ends[0]) == 0);

    CHECK(cuh_device_ptr_read(buffer, 0, &value, sizeof value, stream));
    EXPECT(value == 42);
    CHECK(cuh_release(buffer));
    CHECK(cuh_release(stream));
    CHECK(cuh_release(context));
    expect_nothing_alive();
    EXPECT(programs_alive == 0);
    puts("The program and the descriptor each went once, after their last use.");
    return 0;
}
