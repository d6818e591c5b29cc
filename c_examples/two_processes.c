/* Two processes share a pool's buffer, virtual memory and an event. The importer waits on the GPU for the
 * exporter's fill, and copies it into the virtual memory, where the exporter finds it. */
#ifdef _WIN32
#include <stdio.h>

int main(void) {
    puts("Memory is shared through file descriptors, and Windows has none.");
    return 77;
}
#else
#define _DEFAULT_SOURCE
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { SIZE = 1 << 20, VALUE = 42 };

/* The file descriptors of the pool and of the memory travel beside it. */
typedef struct {
    cuh_ipc_descriptor pool, buffer, event, memory;
} exports;

typedef int32_t file_descriptors[2];

static void pass(int socket, int is_sender, exports *sent, file_descriptors fds) {
    union {
        size_t for_alignment;
        char bytes[CMSG_SPACE(sizeof(file_descriptors))];
    } control = {0};
    struct iovec data = {sent, sizeof *sent};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);

    if (is_sender) {
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        header->cmsg_len = CMSG_LEN(sizeof(file_descriptors));
        memcpy(CMSG_DATA(header), fds, sizeof(file_descriptors));
        EXPECT(sendmsg(socket, &message, 0) == sizeof *sent);
    } else {
        EXPECT(recvmsg(socket, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC) == sizeof *sent);
        memcpy(fds, CMSG_DATA(header), sizeof(file_descriptors));
    }
}

static void release_all(const cuh_handle *handles, size_t count) {
    while (count > 0) CHECK(cuh_release(handles[--count]));
}

static void exporter(int socket, pid_t importer, cuh_context context, cuh_stream stream) {
    static uint8_t bytes[SIZE];
    cuh_pool_options options = {sizeof options, CUH_POOL_SHAREABLE, 0};
    cuh_pool pool;
    cuh_device_ptr buffer, result;
    cuh_event filled;
    cuh_physical_memory memory;
    exports sent;
    file_descriptors fds;
    int status, i;

    CHECK(cuh_pool_create(0, &options, &pool));
    CHECK(cuh_device_ptr_alloc_from_pool(pool, stream, SIZE, &buffer));
    CHECK(cuh_event_create(context, CUH_EVENT_INTERPROCESS | CUH_EVENT_DISABLE_TIMING, &filled));
    CHECK(cuh_physical_memory_create(0, SIZE, CUH_PHYSICAL_MEMORY_SHAREABLE, &memory));
    CHECK(cuh_device_ptr_from_physical_memory(stream, &memory, 1, &result));
    CHECK(cuh_device_ptr_fill(buffer, 0, SIZE, VALUE, stream));
    CHECK(cuh_event_record(filled, stream));

    CHECK(cuh_pool_export(pool, &sent.pool, &fds[0]));
    CHECK(cuh_device_ptr_export(buffer, &sent.buffer));
    CHECK(cuh_event_export(filled, &sent.event));
    CHECK(cuh_physical_memory_export(memory, &sent.memory, &fds[1]));
    pass(socket, 1, &sent, fds);
    EXPECT(close(fds[0]) == 0 && close(fds[1]) == 0);

    /* The buffer and the event must last until the importer is done with them. */
    EXPECT(waitpid(importer, &status, 0) == importer && status == 0);
    CHECK(cuh_device_ptr_read(result, 0, bytes, SIZE, stream));
    for (i = 0; i < SIZE; i++) EXPECT(bytes[i] == VALUE);
    release_all((cuh_handle[]){pool, buffer, filled, memory, result}, 5);
    printf("All %d bytes came back through the other process.\n", SIZE);
}

static void importer(int socket, cuh_context context, cuh_stream stream) {
    cuh_pool pool;
    cuh_device_ptr buffer, result;
    cuh_event filled;
    cuh_physical_memory memory;
    exports sent;
    file_descriptors fds;

    pass(socket, 0, &sent, fds);
    CHECK(cuh_pool_import(&sent.pool, sizeof sent.pool, fds[0], &pool));
    CHECK(cuh_device_ptr_import(pool, stream, &sent.buffer, sizeof sent.buffer, &buffer));
    CHECK(cuh_event_import(context, &sent.event, sizeof sent.event, &filled));
    CHECK(cuh_physical_memory_import(&sent.memory, sizeof sent.memory, fds[1], &memory));
    CHECK(cuh_device_ptr_from_physical_memory(stream, &memory, 1, &result));
    EXPECT(close(fds[0]) == 0 && close(fds[1]) == 0);

    CHECK(cuh_stream_wait_event(stream, filled));
    CHECK(cuh_device_ptr_copy(result, 0, buffer, 0, SIZE, stream));
    release_all((cuh_handle[]){pool, buffer, filled, memory, result}, 5); /* The copy may still be running. */
}

int main(void) {
    cuh_context context;
    cuh_stream stream;
    int ends[2];
    pid_t child;

    /* CUDA cannot be used in the child of a process that has used it, so the fork comes first. */
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    EXPECT((child = fork()) >= 0);
    EXPECT(close(ends[child != 0]) == 0);

    CHECK(cuh_context_primary(0, &context));
    CHECK(cuh_stream_create(context, CUH_STREAM_NON_BLOCKING, 0, &stream));
    if (child) {
        exporter(ends[0], child, context, stream);
    } else {
        importer(ends[1], context, stream);
    }
    release_all((cuh_handle[]){context, stream}, 2);
    expect_nothing_alive();
    return 0;
}
#endif
