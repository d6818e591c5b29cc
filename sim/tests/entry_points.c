/* What a binding needs in order to start, and the statuses that it can meet. */
#include "harness.h"

/* Each version of each call has a type named PFN_<call>_v<version>. */
static void every_version_of_every_call_resolves(void) {
    char path[4096], line[1024], name[128], after;
    int version, found = 0;
    snprintf(path, sizeof path, "%s/cudaTypedefs.h", getenv("CUDA_INCLUDE_DIR"));
    FILE *header = fopen(path, "r");
    if (!header) {
        perror(path);
        _exit(1);
    }
    while (fgets(line, sizeof line, header)) {
        const char *type = strstr(line, "*PFN_");
        void *function;
        if (!type || sscanf(type, "*PFN_%127[^_]_v%d%c", name, &version, &after) != 3) continue;
        if (after != ')' || version > 13000) continue;
        OK(cuGetProcAddress(name, &function, version, 0, NULL));
        check_equal(function != NULL, 1, name, __FILE__, __LINE__);
        found++;
    }
    fclose(header);
    EQUAL(found > 400, 1);
}

static void unmodelled_call_refuses_and_says_which(void) {
    CUresult (*function)(CUmemGenericAllocationHandle *, const CUmulticastObjectProp *);
    const void *table = &table;
    char said[128] = "";
    int ends[2];
    start();
    EQUAL(cuGetExportTable(&table, &(CUuuid){{1}}), CUDA_ERROR_INVALID_VALUE);
    EQUAL(table == NULL, 1);
    OK(cuGetProcAddress("cuMulticastCreate", (void **)&function, 13000, 0, NULL));
    int terminal = dup(STDERR_FILENO);
    OK(pipe(ends));
    dup2(ends[1], STDERR_FILENO);
    CUresult answer = function(NULL, NULL);
    dup2(terminal, STDERR_FILENO);
    EQUAL(answer, CUDA_ERROR_NOT_SUPPORTED);
    EQUAL(read(ends[0], said, sizeof said - 1) > 0 && strstr(said, "cuMulticastCreate"), 1);
}

static int answer_with_value(const cuhsim_launch *launch) { return *(int *)launch->parameters[1]; }

static void launch_with_attributes(void) {
    CUlibrary library;
    CUkernel kernel;
    CUdeviceptr nothing = 0;
    CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, .value.clusterDim = {2, 1, 1}};
    start();
    CUlaunchConfig config = {3, 1, 1, 32, 1, 1, 0, a, &cluster, 1};
    EQUAL(cuLibraryLoadFromFile(&library, "absent.ptx", NULL, NULL, 0, NULL, NULL, 0), CUDA_ERROR_FILE_NOT_FOUND);
    OK(cuLibraryLoadData(&library, PTX, NULL, NULL, 0, NULL, NULL, 0));
    OK(cuLibraryGetKernel(&kernel, library, "nop"));
    EQUAL(cuLaunchKernelEx(&config, (CUfunction)kernel, (void *[]){&nothing}, NULL), CUDA_ERROR_INVALID_CLUSTER_SIZE);
    config.gridDimX = 4;
    OK(cuLaunchKernelEx(&config, (CUfunction)kernel, (void *[]){&nothing}, NULL));
}

static void is_fatal(CUresult status) {
    CUdeviceptr block = 0;
    const char *name;
    start();
    register_work(answer_with_value, NULL);
    OK(cuGetErrorName(status, &name));
    OK(launch("work", a, (void *[]){&block, &status}));
    EQUAL(cuStreamSynchronize(a), status);
    EQUAL(cuMemAlloc(&block, 1), status);
    EQUAL(cuEventDestroy(event), status);
}

static void terminated_client_is_fatal(void) { is_fatal(CUDA_ERROR_MPS_CLIENT_TERMINATED); }

static void external_device_is_fatal(void) { is_fatal(CUDA_ERROR_EXTERNAL_DEVICE); }

int main(void) {
    static const Test tests[] = {
        TEST(every_version_of_every_call_resolves), TEST(unmodelled_call_refuses_and_says_which),
        TEST(launch_with_attributes), TEST(terminated_client_is_fatal), TEST(external_device_is_fatal),
    };
    return RUN(tests);
}
