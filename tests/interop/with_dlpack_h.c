/* Our tensors, read through the real dlpack.h, and one that it describes. Valid as C99 and as C++17. */
#ifdef DLPACK_FIRST
#include <dlpack/dlpack.h>
#endif
#include <cuhandle.h>
#include <dlpack/dlpack.h>
#include <string.h>

#include "check.h"

static void count_deletion(DLManagedTensorVersioned *tensor) { ++*(int *)tensor->manager_ctx; }

static void expect_matrix(const DLTensor *tensor, uint64_t address) {
    EXPECT((uintptr_t)tensor->data == address && tensor->byte_offset == 0);
    EXPECT(tensor->device.device_type == kDLCUDA && tensor->device.device_id == 0);
    EXPECT(tensor->dtype.code == kDLFloat && tensor->dtype.bits == 32 && tensor->dtype.lanes == 1);
    EXPECT(tensor->ndim == 2 && tensor->shape[0] == 2 && tensor->shape[1] == 3);
    EXPECT(tensor->strides[0] == 3 && tensor->strides[1] == 1);
}

int main(void) {
    cuh_context context;
    cuh_stream stream;
    cuh_device_ptr buffer, imported;
    cuh_tensor_layout layout;
    DLManagedTensor *legacy;
    DLManagedTensorVersioned *versioned, theirs;
    uint64_t address;
    int deletions = 0;

    CHECK(cuh_context_primary(0, &context));
    CHECK(cuh_stream_create(context, CUH_STREAM_NON_BLOCKING, 0, &stream));
    CHECK(cuh_device_ptr_alloc(stream, 24, &buffer));
    CHECK(cuh_device_ptr_address(buffer, &address));
    memset(&layout, 0, sizeof layout);
    layout.type_code = kDLFloat;
    layout.type_bits = 32;
    layout.dimensions = 2;
    layout.shape[0] = 2;
    layout.shape[1] = 3;

    CHECK(cuh_dlpack_export_legacy(buffer, &layout, NULL, stream, &legacy));
    expect_matrix(&legacy->dl_tensor, address);
    layout.flags = CUH_TENSOR_READ_ONLY;
    CHECK(cuh_dlpack_export(buffer, &layout, NULL, stream, &versioned));
    expect_matrix(&versioned->dl_tensor, address);
    EXPECT(versioned->version.major == DLPACK_MAJOR_VERSION);
    EXPECT(versioned->flags == DLPACK_FLAG_BITMASK_READ_ONLY);

    theirs = *versioned;
    theirs.version.minor = DLPACK_MINOR_VERSION;
    theirs.flags = DLPACK_FLAG_BITMASK_IS_COPIED | DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED;
    theirs.manager_ctx = &deletions;
    theirs.deleter = count_deletion;
    CHECK(cuh_dlpack_import(&theirs, stream, NULL, &layout, &imported));
    EXPECT(layout.flags == (CUH_TENSOR_STRIDED | CUH_TENSOR_PADDED));
    CHECK(cuh_release(imported));

    legacy->deleter(legacy);
    versioned->deleter(versioned);
    CHECK(cuh_release(buffer));
    CHECK(cuh_release(stream));
    CHECK(cuh_release(context));
    expect_nothing_alive();
    EXPECT(deletions == 1);
    return 0;
}
