/* The simulated driver cannot run PTX, so the examples give it a host function for each kernel.
 * On hardware none of this has any effect. */
#ifndef SIMULATED_KERNELS_H
#define SIMULATED_KERNELS_H

#include <string.h>

#include "../sim/include/cuhandle_sim.h"
#include "check.h"
#include "loaded_library.h"

/* What a simulated kernel returns after it has been refused memory. */
enum { SIMULATED_ILLEGAL_ADDRESS = 700 };

/* Stores the simulator's function `name` in the function pointer at `out`. Returns 0 on a real driver. */
static inline int find_in_simulator(const char *name, void *out) {
    char path[4096];
    CHECK(cuh_driver_path(path, sizeof path, NULL));
    return find_in_library(path, name, out);
}

/* Makes `function` the simulator's code for the kernel `name`, whose parameters have these sizes. */
static inline void register_simulated_kernel(const char *name, cuhsim_kernel_fn function,
                                             const size_t *parameter_sizes, uint32_t parameter_count) {
    int (*kernel_register)(const char *, cuhsim_kernel_fn, void *, const size_t *, uint32_t);
    if (find_in_simulator("cuhsim_kernel_register", &kernel_register))
        EXPECT(kernel_register(name, function, NULL, parameter_sizes, parameter_count) == 0);
}

/* For a simulated kernel: `size` bytes at a device address, or NULL if it may not use them. */
static inline void *simulated_memory(const cuhsim_launch *launch, uint64_t address, size_t size) {
    void *(*kernel_memory)(const cuhsim_launch *, uint64_t, size_t);
    EXPECT(find_in_simulator("cuhsim_kernel_memory", &kernel_memory));
    return kernel_memory(launch, address, size);
}

static inline int simulated_add_one(const cuhsim_launch *launch) {
    uint64_t threads = (uint64_t)launch->grid[0] * launch->block[0], i;
    uint64_t count = *(const uint32_t *)launch->parameters[1];
    uint32_t *values;
    if (count > threads) count = threads;
    if (count == 0) return 0;
    values = (uint32_t *)simulated_memory(launch, *(const uint64_t *)launch->parameters[0], count * sizeof *values);
    if (values == NULL) return SIMULATED_ILLEGAL_ADDRESS;
    for (i = 0; i < count; i++) values[i] += 1;
    return 0;
}

/* Registers the kernel of add_one.h. */
static inline void register_simulated_kernels(void) {
    static const size_t sizes[] = {sizeof(uint64_t), sizeof(uint32_t)};
    register_simulated_kernel("add_one", simulated_add_one, sizes, 2);
}

#endif
