/* A kernel samples a texture whose array the caller has released. */
#include "check.h"
#include "simulated_kernels.h"

enum { WIDTH = 32, HEIGHT = 8 };

/* transpose(texture, float *out), with a block for each column and a thread for each row. */
static const char PTX[] =
    ".version 7.0\n"
    ".target sm_52\n"
    ".address_size 64\n"
    ".visible .entry transpose(.param .u64 texture, .param .u64 out) {\n"
    "    .reg .u32 %column, %row, %height, %index;\n"
    "    .reg .f32 %x, %y, %r, %g, %b, %a;\n"
    "    .reg .u64 %texture, %address;\n"
    "    mov.u32 %column, %ctaid.x;\n"
    "    mov.u32 %row, %tid.x;\n"
    "    mov.u32 %height, %ntid.x;\n"
    "    cvt.rn.f32.u32 %x, %column;\n"
    "    cvt.rn.f32.u32 %y, %row;\n"
    "    ld.param.u64 %texture, [texture];\n"
    "    tex.2d.v4.f32.f32 {%r, %g, %b, %a}, [%texture, {%x, %y}];\n"
    "    mad.lo.u32 %index, %column, %height, %row;\n"
    "    ld.param.u64 %address, [out];\n"
    "    mad.wide.u32 %address, %index, 4, %address;\n"
    "    st.f32 [%address], %r;\n"
    "    ret;\n"
    "}\n";

static int simulated_transpose(const cuhsim_launch *launch) {
    int (*texel)(const cuhsim_launch *, uint64_t, uint32_t, uint32_t, uint32_t, void *, size_t);
    uint64_t texture = *(const uint64_t *)launch->parameters[0];
    uint32_t width = launch->grid[0], height = launch->block[0], x, y;
    float *out = simulated_memory(launch, *(const uint64_t *)launch->parameters[1], width * height * sizeof *out);
    if (out == NULL || !find_in_simulator("cuhsim_kernel_texel", &texel)) return SIMULATED_ILLEGAL_ADDRESS;
    for (x = 0; x < width; x++)
        for (y = 0; y < height; y++)
            if (texel(launch, texture, x, y, 0, out++, sizeof *out) != 0) return SIMULATED_ILLEGAL_ADDRESS;
    return 0;
}

int main(void) {
    static const size_t parameter_sizes[] = {sizeof(uint64_t), sizeof(uint64_t)};
    static float image[HEIGHT][WIDTH], transposed[WIDTH][HEIGHT];
    cuh_array_shape shape = {sizeof shape, CUH_FORMAT_F32, 1, 0, {WIDTH, HEIGHT, 0}};
    cuh_context context;
    cuh_stream stream;
    cuh_library library;
    cuh_kernel transpose;
    cuh_array array;
    cuh_texture texture;
    cuh_device_ptr out;
    uint64_t object, address;
    int x, y;

    register_simulated_kernel("transpose", simulated_transpose, parameter_sizes, 2);
    CHECK(cuh_context_primary(0, &context));
    CHECK(cuh_stream_create(context, CUH_STREAM_NON_BLOCKING, 0, &stream));
    CHECK(cuh_library_load(PTX, sizeof PTX, NULL, 0, &library));
    CHECK(cuh_library_kernel(library, "transpose", &transpose));

    for (y = 0; y < HEIGHT; y++)
        for (x = 0; x < WIDTH; x++) image[y][x] = (float)(100 * y + x);
    CHECK(cuh_array_create(context, &shape, &array));
    CHECK(cuh_array_write(array, NULL, image, sizeof image, stream));
    CHECK(cuh_texture_create_from_array(context, array, NULL, &texture));
    CHECK(cuh_release(array)); /* The texture holds it, even through a flush. */
    CHECK(cuh_flush(-1));

    CHECK(cuh_device_ptr_alloc(stream, sizeof transposed, &out));
    CHECK(cuh_device_ptr_address(out, &address));
    CHECK(cuh_texture_raw(texture, &object));
    {
        cuh_launch_config config = {sizeof config, {WIDTH}, {HEIGHT}, 0, 0};
        void *parameters[] = {&object, &address};
        cuh_handle uses[] = {texture, out};
        CHECK(cuh_kernel_launch(transpose, stream, &config, parameters, uses, 2));
    }
    CHECK(cuh_release(texture)); /* The launch holds it. */

    CHECK(cuh_device_ptr_read(out, 0, transposed, sizeof transposed, stream));
    for (y = 0; y < HEIGHT; y++)
        for (x = 0; x < WIDTH; x++) EXPECT(transposed[x][y] == image[y][x]);

    CHECK(cuh_release(context));
    CHECK(cuh_release(stream));
    CHECK(cuh_release(library));
    CHECK(cuh_release(transpose));
    CHECK(cuh_release(out));
    expect_nothing_alive();
    printf("The kernel read all %d texels from an array that was released.\n", WIDTH * HEIGHT);
    return 0;
}
