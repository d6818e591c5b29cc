/* Rows about loading code and trimming pools. Included by probe.c, whose helpers they use. */

static const char BAD_PTX[] = ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry k() { bogus; }\n";
static char jit_log[1024];

static CUresult load_with_log(CUlibrary *out, const char *ptx) {
    static CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    static void *values[2];
    values[0] = jit_log; values[1] = (void *)sizeof jit_log; jit_log[0] = 0;
    return cuLibraryLoadData(out, ptx, options, values, 2, 0, 0, 0);
}
/* A load of code that does not compile succeeds. The first lookup fails, whatever name it asks for. */
static void lazy_compilation(void) {
    CUlibrary library; CUkernel kernel;
    MUST(cuInit(0));
    SAY("load", load_with_log(&library, BAD_PTX)); SAY("log", jit_log[0] != 0);
    SAY("absent_name", cuLibraryGetKernel(&kernel, library, "absent")); SAY("log", jit_log[0] != 0);
    SAY("unload", cuLibraryUnload(library));
    MUST(load_with_log(&library, PTX)); SAY("absent_in_good_code", cuLibraryGetKernel(&kernel, library, "absent"));
    unsigned count;
    MUST(load_with_log(&library, BAD_PTX));
    SAY("kernel_count", cuLibraryGetKernelCount(&count, library)); SAY("log", jit_log[0] != 0);
    start();
    MUST(load_with_log(&library, BAD_PTX));
    SAY("with_context", cuLibraryGetKernel(&kernel, library, "absent")); SAY("log", jit_log[0] != 0);
    SAY("not_code", load_with_log(&library, "not code"));
}

/* A library belongs to no context, but what its kernel takes is known only in one. */
static void kernel_parameters(void) {
    CUlibrary library; CUkernel kernel; size_t offset, size;
    MUST(cuInit(0)); MUST(load_with_log(&library, PTX)); MUST(cuLibraryGetKernel(&kernel, library, "nop"));
    SAY("no_context", cuKernelGetParamInfo(kernel, 0, &offset, &size));
    start();
    SAY("past_the_last", cuKernelGetParamInfo(kernel, 0, &offset, &size));
}

static CUresult do_nothing(void) { return CUDA_SUCCESS; }
static CUresult query_until_done(void) { while (cuStreamQuery(f.stream) == CUDA_ERROR_NOT_READY) {} return CUDA_SUCCESS; }
static CUresult query_event_until_done(void) {
    MUST(record_event());
    while (cuEventQuery(f.event) == CUDA_ERROR_NOT_READY) {}
    return CUDA_SUCCESS;
}
static int trim_gives_all_back(Call observe) {
    cuuint64_t bytes = ~(cuuint64_t)0;
    fixture(); MUST(cuMemPoolSetAttribute(f.pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &bytes));
    MUST(cuMemAllocFromPoolAsync(&t.p, 4096, f.pool, f.stream)); MUST(cuMemFreeAsync(t.p, f.stream));
    MUST(observe()); MUST(cuMemPoolTrimTo(f.pool, 0));
    MUST(cuMemPoolGetAttribute(f.pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes));
    return bytes == 0;
}
/* What the host must do between a free and a trim for the pool to give the memory up. */
static void trim_after_free(void) {
    start();
    SAY("nothing", trim_gives_all_back(do_nothing)); SAY("stream_query", trim_gives_all_back(query_until_done));
    SAY("event_query", trim_gives_all_back(query_event_until_done));
    SAY("synchronize", trim_gives_all_back(call_stream_synchronize));
}

#define CODE_SCENARIOS(X) X(lazy_compilation) X(kernel_parameters) X(trim_after_free)
