/* A program outside the project: fills a buffer and reads it back. */
#include <cuhandle.h>
#include <stdio.h>

int main(void) {
    cuh_context context = NULL;
    cuh_stream stream = NULL;
    cuh_device_ptr buffer = NULL;
    unsigned char byte = 0;
    char message[256];

    cuh_status status = cuh_context_primary(0, &context);
    if (status == CUH_OK) status = cuh_stream_create(context, 0, 0, &stream);
    if (status == CUH_OK) status = cuh_device_ptr_alloc(stream, 1, &buffer);
    if (status == CUH_OK) status = cuh_device_ptr_fill(buffer, 0, 1, 42, stream);
    if (status == CUH_OK) status = cuh_device_ptr_read(buffer, 0, &byte, 1, stream);
    cuh_error_message(status, message, sizeof message);
    printf("version %u read %d: %s\n", cuh_version(), byte, message);

    cuh_release(context);
    cuh_release(stream);
    cuh_release(buffer);
    return !(status == CUH_OK && byte == 42 && cuh_version() == CUH_VERSION);
}
