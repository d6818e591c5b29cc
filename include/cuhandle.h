/* cuhandle: shared handles to CUDA resources. SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * Generated from src/ffi by scripts/header. Do not edit.
 *
 * These hold for every call, unless its comment says otherwise:
 *  - Handle arguments are borrowed. A handle output carries one reference, for cuh_release.
 *  - Outputs are zeroed first. A failure leaks nothing and changes nothing.
 *  - It may be made on any thread, and leaves that thread's context and capture mode as they were.
 *  - Only the arguments listed after "Optional:" may be NULL.
 *  - An options struct begins with its own size, and a field of zero means its default.
 *  - Besides those after "Fails:", the status can be CUH_ERROR_INVALID_HANDLE or CUH_ERROR_WRONG_KIND
 *    for a bad handle, CUH_ERROR_INVALID_ARGUMENT for a NULL pointer, CUH_ERROR_NO_DRIVER,
 *    CUH_ERROR_UNSUPPORTED, CUH_ERROR_CONTEXT_LOST, CUH_ERROR_FORKED, CUH_ERROR_TOO_MANY_HANDLES,
 *    CUH_ERROR_INTERNAL, or the driver's own.
 *  - "Waits: no" means that it does not wait for the GPU, even while a launch through us waits for
 *    room in a queue. The driver can still hold a call up while other code's launch does so, or while
 *    a thread is in a free that waits, such as cuMemFree.
 *  - It may run the log callback, the callbacks of handles that it lets go of and, if it needs memory,
 *    the collectors. "Calls back:" says what else, or that it runs none.
 */

#ifndef CUHANDLE_H
#define CUHANDLE_H

#include <stddef.h>
#include <stdint.h>

struct CUctx_st;
struct CUstream_st;
struct CUevent_st;
struct CUmemPoolHandle_st;
struct CUlib_st;
struct CUkern_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUgraphNode_st;
struct CUarray_st;
struct CUmipmappedArray_st;
struct CUgreenCtx_st;
struct CUgraphicsResource_st;
struct CUlinkState_st;
struct CUmod_st;
struct CUfunc_st;
struct DLManagedTensor;
struct DLManagedTensorVersioned;

/// Success.
#define CUH_OK 0

/// An argument is out of range, or NULL where it is required.
#define CUH_ERROR_INVALID_ARGUMENT -1

/// A handle is NULL, already released, or never was one.
#define CUH_ERROR_INVALID_HANDLE -2

/// A handle is of another kind than the call takes.
#define CUH_ERROR_WRONG_KIND -3

/// A resource belongs to another context or device than the call needs.
#define CUH_ERROR_WRONG_CONTEXT -4

/// Someone reset or destroyed the context.
#define CUH_ERROR_CONTEXT_LOST -5

/// The driver is missing, a stub, or older than CUDA 12.0.
#define CUH_ERROR_NO_DRIVER -6

/// The process was forked from one that had used the library.
#define CUH_ERROR_FORKED -7

/// The time ran out.
#define CUH_ERROR_TIMEOUT -8

/// The call would wait for something that cannot happen until it returns.
#define CUH_ERROR_WOULD_DEADLOCK -9

/// The call would spoil a stream capture. It was refused, and the capture is unharmed.
#define CUH_ERROR_CAPTURING -10

/// The driver or the device lacks what the call needs.
#define CUH_ERROR_UNSUPPORTED -11

/// CUH_MAX_HANDLES resources are alive, or one handle has 2^32 - 1 references.
#define CUH_ERROR_TOO_MANY_HANDLES -12

/// The operating system refused something, such as a file descriptor.
#define CUH_ERROR_SYSTEM -13

/// A bug in the library, which was caught.
#define CUH_ERROR_INTERNAL -14

/// Cast to any handle type, this is never a handle, nor NULL, which an optional argument takes for "none". A
/// binding can keep it in an object that has been closed: every call answers CUH_ERROR_INVALID_HANDLE.
#define CUH_CLOSED_HANDLE 1

/// Stands for every kind, where a call takes a kind.
#define CUH_KIND_ANY 0

/// The kind of a context.
#define CUH_KIND_CONTEXT 1

/// The kind of a stream.
#define CUH_KIND_STREAM 2

/// The kind of an event.
#define CUH_KIND_EVENT 3

/// The kind of a memory pool.
#define CUH_KIND_POOL 4

/// The kind of a buffer.
#define CUH_KIND_DEVICE_PTR 5

/// The kind of an owner.
#define CUH_KIND_OWNER 6

/// The kind of a memory resource.
#define CUH_KIND_MEMORY_RESOURCE 7

/// The kind of a library.
#define CUH_KIND_LIBRARY 8

/// The kind of a kernel.
#define CUH_KIND_KERNEL 9

/// The kind of a garbage-collected host.
#define CUH_KIND_HOST 10

/// The kind of a graph.
#define CUH_KIND_GRAPH 11

/// The kind of an executable graph.
#define CUH_KIND_GRAPH_EXEC 12

/// The kind of a graph node.
#define CUH_KIND_GRAPH_NODE 13

/// The kind of an array.
#define CUH_KIND_ARRAY 14

/// The kind of a mipmapped array.
#define CUH_KIND_MIPMAPPED_ARRAY 15

/// The kind of a texture.
#define CUH_KIND_TEXTURE 16

/// The kind of a surface.
#define CUH_KIND_SURFACE 17

/// The kind of a physical allocation.
#define CUH_KIND_PHYSICAL_MEMORY 18

/// The kind of an address reservation.
#define CUH_KIND_RESERVATION 19

/// The kind of a mapping.
#define CUH_KIND_MAPPING 20

/// The kind of a graphics resource.
#define CUH_KIND_GRAPHICS_RESOURCE 21

/// The kind of a linker state.
#define CUH_KIND_LINKER 22

/// The kind of a module.
#define CUH_KIND_MODULE 23

/// The kind of a graph memory.
#define CUH_KIND_GRAPH_MEMORY 24

/// The header's major version.
#define CUH_VERSION_MAJOR 0

/// The header's minor version.
#define CUH_VERSION_MINOR 1

/// The header's patch version.
#define CUH_VERSION_PATCH 2

/// The header's version as one number, for comparing with cuh_version.
#define CUH_VERSION (((CUH_VERSION_MAJOR * 1000000) + (CUH_VERSION_MINOR * 1000)) + CUH_VERSION_PATCH)

/// How many resources can be alive at once, the library's own few included.
#define CUH_MAX_HANDLES 16777216

/// The undo runs only if the context is still current. Otherwise the leak is logged.
#define CUH_UNDO_NEEDS_CONTEXT 1

/// The driver's CU_CTX_SCHED_SPIN: a thread that waits for the GPU spins.
#define CUH_CONTEXT_SCHED_SPIN 1

/// The driver's CU_CTX_SCHED_YIELD: a thread that waits for the GPU yields.
#define CUH_CONTEXT_SCHED_YIELD 2

/// The driver's CU_CTX_SCHED_BLOCKING_SYNC: a thread that waits for the GPU sleeps.
#define CUH_CONTEXT_SCHED_BLOCKING_SYNC 4

/// The driver's CU_CTX_LMEM_RESIZE_TO_MAX: local memory does not shrink after a launch.
#define CUH_CONTEXT_LMEM_RESIZE_TO_MAX 16

/// The driver's CU_CTX_SYNC_MEMOPS: synchronous memory operations always wait. It needs CUDA 12.1.
#define CUH_CONTEXT_SYNC_MEMOPS 128

/// The driver's CU_STREAM_NON_BLOCKING.
#define CUH_STREAM_NON_BLOCKING 1

/// The driver's CU_STREAM_CAPTURE_MODE_GLOBAL. The capture must end on the thread that began it.
#define CUH_CAPTURE_GLOBAL 0

/// The driver's CU_STREAM_CAPTURE_MODE_THREAD_LOCAL. The capture must end on the thread that began it.
#define CUH_CAPTURE_THREAD_LOCAL 1

/// The driver's CU_STREAM_CAPTURE_MODE_RELAXED. The capture may end on any thread.
#define CUH_CAPTURE_RELAXED 2

/// The driver's CU_EVENT_BLOCKING_SYNC.
#define CUH_EVENT_BLOCKING_SYNC 1

/// The driver's CU_EVENT_DISABLE_TIMING.
#define CUH_EVENT_DISABLE_TIMING 2

/// The driver's CU_EVENT_INTERPROCESS, which needs CUH_EVENT_DISABLE_TIMING.
#define CUH_EVENT_INTERPROCESS 4

/// The caller has made the new deallocation stream wait for the old one. Without this flag, the free also
/// waits for the work queued so far on the old stream.
#define CUH_ALREADY_ORDERED 1

/// Kernels can use the memory's addresses.
#define CUH_DEVICE_ACCESSIBLE 1

/// Host code can use the memory's addresses.
#define CUH_HOST_ACCESSIBLE 2

/// Memory from cuMemAlloc, cuMemAllocPitch or cuMemAllocManaged.
#define CUH_ALLOCATED_BY_MEM_ALLOC 1

/// Memory from cuMemAllocHost or cuMemHostAlloc.
#define CUH_ALLOCATED_BY_MEM_ALLOC_HOST 2

/// Memory from cuMemAllocAsync or cuMemAllocFromPoolAsync, outside a capture.
#define CUH_ALLOCATED_BY_MEM_ALLOC_ASYNC 3

/// A flag of cuh_jit_options: keep line numbers, for profilers.
#define CUH_JIT_LINE_INFO 1

/// A flag of cuh_jit_options: keep what a debugger needs.
#define CUH_JIT_DEBUG_INFO 2

/// A flag of cuh_jit_options: do not optimize.
#define CUH_JIT_UNOPTIMIZED 4

/// A flag of cuh_launch_config: a 0 in the grid means no blocks, so that the launch does nothing. Give all
/// three dimensions then.
#define CUH_GRID_MAY_BE_EMPTY 1

/// A flag of cuh_launch_attributes: all the blocks run at once, so that the whole grid can synchronize.
#define CUH_LAUNCH_COOPERATIVE 1

/// A flag of cuh_launch_attributes: the kernel may begin before the previous one on the stream has ended, and
/// waits for that itself.
#define CUH_LAUNCH_PROGRAMMATIC 2

/// The pool has pinned host memory that the device can access. It needs CUDA 12.2.
#define CUH_POOL_PINNED_HOST 1

/// The pool can be exported to other processes.
#define CUH_POOL_SHAREABLE 2

/// A heap cuts the pool's memory up, which is much faster than the driver. A shareable pool has none.
#define CUH_POOL_CACHED 4

/// The driver's CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES: 0 or 1.
#define CUH_POOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES 1

/// The driver's CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC: 0 or 1.
#define CUH_POOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC 2

/// The driver's CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES: 0 or 1.
#define CUH_POOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES 3

/// The driver's CU_MEMPOOL_ATTR_RELEASE_THRESHOLD.
#define CUH_POOL_ATTR_RELEASE_THRESHOLD 4

/// The driver's CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, which is read-only.
#define CUH_POOL_ATTR_RESERVED_MEM_CURRENT 5

/// The driver's CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH. Setting 0 resets it.
#define CUH_POOL_ATTR_RESERVED_MEM_HIGH 6

/// The driver's CU_MEMPOOL_ATTR_USED_MEM_CURRENT, which is read-only and includes what streams keep for reuse.
#define CUH_POOL_ATTR_USED_MEM_CURRENT 7

/// The driver's CU_MEMPOOL_ATTR_USED_MEM_HIGH. Setting 0 resets it.
#define CUH_POOL_ATTR_USED_MEM_HIGH 8

/// A device may not touch the memory.
#define CUH_ACCESS_NONE 0

/// A device may read the memory.
#define CUH_ACCESS_READ 1

/// A device may read and write the memory.
#define CUH_ACCESS_READ_WRITE 3

/// The driver's CU_AD_FORMAT_UNSIGNED_INT8.
#define CUH_FORMAT_U8 1

/// The driver's CU_AD_FORMAT_UNSIGNED_INT16.
#define CUH_FORMAT_U16 2

/// The driver's CU_AD_FORMAT_UNSIGNED_INT32.
#define CUH_FORMAT_U32 3

/// The driver's CU_AD_FORMAT_SIGNED_INT8.
#define CUH_FORMAT_I8 8

/// The driver's CU_AD_FORMAT_SIGNED_INT16.
#define CUH_FORMAT_I16 9

/// The driver's CU_AD_FORMAT_SIGNED_INT32.
#define CUH_FORMAT_I32 10

/// The driver's CU_AD_FORMAT_HALF.
#define CUH_FORMAT_F16 16

/// The driver's CU_AD_FORMAT_FLOAT.
#define CUH_FORMAT_F32 32

/// The depth counts layers.
#define CUH_ARRAY_LAYERED 1

/// A surface can be made over the array.
#define CUH_ARRAY_SURFACE 2

/// The depth counts the faces of cubes, six for each.
#define CUH_ARRAY_CUBEMAP 4

/// Kernels can gather from the array, which has two dimensions.
#define CUH_ARRAY_TEXTURE_GATHER 8

/// From here on come the driver's CUDA_ERROR_ statuses.
#define CUH_CUDA_ERROR_INVALID_VALUE 1

#define CUH_CUDA_ERROR_OUT_OF_MEMORY 2

#define CUH_CUDA_ERROR_NOT_INITIALIZED 3

#define CUH_CUDA_ERROR_DEINITIALIZED 4

#define CUH_CUDA_ERROR_PROFILER_DISABLED 5

#define CUH_CUDA_ERROR_PROFILER_NOT_INITIALIZED 6

#define CUH_CUDA_ERROR_PROFILER_ALREADY_STARTED 7

#define CUH_CUDA_ERROR_PROFILER_ALREADY_STOPPED 8

#define CUH_CUDA_ERROR_STUB_LIBRARY 34

#define CUH_CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER 36

#define CUH_CUDA_ERROR_DEVICE_UNAVAILABLE 46

#define CUH_CUDA_ERROR_NO_DEVICE 100

#define CUH_CUDA_ERROR_INVALID_DEVICE 101

#define CUH_CUDA_ERROR_DEVICE_NOT_LICENSED 102

#define CUH_CUDA_ERROR_INVALID_IMAGE 200

#define CUH_CUDA_ERROR_INVALID_CONTEXT 201

#define CUH_CUDA_ERROR_CONTEXT_ALREADY_CURRENT 202

#define CUH_CUDA_ERROR_MAP_FAILED 205

#define CUH_CUDA_ERROR_UNMAP_FAILED 206

#define CUH_CUDA_ERROR_ARRAY_IS_MAPPED 207

#define CUH_CUDA_ERROR_ALREADY_MAPPED 208

#define CUH_CUDA_ERROR_NO_BINARY_FOR_GPU 209

#define CUH_CUDA_ERROR_ALREADY_ACQUIRED 210

#define CUH_CUDA_ERROR_NOT_MAPPED 211

#define CUH_CUDA_ERROR_NOT_MAPPED_AS_ARRAY 212

#define CUH_CUDA_ERROR_NOT_MAPPED_AS_POINTER 213

#define CUH_CUDA_ERROR_ECC_UNCORRECTABLE 214

#define CUH_CUDA_ERROR_UNSUPPORTED_LIMIT 215

#define CUH_CUDA_ERROR_CONTEXT_ALREADY_IN_USE 216

#define CUH_CUDA_ERROR_PEER_ACCESS_UNSUPPORTED 217

#define CUH_CUDA_ERROR_INVALID_PTX 218

#define CUH_CUDA_ERROR_INVALID_GRAPHICS_CONTEXT 219

#define CUH_CUDA_ERROR_NVLINK_UNCORRECTABLE 220

#define CUH_CUDA_ERROR_JIT_COMPILER_NOT_FOUND 221

#define CUH_CUDA_ERROR_UNSUPPORTED_PTX_VERSION 222

#define CUH_CUDA_ERROR_JIT_COMPILATION_DISABLED 223

#define CUH_CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY 224

#define CUH_CUDA_ERROR_UNSUPPORTED_DEVSIDE_SYNC 225

#define CUH_CUDA_ERROR_CONTAINED 226

#define CUH_CUDA_ERROR_INVALID_SOURCE 300

#define CUH_CUDA_ERROR_FILE_NOT_FOUND 301

#define CUH_CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND 302

#define CUH_CUDA_ERROR_SHARED_OBJECT_INIT_FAILED 303

#define CUH_CUDA_ERROR_OPERATING_SYSTEM 304

#define CUH_CUDA_ERROR_INVALID_HANDLE 400

#define CUH_CUDA_ERROR_ILLEGAL_STATE 401

#define CUH_CUDA_ERROR_LOSSY_QUERY 402

#define CUH_CUDA_ERROR_NOT_FOUND 500

#define CUH_CUDA_ERROR_NOT_READY 600

#define CUH_CUDA_ERROR_ILLEGAL_ADDRESS 700

#define CUH_CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES 701

#define CUH_CUDA_ERROR_LAUNCH_TIMEOUT 702

#define CUH_CUDA_ERROR_LAUNCH_INCOMPATIBLE_TEXTURING 703

#define CUH_CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED 704

#define CUH_CUDA_ERROR_PEER_ACCESS_NOT_ENABLED 705

#define CUH_CUDA_ERROR_PRIMARY_CONTEXT_ACTIVE 708

#define CUH_CUDA_ERROR_CONTEXT_IS_DESTROYED 709

#define CUH_CUDA_ERROR_ASSERT 710

#define CUH_CUDA_ERROR_TOO_MANY_PEERS 711

#define CUH_CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED 712

#define CUH_CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED 713

#define CUH_CUDA_ERROR_HARDWARE_STACK_ERROR 714

#define CUH_CUDA_ERROR_ILLEGAL_INSTRUCTION 715

#define CUH_CUDA_ERROR_MISALIGNED_ADDRESS 716

#define CUH_CUDA_ERROR_INVALID_ADDRESS_SPACE 717

#define CUH_CUDA_ERROR_INVALID_PC 718

#define CUH_CUDA_ERROR_LAUNCH_FAILED 719

#define CUH_CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE 720

#define CUH_CUDA_ERROR_TENSOR_MEMORY_LEAK 721

#define CUH_CUDA_ERROR_NOT_PERMITTED 800

#define CUH_CUDA_ERROR_NOT_SUPPORTED 801

#define CUH_CUDA_ERROR_SYSTEM_NOT_READY 802

#define CUH_CUDA_ERROR_SYSTEM_DRIVER_MISMATCH 803

#define CUH_CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE 804

#define CUH_CUDA_ERROR_MPS_CONNECTION_FAILED 805

#define CUH_CUDA_ERROR_MPS_RPC_FAILURE 806

#define CUH_CUDA_ERROR_MPS_SERVER_NOT_READY 807

#define CUH_CUDA_ERROR_MPS_MAX_CLIENTS_REACHED 808

#define CUH_CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED 809

#define CUH_CUDA_ERROR_MPS_CLIENT_TERMINATED 810

#define CUH_CUDA_ERROR_CDP_NOT_SUPPORTED 811

#define CUH_CUDA_ERROR_CDP_VERSION_MISMATCH 812

#define CUH_CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED 900

#define CUH_CUDA_ERROR_STREAM_CAPTURE_INVALIDATED 901

#define CUH_CUDA_ERROR_STREAM_CAPTURE_MERGE 902

#define CUH_CUDA_ERROR_STREAM_CAPTURE_UNMATCHED 903

#define CUH_CUDA_ERROR_STREAM_CAPTURE_UNJOINED 904

#define CUH_CUDA_ERROR_STREAM_CAPTURE_ISOLATION 905

#define CUH_CUDA_ERROR_STREAM_CAPTURE_IMPLICIT 906

#define CUH_CUDA_ERROR_CAPTURED_EVENT 907

#define CUH_CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD 908

#define CUH_CUDA_ERROR_TIMEOUT 909

#define CUH_CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE 910

#define CUH_CUDA_ERROR_EXTERNAL_DEVICE 911

#define CUH_CUDA_ERROR_INVALID_CLUSTER_SIZE 912

#define CUH_CUDA_ERROR_FUNCTION_NOT_LOADED 913

#define CUH_CUDA_ERROR_INVALID_RESOURCE_TYPE 914

#define CUH_CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION 915

#define CUH_CUDA_ERROR_KEY_ROTATION 916

#define CUH_CUDA_ERROR_UNKNOWN 999

/// From here on come the driver's CU_DEVICE_ATTRIBUTE_ values.
#define CUH_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK 1

#define CUH_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X 2

#define CUH_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y 3

#define CUH_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z 4

#define CUH_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X 5

#define CUH_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y 6

#define CUH_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z 7

#define CUH_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK 8

#define CUH_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY 9

#define CUH_DEVICE_ATTRIBUTE_WARP_SIZE 10

#define CUH_DEVICE_ATTRIBUTE_MAX_PITCH 11

#define CUH_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK 12

#define CUH_DEVICE_ATTRIBUTE_CLOCK_RATE 13

#define CUH_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT 14

#define CUH_DEVICE_ATTRIBUTE_GPU_OVERLAP 15

#define CUH_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT 16

#define CUH_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT 17

#define CUH_DEVICE_ATTRIBUTE_INTEGRATED 18

#define CUH_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY 19

#define CUH_DEVICE_ATTRIBUTE_COMPUTE_MODE 20

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_WIDTH 21

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_WIDTH 22

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_HEIGHT 23

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH 24

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_HEIGHT 25

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_DEPTH 26

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_WIDTH 27

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_HEIGHT 28

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_LAYERS 29

#define CUH_DEVICE_ATTRIBUTE_SURFACE_ALIGNMENT 30

#define CUH_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS 31

#define CUH_DEVICE_ATTRIBUTE_ECC_ENABLED 32

#define CUH_DEVICE_ATTRIBUTE_PCI_BUS_ID 33

#define CUH_DEVICE_ATTRIBUTE_PCI_DEVICE_ID 34

#define CUH_DEVICE_ATTRIBUTE_TCC_DRIVER 35

#define CUH_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE 36

#define CUH_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH 37

#define CUH_DEVICE_ATTRIBUTE_L2_CACHE_SIZE 38

#define CUH_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR 39

#define CUH_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT 40

#define CUH_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING 41

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LAYERED_WIDTH 42

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LAYERED_LAYERS 43

#define CUH_DEVICE_ATTRIBUTE_CAN_TEX2D_GATHER 44

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_GATHER_WIDTH 45

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_GATHER_HEIGHT 46

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH_ALTERNATE 47

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_HEIGHT_ALTERNATE 48

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_DEPTH_ALTERNATE 49

#define CUH_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID 50

#define CUH_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT 51

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURECUBEMAP_WIDTH 52

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURECUBEMAP_LAYERED_WIDTH 53

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURECUBEMAP_LAYERED_LAYERS 54

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_WIDTH 55

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_WIDTH 56

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_HEIGHT 57

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_WIDTH 58

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_HEIGHT 59

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_DEPTH 60

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_LAYERED_WIDTH 61

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_LAYERED_LAYERS 62

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_LAYERED_WIDTH 63

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_LAYERED_HEIGHT 64

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_LAYERED_LAYERS 65

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_SURFACECUBEMAP_WIDTH 66

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_SURFACECUBEMAP_LAYERED_WIDTH 67

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_SURFACECUBEMAP_LAYERED_LAYERS 68

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LINEAR_WIDTH 69

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_WIDTH 70

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_HEIGHT 71

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_PITCH 72

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH 73

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_MIPMAPPED_HEIGHT 74

#define CUH_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR 75

#define CUH_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR 76

#define CUH_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_MIPMAPPED_WIDTH 77

#define CUH_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED 78

#define CUH_DEVICE_ATTRIBUTE_GLOBAL_L1_CACHE_SUPPORTED 79

#define CUH_DEVICE_ATTRIBUTE_LOCAL_L1_CACHE_SUPPORTED 80

#define CUH_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR 81

#define CUH_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR 82

#define CUH_DEVICE_ATTRIBUTE_MANAGED_MEMORY 83

#define CUH_DEVICE_ATTRIBUTE_MULTI_GPU_BOARD 84

#define CUH_DEVICE_ATTRIBUTE_MULTI_GPU_BOARD_GROUP_ID 85

#define CUH_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED 86

#define CUH_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO 87

#define CUH_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS 88

#define CUH_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS 89

#define CUH_DEVICE_ATTRIBUTE_COMPUTE_PREEMPTION_SUPPORTED 90

#define CUH_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM 91

#define CUH_DEVICE_ATTRIBUTE_CAN_USE_STREAM_MEM_OPS_V1 92

#define CUH_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS_V1 93

#define CUH_DEVICE_ATTRIBUTE_CAN_USE_STREAM_WAIT_VALUE_NOR_V1 94

#define CUH_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH 95

#define CUH_DEVICE_ATTRIBUTE_COOPERATIVE_MULTI_DEVICE_LAUNCH 96

#define CUH_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN 97

#define CUH_DEVICE_ATTRIBUTE_CAN_FLUSH_REMOTE_WRITES 98

#define CUH_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED 99

#define CUH_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES 100

#define CUH_DEVICE_ATTRIBUTE_DIRECT_MANAGED_MEM_ACCESS_FROM_HOST 101

#define CUH_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED 102

#define CUH_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED 103

#define CUH_DEVICE_ATTRIBUTE_HANDLE_TYPE_WIN32_HANDLE_SUPPORTED 104

#define CUH_DEVICE_ATTRIBUTE_HANDLE_TYPE_WIN32_KMT_HANDLE_SUPPORTED 105

#define CUH_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR 106

#define CUH_DEVICE_ATTRIBUTE_GENERIC_COMPRESSION_SUPPORTED 107

#define CUH_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE 108

#define CUH_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE 109

#define CUH_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED 110

#define CUH_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK 111

#define CUH_DEVICE_ATTRIBUTE_SPARSE_CUDA_ARRAY_SUPPORTED 112

#define CUH_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED 113

#define CUH_DEVICE_ATTRIBUTE_TIMELINE_SEMAPHORE_INTEROP_SUPPORTED 114

#define CUH_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED 115

#define CUH_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED 116

#define CUH_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS 117

#define CUH_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING 118

#define CUH_DEVICE_ATTRIBUTE_MEMPOOL_SUPPORTED_HANDLE_TYPES 119

#define CUH_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH 120

#define CUH_DEVICE_ATTRIBUTE_DEFERRED_MAPPING_CUDA_ARRAY_SUPPORTED 121

#define CUH_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS 122

#define CUH_DEVICE_ATTRIBUTE_CAN_USE_STREAM_WAIT_VALUE_NOR 123

#define CUH_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED 124

#define CUH_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED 125

#define CUH_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT 126

#define CUH_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED 127

#define CUH_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED 128

#define CUH_DEVICE_ATTRIBUTE_UNIFIED_FUNCTION_POINTERS 129

#define CUH_DEVICE_ATTRIBUTE_NUMA_CONFIG 130

#define CUH_DEVICE_ATTRIBUTE_NUMA_ID 131

#define CUH_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED 132

#define CUH_DEVICE_ATTRIBUTE_MPS_ENABLED 133

#define CUH_DEVICE_ATTRIBUTE_HOST_NUMA_ID 134

#define CUH_DEVICE_ATTRIBUTE_D3D12_CIG_SUPPORTED 135

#define CUH_DEVICE_ATTRIBUTE_MEM_DECOMPRESS_ALGORITHM_MASK 136

#define CUH_DEVICE_ATTRIBUTE_MEM_DECOMPRESS_MAXIMUM_LENGTH 137

#define CUH_DEVICE_ATTRIBUTE_VULKAN_CIG_SUPPORTED 138

#define CUH_DEVICE_ATTRIBUTE_GPU_PCI_DEVICE_ID 139

#define CUH_DEVICE_ATTRIBUTE_GPU_PCI_SUBSYSTEM_ID 140

#define CUH_DEVICE_ATTRIBUTE_HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED 141

#define CUH_DEVICE_ATTRIBUTE_HOST_NUMA_MEMORY_POOLS_SUPPORTED 142

#define CUH_DEVICE_ATTRIBUTE_HOST_NUMA_MULTINODE_IPC_SUPPORTED 143

#define CUH_DEVICE_ATTRIBUTE_HOST_MEMORY_POOLS_SUPPORTED 144

#define CUH_DEVICE_ATTRIBUTE_HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED 145

#define CUH_DEVICE_ATTRIBUTE_HOST_ALLOC_DMA_BUF_SUPPORTED 146

#define CUH_DEVICE_ATTRIBUTE_ONLY_PARTIAL_HOST_NATIVE_ATOMIC_SUPPORTED 147

/// From here on come the driver's CU_FUNC_ATTRIBUTE_ values.
#define CUH_KERNEL_ATTRIBUTE_MAX_THREADS_PER_BLOCK 0

#define CUH_KERNEL_ATTRIBUTE_SHARED_SIZE_BYTES 1

#define CUH_KERNEL_ATTRIBUTE_CONST_SIZE_BYTES 2

#define CUH_KERNEL_ATTRIBUTE_LOCAL_SIZE_BYTES 3

#define CUH_KERNEL_ATTRIBUTE_NUM_REGS 4

#define CUH_KERNEL_ATTRIBUTE_PTX_VERSION 5

#define CUH_KERNEL_ATTRIBUTE_BINARY_VERSION 6

#define CUH_KERNEL_ATTRIBUTE_CACHE_MODE_CA 7

#define CUH_KERNEL_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES 8

#define CUH_KERNEL_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT 9

#define CUH_KERNEL_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET 10

#define CUH_KERNEL_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH 11

#define CUH_KERNEL_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT 12

#define CUH_KERNEL_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH 13

#define CUH_KERNEL_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED 14

#define CUH_KERNEL_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE 15

/// From here on come the driver's CU_GRAPH_NODE_TYPE_ values.
#define CUH_NODE_TYPE_KERNEL 0

#define CUH_NODE_TYPE_MEMCPY 1

#define CUH_NODE_TYPE_MEMSET 2

#define CUH_NODE_TYPE_HOST 3

#define CUH_NODE_TYPE_GRAPH 4

#define CUH_NODE_TYPE_EMPTY 5

#define CUH_NODE_TYPE_WAIT_EVENT 6

#define CUH_NODE_TYPE_EVENT_RECORD 7

#define CUH_NODE_TYPE_EXT_SEMAS_SIGNAL 8

#define CUH_NODE_TYPE_EXT_SEMAS_WAIT 9

#define CUH_NODE_TYPE_MEM_ALLOC 10

#define CUH_NODE_TYPE_MEM_FREE 11

#define CUH_NODE_TYPE_BATCH_MEM_OP 12

#define CUH_NODE_TYPE_CONDITIONAL 13

/// From here on come the driver's CUDA_GRAPH_INSTANTIATE_FLAG_ values.
#define CUH_INSTANTIATE_AUTO_FREE_ON_LAUNCH 1

#define CUH_INSTANTIATE_DEVICE_LAUNCH 4

#define CUH_INSTANTIATE_USE_NODE_PRIORITY 8

/// From here on come the driver's CU_MEMHOSTREGISTER_ flags.
#define CUH_HOST_REGISTER_PORTABLE 1

#define CUH_HOST_REGISTER_DEVICEMAP 2

#define CUH_HOST_REGISTER_IOMEMORY 4

#define CUH_HOST_REGISTER_READ_ONLY 8

/// No messages.
#define CUH_LOG_OFF 0

/// Failures that had no caller to return to, such as a leak.
#define CUH_LOG_ERROR 1

/// Also failures that the library works around. This is the default.
#define CUH_LOG_WARN 2

/// Also rare events, such as the reset of a context.
#define CUH_LOG_INFO 3

/// Also each release that the background completes.
#define CUH_LOG_DEBUG 4

/// A report with a line for each resource.
#define CUH_REPORT_TEXT 0

/// A report as a graph for Graphviz's `dot`.
#define CUH_REPORT_GRAPHVIZ 1

/// A picture of each heap, in text, which shows where its buffers and its idle memory lie.
#define CUH_REPORT_HEAP 2

/// The most dimensions that a tensor can have.
#define CUH_TENSOR_MAX_DIMENSIONS 64

/// The layout's strides are set. Without this flag they are ignored, and the tensor is row-major.
#define CUH_TENSOR_STRIDED 1

/// The consumer must not write to the tensor.
#define CUH_TENSOR_READ_ONLY 2

/// A lane of fewer than 8 bits takes a whole byte.
#define CUH_TENSOR_PADDED 4

/// Runs its first body if the condition is not 0, and else its second, if it has one.
#define CUH_CONDITIONAL_IF 0

/// Runs its one body for as long as the condition is not 0.
#define CUH_CONDITIONAL_WHILE 1

/// Runs the body that the condition counts to from 0, if there is one.
#define CUH_CONDITIONAL_SWITCH 2

/// The code is a relocatable cubin.
#define CUH_LINK_CUBIN 0

/// The code is PTX, which need not end in NUL.
#define CUH_LINK_PTX 1

/// The code is a fatbin.
#define CUH_LINK_FATBIN 2

/// The code is a host object file with device code in it.
#define CUH_LINK_OBJECT 3

/// The code is an archive of such object files.
#define CUH_LINK_ARCHIVE 4

/// What the device has left for anyone, by the driver's account. If the library knows no context of the
/// device, asking makes the primary one.
#define CUH_STATISTIC_FREE 1

/// In buffers that a handle or a graph holds, as their callers sized them.
#define CUH_STATISTIC_LIVE 2

/// What the library has taken for its heaps, buffers and physical memory. Managed memory does not count.
#define CUH_STATISTIC_RESERVED 3

/// The part of the reserved memory that the heaps have, and that is in no buffer.
#define CUH_STATISTIC_IDLE 4

/// The most that has been in buffers. If several streams allocate, it may count their peaks as simultaneous.
#define CUH_STATISTIC_PEAK_LIVE 5

/// The most that has been reserved.
#define CUH_STATISTIC_PEAK_RESERVED 6

/// The most that may be reserved, or UINT64_MAX.
#define CUH_STATISTIC_LIMIT 7

/// The part of the reserved memory that graph memories have.
#define CUH_STATISTIC_IN_GRAPH_MEMORY 8

/// Memory as cuh_device_ptr_alloc_sync gives.
#define CUH_MEMORY_DEVICE 0

/// Memory as cuh_device_ptr_alloc_pinned gives.
#define CUH_MEMORY_PINNED 1

/// Memory as cuh_device_ptr_alloc_managed gives.
#define CUH_MEMORY_MANAGED 2

/// Outside its edges a texture repeats. Without normalized coordinates this clamps.
#define CUH_ADDRESS_WRAP 0

/// Outside its edges a texture has the nearest element.
#define CUH_ADDRESS_CLAMP 1

/// Outside its edges a texture repeats, mirrored each time. Without normalized coordinates this clamps.
#define CUH_ADDRESS_MIRROR 2

/// Outside its edges a texture has the border colour.
#define CUH_ADDRESS_BORDER 3

/// Between two elements or levels, the nearest is read.
#define CUH_FILTER_POINT 0

/// Between two elements or levels, they are blended.
#define CUH_FILTER_LINEAR 1

/// Integers are read as they are, not scaled to floats.
#define CUH_TEXTURE_READ_AS_INTEGER 1

/// Coordinates run from 0 to 1. A mipmapped array needs this.
#define CUH_TEXTURE_NORMALIZED_COORDINATES 2

/// Elements are converted from sRGB as they are read.
#define CUH_TEXTURE_SRGB 16

/// Filtering between levels takes no shortcut.
#define CUH_TEXTURE_DISABLE_TRILINEAR_OPTIMIZATION 32

/// Filtering crosses the edges between a cube's faces.
#define CUH_TEXTURE_SEAMLESS_CUBEMAP 64

/// The physical memory is pinned host memory that the device can access. It needs CUDA 12.2.
#define CUH_PHYSICAL_MEMORY_PINNED_HOST 1

/// The physical memory can be exported to other processes.
#define CUH_PHYSICAL_MEMORY_SHAREABLE 2

/// What a call came to: 0 is success, a positive code is the driver's `CUresult`, a negative one is ours.
typedef struct Status Status;

/// 0 is success, a positive value is the driver's CUresult, a negative value is ours.
typedef int32_t cuh_status;

/// A handle of any kind: every handle type converts to it. It is a checked value, never an address. While
/// any caller holds a resource it has one handle value, so `==` compares resources.
typedef const void *cuh_handle;

/// A context. Calls on it, and on what was made in it, work whichever context is current.
typedef const struct cuh_context_s *cuh_context;

/// A function of the caller's, and the pointer that was given with it.
typedef void (*cuh_callback)(void *user);

/// A handle for something of the caller's.
typedef const struct cuh_owner_s *cuh_owner;

/// A device's UUID, which unlike its number is the same in every process.
typedef struct cuh_uuid {
    /// As in the driver's CUuuid.
    uint8_t bytes[16];
} cuh_uuid;

/// A step of the caller's, which returns CUH_OK or the status to pass on. It must not throw or jump out.
typedef cuh_status (*cuh_operation)(void *user);

/// A stream. It holds its context. An unbound default stream follows the current context at each use, and
/// fails with CUDA_ERROR_INVALID_CONTEXT if there is none. Work on the legacy stream is refused with
/// CUH_ERROR_CAPTURING while a blocking stream captures.
typedef const struct cuh_stream_s *cuh_stream;

/// An event. It holds its context.
typedef const struct cuh_event_s *cuh_event;

/// Queues work of the caller's on `stream`, and returns CUH_OK or the status to pass on. It must not throw or
/// jump out.
typedef cuh_status (*cuh_work_fn)(void *user, struct CUstream_st *stream);

/// A language runtime that cannot be called on just any thread, or at just any time. It gets tokens back
/// through a queue that it polls, and its callbacks can be cut off before it dies.
typedef const struct cuh_host_s *cuh_host;

/// A graph. It holds every handle that its work uses. A child graph holds the outermost graph that it is
/// in; once it has been removed from that, calls on it fail with CUH_ERROR_INVALID_HANDLE.
typedef const struct cuh_graph_s *cuh_graph;

/// A buffer in device, pinned or managed memory. After its last release, the memory is reused only after
/// the work that its deallocation stream has queued by then, and after every use recorded on other streams.
/// Size 0 gives a valid buffer with address 0.
typedef const struct cuh_device_ptr_s *cuh_device_ptr;

/// A pool for stream-ordered allocation. It belongs to a device, not to a context. All its calls are safe
/// during a capture.
typedef const struct cuh_pool_s *cuh_pool;

/// Device code, usable in every context.
typedef const struct cuh_library_s *cuh_library;

/// How PTX is compiled.
typedef struct cuh_jit_options {
    /// The size of this struct.
    size_t struct_size;
    /// CUH_JIT_ flags.
    uint32_t flags;
    /// The most registers that a thread may use.
    uint32_t max_registers;
} cuh_jit_options;

/// A kernel, which runs in the context of whichever stream it is launched on. It holds its library
/// or its module.
typedef const struct cuh_kernel_s *cuh_kernel;

/// The shape of a launch. A dimension of 0 means 1.
typedef struct cuh_launch_config {
    /// The size of this struct.
    size_t struct_size;
    /// The number of blocks along x, y and z.
    uint32_t grid[3];
    /// The number of threads in a block along x, y and z.
    uint32_t block[3];
    /// Dynamic shared memory for each block.
    uint32_t shared_memory_bytes;
    /// CUH_GRID_ flags.
    uint32_t flags;
} cuh_launch_config;

/// How a launch is scheduled.
typedef struct cuh_launch_attributes {
    /// The size of this struct.
    size_t struct_size;
    /// CUH_LAUNCH_ flags.
    uint32_t flags;
    /// The number of blocks in a cluster along x, y and z, which must divide the grid. Unless all are 0, a 0
    /// means 1.
    uint32_t cluster[3];
} cuh_launch_attributes;

/// How to create a pool.
typedef struct cuh_pool_options {
    /// The size of this struct.
    size_t struct_size;
    /// Any of CUH_POOL_PINNED_HOST, CUH_POOL_SHAREABLE and CUH_POOL_CACHED.
    uint32_t flags;
    /// The most that the pool may grow to, or 0 for the driver's limit.
    size_t max_size;
} cuh_pool_options;

/// The size and format of an array.
typedef struct cuh_array_shape {
    /// The size of this struct.
    size_t struct_size;
    /// A CUH_FORMAT_ value. Any other CU_AD_FORMAT_ value of the driver's makes an array that we cannot copy.
    int32_t format;
    /// The number of channels in an element: 1, 2 or 4. The default is 1.
    uint32_t channels;
    /// Any of the CUH_ARRAY_ flags.
    uint32_t flags;
    /// The width, height and depth in elements, with 0 for an axis that the array lacks.
    size_t extent[3];
} cuh_array_shape;

/// An array: opaque memory that is laid out for textures and surfaces. It holds its context.
typedef const struct cuh_array_s *cuh_array;

/// A box of an array's elements, and how a copy lays it out in linear memory. The default is the whole array,
/// tightly packed.
typedef struct cuh_array_region {
    /// The size of this struct.
    size_t struct_size;
    /// The x, y and z of the first element.
    size_t origin[3];
    /// The number of elements along each axis, or 0 for all from the origin on.
    size_t extent[3];
    /// The bytes from one row to the next in linear memory, or 0 for no gap.
    size_t row_pitch;
    /// The rows from one slice to the next in linear memory, or 0 for no gap.
    size_t rows_per_slice;
} cuh_array_region;

/// An array at several resolutions. It holds its context.
typedef const struct cuh_mipmapped_array_s *cuh_mipmapped_array;

/// Takes a message and its CUH_LOG_ level, on any thread. The text is valid until it returns. Of this
/// library, it may call only cuh_retain, cuh_release_deferred and the functions about statuses, labels and
/// reports.
typedef void (*cuh_log_callback)(void *user, int32_t level, const char *message);

/// How a tensor's elements lie in a buffer. Like DLPack's DLTensor it never grows, so it has no size field.
typedef struct cuh_tensor_layout {
    /// DLPack's DLDataTypeCode: 0 signed, 1 unsigned, 2 float, 4 bfloat, 5 complex, 6 bool, and so on.
    uint8_t type_code;
    /// The bits in one lane.
    uint8_t type_bits;
    /// The lanes in one element, where 0 means 1.
    uint16_t type_lanes;
    /// Any of CUH_TENSOR_STRIDED, CUH_TENSOR_READ_ONLY and CUH_TENSOR_PADDED.
    uint32_t flags;
    /// Where in the buffer the element with all indices 0 is.
    size_t byte_offset;
    /// How many dimensions there are.
    size_t dimensions;
    /// The length of each.
    int64_t shape[64];
    /// The step along each, in elements. It may be negative or 0.
    int64_t strides[64];
} cuh_tensor_layout;

/// A node. It holds the outermost graph that it is in. Once it has been removed, by itself or with a child
/// graph around it, calls on it fail with CUH_ERROR_INVALID_HANDLE; it must still be released.
typedef const struct cuh_graph_node_s *cuh_graph_node;

/// A graph made ready to launch. It holds what its graph held, and so does each launch until it is done.
typedef const struct cuh_graph_exec_s *cuh_graph_exec;

/// Memory for captures. A capture reuses the buffers that are released in it, and the graphs that use one
/// graph memory share the pages that hold only such temporaries. So our launches of those graphs never
/// overlap; launches by their raw values are the caller's to order.
typedef const struct cuh_graph_memory_s *cuh_graph_memory;

/// A buffer of a graphics API that other code has registered with a context. It holds that context.
typedef const struct cuh_graphics_resource_s *cuh_graphics_resource;

/// What another process needs to import a resource. Send all its bytes; they have a version and a checksum.
typedef struct cuh_ipc_descriptor {
    /// The layout is in docs/ipc.md.
    uint8_t bytes[128];
} cuh_ipc_descriptor;

/// Memory that has no address until it is mapped. It may be mapped at several.
typedef const struct cuh_physical_memory_s *cuh_physical_memory;

/// A link of device code in progress, and then its result. It holds its context.
typedef const struct cuh_linker_s *cuh_linker;

/// Releases what it can. `device` is -1 for host memory, and `size` is that of the request, or 0 if unknown.
typedef void (*cuh_collect_fn)(void *user, int32_t device, size_t size);

/// A source of buffers, for code that should not care which.
typedef const struct cuh_memory_resource_s *cuh_memory_resource;

/// A caller's own allocator. Both functions run with the resource's context current, in relaxed capture mode.
typedef struct cuh_allocator {
    /// The size of this struct.
    size_t struct_size;
    /// Gives `size` bytes, never 0, that the driver knows and that any stream can use at once.
    cuh_status (*allocate)(void *user, size_t size, uint64_t *out_address);
    /// Takes them back once all their uses are done. It runs where an owner's callback would.
    void (*deallocate)(void *user, uint64_t address, size_t size);
    /// Passed to both.
    void *user;
    /// Optional: held until the resource and all its buffers are gone.
    cuh_handle keep_alive;
    /// Optional: once it is detached, allocations fail and buffers are leaked.
    cuh_host host;
    /// Any of CUH_DEVICE_ACCESSIBLE and CUH_HOST_ACCESSIBLE. The default is the former.
    uint32_t flags;
    /// 1 if the memory is the host's, or 0 if it is on the context's device.
    uint32_t on_host;
} cuh_allocator;

/// Device code in one context, which it holds. New code is better off with a cuh_library.
typedef const struct cuh_module_s *cuh_module;

/// How a texture is sampled.
typedef struct cuh_texture_options {
    /// The size of this struct.
    size_t struct_size;
    /// A CUH_ADDRESS_ value for each of x, y and z.
    int32_t address_modes[3];
    /// A CUH_FILTER_ value, for between elements.
    int32_t filter;
    /// Any of the CUH_TEXTURE_ flags.
    uint32_t flags;
    /// The most samples that anisotropic filtering takes, up to 16.
    uint32_t max_anisotropy;
    /// A CUH_FILTER_ value, for between the levels of a mipmapped array.
    int32_t level_filter;
    /// Added to the level that a kernel asks for.
    float level_bias;
    /// The first level that is read.
    float min_level;
    /// The last level that is read, or 0 for the last there is.
    float max_level;
    /// The red, green, blue and alpha of CUH_ADDRESS_BORDER.
    float border_color[4];
} cuh_texture_options;

/// A texture object. It holds its context and its backing. Name it among the uses of a launch that samples
/// it.
typedef const struct cuh_texture_s *cuh_texture;

/// How a texture reads a buffer.
typedef struct cuh_texture_layout {
    /// The size of this struct.
    size_t struct_size;
    /// A CUH_FORMAT_ value.
    int32_t format;
    /// The number of channels in an element: 1, 2 or 4. The default is 1.
    uint32_t channels;
    /// The elements in a row. In one dimension, 0 means as many as the buffer has.
    size_t width;
    /// The number of rows, or 0 for one dimension.
    size_t height;
    /// The bytes from one row to the next, or 0 for no gap. It has the device's texture pitch alignment.
    size_t row_pitch;
} cuh_texture_layout;

/// A surface object. It holds its context and its array. Name it among the uses of a launch that accesses
/// it.
typedef const struct cuh_surface_s *cuh_surface;

/// A whole physical allocation at an address. The driver unmaps at once, whatever is running, so use a
/// mapping through a buffer, or name it as used in each launch.
typedef const struct cuh_mapping_s *cuh_mapping;

/// A range of addresses that physical memory can be mapped into.
typedef const struct cuh_reservation_s *cuh_reservation;



#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/// The version of the library that is loaded, as 1000000 * major + 1000 * minor + patch. It has everything
/// in this header if that is at least CUH_VERSION. It needs no driver.
///
/// Owns: nothing.
/// Waits: no.
/// Calls back: no.
/// Fails: never.
uint32_t cuh_version(void);

/// The name of any status.
///
/// Owns: nothing: the text is static.
/// Waits: no.
/// Calls back: no.
/// Fails: never.
const char *cuh_status_name(cuh_status status);

/// Copies out, as snprintf would, this OS thread's account of its latest failure if that had this status,
/// and otherwise a general description. Returns the whole length. The status alone is enough to act on.
///
/// Optional: `buffer`.
/// Owns: nothing.
/// Waits: no.
/// Calls back: no.
/// Fails: never.
size_t cuh_error_message(cuh_status status, char *buffer, size_t size);

/// Adds a reference.
///
/// Owns: the caller gains a reference to `handle`.
/// Waits: no.
/// Calls back: no.
/// Fails: only for a bad handle, or at 2^32 - 1 references.
cuh_status cuh_retain(cuh_handle handle);

/// Gives up a reference. It is safe on any thread at any time: with no context, during a capture, in a
/// driver callback, in a forked child and during exit. What cannot be done safely at once is done in the
/// background, and failures there go to the log.
///
/// Optional: `handle`.
/// Owns: takes a reference to `handle`.
/// Waits: no.
/// Calls back: owners' and allocators' callbacks, and the log.
/// Fails: only for a bad handle.
cuh_status cuh_release(cuh_handle handle);

/// Like cuh_release, but calls neither the driver nor user code on this thread.
///
/// Optional: `handle`.
/// Owns: takes a reference to `handle`.
/// Waits: no.
/// Calls back: no.
/// Fails: only for a bad handle.
cuh_status cuh_release_deferred(cuh_handle handle);

/// From now until the matching cuh_defer_end, releases on every thread only queue. Calls nest. Put the pair
/// around a capture that other code begins, if a release may race its beginning or its end.
/// A queued release cannot see such a capture, so call cuh_device_ptr_record_use after captured work that
/// uses a raw address.
///
/// Owns: nothing.
/// Waits: no, only for calls of ours that are queuing work just now.
/// Fails: in the common ways only.
cuh_status cuh_defer_begin(void);

/// Ends one cuh_defer_begin, of any thread. After the last, the queued releases go on in the background.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT if none is open.
cuh_status cuh_defer_end(void);

/// Some frees wait for all the work of a context, and hold up its launches meanwhile: those of arrays,
/// libraries, modules, contexts, graphics resources, and managed and registered memory. By default they begin at
/// once, in the background, which can deadlock work that waits for a later launch, as a collective does. With
/// `confined` not 0, they begin only during cuh_flush, an allocation that has run out of memory, or pinning
/// memory again.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_confine_stalling_frees(int32_t confined);

/// Waits for the releases that went to the background so far, except those that an open capture or a live
/// graph still holds, and frees the pinned memory that is kept for reuse. A negative timeout means none.
///
/// Owns: nothing.
/// Waits: yes, for the work that those releases wait for.
/// Fails: CUH_ERROR_TIMEOUT. CUH_ERROR_WOULD_DEADLOCK in a host function, in a callback on one of our
/// threads, or with no timeout while releases are deferred.
cuh_status cuh_flush(int64_t timeout_ms);

/// How many resources of a CUH_KIND_ callers made that are not gone yet, deferred releases included. A
/// primary context and the library's own pool live until exit, and count only while a caller holds them. It
/// looks at every handle.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an unknown kind.
cuh_status cuh_live_count(int32_t kind, uint64_t *out);

/// The handle's CUH_KIND_.
///
/// Owns: nothing.
/// Waits: no.
/// Calls back: no.
/// Fails: in the common ways only.
cuh_status cuh_handle_kind(cuh_handle handle, int32_t *out);

/// A handle for something of the caller's. `destroy` runs once, on the releasing thread or one of ours, in
/// relaxed capture mode, and in `context` if one is given and still alive. It does not run in a forked
/// child, during exit, or if this call fails.
///
/// Optional: `context`, `user`.
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: no.
/// Calls back: `destroy`, later.
/// Fails: in the common ways only.
cuh_status cuh_owner_create(cuh_context context, cuh_callback destroy, void *user, cuh_owner *out);

/// The CUDA version that the driver supports, as 1000 * major + 10 * minor. Like every call that needs the
/// driver, it loads `libcuda.so.1` or `nvcuda.dll`, or the file that CUHANDLE_DRIVER names, on first use.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_NO_DRIVER if it is missing, a stub or too old. CUDA_ERROR_NO_DEVICE.
cuh_status cuh_driver_version(int32_t *out);

/// The file that the driver was loaded from. The text is copied as by snprintf, and `out_length` gets its
/// whole length.
///
/// Optional: `buffer` if `size` is 0, `out_length`.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_driver_path(char *buffer, size_t size, size_t *out_length);

/// Any entry point of the driver in use, so that a binding needs no loader of its own. `name` has no suffix
/// such as _v2, and the signature is the one that it had in CUDA `version`, given as 1000 * major + 10 * minor.
/// Call it inside cuh_context_invoke if it needs a context, or inside cuh_stream_submit if it queues work.
///
/// Owns: nothing: the address is valid until exit.
/// Waits: no.
/// Fails: CUDA_ERROR_NOT_FOUND. CUH_ERROR_UNSUPPORTED if the driver is older than `version`.
cuh_status cuh_driver_proc_address(const char *name,
                                   int32_t version,
                                   void **out);

/// How many devices there are. They are numbered from 0.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_NO_DEVICE if there is none.
cuh_status cuh_device_count(int32_t *out);

/// The device's product name. The text is copied as by snprintf, and `out_length` gets its whole length.
///
/// Optional: `buffer` if `size` is 0, `out_length`.
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
cuh_status cuh_device_name(int32_t device, char *buffer, size_t size, size_t *out_length);

/// The device's UUID.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
cuh_status cuh_device_uuid(int32_t device, struct cuh_uuid *out);

/// One of the driver's CU_DEVICE_ATTRIBUTE_ values.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUDA_ERROR_INVALID_VALUE for an unknown attribute.
cuh_status cuh_device_get_attribute(int32_t device, int32_t attribute, int32_t *out);

/// How many bytes of memory the device has.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
cuh_status cuh_device_total_memory(int32_t device, size_t *out);

/// The bytes in buffers that the library owns on `device`, or with -1 in host memory: those that a handle
/// or a graph holds, and those whose release has gone to the background. It is cheap and calls no driver,
/// so a garbage collector can ask often.
///
/// Optional: `out_live`, `out_awaiting_release`.
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE for a number that no device can have.
cuh_status cuh_device_memory_usage(int32_t device, uint64_t *out_live, uint64_t *out_awaiting_release);

/// For a program that is done with `device`: gives its idle memory back, and lets go of its primary context.
/// The driver destroys that unless other code retains it, and handles of the context and of its default streams
/// are then lost, as after a reset. No other thread may use the device through the library meanwhile.
///
/// Owns: nothing.
/// Waits: yes, for the context's work and for releases.
/// Fails: CUH_ERROR_INVALID_ARGUMENT while any other handle holds the context.
cuh_status cuh_context_release_primary(int32_t device);

/// The primary context of `device`, which the CUDA runtime uses too. It stays retained until exit or
/// cuh_context_release_primary. After a reset, this gives a new handle.
///
/// Owns: `out` carries a reference.
/// Waits: no, but the first call for a device takes a while.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
cuh_status cuh_context_primary(int32_t device, cuh_context *out);

/// Creates a context of its own on `device`, and does not make it current. `flags` are CUH_CONTEXT_ values.
/// It is destroyed in the background once nothing holds it, with whatever other code has made in it.
///
/// Owns: `out` carries a reference.
/// Waits: no, but it takes a while.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_INVALID_ARGUMENT for unknown flags, or two ways to wait.
cuh_status cuh_context_create(int32_t device, uint32_t flags, cuh_context *out);

/// The context that is current on this thread, borrowed, or NULL when there is none.
///
/// Owns: `out` carries a reference, unless it is NULL.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_context_current(cuh_context *out);

/// A handle that never destroys `raw`. If `raw` is known, it is the known handle, with the keep-alive
/// added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_context_borrow(struct CUctx_st *raw, cuh_handle keep_alive, cuh_context *out);

/// A handle that destroys `raw`, or the green context that it stands for, after its last release. If `raw`
/// is known, the known handle becomes owning.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a primary context.
cuh_status cuh_context_adopt(struct CUctx_st *raw, cuh_context *out);

/// The driver's CUcontext.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_context_raw(cuh_context context, struct CUctx_st **out);

/// The number of the context's device.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_context_device(cuh_context context, int32_t *out);

/// The least and the greatest stream priority. The greatest is the lower number.
///
/// Optional: `out_least`, `out_greatest`.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_context_stream_priority_range(cuh_context context, int32_t *out_least, int32_t *out_greatest);

/// Waits for all the work in the context. It voids a capture that other code has begun there on a non-
/// blocking stream that we do not know.
///
/// Owns: nothing.
/// Waits: yes.
/// Fails: CUH_ERROR_CAPTURING while any other stream of the context is capturing.
cuh_status cuh_context_synchronize(cuh_context context);

/// The one call that changes the thread's context, as cuCtxSetCurrent does. `previous` gets the one that
/// was current, or NULL if there was none or it was reset. Being current is not a reference: keep a handle
/// meanwhile.
///
/// Optional: `context`, `previous`.
/// Owns: `previous` carries a reference, unless it is NULL.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_context_set_current(cuh_context context, cuh_context *previous);

/// Runs `operation` with `context` current, then restores the thread's own, or none.
///
/// Optional: `user`.
/// Owns: nothing.
/// Waits: no, unless the operation does.
/// Calls back: `operation`, on this thread.
/// Fails: with the operation's status, else with that of the switch or the restore. If both the operation
/// and the restore fail, the latter is logged.
cuh_status cuh_context_invoke(cuh_context context, cuh_operation operation, void *user);

/// Like cuh_context_invoke. When the operation succeeds but the restore fails, it runs `undo` and returns
/// the restore's status. `flags` is 0 or CUH_UNDO_NEEDS_CONTEXT.
///
/// Optional: `user`.
/// Owns: nothing.
/// Waits: no, unless a callback does.
/// Calls back: `operation` and `undo`, on this thread.
/// Fails: as cuh_context_invoke does. A failed undo is logged.
cuh_status cuh_context_invoke_or_undo(cuh_context context,
                                      cuh_operation operation,
                                      cuh_operation undo,
                                      void *user,
                                      uint32_t flags);

/// Creates a stream in `context`. `flags` are the driver's. A lower `priority` runs sooner, and 0 is the
/// default.
///
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for unknown flags.
cuh_status cuh_stream_create(cuh_context context, uint32_t flags, int32_t priority, cuh_stream *out);

/// The legacy default stream: bound to `context`, or with NULL to whichever is current at each use.
///
/// Optional: `context`.
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_stream_legacy(cuh_context context, cuh_stream *out);

/// The per-thread default stream of whichever thread uses the handle: bound to `context`, or with NULL to
/// whichever is current at each use.
///
/// Optional: `context`.
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_stream_per_thread(cuh_context context, cuh_stream *out);

/// A handle that never destroys `raw`. If `raw` is known, it is the known handle, with the keep-alive
/// added. The values 0, 1 and 2 give an unbound default stream. With no keep-alive, the caller keeps the
/// stream alive until its buffers are released. Memory that is released when we cannot use the stream comes
/// back only after a wait for its whole context.
///
/// Optional: `raw`, `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_stream_borrow(struct CUstream_st *raw, cuh_handle keep_alive, cuh_stream *out);

/// A handle that destroys `raw` at its last release. If `raw` is known, the known handle becomes owning.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a default stream.
cuh_status cuh_stream_adopt(struct CUstream_st *raw, cuh_stream *out);

/// The driver's CUstream, which is 1 or 2 for a default stream.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_stream_raw(cuh_stream stream, struct CUstream_st **out);

/// The stream's context.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_CONTEXT for an unbound default stream with no current context.
cuh_status cuh_stream_context(cuh_stream stream, cuh_context *out);

/// The number of the stream's device.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_CONTEXT for an unbound default stream with no current context.
cuh_status cuh_stream_device(cuh_stream stream, int32_t *out);

/// The stream's priority.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_CAPTURING for the legacy stream while a blocking stream captures.
cuh_status cuh_stream_priority(cuh_stream stream, int32_t *out);

/// The flags that the stream was created with.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_CAPTURING for a capturing stream that we did not create.
cuh_status cuh_stream_flags(cuh_stream stream, uint32_t *out);

/// Whether all the work queued so far is done: 1 or 0.
///
/// Owns: nothing.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_CAPTURING for a capturing stream.
cuh_status cuh_stream_query(cuh_stream stream, int32_t *out_done);

/// Waits for the work queued so far.
///
/// Owns: nothing.
/// Waits: yes.
/// Fails: CUH_ERROR_CAPTURING for a capturing stream.
cuh_status cuh_stream_synchronize(cuh_stream stream);

/// Makes later work wait for `event`, of any context or device. Waiting for an event that was recorded in a
/// capture joins that capture.
///
/// Owns: nothing.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_CAPTURING if a capture would wait for work outside it.
cuh_status cuh_stream_wait_event(cuh_stream stream, cuh_event event);

/// Makes later work wait for what `other`, of any context or device, has queued so far. Waiting for a
/// capturing stream joins its capture.
///
/// Owns: nothing.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_CAPTURING if a capture would wait for work outside it.
cuh_status cuh_stream_wait_stream(cuh_stream stream, cuh_stream other);

/// Runs `work` with the raw stream and with its context current: a launch, a copy or a library call of your
/// own. `uses` names the handles, of any kind, that it needs. `work` may allocate and queue more work through
/// us, but must not begin, join or end a capture.
///
/// Optional: `user`, `uses` if `use_count` is 0.
/// Owns: each of `uses` outlives what `work` has queued, even if that fails, or in a capture the graph.
/// Waits: yes, while a launch queue of the context is full, or if the work does.
/// Calls back: `work`, on this thread.
/// Fails: with the status of `work`.
cuh_status cuh_stream_submit(cuh_stream stream,
                             cuh_work_fn work,
                             void *user,
                             const cuh_handle *uses,
                             size_t use_count);

/// Keeps `handle` alive until the work queued so far is done; in a capture, for as long as the graph.
///
/// Owns: takes a reference of its own to `handle`.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_CAPTURING for the legacy stream while a blocking stream captures.
cuh_status cuh_stream_hold(cuh_stream stream, cuh_handle handle);

/// Queues `function` to run on a thread of the driver's, once for each launch if it is captured. It must
/// not call CUDA, but may release handles. It is skipped once `host` is detached, and may be after a kernel
/// fault.
///
/// Optional: `host`, `user`, `keep_alive`.
/// Owns: holds `keep_alive` for as long as the function can run.
/// Waits: yes, but only while a launch queue of the context is full.
/// Calls back: `function`, later.
/// Fails: CUH_ERROR_CAPTURING for the legacy stream while a blocking stream captures.
cuh_status cuh_stream_launch_host_function(cuh_stream stream,
                                           cuh_host host,
                                           cuh_callback function,
                                           void *user,
                                           cuh_handle keep_alive);

/// Begins to record the stream's work into a graph, in a CUH_CAPTURE_ mode. The graph holds every handle
/// that is allocated, used or recorded on the stream meanwhile. No call of ours on any thread can void the
/// capture by racing this one.
///
/// Owns: nothing.
/// Waits: yes, while another thread is synchronizing the stream or its context.
/// Fails: CUH_ERROR_CAPTURING if it is capturing already. CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED for the
/// legacy stream.
cuh_status cuh_stream_begin_capture(cuh_stream stream, int32_t mode);

/// Ends the capture that began on the stream, on any thread, and lets go of what it has recorded. It does
/// nothing if there is none. A graph that it went into keeps the nodes that it has got, unless the capture is
/// void, or is on another thread and not relaxed: then that graph is lost. The driver does not say whose a
/// graph is, so do not cancel a capture that other code began into a graph of its own.
///
/// Owns: nothing.
/// Waits: yes, but only in a capture into a graph, behind a call on that graph that a full queue has blocked.
/// Fails: CUDA_ERROR_STREAM_CAPTURE_UNMATCHED on a stream that has only joined the capture, which is then void.
cuh_status cuh_stream_cancel_capture(cuh_stream stream);

/// Ends the capture, and gives its graph.
///
/// Owns: `out` carries a reference.
/// Waits: yes, but only in a capture into a graph, behind a call on that graph that a full queue has blocked.
/// Fails: CUDA_ERROR_STREAM_CAPTURE_INVALIDATED if it was voided: it has ended, and there is no graph.
/// CUH_ERROR_CAPTURING on a thread that may not end it: it goes on.
cuh_status cuh_stream_end_capture(cuh_stream stream, cuh_graph *out);

/// Whether the stream is in a capture, valid or voided, whoever began it: 1 or 0.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_CONTEXT for an unbound default stream with no current context.
cuh_status cuh_stream_is_capturing(cuh_stream stream, int32_t *out);

/// Creates an event in `context`. `flags` are the driver's. Released events are reused, but cannot be told
/// from new ones.
///
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for unknown flags.
cuh_status cuh_event_create(cuh_context context, uint32_t flags, cuh_event *out);

/// A handle that never destroys `raw`, an event of `context`. If `raw` is known, it is the known handle,
/// with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_event_borrow(cuh_context context,
                            struct CUevent_st *raw,
                            cuh_handle keep_alive,
                            cuh_event *out);

/// A handle that destroys `raw`, an event of `context`, at its last release. If `raw` is known, the known
/// handle becomes owning.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_event_adopt(cuh_context context, struct CUevent_st *raw, cuh_event *out);

/// The driver's CUevent. An event whose raw value was taken is destroyed rather than reused.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_event_raw(cuh_event event, struct CUevent_st **out);

/// The event's context.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_event_context(cuh_event event, cuh_context *out);

/// The CUH_EVENT_ flags that the event was created with.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_UNSUPPORTED for an event that other code created, whose flags the driver cannot say.
cuh_status cuh_event_flags(cuh_event event, uint32_t *out);

/// Marks the work that `stream` has queued so far.
///
/// Owns: nothing.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_WRONG_CONTEXT if the stream is not of the event's context.
cuh_status cuh_event_record(cuh_event event, cuh_stream stream);

/// Whether the marked work is done: 1 or 0. It is 1 for an event that was never recorded.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_CAPTURING if it was last recorded in a capture.
cuh_status cuh_event_query(cuh_event event, int32_t *out_done);

/// Waits for the marked work.
///
/// Owns: nothing.
/// Waits: yes.
/// Fails: CUH_ERROR_CAPTURING if it was last recorded in a capture.
cuh_status cuh_event_synchronize(cuh_event event);

/// The milliseconds between two events.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_NOT_READY until both are done. CUDA_ERROR_INVALID_HANDLE if either keeps no time or
/// was never recorded.
cuh_status cuh_event_elapsed_time(cuh_event start, cuh_event end, float *out_ms);

/// The everyday allocator: stream-ordered, from the device's heap, at a multiple of 256. Work queued on
/// `stream` from now on may use the buffer; another stream must first wait for this one. On a capturing
/// stream the memory is allocated outside the capture, and the graph holds it, unless the stream has a
/// graph memory.
///
/// Owns: `out` carries a reference, and holds the stream.
/// Waits: yes, if memory has run out: for memory that is on its way back, within cuh_memory_set_patience.
/// Also as cuh_stream_set_graph_memory does, at the first allocation of a capture that has a graph memory.
/// Calls back: the collectors, if memory has run out.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, which leaves as much memory free as before.
cuh_status cuh_device_ptr_alloc(cuh_stream stream, size_t size, cuh_device_ptr *out);

/// Like cuh_device_ptr_alloc, at a multiple of `alignment`, which is a power of two. An alignment over 256
/// takes up to that many bytes more.
///
/// Owns: `out` carries a reference, and holds the stream.
/// Waits: yes, if memory has run out: for memory that is on its way back, within cuh_memory_set_patience.
/// Calls back: the collectors, if memory has run out.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, which leaves as much memory free as before.
cuh_status cuh_device_ptr_alloc_aligned(cuh_stream stream,
                                        size_t size,
                                        size_t alignment,
                                        cuh_device_ptr *out);

/// Like cuh_device_ptr_alloc, from `pool`, and straight from the driver unless that has CUH_POOL_CACHED.
///
/// Owns: `out` carries a reference, and holds the stream and the pool.
/// Waits: yes, if memory has run out: for memory that is on its way back, within cuh_memory_set_patience.
/// Calls back: the collectors, if memory has run out.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, which leaves as much memory free as before.
cuh_status cuh_device_ptr_alloc_from_pool(cuh_pool pool, cuh_stream stream, size_t size, cuh_device_ptr *out);

/// Device memory from cuMemAlloc in `context`. `stream` orders the free; NULL or any default stream means
/// the legacy stream of `context`, whatever is current. The free runs in the background.
///
/// Optional: `stream`.
/// Owns: `out` carries a reference, and holds the stream and the context.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, after using all idle memory.
cuh_status cuh_device_ptr_alloc_sync(cuh_context context,
                                     cuh_stream stream,
                                     size_t size,
                                     cuh_device_ptr *out);

/// Like cuh_device_ptr_alloc_sync, for pinned host memory from cuMemAllocHost. In a primary context, released
/// memory is reused, and goes back to the driver at a cuh_flush.
///
/// Optional: `stream`.
/// Owns: `out` carries a reference, and holds the stream and the context.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, after using all idle memory.
cuh_status cuh_device_ptr_alloc_pinned(cuh_context context,
                                       cuh_stream stream,
                                       size_t size,
                                       cuh_device_ptr *out);

/// Like cuh_device_ptr_alloc_sync, for managed memory from cuMemAllocManaged.
///
/// Optional: `stream`.
/// Owns: `out` carries a reference, and holds the stream and the context.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, after using all idle memory.
cuh_status cuh_device_ptr_alloc_managed(cuh_context context,
                                        cuh_stream stream,
                                        size_t size,
                                        cuh_device_ptr *out);

/// Pins the caller's memory for `context` until the buffer is released and its uses are done. `flags` are
/// the driver's CU_MEMHOSTREGISTER_ ones, and `stream` is as in cuh_device_ptr_alloc_sync. With no keep-
/// alive, free the memory only after the release and a cuh_flush, once no graph holds the buffer.
///
/// Optional: `stream`, `keep_alive`.
/// Owns: `out` carries a reference, and holds the stream, the context and `keep_alive`.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for unknown flags. CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
/// unless only a released buffer has it pinned: it waits for that, within cuh_memory_set_patience.
/// A failure after the pinning undoes it as a release would.
cuh_status cuh_device_ptr_register_host(cuh_context context,
                                        cuh_stream stream,
                                        void *pointer,
                                        size_t size,
                                        uint32_t flags,
                                        cuh_handle keep_alive,
                                        cuh_device_ptr *out);

/// A buffer over memory that is not ours. Each borrow is a buffer of its own, with no deallocation stream
/// until one is set.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive` until its recorded uses are done.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range that wraps, or begins at 0 and is not empty.
cuh_status cuh_device_ptr_borrow(uint64_t address, size_t size, cuh_handle keep_alive, cuh_device_ptr *out);

/// A buffer that frees a whole allocation of `context`, made as its CUH_ALLOCATED_BY_ says. `stream` is as
/// in cuh_device_ptr_alloc_sync.
///
/// Optional: `stream`.
/// Owns: `out` carries a reference, and takes the memory over. After a failure it is still the caller's.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an address that the driver does not know, or knows as another
/// kind.
cuh_status cuh_device_ptr_adopt(cuh_context context,
                                cuh_stream stream,
                                uint64_t address,
                                size_t size,
                                int32_t allocated_by,
                                cuh_device_ptr *out);

/// A part of a buffer. It shares the whole's deallocation stream and recorded uses.
///
/// Owns: `out` carries a reference, and holds the whole.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range outside the buffer.
cuh_status cuh_device_ptr_view(cuh_device_ptr ptr, size_t offset, size_t size, cuh_device_ptr *out);

/// The first byte's address.
///
/// Owns: nothing: the address is valid while the handle is held.
/// Waits: no.
/// Calls back: no.
/// Fails: in the common ways only.
cuh_status cuh_device_ptr_address(cuh_device_ptr ptr, uint64_t *out);

/// The size in bytes, as it was asked for.
///
/// Owns: nothing.
/// Waits: no.
/// Calls back: no.
/// Fails: in the common ways only.
cuh_status cuh_device_ptr_size(cuh_device_ptr ptr, size_t *out);

/// The device that the memory is on, or -1 for the host, and any of CUH_DEVICE_ACCESSIBLE and
/// CUH_HOST_ACCESSIBLE.
///
/// Optional: `out_device`, `out_flags`.
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for borrowed memory that the driver does not know.
cuh_status cuh_device_ptr_location(cuh_device_ptr ptr, int32_t *out_device, uint32_t *out_flags);

/// The stream that orders the free, bound to its context, or NULL for a borrowed buffer that has none.
///
/// Owns: `out` carries a reference, unless it is NULL.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_device_ptr_deallocation_stream(cuh_device_ptr ptr, cuh_stream *out);

/// Makes `stream` order the free. An unbound default stream is bound to the current context now. `flags` is
/// 0 or CUH_ALREADY_ORDERED.
///
/// Owns: the buffer holds `stream`, and lets go of the old one.
/// Waits: no.
/// Calls back: those of a release, for the old stream.
/// Fails: CUDA_ERROR_INVALID_CONTEXT for an unbound default stream with no current context.
/// CUH_ERROR_INVALID_ARGUMENT for unknown flags.
cuh_status cuh_device_ptr_set_deallocation_stream(cuh_device_ptr ptr, cuh_stream stream, uint32_t flags);

/// Sets the deallocation stream, then releases.
///
/// Owns: takes a reference to `ptr`. After a failure the caller keeps it.
/// Waits: no.
/// Calls back: those of a release.
/// Fails: as cuh_device_ptr_set_deallocation_stream does.
cuh_status cuh_device_ptr_release_on(cuh_device_ptr ptr, cuh_stream stream, uint32_t flags);

/// Call after queuing work with the raw address: the free waits for what `stream` has queued so far. In a
/// capture, the graph holds the buffer.
///
/// Owns: nothing.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_CAPTURING for the legacy stream while a blocking stream captures.
cuh_status cuh_device_ptr_record_use(cuh_device_ptr ptr, cuh_stream stream);

/// Queues setting `size` bytes to `value`, and records the use.
///
/// Owns: nothing.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range outside the buffer.
cuh_status cuh_device_ptr_fill(cuh_device_ptr ptr,
                               size_t offset,
                               size_t size,
                               uint8_t value,
                               cuh_stream stream);

/// Queues a copy between any two buffers, and records both uses.
///
/// Owns: nothing.
/// Waits: yes, while a launch queue of the context is full, or if both are in host memory, which the driver
/// copies at once.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range outside its buffer, or for two that overlap.
cuh_status cuh_device_ptr_copy(cuh_device_ptr to,
                               size_t to_offset,
                               cuh_device_ptr from,
                               size_t from_offset,
                               size_t size,
                               cuh_stream stream);

/// Copies from any host memory, after the work on `stream`. Neither we nor the driver touch that memory
/// once the call has returned.
///
/// Optional: `from` if `size` is 0.
/// Owns: nothing.
/// Waits: yes, for the stream.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range outside the buffer. CUH_ERROR_CAPTURING for a capturing
/// stream.
cuh_status cuh_device_ptr_write(cuh_device_ptr ptr,
                                size_t offset,
                                const void *from,
                                size_t size,
                                cuh_stream stream);

/// Copies to any host memory, after the work on `stream`. The bytes are there when the call returns; after
/// a failure they are not zeroed.
///
/// Optional: `to` if `size` is 0.
/// Owns: nothing.
/// Waits: yes, for the stream.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range outside the buffer. CUH_ERROR_CAPTURING for a capturing
/// stream.
cuh_status cuh_device_ptr_read(cuh_device_ptr ptr, size_t offset, void *to, size_t size, cuh_stream stream);

/// Pinned host memory that no queued work still uses, so the host may write it at once. Release it as soon
/// as its copies are queued: it is reused only after them. Unlike cuh_device_ptr_alloc_pinned it never stalls
/// the context, and it belongs to the primary context of the stream's device. cuh_flush frees what is unused.
///
/// Owns: `out` carries a reference, and holds `stream` as its deallocation stream.
/// Waits: yes, but only if it must pin more memory while a launch queue of the context is full.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY.
cuh_status cuh_device_ptr_alloc_staging(cuh_stream stream, size_t size, cuh_device_ptr *out);

/// Queues a copy of `size` bytes into the buffer, through staging memory, so `from` is free again at once. In
/// a capture, each launch of the graph copies the bytes as they are now.
///
/// Optional: `from` if `size` is 0.
/// Owns: `ptr` outlives the copy, or in a capture the graph.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range that exceeds the buffer. CUDA_ERROR_OUT_OF_MEMORY.
cuh_status cuh_device_ptr_write_async(cuh_device_ptr ptr,
                                      size_t offset,
                                      const void *from,
                                      size_t size,
                                      cuh_stream stream);

/// Queues a copy of `size` bytes of the buffer into new staging memory. The host may read that, at its
/// address, once the stream has got this far: after an event, a notification or a host function.
///
/// Owns: `out` carries a reference. `ptr` outlives the copy, or in a capture the graph.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range that exceeds the buffer. CUDA_ERROR_OUT_OF_MEMORY.
cuh_status cuh_device_ptr_read_async(cuh_device_ptr ptr,
                                     size_t offset,
                                     size_t size,
                                     cuh_stream stream,
                                     cuh_device_ptr *out);

/// Loads PTX, a cubin or a fatbin. PTX need not end in NUL. If it does not compile, the compiler's log is
/// copied to `log` as by snprintf, and is in the error message too.
///
/// Optional: `log`.
/// Owns: `out` carries a reference. The code is copied.
/// Waits: yes, it can, and compiling takes a while.
/// Fails: with the driver's status for code that it rejects. CUDA_ERROR_INVALID_IMAGE for a cubin or fatbin
/// that is cut short.
cuh_status cuh_library_load(const void *code, size_t size, char *log, size_t log_size, cuh_library *out);

/// Like cuh_library_load, with options for compiling PTX.
///
/// Optional: `options`, `log`.
/// Owns: `out` carries a reference. The code is copied.
/// Waits: yes, it can, and compiling takes a while.
/// Fails: as cuh_library_load does.
cuh_status cuh_library_load_with(const void *code,
                                 size_t size,
                                 const struct cuh_jit_options *options,
                                 char *log,
                                 size_t log_size,
                                 cuh_library *out);

/// Like cuh_library_load, from a file.
///
/// Optional: `log`.
/// Owns: `out` carries a reference.
/// Waits: yes, it can, and compiling takes a while.
/// Fails: as cuh_library_load does. CUDA_ERROR_FILE_NOT_FOUND if the file cannot be read.
cuh_status cuh_library_load_file(const char *path, char *log, size_t log_size, cuh_library *out);

/// A handle that never unloads `raw`. If `raw` is known, it is the known handle, with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_library_borrow(struct CUlib_st *raw, cuh_handle keep_alive, cuh_library *out);

/// A handle that unloads `raw` after its last release. If `raw` is known, the known handle becomes owning.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_library_adopt(struct CUlib_st *raw, cuh_library *out);

/// The driver's CUlibrary.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_library_raw(cuh_library library, struct CUlib_st **out);

/// A buffer over the global variable of this name, of which each context has its own.
///
/// Owns: `out` carries a reference, and holds `library` and `context`.
/// Waits: yes, it can, if the driver loads the code into the context now.
/// Fails: CUDA_ERROR_NOT_FOUND.
cuh_status cuh_library_global(cuh_library library,
                              cuh_context context,
                              const char *name,
                              cuh_device_ptr *out);

/// The kernel of this name, as the compiler mangled it.
///
/// Owns: `out` carries a reference, and holds `library`.
/// Waits: no.
/// Fails: CUDA_ERROR_NOT_FOUND.
cuh_status cuh_library_kernel(cuh_library library, const char *name, cuh_kernel *out);

/// A handle for `raw`. If `raw` is known, it is the known handle, with the keep-alive added. A kernel goes
/// with its library, so there is none to adopt.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_kernel_borrow(struct CUkern_st *raw, cuh_handle keep_alive, cuh_kernel *out);

/// The driver's CUkernel. That of a module's kernel is really a CUfunction.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_kernel_raw(cuh_kernel kernel, struct CUkern_st **out);

/// One of the driver's CU_FUNC_ATTRIBUTE_ values, on `device`.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUDA_ERROR_INVALID_VALUE for an unknown attribute.
cuh_status cuh_kernel_get_attribute(cuh_kernel kernel, int32_t device, int32_t attribute, int32_t *out);

/// Sets a writable attribute on `device`, such as the limit of dynamic shared memory.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUDA_ERROR_INVALID_VALUE for a read-only attribute or a value out of
/// range.
cuh_status cuh_kernel_set_attribute(cuh_kernel kernel, int32_t device, int32_t attribute, int32_t value);

/// The size of each of the kernel's parameters, as many as fit, and how many there are. To tell, the driver
/// loads the kernel into `context`, so give one that it will run in. It needs CUDA 12.4.
///
/// Optional: `out_sizes` if `capacity` is 0.
/// Owns: nothing.
/// Waits: yes, it can the first time, if the driver loads the kernel.
/// Fails: in the common ways only.
cuh_status cuh_kernel_parameters(cuh_kernel kernel,
                                 cuh_context context,
                                 size_t *out_sizes,
                                 size_t capacity,
                                 size_t *out_count);

/// Queues the kernel on `stream`. `parameters` has a pointer to the value of each, as for cuLaunchKernel.
/// `uses` names the handles, of any kind, that the kernel needs. With no `config`, it runs as one thread.
///
/// Optional: `config`, `parameters` if the kernel has none, `uses` if `use_count` is 0.
/// Owns: the kernel and each of `uses` outlive the launch, or in a capture the graph. The parameters are
/// copied.
/// Waits: yes, while a launch queue of the context is full, or the driver loads the kernel on its first launch.
/// Fails: CUDA_ERROR_INVALID_VALUE for a shape that the device refuses. CUH_ERROR_WRONG_CONTEXT for the kernel of
/// another context's module.
cuh_status cuh_kernel_launch(cuh_kernel kernel,
                             cuh_stream stream,
                             const struct cuh_launch_config *config,
                             void **parameters,
                             const cuh_handle *uses,
                             size_t use_count);

/// Like cuh_kernel_launch, with attributes. To put such a launch into a graph, capture it.
///
/// Optional: `config`, `attributes`, `parameters` if the kernel has none, `uses` if `use_count` is 0.
/// Owns: the kernel and each of `uses` outlive the launch, or in a capture the graph. The parameters are
/// copied.
/// Waits: yes, as cuh_kernel_launch does.
/// Fails: as cuh_kernel_launch does. CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE. CUDA_ERROR_INVALID_CLUSTER_SIZE.
cuh_status cuh_kernel_launch_with(cuh_kernel kernel,
                                  cuh_stream stream,
                                  const struct cuh_launch_config *config,
                                  const struct cuh_launch_attributes *attributes,
                                  void **parameters,
                                  const cuh_handle *uses,
                                  size_t use_count);

/// Creates a pool for `device`. It keeps its memory until it is trimmed or released.
///
/// Optional: `options`.
/// Owns: `out` carries a reference.
/// Waits: yes, but only if memory has run out.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_UNSUPPORTED on a device without pools.
/// CUH_ERROR_INVALID_ARGUMENT for unknown flags.
cuh_status cuh_pool_create(int32_t device, const struct cuh_pool_options *options, cuh_pool *out);

/// The driver's default pool of `device`, borrowed.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_UNSUPPORTED on a device without pools.
cuh_status cuh_pool_default(int32_t device, cuh_pool *out);

/// The pool that cuMemAllocAsync now uses on `device`, borrowed.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_UNSUPPORTED on a device without pools.
cuh_status cuh_pool_current(int32_t device, cuh_pool *out);

/// The library's own pool, which lives until exit. Its attributes, trim and access also answer for the heap
/// of cuh_device_ptr_alloc. Once its raw value is taken or its release threshold is lowered, that call gets
/// its memory from this pool.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_UNSUPPORTED on a device without pools.
cuh_status cuh_pool_library(int32_t device, cuh_pool *out);

/// A handle that never destroys `raw`. If `raw` is known, it is the known handle, with the keep-alive
/// added. The driver cannot say where a pool's memory is, so `device` and `flags`, 0 or
/// CUH_POOL_PINNED_HOST, do.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
cuh_status cuh_pool_borrow(int32_t device,
                           struct CUmemPoolHandle_st *raw,
                           uint32_t flags,
                           cuh_handle keep_alive,
                           cuh_pool *out);

/// Like cuh_pool_borrow, but the handle destroys `raw` at its last release.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_INVALID_ARGUMENT for the device's default pool.
cuh_status cuh_pool_adopt(int32_t device, struct CUmemPoolHandle_st *raw, uint32_t flags, cuh_pool *out);

/// The driver's CUmemoryPool.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_pool_raw(cuh_pool pool, struct CUmemPoolHandle_st **out);

/// Reads a CUH_POOL_ATTR_, widened to 64 bits.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an unknown attribute.
cuh_status cuh_pool_get_attribute(cuh_pool pool, int32_t attribute, uint64_t *out);

/// Sets a writable CUH_POOL_ATTR_.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an unknown attribute. CUDA_ERROR_INVALID_VALUE for a read-only
/// one, or a watermark other than 0.
cuh_status cuh_pool_set_attribute(cuh_pool pool, int32_t attribute, uint64_t value);

/// Raises a release threshold of 0, the driver's default, to the maximum, so that the pool stops giving its
/// memory back at each synchronization. Any other threshold stays.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_pool_keep_memory(cuh_pool pool);

/// Gives unused memory back to the system, down to `bytes_to_keep`. Memory that queued work may still use is
/// not unused yet.
///
/// Owns: nothing.
/// Waits: yes, as cuh_cache_trim does.
/// Fails: in the common ways only.
cuh_status cuh_pool_trim(cuh_pool pool, size_t bytes_to_keep);

/// What `device` may do with the pool's memory: a CUH_ACCESS_.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
cuh_status cuh_pool_get_access(cuh_pool pool, int32_t device, uint32_t *out);

/// Sets a peer device's CUH_ACCESS_ to the pool's memory, present and future.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE, also for one that is no peer. CUH_ERROR_INVALID_ARGUMENT for an
/// unknown access.
cuh_status cuh_pool_set_access(cuh_pool pool, int32_t device, uint32_t access);

/// cuh_device_ptr_alloc_aligned, for a caller that has a raw stream and keeps only the address. A default
/// stream, or NULL for the legacy one, is that of the primary context of `device`. Any other must be on
/// `device`. An `alignment` of 0 means 256, and size 0 gives address 0.
///
/// Optional: `stream`.
/// Owns: the caller gains the memory at `out`, for cuh_address_free.
/// Waits: yes, if memory has run out: for memory that is on its way back, within cuh_memory_set_patience.
/// Also as cuh_stream_set_graph_memory does, at the first allocation of a capture that has a graph memory.
/// Calls back: the collectors, if memory has run out.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, which leaves as much memory free as before.
/// CUH_ERROR_WRONG_CONTEXT for a stream of another device.
cuh_status cuh_address_alloc(int32_t device,
                             struct CUstream_st *stream,
                             size_t size,
                             size_t alignment,
                             uint64_t *out);

/// Releases memory from cuh_address_alloc in the order of `stream`, as cudaFreeAsync does: if that is another
/// stream than it was allocated on, it must have been ordered after all the memory's unrecorded uses. Address
/// 0 is ignored.
///
/// Optional: `stream`.
/// Owns: takes `address` over. After a failure the caller keeps it.
/// Waits: no.
/// Calls back: those of a release.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an address that is not the start of such memory, or is not live.
cuh_status cuh_address_free(uint64_t address, struct CUstream_st *stream);

/// cuh_address_alloc, if `stream` has such memory free already, as it mostly has in a steady loop. It is for a
/// binding that holds a lock, such as Python's, and lets go of that only to fall back on cuh_address_alloc.
///
/// Optional: `stream`.
/// Owns: the caller gains the memory at `out`, for cuh_address_free.
/// Waits: no, and neither a full queue nor a free that waits can hold it up.
/// Calls back: no.
/// Fails: CUDA_ERROR_NOT_READY if it takes the other call, which does the job or says why not.
/// CUH_ERROR_INVALID_ARGUMENT for an alignment that is no power of two.
cuh_status cuh_address_try_alloc(int32_t device,
                                 struct CUstream_st *stream,
                                 size_t size,
                                 size_t alignment,
                                 uint64_t *out);

/// cuh_address_free, if the memory can go straight back to `stream`: the counterpart of cuh_address_try_alloc.
/// Memory from either way to allocate may be given to either way to free.
///
/// Optional: `stream`.
/// Owns: takes `address` over. After a failure the caller keeps it.
/// Waits: no, and neither a full queue nor a free that waits can hold it up.
/// Calls back: no.
/// Fails: as cuh_address_free does, and with CUDA_ERROR_NOT_READY if it takes that call.
cuh_status cuh_address_try_free(uint64_t address,
                                struct CUstream_st *stream);

/// The buffer that contains `address`, among those whose memory we free, or NULL if there is none. The handle
/// keeps the memory valid even after cuh_address_free. It is quick for an address that cuh_address_alloc or
/// an allocator hook gave; for any other it looks at every handle.
///
/// Owns: `out` carries a reference, unless it is NULL.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_address_find(uint64_t address, cuh_device_ptr *out);

/// The `alloc` of PyTorch's CUDAPluggableAllocator: cuh_device_ptr_alloc on `stream`, where NULL is the legacy
/// stream of the device's primary context. Another stream must outlast the free.
///
/// Optional: `stream`.
/// Owns: the caller gains the memory, for cuh_torch_free.
/// Waits: yes, as cuh_device_ptr_alloc does.
/// Fails: with NULL and a message in the log. Size 0 gives NULL too.
void *cuh_torch_alloc(size_t size,
                      int32_t device,
                      struct CUstream_st *stream);

/// The `free` of PyTorch's CUDAPluggableAllocator. It is a release, and needs only `pointer`.
///
/// Optional: `pointer`, `stream`.
/// Owns: takes `pointer` over.
/// Waits: no.
/// Calls back: those of a release.
/// Fails: with a message in the log, for a pointer that is not live.
void cuh_torch_free(void *pointer, size_t size, int32_t device, struct CUstream_st *stream);

/// The `record_stream` of PyTorch's CUDAPluggableAllocator: the free of `pointer` will also follow the work
/// that `stream`, which must outlast it, has queued by then. Memory from elsewhere is ignored.
///
/// Optional: `pointer`, `stream`.
/// Owns: nothing.
/// Waits: no.
/// Fails: with a message in the log.
void cuh_torch_record_stream(void *pointer, struct CUstream_st *stream);

/// The `malloc` of CuPy's CFunctionAllocator, whose `param` is `stream`. CuPy does not say which stream it is
/// using, so with NULL this is cuh_device_ptr_alloc_sync in the device's primary context: safe on any stream,
/// and slow without a cupy.cuda.MemoryPool in front. Otherwise it is cuh_device_ptr_alloc, for a program that
/// uses that stream alone.
///
/// Optional: `stream`.
/// Owns: the caller gains the memory, for cuh_cupy_free.
/// Waits: yes, it can, unless there is a stream.
/// Fails: with NULL and a message in the log. Size 0 gives NULL too.
void *cuh_cupy_alloc(cuh_stream stream, size_t size, int32_t device);

/// The `free` of CuPy's CFunctionAllocator. It is a release, and needs only `pointer`.
///
/// Optional: `stream`, `pointer`.
/// Owns: takes `pointer` over.
/// Waits: no.
/// Calls back: those of a release.
/// Fails: with a message in the log, for a pointer that is not live.
void cuh_cupy_free(cuh_stream stream, void *pointer, int32_t device);

/// Creates an array in `context`. Its contents are undefined. It is destroyed in the background, which
/// stalls the context as cuMemFree does.
///
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: yes, if memory has run out: for memory that is on its way back, within cuh_memory_set_patience.
/// Calls back: the collectors, if memory has run out.
/// Fails: CUH_ERROR_INVALID_ARGUMENT or CUDA_ERROR_INVALID_VALUE for a shape that cannot be.
/// CUDA_ERROR_OUT_OF_MEMORY.
cuh_status cuh_array_create(cuh_context context, const struct cuh_array_shape *shape, cuh_array *out);

/// A handle that never destroys `raw`, an array of `context`. If `raw` is known, it is the known handle,
/// with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `context` and `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_array_borrow(cuh_context context,
                            struct CUarray_st *raw,
                            cuh_handle keep_alive,
                            cuh_array *out);

/// A handle that destroys `raw`, an array of `context`, after its last release. If `raw` is known, the
/// known handle becomes owning.
///
/// Owns: `out` carries a reference, holds `context`, and takes `raw` over. After a failure `raw` is still
/// the caller's.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a level of a mipmapped array that we know.
cuh_status cuh_array_adopt(cuh_context context, struct CUarray_st *raw, cuh_array *out);

/// The driver's CUarray. After queuing work with it, call cuh_stream_hold.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_array_raw(cuh_array array, struct CUarray_st **out);

/// The context that the array belongs to.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_array_context(cuh_array array, cuh_context *out);

/// The array's width, height and depth in elements, with 0 for an axis that it lacks.
///
/// Optional: `out_width`, `out_height`, `out_depth`.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_array_extent(cuh_array array, size_t *out_width, size_t *out_height, size_t *out_depth);

/// The rest of the array's shape, as in cuh_array_shape.
///
/// Optional: `out_format`, `out_channels`, `out_flags`.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_array_format(cuh_array array,
                            int32_t *out_format,
                            uint32_t *out_channels,
                            uint32_t *out_flags);

/// Copies into the region from `size` bytes of any host memory, after the work on `stream`. Neither we nor
/// the driver touch that memory once the call has returned.
///
/// Optional: `region`.
/// Owns: nothing.
/// Waits: yes, for the stream.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a region outside the array or larger than `size`.
/// CUH_ERROR_WRONG_CONTEXT for a stream of another context. CUH_ERROR_CAPTURING for a capturing stream.
cuh_status cuh_array_write(cuh_array array,
                           const struct cuh_array_region *region,
                           const void *from,
                           size_t size,
                           cuh_stream stream);

/// Copies the region to `size` bytes of any host memory, after the work on `stream`. The bytes are there
/// when the call returns; after a failure they are not zeroed.
///
/// Optional: `region`.
/// Owns: nothing.
/// Waits: yes, for the stream.
/// Fails: as cuh_array_write does.
cuh_status cuh_array_read(cuh_array array,
                          const struct cuh_array_region *region,
                          void *to,
                          size_t size,
                          cuh_stream stream);

/// Queues a copy into the region, from `offset` on in `from`.
///
/// Optional: `region`.
/// Owns: the array and the buffer outlive the copy, or in a capture the graph.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a region outside the array or the buffer. CUH_ERROR_WRONG_CONTEXT
/// for a stream of another context.
cuh_status cuh_array_copy_from_buffer(cuh_array array,
                                      const struct cuh_array_region *region,
                                      cuh_device_ptr from,
                                      size_t offset,
                                      cuh_stream stream);

/// Queues a copy of the region, to `offset` on in `to`.
///
/// Optional: `region`.
/// Owns: the array and the buffer outlive the copy, or in a capture the graph.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: as cuh_array_copy_from_buffer does.
cuh_status cuh_array_copy_to_buffer(cuh_array array,
                                    const struct cuh_array_region *region,
                                    cuh_device_ptr to,
                                    size_t offset,
                                    cuh_stream stream);

/// Queues a copy between two regions that have the same extent and size of element, and do not overlap.
///
/// Optional: `to_region`, `from_region`.
/// Owns: both arrays outlive the copy, or in a capture the graph.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for regions that are not so, or are outside their arrays.
/// CUH_ERROR_WRONG_CONTEXT unless the arrays and the stream are of one context.
cuh_status cuh_array_copy(cuh_array to,
                          const struct cuh_array_region *to_region,
                          cuh_array from,
                          const struct cuh_array_region *from_region,
                          cuh_stream stream);

/// Creates `levels` arrays in `context`: the first of `shape`, and each other half as large along each
/// axis.
///
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: yes, if memory has run out: for memory that is on its way back, within cuh_memory_set_patience.
/// Calls back: the collectors, if memory has run out.
/// Fails: as cuh_array_create does. CUH_ERROR_INVALID_ARGUMENT for no levels, or more than the shape can be
/// halved into.
cuh_status cuh_mipmapped_array_create(cuh_context context,
                                      const struct cuh_array_shape *shape,
                                      uint32_t levels,
                                      cuh_mipmapped_array *out);

/// A handle that never destroys `raw`, a mipmapped array of `context`. If `raw` is known, it is the known
/// handle, with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `context` and `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_mipmapped_array_borrow(cuh_context context,
                                      struct CUmipmappedArray_st *raw,
                                      cuh_handle keep_alive,
                                      cuh_mipmapped_array *out);

/// A handle that destroys `raw`, a mipmapped array of `context`, after its last release. If `raw` is known,
/// the known handle becomes owning.
///
/// Owns: `out` carries a reference, holds `context`, and takes `raw` over. After a failure `raw` is still
/// the caller's.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_mipmapped_array_adopt(cuh_context context,
                                     struct CUmipmappedArray_st *raw,
                                     cuh_mipmapped_array *out);

/// The driver's CUmipmappedArray. After queuing work with it, call cuh_stream_hold.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_mipmapped_array_raw(cuh_mipmapped_array mipmap, struct CUmipmappedArray_st **out);

/// The context that the mipmapped array belongs to.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_mipmapped_array_context(cuh_mipmapped_array mipmap, cuh_context *out);

/// One level, counted from 0.
///
/// Owns: `out` carries a reference, and holds `mipmap`.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_VALUE past the last level.
cuh_status cuh_mipmapped_array_level(cuh_mipmapped_array mipmap, uint32_t level, cuh_array *out);

/// The most free bytes that one stream, and that all the streams of one device, may keep. Both are SIZE_MAX
/// at first, since that memory moves to where it is needed.
///
/// Optional: `out_stream_bytes`, `out_device_bytes`.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_cache_get_limits(size_t *out_stream_bytes, size_t *out_device_bytes);

/// Sets those limits, for every stream and device. What streams have beyond them goes to their heap.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_cache_set_limits(size_t stream_bytes, size_t device_bytes);

/// How many allocations the streams of `device` have served from their own free memory, for how many they had
/// to get more, and how many free bytes they keep now.
///
/// Optional: `out_hits`, `out_misses`, `out_bytes`.
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
cuh_status cuh_cache_statistics(int32_t device,
                                uint64_t *out_hits,
                                uint64_t *out_misses,
                                uint64_t *out_bytes);

/// Gives the idle memory of the heaps of `device` back: to the system, or to the pool that it came from.
/// Memory that queued work may still use is not idle yet. It also trims the driver's memory for graphs'
/// allocation nodes.
///
/// Owns: nothing.
/// Waits: yes, for up to 20 ms, if a stream that we do not own has left memory behind.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
cuh_status cuh_cache_trim(int32_t device);

/// Sends messages to `callback`, or with NULL to stderr. They are dropped once `host` is detached. The few
/// that arise where user code must not run go to stderr.
///
/// Optional: `host`, `callback`, `user`.
/// Owns: holds `host` until the callback is replaced.
/// Waits: yes, for the previous callback to return on other threads.
/// Calls back: `callback`, from any later call and from our threads.
/// Fails: in the common ways only.
cuh_status cuh_log_set_callback(cuh_host host, cuh_log_callback callback, void *user);

/// Sets the CUH_LOG_ level. It starts as CUHANDLE_LOG says: off, error, warn, info or debug.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an unknown level.
cuh_status cuh_log_set_level(int32_t level);

/// Names the resource in reports and log messages. An empty label removes it.
///
/// Owns: nothing: the text is copied.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_handle_set_label(cuh_handle handle, const char *label);

/// The resource's label, which is empty if it has none. The text is copied as by snprintf, and `out_length`
/// gets its whole length.
///
/// Optional: `buffer` if `size` is 0, `out_length`.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_handle_label(cuh_handle handle, char *buffer, size_t size, size_t *out_length);

/// Describes what is alive and what holds it, in a CUH_REPORT_ format. It is for people, and its wording
/// may change. It calls neither the driver nor user code. The text is copied as by snprintf, and
/// `out_length` gets its whole length.
///
/// Optional: `buffer` if `size` is 0, `out_length`.
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an unknown format.
cuh_status cuh_report(int32_t format, char *buffer, size_t size, size_t *out_length);

/// Lends a buffer as a tensor, with no copy. `consumer` is made to wait for `producer`, by default the
/// buffer's deallocation stream. The deleter is safe wherever cuh_release is, and lets go of the buffer once
/// the work that `consumer` has queued by then is done. With no `consumer` nothing is made to wait. Then, or
/// if `consumer` was borrowed with no keep-alive and so may be gone, the deleter lets go after all the work
/// in the context, which is slow.
///
/// Optional: `producer`, `consumer`.
/// Owns: `out` holds `ptr` and `consumer` until its deleter is called, exactly once.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for elements that are outside the buffer or not aligned.
/// CUH_ERROR_CAPTURING if one of the two streams is in a capture that the other is not in.
cuh_status cuh_dlpack_export(cuh_device_ptr ptr,
                             const struct cuh_tensor_layout *layout,
                             cuh_stream producer,
                             cuh_stream consumer,
                             struct DLManagedTensorVersioned **out);

/// Like cuh_dlpack_export, for a consumer of DLPack before 1.0.
///
/// Optional: `producer`, `consumer`.
/// Owns: `out` holds `ptr` and `consumer` until its deleter is called, exactly once.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: as cuh_dlpack_export does. CUH_ERROR_INVALID_ARGUMENT for a read-only or padded tensor.
cuh_status cuh_dlpack_export_legacy(cuh_device_ptr ptr,
                                    const struct cuh_tensor_layout *layout,
                                    cuh_stream producer,
                                    cuh_stream consumer,
                                    struct DLManagedTensor **out);

/// Takes over a tensor in device, pinned or managed memory, as a buffer that spans its elements. `stream`,
/// the one that the producer was told of, becomes the deallocation stream. The deleter runs as an owner's
/// callback does, once the buffer is released and its uses are done, unless `host` is detached by then.
///
/// Optional: `stream`, `host`, `out_layout`.
/// Owns: `out` carries a reference. It takes `tensor` over even if it fails: the deleter has then run.
/// Waits: no.
/// Calls back: the tensor's deleter, exactly once.
/// Fails: CUH_ERROR_UNSUPPORTED for another major version. CUH_ERROR_INVALID_ARGUMENT for a device, type,
/// shape or strides that are malformed or do not fit the memory. CUDA_ERROR_INVALID_DEVICE.
/// CUH_ERROR_WRONG_CONTEXT for a stream of another device.
cuh_status cuh_dlpack_import(struct DLManagedTensorVersioned *tensor,
                             cuh_stream stream,
                             cuh_host host,
                             struct cuh_tensor_layout *out_layout,
                             cuh_device_ptr *out);

/// Like cuh_dlpack_import, from a producer of DLPack before 1.0.
///
/// Optional: `stream`, `host`, `out_layout`.
/// Owns: `out` carries a reference. It takes `tensor` over even if it fails: the deleter has then run.
/// Waits: no.
/// Calls back: the tensor's deleter, exactly once.
/// Fails: as cuh_dlpack_import does.
cuh_status cuh_dlpack_import_legacy(struct DLManagedTensor *tensor,
                                    cuh_stream stream,
                                    cuh_host host,
                                    struct cuh_tensor_layout *out_layout,
                                    cuh_device_ptr *out);

/// An empty graph, whose work will run in `context`.
///
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_graph_create(cuh_context context, cuh_graph *out);

/// A handle that never destroys `raw`, a graph for `context`. If `raw` is known, it is the known handle,
/// with the keep-alive added. What is added through the handle stays with the raw graph after its release.
/// The driver gives a graph no identity but its address, so `raw` must outlive the handle and its nodes.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: in the common ways only.
cuh_status cuh_graph_borrow(cuh_context context,
                            struct CUgraph_st *raw,
                            cuh_handle keep_alive,
                            cuh_graph *out);

/// A handle that destroys `raw`, a graph for `context`, at its last release. If `raw` is known, the known
/// handle becomes owning.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a known child graph.
cuh_status cuh_graph_adopt(cuh_context context, struct CUgraph_st *raw, cuh_graph *out);

/// The driver's CUgraph. Clones and executables that other code makes of it hold what it holds. Other code
/// must not use it during a call of ours on it, nor remove a node that has a handle.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: in the common ways only.
cuh_status cuh_graph_raw(cuh_graph graph, struct CUgraph_st **out);

/// The context that the graph's work runs in.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_graph_context(cuh_graph graph, cuh_context *out);

/// A new graph with the same nodes. The two then change independently.
///
/// Owns: `out` carries a reference, and holds what `graph` holds.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUDA_ERROR_NOT_SUPPORTED for a graph with allocation or free nodes.
cuh_status cuh_graph_clone(cuh_graph graph, cuh_graph *out);

/// Holds `handles`, of any kind, for as long as the graph lives, or a clone, an executable or a launch made
/// of it from now on.
///
/// Optional: `handles` if `count` is 0.
/// Owns: the graph holds each of `handles`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a handle that holds the graph.
cuh_status cuh_graph_attach(cuh_graph graph, const cuh_handle *handles, size_t count);

/// Creates a condition for one conditional node of `graph`. It is a CUgraphConditionalHandle, for a kernel to
/// set with cudaGraphSetConditional. Each launch starts with it at `initial`. It needs CUDA 12.3.
///
/// Owns: nothing: the condition goes with the graph.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: in the common ways only.
cuh_status cuh_graph_create_condition(cuh_graph graph, uint32_t initial, uint64_t *out);

/// Adds a node of a CUH_CONDITIONAL_ kind with empty bodies. More than one body needs CUDA 12.8. The driver
/// lets such a graph have one executable at a time, and refuses to copy it.
///
/// Optional: `after` if `after_count` is 0.
/// Owns: `out` carries a reference, and holds the graph.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a condition or a dependency of another graph.
cuh_status cuh_graph_add_conditional(cuh_graph graph,
                                     const cuh_graph_node *after,
                                     size_t after_count,
                                     uint64_t condition,
                                     int32_t kind,
                                     uint32_t bodies,
                                     cuh_graph_node *out);

/// One body of a conditional node, counted from 0. Add nodes to it, or capture into it.
///
/// Owns: `out` carries a reference, and holds the outermost graph.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT if the node has no such body.
cuh_status cuh_graph_node_body(cuh_graph_node node, uint32_t index, cuh_graph *out);

/// Like cuh_stream_begin_capture, but the work goes into `graph`, after its nodes `after`, and ending the
/// capture gives that graph. It may be the body of a conditional node. It needs CUDA 12.3.
///
/// If the capture is voided, the outermost graph is lost: calls on it fail, and it is leaked, since the driver
/// would crash in destroying it.
///
/// Optional: `after` if `after_count` is 0.
/// Owns: the capture holds `graph`.
/// Waits: yes, while another thread is synchronizing the stream or its context.
/// Fails: as cuh_stream_begin_capture does. CUH_ERROR_WRONG_CONTEXT for a graph of another context.
cuh_status cuh_stream_begin_capture_into(cuh_stream stream,
                                         cuh_graph graph,
                                         const cuh_graph_node *after,
                                         size_t after_count,
                                         int32_t mode);

/// cuh_graph_add_conditional as the next work of the stream's capture, which must have been begun with
/// cuh_stream_begin_capture_into.
///
/// Owns: `out` carries a reference, and holds the graph.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT if the stream is in no such capture. If the capture is voided during the
/// call, the node may have been added.
cuh_status cuh_stream_capture_conditional(cuh_stream stream,
                                          uint64_t condition,
                                          int32_t kind,
                                          uint32_t bodies,
                                          cuh_graph_node *out);

/// Makes an executable in the graph's context. `flags` are the driver's CUDA_GRAPH_INSTANTIATE_FLAG_
/// values.
///
/// Owns: `out` carries a reference, and holds what `graph` holds now.
/// Waits: yes, while a launch queue of the context is full, or if memory has run out.
/// Fails: CUDA_ERROR_INVALID_VALUE for unknown flags, or dependencies that form a cycle.
/// CUH_ERROR_INVALID_ARGUMENT for two child graphs that share a graph memory.
cuh_status cuh_graph_instantiate(cuh_graph graph, uint32_t flags, cuh_graph_exec *out);

/// A handle that never destroys `raw`, an executable of `context`. If `raw` is known, it is the known
/// handle, with the keep-alive added. An executable that is only borrowed can be launched, but not updated.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`, as do its launches.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_graph_exec_borrow(cuh_context context,
                                 struct CUgraphExec_st *raw,
                                 cuh_handle keep_alive,
                                 cuh_graph_exec *out);

/// A handle that destroys `raw`, an executable of `context`, at its last release. If `raw` is known, the
/// known handle becomes owning.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_graph_exec_adopt(cuh_context context, struct CUgraphExec_st *raw, cuh_graph_exec *out);

/// The driver's CUgraphExec. Launches by other code hold what it holds, like ours.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_graph_exec_raw(cuh_graph_exec exec, struct CUgraphExec_st **out);

/// The context that the executable was made in.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_graph_exec_context(cuh_graph_exec exec, cuh_context *out);

/// Queues the graph's work on `stream`.
///
/// Owns: the launch holds what the executable holds until it is done.
/// Waits: yes, while a launch queue of the context is full, or if memory has run out.
/// Fails: CUH_ERROR_CAPTURING for a capturing stream.
cuh_status cuh_graph_exec_launch(cuh_graph_exec exec, cuh_stream stream);

/// Gives every node the work of its counterpart in `graph`, for later launches. To update one node, pass
/// the executable to a cuh_graph_node_set_ call.
///
/// Owns: the executable holds what `graph` holds, in place of what it held.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE if the graphs differ too much; the message says how.
/// CUH_ERROR_INVALID_ARGUMENT for a borrowed executable, or one that `graph` holds.
cuh_status cuh_graph_exec_update(cuh_graph_exec exec, cuh_graph graph);

/// Makes later launches run a kernel, copy or fill node, or with `enabled` 0 skip it. `node` is of the
/// graph that the executable was made of.
///
/// Owns: nothing: a node that is skipped keeps its handles.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUDA_ERROR_INVALID_VALUE for a node of another type or graph.
cuh_status cuh_graph_exec_set_node_enabled(cuh_graph_exec exec, cuh_graph_node node, int32_t enabled);

/// Creates a graph memory for `device`. It has memory only while it has graphs or buffers.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_UNSUPPORTED on a device without virtual memory.
cuh_status cuh_graph_memory_create(int32_t device, cuh_graph_memory *out);

/// Makes cuh_device_ptr_alloc and cuh_address_alloc take from `memory` in the stream's captures, whoever
/// begins them. With NULL they take ordinary memory, of which the graph keeps every buffer to itself.
///
/// A graph whose capture other code has ended begins to share its pages at the next of these calls on its
/// stream, or when the next capture first allocates. No thread may launch it by its raw value meanwhile.
///
/// Optional: `memory`.
/// Owns: the stream holds `memory`.
/// Waits: yes, for the context's work, if it lets such a graph share its pages.
/// Fails: CUH_ERROR_WRONG_CONTEXT for memory of another device.
cuh_status cuh_stream_set_graph_memory(cuh_stream stream, cuh_graph_memory memory);

/// The stream's graph memory, or NULL.
///
/// Owns: `out` carries a reference, unless it is NULL.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_stream_graph_memory(cuh_stream stream, cuh_graph_memory *out);

/// Promises that this process records every use of a buffer's address in a capture, even on its deallocation
/// stream. A buffer that is released during a capture then stays with the graph only if the capture has used
/// it. It is for a binding whose collector finalizes buffers at any time, and cannot be taken back. Memory
/// that is allocated by address or exchanged through DLPack is not affected.
///
/// Owns: nothing.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: in the common ways only.
cuh_status cuh_promise_every_use_recorded(void);

/// The graph's nodes, whoever added them, without those of its child graphs. `out_count` is how many it
/// has; the first `capacity` are given, and the rest of the array is NULL.
///
/// Optional: `out_nodes` if `capacity` is 0.
/// Owns: each of `out_nodes` carries a reference, unless it is NULL.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: in the common ways only.
cuh_status cuh_graph_nodes(cuh_graph graph, cuh_graph_node *out_nodes, size_t capacity, size_t *out_count);

/// The handle for `raw`, a node of `graph`. A node goes with its graph, so there is none to adopt.
///
/// Owns: `out` carries a reference, and holds `graph`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT if the graph has no such node.
cuh_status cuh_graph_node_borrow(cuh_graph graph, struct CUgraphNode_st *raw, cuh_graph_node *out);

/// The node of `clone` that was copied from `node`, when its graph was cloned or made a child graph.
///
/// Owns: `out` carries a reference, and holds `clone`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT if it has none.
cuh_status cuh_graph_node_find_in_clone(cuh_graph_node node, cuh_graph clone, cuh_graph_node *out);

/// The driver's CUgraphNode. What cuh_graph_raw says holds here too.
///
/// Owns: nothing: the raw value is valid while the handle is held and the node is not removed.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: in the common ways only.
cuh_status cuh_graph_node_raw(cuh_graph_node node, struct CUgraphNode_st **out);

/// The graph that the node is directly in.
///
/// Owns: `out` carries a reference.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: in the common ways only.
cuh_status cuh_graph_node_graph(cuh_graph_node node, cuh_graph *out);

/// One of the driver's CU_GRAPH_NODE_TYPE_ values.
///
/// Owns: nothing.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: in the common ways only.
cuh_status cuh_graph_node_type(cuh_graph_node node, int32_t *out);

/// The graph inside a child-graph node. Changing it changes the node.
///
/// Owns: `out` carries a reference, and holds the outermost graph.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another type.
cuh_status cuh_graph_node_child_graph(cuh_graph_node node, cuh_graph *out);

/// Makes `node` run after `other`. A cycle is refused only by cuh_graph_instantiate.
///
/// Owns: nothing.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for nodes of two graphs. CUDA_ERROR_INVALID_VALUE if it exists, or the
/// nodes are the same.
cuh_status cuh_graph_node_add_dependency(cuh_graph_node node, cuh_graph_node other);

/// Undoes a dependency of `node` on `other`.
///
/// Owns: nothing.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for nodes of two graphs. CUDA_ERROR_INVALID_VALUE if there is none.
/// CUDA_ERROR_NOT_SUPPORTED for a graph with allocation or free nodes.
cuh_status cuh_graph_node_remove_dependency(cuh_graph_node node, cuh_graph_node other);

/// Like cuh_graph_attach, but only the graphs that still have the node hold `handles`. They stay through
/// updates of the node.
///
/// Optional: `handles` if `count` is 0.
/// Owns: the node holds each of `handles`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a handle that holds the node's graph.
cuh_status cuh_graph_node_attach(cuh_graph_node node, const cuh_handle *handles, size_t count);

/// Removes the node and its dependencies from its graph, with any child graph inside it.
///
/// Owns: the graph lets go of what the node holds. The caller still releases `node`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUDA_ERROR_NOT_SUPPORTED for a graph with allocation or free nodes.
cuh_status cuh_graph_node_remove(cuh_graph_node node);

/// Adds a node that does nothing, after the nodes `after`. The other cuh_graph_add_ calls order theirs
/// likewise.
///
/// Optional: `after` if `after_count` is 0, `out`.
/// Owns: `out` carries a reference, and holds `graph`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph. CUDA_ERROR_INVALID_VALUE for one that is
/// named twice.
cuh_status cuh_graph_add_empty(cuh_graph graph,
                               const cuh_graph_node *after,
                               size_t after_count,
                               cuh_graph_node *out);

/// Adds a node that launches `kernel`. The arguments are those of cuh_kernel_launch.
///
/// Optional: `after` if `after_count` is 0, `config`, `parameters` if the kernel has none, `uses` if
/// `use_count` is 0, `out`.
/// Owns: `out` carries a reference, and holds `graph`. The node holds `kernel` and each of `uses`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph. CUDA_ERROR_INVALID_VALUE for a shape that
/// the device refuses.
cuh_status cuh_graph_add_kernel(cuh_graph graph,
                                const cuh_graph_node *after,
                                size_t after_count,
                                cuh_kernel kernel,
                                const struct cuh_launch_config *config,
                                void **parameters,
                                const cuh_handle *uses,
                                size_t use_count,
                                cuh_graph_node *out);

/// Adds a node that copies `size` bytes.
///
/// Optional: `after` if `after_count` is 0, `out`.
/// Owns: `out` carries a reference, and holds `graph`. The node holds both buffers.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph, or for ranges that are empty, out of
/// bounds, partly on the host and partly on a device, or overlap.
cuh_status cuh_graph_add_copy(cuh_graph graph,
                              const cuh_graph_node *after,
                              size_t after_count,
                              cuh_device_ptr to,
                              size_t to_offset,
                              cuh_device_ptr from,
                              size_t from_offset,
                              size_t size,
                              cuh_graph_node *out);

/// Adds a node that sets `size` bytes from `offset` on to `value`.
///
/// Optional: `after` if `after_count` is 0, `out`.
/// Owns: `out` carries a reference, and holds `graph`. The node holds `buffer`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph, or for a range that is empty, out of
/// bounds, or partly on the host and partly on a device.
cuh_status cuh_graph_add_fill(cuh_graph graph,
                              const cuh_graph_node *after,
                              size_t after_count,
                              cuh_device_ptr buffer,
                              size_t offset,
                              size_t size,
                              uint8_t value,
                              cuh_graph_node *out);

/// Adds a node that calls `function`, as cuh_stream_launch_host_function does.
///
/// Optional: `after` if `after_count` is 0, `host`, `user`, `keep_alive`, `out`.
/// Owns: `out` carries a reference, and holds `graph`. The node holds `keep_alive`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Calls back: `function`, at each launch.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph.
cuh_status cuh_graph_add_host_function(cuh_graph graph,
                                       const cuh_graph_node *after,
                                       size_t after_count,
                                       cuh_host host,
                                       cuh_callback function,
                                       void *user,
                                       cuh_handle keep_alive,
                                       cuh_graph_node *out);

/// Adds a node that records `event`.
///
/// Optional: `after` if `after_count` is 0, `out`.
/// Owns: `out` carries a reference, and holds `graph`. The node holds `event`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph.
cuh_status cuh_graph_add_event_record(cuh_graph graph,
                                      const cuh_graph_node *after,
                                      size_t after_count,
                                      cuh_event event,
                                      cuh_graph_node *out);

/// Adds a node that waits for the latest record of `event` at the time of each launch.
///
/// Optional: `after` if `after_count` is 0, `out`.
/// Owns: `out` carries a reference, and holds `graph`. The node holds `event`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph.
cuh_status cuh_graph_add_event_wait(cuh_graph graph,
                                    const cuh_graph_node *after,
                                    size_t after_count,
                                    cuh_event event,
                                    cuh_graph_node *out);

/// Adds a node that runs a copy of `child` as it is now.
///
/// Optional: `after` if `after_count` is 0, `out`.
/// Owns: `out` carries a reference, and holds `graph`. The node holds what `child` holds.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph. CUDA_ERROR_NOT_SUPPORTED for a child with
/// allocation or free nodes.
cuh_status cuh_graph_add_child_graph(cuh_graph graph,
                                     const cuh_graph_node *after,
                                     size_t after_count,
                                     cuh_graph child,
                                     cuh_graph_node *out);

/// Adds a node that allocates `size` bytes on the graph's device at each launch, always at the same
/// address. The buffer has memory only from that node until a free node. What a launch through us leaves
/// allocated is freed after the buffer's last release, and must not be freed with the driver. A graph with
/// such nodes has one executable at a time, and cannot be cloned or lose nodes.
///
/// Optional: `after` if `after_count` is 0, `out_node`.
/// Owns: `out_node` and `out_buffer` each carry a reference. The node holds the buffer.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph, or a size of 0.
cuh_status cuh_graph_add_allocation(cuh_graph graph,
                                    const cuh_graph_node *after,
                                    size_t after_count,
                                    size_t size,
                                    cuh_graph_node *out_node,
                                    cuh_device_ptr *out_buffer);

/// Adds a node that frees the memory of `allocation`, a node from cuh_graph_add_allocation in this graph or
/// another.
///
/// Optional: `after` if `after_count` is 0, `out`.
/// Owns: `out` carries a reference, and holds `graph`. The node holds the allocation's buffer.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT if `allocation` is no such node. CUDA_ERROR_INVALID_VALUE if its own
/// graph frees it already.
cuh_status cuh_graph_add_free(cuh_graph graph,
                              const cuh_graph_node *after,
                              size_t after_count,
                              cuh_graph_node allocation,
                              cuh_graph_node *out);

/// Gives a node the work that cuh_graph_add_kernel would: in its graph, or with `exec` in that alone.
/// `exec` must have been made of the node's graph, and its later launches are changed. Clones, executables
/// and launches made earlier keep the old work, and what that uses. The same goes for the other
/// cuh_graph_node_set_ calls.
///
/// Optional: `config`, `parameters` if the kernel has none, `uses` if `use_count` is 0, `exec`.
/// Owns: the node holds `kernel` and each of `uses`, in place of what its old work used.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another type or a borrowed executable.
/// CUDA_ERROR_INVALID_VALUE for a change that the driver refuses.
cuh_status cuh_graph_node_set_kernel(cuh_graph_node node,
                                     cuh_graph_exec exec,
                                     cuh_kernel kernel,
                                     const struct cuh_launch_config *config,
                                     void **parameters,
                                     const cuh_handle *uses,
                                     size_t use_count);

/// Gives a node the work that cuh_graph_add_copy would: in its graph, or with `exec` in that alone.
///
/// Optional: `exec`.
/// Owns: the node holds both buffers, in place of what its old work used.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another type or a borrowed executable, or for ranges
/// that are empty, out of bounds or overlap. CUDA_ERROR_INVALID_VALUE for a change that the driver refuses.
cuh_status cuh_graph_node_set_copy(cuh_graph_node node,
                                   cuh_graph_exec exec,
                                   cuh_device_ptr to,
                                   size_t to_offset,
                                   cuh_device_ptr from,
                                   size_t from_offset,
                                   size_t size);

/// Gives a node the work that cuh_graph_add_fill would: in its graph, or with `exec` in that alone.
///
/// Optional: `exec`.
/// Owns: the node holds `buffer`, in place of what its old work used.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another type or a borrowed executable, or for a range
/// that is empty or out of bounds. CUDA_ERROR_INVALID_VALUE for a change that the driver refuses.
cuh_status cuh_graph_node_set_fill(cuh_graph_node node,
                                   cuh_graph_exec exec,
                                   cuh_device_ptr buffer,
                                   size_t offset,
                                   size_t size,
                                   uint8_t value);

/// Gives a node the work that cuh_graph_add_host_function would: in its graph, or with `exec` in that
/// alone.
///
/// Optional: `host`, `user`, `keep_alive`, `exec`.
/// Owns: the node holds `keep_alive`, in place of what its old work used.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Calls back: `function`, at each launch.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another type or a borrowed executable.
/// CUDA_ERROR_INVALID_VALUE for a change that the driver refuses.
cuh_status cuh_graph_node_set_host_function(cuh_graph_node node,
                                            cuh_graph_exec exec,
                                            cuh_host host,
                                            cuh_callback function,
                                            void *user,
                                            cuh_handle keep_alive);

/// Gives a node the work that cuh_graph_add_event_record would: in its graph, or with `exec` in that alone.
///
/// Optional: `exec`.
/// Owns: the node holds `event`, in place of what its old work used.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another type or a borrowed executable.
/// CUDA_ERROR_INVALID_VALUE for a change that the driver refuses.
cuh_status cuh_graph_node_set_event_record(cuh_graph_node node, cuh_graph_exec exec, cuh_event event);

/// Gives a node the work that cuh_graph_add_event_wait would: in its graph, or with `exec` in that alone.
///
/// Optional: `exec`.
/// Owns: the node holds `event`, in place of what its old work used.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another type or a borrowed executable.
/// CUDA_ERROR_INVALID_VALUE for a change that the driver refuses.
cuh_status cuh_graph_node_set_event_wait(cuh_graph_node node, cuh_graph_exec exec, cuh_event event);

/// Gives a node the work that cuh_graph_add_child_graph would: in its graph, or with `exec` in that alone.
/// In a graph this removes the old child graph and its nodes, and needs CUDA 12.2. In an executable the two
/// children must have the same shape.
///
/// Optional: `exec`.
/// Owns: the node holds what `child` holds, in place of what its old work used.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another type or a borrowed executable.
/// CUDA_ERROR_INVALID_VALUE for a change that the driver refuses.
cuh_status cuh_graph_node_set_child_graph(cuh_graph_node node, cuh_graph_exec exec, cuh_graph child);

/// A handle that never unregisters `raw`, a graphics resource of `context`. If `raw` is known, it is the
/// known handle, with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `context` and `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_graphics_resource_borrow(cuh_context context,
                                        struct CUgraphicsResource_st *raw,
                                        cuh_handle keep_alive,
                                        cuh_graphics_resource *out);

/// A handle that unregisters `raw`, a graphics resource of `context`, after its last release. If `raw` is
/// known, the known handle becomes owning.
///
/// Owns: `out` carries a reference, holds `context`, and takes `raw` over. After a failure `raw` is still
/// the caller's.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_graphics_resource_adopt(cuh_context context,
                                       struct CUgraphicsResource_st *raw,
                                       cuh_graphics_resource *out);

/// The driver's CUgraphicsResource.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_graphics_resource_raw(cuh_graphics_resource resource, struct CUgraphicsResource_st **out);

/// The context that the graphics resource belongs to.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_graphics_resource_context(cuh_graphics_resource resource, cuh_context *out);

/// Maps the resource for the work queued on `stream` from now on, and gives its memory, with `stream` as
/// the deallocation stream. The buffer's last release unmaps in the background, unless
/// cuh_graphics_resource_unmap came first.
///
/// Owns: `out` carries a reference, and holds `resource` and `stream`.
/// Waits: yes, it can, for the graphics API.
/// Fails: CUDA_ERROR_ALREADY_MAPPED, also while the last buffer's release is pending.
/// CUH_ERROR_WRONG_CONTEXT for a stream of another context. CUH_ERROR_CAPTURING for a capturing stream.
cuh_status cuh_graphics_resource_map(cuh_graphics_resource resource, cuh_stream stream, cuh_device_ptr *out);

/// Gives the memory back to the graphics API on this thread, after the work queued on `stream` so far. All
/// work that uses the mapped buffer must come before that. Calls that queue work then refuse the buffer,
/// which must still be released.
///
/// Owns: nothing.
/// Waits: yes, it can, for the graphics API.
/// Fails: CUDA_ERROR_NOT_MAPPED. CUH_ERROR_WRONG_CONTEXT for a stream of another context.
/// CUH_ERROR_CAPTURING for a capturing stream.
cuh_status cuh_graphics_resource_unmap(cuh_graphics_resource resource, cuh_stream stream);

/// How the multiprocessors of `device` divide into equal partitions of at least `min_sm_count`: how many
/// partitions there are, and how many multiprocessors each has.
///
/// Optional: `out_count`, `out_sm_count`.
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_INVALID_ARGUMENT for 0 multiprocessors, or more than the
/// device has. CUH_ERROR_UNSUPPORTED before CUDA 12.4.
cuh_status cuh_device_sm_partitions(int32_t device,
                                    uint32_t min_sm_count,
                                    uint32_t *out_count,
                                    uint32_t *out_sm_count);

/// Creates a green context, whose kernels run on one of the partitions that cuh_device_sm_partitions tells
/// of, counted from 0. It shares memory, arrays, textures and modules with the device's primary context. It
/// is destroyed in the background.
///
/// Owns: `out` carries a reference.
/// Waits: yes, it can.
/// Fails: as cuh_device_sm_partitions does. CUH_ERROR_INVALID_ARGUMENT past the last partition.
cuh_status cuh_context_create_green(int32_t device,
                                    uint32_t min_sm_count,
                                    uint32_t partition,
                                    cuh_context *out);

/// A handle that never destroys the green context `raw`. If `raw` is known, it is the known handle, with
/// the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_context_borrow_green(struct CUgreenCtx_st *raw, cuh_handle keep_alive, cuh_context *out);

/// A handle that destroys the green context `raw` after its last release. If `raw` is known, the known
/// handle becomes owning.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_context_adopt_green(struct CUgreenCtx_st *raw, cuh_context *out);

/// The driver's CUgreenCtx, or NULL if the context is not a green one.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_context_raw_green(cuh_context context, struct CUgreenCtx_st **out);

/// How many multiprocessors the context's kernels run on.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_context_sm_count(cuh_context context, uint32_t *out);

/// How many multiprocessors the stream's kernels run on. An unbound default stream answers for the context
/// that is current at this call.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_CONTEXT for an unbound default stream with no current context.
cuh_status cuh_stream_sm_count(cuh_stream stream, uint32_t *out);

/// Creates a host. It needs no driver.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUH_ERROR_SYSTEM if there is no file descriptor to be had.
cuh_status cuh_host_create(cuh_host *out);

/// A close-on-exec descriptor that is readable while tokens wait. Only wait on it: cuh_host_poll clears it.
///
/// Owns: nothing: the descriptor is valid while the handle is held.
/// Waits: no.
/// Fails: CUH_ERROR_UNSUPPORTED on Windows.
cuh_status cuh_host_fd(cuh_host host, int32_t *out);

/// Moves up to `capacity` waiting tokens into `tokens`, oldest first.
///
/// Optional: `tokens` if `capacity` is 0.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_host_poll(cuh_host host, uint64_t *tokens, size_t capacity, size_t *out_count);

/// Takes the oldest token, waiting for one if need be: for runtimes that cannot poll a descriptor, and for
/// those that want a notification's status. That is the fault or the CUH_ERROR_CONTEXT_LOST that has ended
/// its work, or else CUH_OK. A negative timeout means none.
///
/// Optional: `out_status`.
/// Owns: nothing.
/// Waits: yes, for a token.
/// Fails: CUH_ERROR_TIMEOUT.
cuh_status cuh_host_wait(cuh_host host, int64_t timeout_ms, uint64_t *out_token, cuh_status *out_status);

/// An owner that calls nothing: after its last release, `token` comes out of cuh_host_poll. After a failure
/// it does not.
///
/// Owns: `out` carries a reference, and holds `host`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_host_token_owner(cuh_host host, uint64_t token, cuh_owner *out);

/// Like cuh_owner_create, but `destroy` is skipped once `host` is detached.
///
/// Optional: `context`, `user`.
/// Owns: `out` carries a reference, and holds `host` and `context`.
/// Waits: no.
/// Calls back: `destroy`, later.
/// Fails: in the common ways only.
cuh_status cuh_host_callback_owner(cuh_host host,
                                   cuh_context context,
                                   cuh_callback destroy,
                                   void *user,
                                   cuh_owner *out);

/// Hands `token` back when `stream` has done the work queued so far, or a fault or a reset has ended that
/// work; cuh_host_wait tells which. It comes within a few milliseconds, even while releases are deferred,
/// and not always in order with the stream's other tokens. After a failure it does not come.
///
/// Owns: nothing.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_CAPTURING for a capturing stream.
cuh_status cuh_host_notify(cuh_host host, cuh_stream stream, uint64_t token);

/// Stops the host's callbacks for good, and waits for those in progress, so let go of any lock that they
/// need first. Tokens still come. A negative timeout means none.
///
/// Owns: nothing.
/// Waits: yes, for callbacks.
/// Fails: CUH_ERROR_TIMEOUT, or CUH_ERROR_WOULD_DEADLOCK inside one of its callbacks. Either way no new one
/// starts.
cuh_status cuh_host_detach(cuh_host host, int64_t timeout_ms);

/// Checks the `size` bytes that were received, and says which CUH_KIND_ they import as, and which number
/// the exporter's device has in this process.
///
/// Optional: `out_kind`, `out_device`.
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a truncated or corrupt descriptor. CUH_ERROR_UNSUPPORTED for one
/// of a later version. CUDA_ERROR_INVALID_DEVICE if the device is needed and this process does not see it.
cuh_status cuh_ipc_descriptor_info(const void *descriptor,
                                   size_t size,
                                   int32_t *out_kind,
                                   int32_t *out_device);

/// Describes a pool that was created with CUH_POOL_SHAREABLE to other processes, which need the file
/// descriptor too.
///
/// Owns: `out_fd` is the caller's to close. It closes on exec, and is -1 after a failure.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a pool that is not shareable, or was imported. CUH_ERROR_SYSTEM.
/// CUH_ERROR_UNSUPPORTED on Windows.
cuh_status cuh_pool_export(cuh_pool pool, struct cuh_ipc_descriptor *out, int32_t *out_fd);

/// Another process's pool, for cuh_device_ptr_import; it cannot allocate. Importing it again gives the same
/// handle.
///
/// Owns: `out` carries a reference. The file descriptor stays the caller's, who may close it at once.
/// Waits: yes, it can, as the driver's call does.
/// Fails: as cuh_ipc_descriptor_info does. CUH_ERROR_WRONG_KIND for a descriptor of another kind.
/// CUH_ERROR_INVALID_ARGUMENT for a file descriptor that is not open, or is another pool's.
/// CUH_ERROR_UNSUPPORTED on Windows.
cuh_status cuh_pool_import(const void *descriptor, size_t size, int32_t fd, cuh_pool *out);

/// Describes a buffer from a shareable pool to processes that have imported the pool. They may use it once
/// its allocation has completed, and must have released it, and flushed, before it is released here.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an empty buffer, a view, an import, or one that is not from a
/// shareable pool. CUH_ERROR_UNSUPPORTED on Windows.
cuh_status cuh_device_ptr_export(cuh_device_ptr ptr, struct cuh_ipc_descriptor *out);

/// Another process's buffer, from its imported `pool`, with `stream` as its deallocation stream. Importing
/// it again gives the same handle, whose free then follows both streams. Its deallocation stream stays,
/// unless that was borrowed with no keep-alive: then it has none, and the free follows the whole context.
///
/// Owns: `out` carries a reference, and holds the pool and the stream.
/// Waits: yes, it can, as the driver's call does.
/// Fails: as cuh_ipc_descriptor_info does. CUH_ERROR_WRONG_KIND for a descriptor of another kind.
/// CUH_ERROR_INVALID_ARGUMENT for a false size, or another pool than the imported one that the buffer is
/// from. CUH_ERROR_UNSUPPORTED on Windows.
cuh_status cuh_device_ptr_import(cuh_pool pool,
                                 cuh_stream stream,
                                 const void *descriptor,
                                 size_t size,
                                 cuh_device_ptr *out);

/// Describes an event that was created with CUH_EVENT_INTERPROCESS to other processes. Keep it for as long
/// as they use it.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an event without that flag, or one that was imported.
cuh_status cuh_event_export(cuh_event event, struct cuh_ipc_descriptor *out);

/// Opens another process's event in `context`, which may be of any device. Importing it there again gives
/// the same handle.
///
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: yes, it can, as the driver's call does.
/// Fails: as cuh_ipc_descriptor_info does. CUH_ERROR_WRONG_KIND for a descriptor of another kind.
/// CUH_ERROR_INVALID_ARGUMENT for the process's own event.
cuh_status cuh_event_import(cuh_context context, const void *descriptor, size_t size, cuh_event *out);

/// Describes memory that was created with CUH_PHYSICAL_MEMORY_SHAREABLE to other processes, which need the
/// file descriptor too. While that is open it keeps the memory allocated, as each import does.
///
/// Owns: `out_fd` is the caller's to close. It closes on exec, and is -1 after a failure.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for memory that is not shareable, or was imported. CUH_ERROR_SYSTEM.
/// CUH_ERROR_UNSUPPORTED on Windows.
cuh_status cuh_physical_memory_export(cuh_physical_memory memory,
                                      struct cuh_ipc_descriptor *out,
                                      int32_t *out_fd);

/// Memory that a process has exported. Importing it again gives the same handle.
///
/// Owns: `out` carries a reference. The file descriptor stays the caller's, who may close it at once.
/// Waits: yes, it can, as the driver's call does.
/// Fails: as cuh_ipc_descriptor_info does. CUH_ERROR_WRONG_KIND for a descriptor of another kind.
/// CUH_ERROR_INVALID_ARGUMENT for a false size, or a file descriptor that is not open.
/// CUH_ERROR_UNSUPPORTED on Windows.
cuh_status cuh_physical_memory_import(const void *descriptor,
                                      size_t size,
                                      int32_t fd,
                                      cuh_physical_memory *out);

/// Begins a link for the device of `context`. It may be used and released on any thread, since it has one of
/// its own for the driver's calls.
///
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: no.
/// Fails: CUH_ERROR_SYSTEM if no thread can be started.
cuh_status cuh_linker_create(cuh_context context, cuh_linker *out);

/// A handle that never destroys `raw`, a linker state of `context`. If `raw` is known, it is the known
/// handle, with the keep-alive added.
/// Call this on the thread that made `raw`: the driver allows no other, so elsewhere the handle's calls fail.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `context` and `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_linker_borrow(cuh_context context,
                             struct CUlinkState_st *raw,
                             cuh_handle keep_alive,
                             cuh_linker *out);

/// A handle that destroys `raw`, a linker state of `context`, after its last release. If `raw` is known,
/// the known handle becomes owning.
/// Call this on the thread that made `raw`, and use the handle there: the driver allows no other. Unless
/// cuh_linker_complete has succeeded, a last release on another thread is a reported leak.
///
/// Owns: `out` carries a reference, holds `context`, and takes `raw` over. After a failure `raw` is still
/// the caller's.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_linker_adopt(cuh_context context, struct CUlinkState_st *raw, cuh_linker *out);

/// The driver's CUlinkState.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_linker_raw(cuh_linker linker, struct CUlinkState_st **out);

/// The context that the linker state belongs to.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_linker_context(cuh_linker linker, cuh_context *out);

/// Adds code of the kind `input`, a CUH_LINK_ value, which messages call `name`. If the code is rejected
/// and we created the state, the compiler's log is copied to `log` as by snprintf, and is in the error
/// message too.
///
/// Optional: `name`, `log`.
/// Owns: nothing. The code is copied.
/// Waits: no, but compiling takes a while.
/// Fails: with the driver's status for code that it rejects. CUH_ERROR_INVALID_ARGUMENT for an unknown
/// `input`, or once the link is complete.
cuh_status cuh_linker_add(cuh_linker linker,
                          int32_t input,
                          const void *code,
                          size_t size,
                          const char *name,
                          char *log,
                          size_t log_size);

/// Links what was added, and gives the cubin, for cuh_library_load or cuh_module_load. Later calls give the
/// same one. `log` is as in cuh_linker_add.
///
/// Optional: `log`.
/// Owns: nothing: the cubin is valid while the handle is held.
/// Waits: no, but linking takes a while.
/// Fails: with the driver's status if the code does not link.
cuh_status cuh_linker_complete(cuh_linker linker,
                               char *log,
                               size_t log_size,
                               const void **out_code,
                               size_t *out_size);

/// One CUH_STATISTIC_ of the memory of `device`, in bytes.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_INVALID_ARGUMENT for an unknown statistic.
cuh_status cuh_memory_statistic(int32_t device, int32_t statistic, uint64_t *out);

/// Lowers the peaks of `device` to the present figures.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
cuh_status cuh_memory_reset_peaks(int32_t device);

/// Sets the most that the library may reserve on `device`, or with UINT64_MAX removes the limit. At the
/// limit, an allocation behaves as on a full device. Idle memory above it is given back, and live memory stays.
///
/// Owns: nothing.
/// Waits: yes, as cuh_cache_trim does.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
cuh_status cuh_memory_set_limit(int32_t device,
                                uint64_t bytes);

/// Sets how long a call that has run out of memory waits for memory that is on its way back, for all threads.
/// It is 10 s at first, and a negative timeout means none. A call never waits for memory that would not suffice.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_memory_set_patience(int64_t timeout_ms);

/// Has `collect` called before a call fails for lack of memory, for as long as the owner lives, so that a
/// garbage collector can run. That call then tries again.
///
/// Optional: `host`, `user`, `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive` until the last call of `collect` has returned.
/// Waits: no.
/// Calls back: `collect` on the thread of a failing call, unless a collector made that call or `host` is
/// detached.
/// Fails: in the common ways only.
cuh_status cuh_memory_add_collector(cuh_host host,
                                    cuh_collect_fn collect,
                                    void *user,
                                    cuh_handle keep_alive,
                                    cuh_owner *out);

/// Synchronous memory of a CUH_MEMORY_ kind in the primary context of `device`. This does no CUDA work: the
/// first allocation retains the context, or finds that there is no such device.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an unknown kind. CUDA_ERROR_INVALID_DEVICE for a number that no
/// device can have.
cuh_status cuh_memory_resource_for_device(int32_t device, int32_t kind, cuh_memory_resource *out);

/// Synchronous memory of a CUH_MEMORY_ kind in `context`.
///
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an unknown kind.
cuh_status cuh_memory_resource_for_context(cuh_context context, int32_t kind, cuh_memory_resource *out);

/// Stream-ordered memory from `pool`.
///
/// Owns: `out` carries a reference, and holds `pool`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_memory_resource_for_pool(cuh_pool pool, cuh_memory_resource *out);

/// Memory from the caller's own pair of functions.
///
/// Owns: `out` carries a reference, and holds `context` and the allocator's handles. The struct is copied.
/// Waits: no.
/// Calls back: the allocator's functions, later.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a missing function or unknown flags.
cuh_status cuh_memory_resource_for_allocator(cuh_context context,
                                             const struct cuh_allocator *allocator,
                                             cuh_memory_resource *out);

/// The device that its memory is on, or -1 for the host, and any of CUH_DEVICE_ACCESSIBLE and
/// CUH_HOST_ACCESSIBLE.
///
/// Optional: `out_device`, `out_flags`.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_memory_resource_location(cuh_memory_resource resource,
                                        int32_t *out_device,
                                        uint32_t *out_flags);

/// Allocates, with any context current or none. `stream` becomes the deallocation stream. NULL means the
/// legacy stream of the resource's context, or for a pool of its device's primary context. So does any
/// default stream, except for a pool.
///
/// Optional: `stream`.
/// Owns: `out` carries a reference, and holds the stream and what it needs to be freed.
/// Waits: yes, it can, unless the resource is a pool.
/// Calls back: the caller's allocator, on this thread.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, after using all idle memory. Or with the status of the
/// caller's allocator.
cuh_status cuh_memory_resource_alloc(cuh_memory_resource resource,
                                     cuh_stream stream,
                                     size_t size,
                                     cuh_device_ptr *out);

/// Like cuh_library_load, into `context` alone.
///
/// Optional: `log`.
/// Owns: `out` carries a reference, and holds `context`. The code is copied.
/// Waits: yes, it can, and compiling takes a while.
/// Fails: as cuh_library_load does.
cuh_status cuh_module_load(cuh_context context,
                           const void *code,
                           size_t size,
                           char *log,
                           size_t log_size,
                           cuh_module *out);

/// A handle that never unloads `raw`, a module of `context`. If `raw` is known, it is the known handle,
/// with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `context` and `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_module_borrow(cuh_context context,
                             struct CUmod_st *raw,
                             cuh_handle keep_alive,
                             cuh_module *out);

/// A handle that unloads `raw`, a module of `context`, after its last release. If `raw` is known, the known
/// handle becomes owning.
///
/// Owns: `out` carries a reference, holds `context`, and takes `raw` over. After a failure `raw` is still
/// the caller's.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_module_adopt(cuh_context context, struct CUmod_st *raw, cuh_module *out);

/// The driver's CUmodule.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_module_raw(cuh_module module, struct CUmod_st **out);

/// The context that the module belongs to.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_module_context(cuh_module module, cuh_context *out);

/// The driver's CUfunction of this name, as the compiler mangled it. After capturing a launch of it, give
/// the module to cuh_stream_hold.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: yes, it can, if the driver loads the function now.
/// Fails: CUDA_ERROR_NOT_FOUND.
cuh_status cuh_module_raw_function(cuh_module module, const char *name, struct CUfunc_st **out);

/// The kernel of this name, as the compiler mangled it, for the streams of the module's context.
///
/// Owns: `out` carries a reference, and holds `module`.
/// Waits: yes, it can, if the driver loads the function now.
/// Fails: CUDA_ERROR_NOT_FOUND.
cuh_status cuh_module_kernel(cuh_module module, const char *name, cuh_kernel *out);

/// A buffer over the global variable of this name.
///
/// Owns: `out` carries a reference, and holds `module`.
/// Waits: no.
/// Fails: CUDA_ERROR_NOT_FOUND.
cuh_status cuh_module_global(cuh_module module, const char *name, cuh_device_ptr *out);

/// Creates a texture over `array` for the kernels of `context`.
///
/// Optional: `options`.
/// Owns: `out` carries a reference, and holds `context` and `array`.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_WRONG_CONTEXT for an array of another context. CUH_ERROR_INVALID_ARGUMENT or
/// CUDA_ERROR_INVALID_VALUE for options that cannot be.
cuh_status cuh_texture_create_from_array(cuh_context context,
                                         cuh_array array,
                                         const struct cuh_texture_options *options,
                                         cuh_texture *out);

/// Creates a texture over every level of `mipmap` for the kernels of `context`.
///
/// Optional: `options`.
/// Owns: `out` carries a reference, and holds `context` and `mipmap`.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: as cuh_texture_create_from_array does.
cuh_status cuh_texture_create_from_mipmapped_array(cuh_context context,
                                                   cuh_mipmapped_array mipmap,
                                                   const struct cuh_texture_options *options,
                                                   cuh_texture *out);

/// Creates a texture over device, managed or pinned memory for the kernels of `context`. The address must
/// have the device's texture alignment, as those of whole allocations do.
///
/// Optional: `options`.
/// Owns: `out` carries a reference, and holds `context` and `buffer`.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_WRONG_CONTEXT for memory of another context or device. CUH_ERROR_INVALID_ARGUMENT for a
/// layout that exceeds the buffer or is not aligned. CUH_ERROR_UNSUPPORTED for an unknown format.
cuh_status cuh_texture_create_from_buffer(cuh_context context,
                                          cuh_device_ptr buffer,
                                          const struct cuh_texture_layout *layout,
                                          const struct cuh_texture_options *options,
                                          cuh_texture *out);

/// A handle that never destroys `raw`, a texture of `context`. If `raw` is known, it is the known handle,
/// with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `context` and `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_texture_borrow(cuh_context context, uint64_t raw, cuh_handle keep_alive, cuh_texture *out);

/// A handle that destroys `raw`, a texture of `context`, after its last release. `backing` is what it was
/// made over. If `raw` is known, the known handle becomes owning.
///
/// Optional: `backing`.
/// Owns: `out` carries a reference, holds `context` and `backing`, and takes `raw` over. After a failure
/// `raw` is still the caller's.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_texture_adopt(cuh_context context, uint64_t raw, cuh_handle backing, cuh_texture *out);

/// The driver's CUtexObject, to pass to a kernel of its context. In another it is some other texture.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_texture_raw(cuh_texture texture, uint64_t *out);

/// The context that the texture belongs to.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_texture_context(cuh_texture texture, cuh_context *out);

/// Creates a surface over `array` for the kernels of `context`.
///
/// Owns: `out` carries a reference, and holds `context` and `array`.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_WRONG_CONTEXT for an array of another context. CUH_ERROR_INVALID_ARGUMENT for one
/// without CUH_ARRAY_SURFACE.
cuh_status cuh_surface_create(cuh_context context, cuh_array array, cuh_surface *out);

/// A handle that never destroys `raw`, a surface of `context`. If `raw` is known, it is the known handle,
/// with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `context` and `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_surface_borrow(cuh_context context, uint64_t raw, cuh_handle keep_alive, cuh_surface *out);

/// A handle that destroys `raw`, a surface of `context`, after its last release. `backing` is what it was
/// made over. If `raw` is known, the known handle becomes owning.
///
/// Optional: `backing`.
/// Owns: `out` carries a reference, holds `context` and `backing`, and takes `raw` over. After a failure
/// `raw` is still the caller's.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_surface_adopt(cuh_context context, uint64_t raw, cuh_handle backing, cuh_surface *out);

/// The driver's CUsurfObject, to pass to a kernel of its context. In another it is some other surface.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_surface_raw(cuh_surface surface, uint64_t *out);

/// The context that the surface belongs to.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_surface_context(cuh_surface surface, cuh_context *out);

/// A buffer that can grow, for the device of `stream`, which orders its free. Addresses for `capacity`
/// bytes are set aside, which costs no memory. `flags` are CUH_PHYSICAL_MEMORY_ ones. Any stream may use it
/// at once.
///
/// Owns: `out` carries a reference, and holds the stream.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, after using all idle memory. CUH_ERROR_UNSUPPORTED on a
/// device without virtual memory. CUH_ERROR_INVALID_ARGUMENT for unknown flags, or a size that overflows.
cuh_status cuh_device_ptr_alloc_virtual(cuh_stream stream,
                                        size_t size,
                                        size_t capacity,
                                        uint32_t flags,
                                        cuh_device_ptr *out);

/// A new buffer of `size` bytes that begins with the memory of `ptr`: nothing is copied, and a write to
/// either shows in both. It has the same address if the addresses after `ptr` are free. It starts with the
/// deallocation stream of `ptr`, and its new part has the kind of memory and the access of the last
/// mapping.
///
/// Owns: `out` carries a reference. The old buffer stays valid, and is still the caller's to release.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, after using all idle memory. CUH_ERROR_INVALID_ARGUMENT
/// for a smaller size, a view, or a buffer that is not of virtual memory.
cuh_status cuh_device_ptr_grow(cuh_device_ptr ptr, size_t size, cuh_device_ptr *out);

/// A buffer over all of `mappings`, each of which must begin where the one before ends. `stream` is its
/// deallocation stream. It can grow.
///
/// Optional: `mappings` if `count` is 0.
/// Owns: `out` carries a reference, and holds the stream, and the mappings until its uses are done.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for mappings that are out of order or leave a gap.
cuh_status cuh_device_ptr_from_mappings(cuh_stream stream,
                                        const cuh_mapping *mappings,
                                        size_t count,
                                        cuh_device_ptr *out);

/// Like cuh_device_ptr_from_mappings, but maps `memory` itself, in order, at new addresses.
///
/// Optional: `memory` if `count` is 0.
/// Owns: `out` carries a reference, and holds the stream and the memory.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY if addresses have run out.
cuh_status cuh_device_ptr_from_physical_memory(cuh_stream stream,
                                               const cuh_physical_memory *memory,
                                               size_t count,
                                               cuh_device_ptr *out);

/// How many mappings a buffer of virtual memory has.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a view, or a buffer that is not of virtual memory.
cuh_status cuh_device_ptr_mapping_count(cuh_device_ptr ptr, size_t *out);

/// One of a buffer's mappings, which are in order of address.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a view, or a buffer that is not of virtual memory, or an index out
/// of range.
cuh_status cuh_device_ptr_mapping(cuh_device_ptr ptr, size_t index, cuh_mapping *out);

/// What the sizes and the addresses of memory with these CUH_PHYSICAL_MEMORY_ `flags` are multiples of.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_UNSUPPORTED on a device without virtual memory.
/// CUH_ERROR_INVALID_ARGUMENT for unknown flags.
cuh_status cuh_physical_memory_granularity(int32_t device, uint32_t flags, size_t *out);

/// Allocates `size` bytes for `device`, rounded up to the granularity. `flags` are CUH_PHYSICAL_MEMORY_
/// ones.
///
/// Owns: `out` carries a reference.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, after using all idle memory. CUDA_ERROR_INVALID_DEVICE.
/// CUH_ERROR_UNSUPPORTED on a device without virtual memory. CUH_ERROR_INVALID_ARGUMENT for unknown flags,
/// or a size that is 0 or overflows.
cuh_status cuh_physical_memory_create(int32_t device, size_t size, uint32_t flags, cuh_physical_memory *out);

/// A handle that never releases `raw`, a CUmemGenericAllocationHandle of exactly `size` bytes, on `device`
/// or on the host for it. If `raw` is known, it is the known handle, with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_WRONG_CONTEXT for memory on another device.
/// CUH_ERROR_INVALID_ARGUMENT for a size that cannot be right.
cuh_status cuh_physical_memory_borrow(int32_t device,
                                      uint64_t raw,
                                      size_t size,
                                      cuh_handle keep_alive,
                                      cuh_physical_memory *out);

/// Like cuh_physical_memory_borrow, but the handle calls cuMemRelease, once, at its last release.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_WRONG_CONTEXT for memory on another device.
/// CUH_ERROR_INVALID_ARGUMENT for a size that cannot be right.
cuh_status cuh_physical_memory_adopt(int32_t device, uint64_t raw, size_t size, cuh_physical_memory *out);

/// The driver's CUmemGenericAllocationHandle.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_physical_memory_raw(cuh_physical_memory memory, uint64_t *out);

/// The size in bytes, after rounding.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_physical_memory_size(cuh_physical_memory memory, size_t *out);

/// The device that the memory is on, or -1 for the host, and any of CUH_DEVICE_ACCESSIBLE and
/// CUH_HOST_ACCESSIBLE.
///
/// Optional: `out_device`, `out_flags`.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_physical_memory_location(cuh_physical_memory memory, int32_t *out_device, uint32_t *out_flags);

/// Reserves `size` bytes of addresses, rounded up to the devices' granularity. `alignment` is a power of
/// two, or 0 for the granularity. `hint` is the address to ask for, or 0; the driver may choose another.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY if addresses have run out. CUH_ERROR_INVALID_ARGUMENT for a size that is
/// 0 or overflows, another alignment, or a hint that is no multiple of the granularity.
cuh_status cuh_reservation_create(size_t size, size_t alignment, uint64_t hint, cuh_reservation *out);

/// A handle that never frees the reservation of exactly `size` bytes at `address`. If that is known, it is
/// the known handle, with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range that cannot be right.
cuh_status cuh_reservation_borrow(uint64_t address, size_t size, cuh_handle keep_alive, cuh_reservation *out);

/// Like cuh_reservation_borrow, but the handle frees the reservation at its last release.
///
/// Owns: `out` carries a reference, and takes `address` over. After a failure it is still the caller's.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range that cannot be right.
cuh_status cuh_reservation_adopt(uint64_t address, size_t size, cuh_reservation *out);

/// The first address.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_reservation_address(cuh_reservation reservation, uint64_t *out);

/// The size in bytes, after rounding.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_reservation_size(cuh_reservation reservation, size_t *out);

/// Maps all of `memory` at `offset`, a multiple of its granularity, in `reservation`. The memory's device
/// may read and write it, and so may the host if it is host memory.
///
/// Owns: `out` carries a reference, and holds the reservation and the memory.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range that is misaligned, exceeds the reservation, or has other
/// memory mapped, also by a mapping whose release is pending.
cuh_status cuh_mapping_create(cuh_reservation reservation,
                              size_t offset,
                              cuh_physical_memory memory,
                              cuh_mapping *out);

/// A handle that never unmaps `memory`, all of which is mapped at `offset` in `reservation`. If the mapping
/// is known, it is the known handle, with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds the reservation, the memory and `keep_alive`.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range that is misaligned, exceeds the reservation, or has other
/// memory mapped.
cuh_status cuh_mapping_borrow(cuh_reservation reservation,
                              size_t offset,
                              cuh_physical_memory memory,
                              cuh_handle keep_alive,
                              cuh_mapping *out);

/// Like cuh_mapping_borrow, but the handle unmaps at its last release. After a failure the mapping is still
/// the caller's.
///
/// Owns: `out` carries a reference, and holds the reservation and the memory.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range that is misaligned, exceeds the reservation, or has other
/// memory mapped.
cuh_status cuh_mapping_adopt(cuh_reservation reservation,
                             size_t offset,
                             cuh_physical_memory memory,
                             cuh_mapping *out);

/// The first byte's address.
///
/// Owns: nothing: the address is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_mapping_address(cuh_mapping mapping, uint64_t *out);

/// The size in bytes, which is that of its memory.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_mapping_size(cuh_mapping mapping, size_t *out);

/// The memory that is mapped.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_mapping_physical_memory(cuh_mapping mapping, cuh_physical_memory *out);

/// The reservation that it is mapped into.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
cuh_status cuh_mapping_reservation(cuh_mapping mapping, cuh_reservation *out);

/// What `device` may do with the mapping: a CUH_ACCESS_.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
cuh_status cuh_mapping_get_access(cuh_mapping mapping, int32_t device, uint32_t *out);

/// Sets a device's CUH_ACCESS_ to the mapping. It takes effect at once, for queued work too.
///
/// Owns: nothing.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUDA_ERROR_INVALID_DEVICE, also for one that is no peer. CUH_ERROR_INVALID_ARGUMENT for an
/// unknown access.
cuh_status cuh_mapping_set_access(cuh_mapping mapping, int32_t device, uint32_t access);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* CUHANDLE_H */
