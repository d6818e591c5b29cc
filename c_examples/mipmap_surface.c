/* A kernel makes a mipmap's second level from its first: it reads through a texture and writes through a surface.
 * The caller releases the mipmap before the launch, and the texture and the surface right after it. */
#include "check.h"
#include "simulated_kernels.h"

/* The size of the second level. The first is twice as wide and twice as high. */
enum { WIDTH = 16, HEIGHT = 4 };

/* shrink(texture, surface, float *out), with a block for each row of the second level and a thread for each column.
 * It stores the texel at (2 * column, 2 * row) of the first level both in the surface and in `out`. */
static const char PTX[] =
    ".version 7.0\n"
    ".target sm_52\n"
    ".address_size 64\n"
    ".visible .entry shrink(.param .u64 texture, .param .u64 surface, .param .u64 out) {\n"
    "    .reg .u32 %column, %row, %width, %height, %byte, %index;\n"
    "    .reg .f32 %x, %y, %length, %level, %r, %g, %b, %a;\n"
    "    .reg .u64 %object, %address;\n"
    "    mov.u32 %column, %tid.x;\n"
    "    mov.u32 %row, %ctaid.x;\n"
    "    mov.u32 %width, %ntid.x;\n"
    "    mov.u32 %height, %nctaid.x;\n"
    /* In normalized coordinates, that texel's centre is at ((column + 0.25) / width, (row + 0.25) / height). */
    "    cvt.rn.f32.u32 %x, %column;\n"
    "    cvt.rn.f32.u32 %length, %width;\n"
    "    add.f32 %x, %x, 0.25;\n"
    "    div.rn.f32 %x, %x, %length;\n"
    "    cvt.rn.f32.u32 %y, %row;\n"
    "    cvt.rn.f32.u32 %length, %height;\n"
    "    add.f32 %y, %y, 0.25;\n"
    "    div.rn.f32 %y, %y, %length;\n"
    "    mov.f32 %level, 0.0;\n"
    "    ld.param.u64 %object, [texture];\n"
    "    tex.level.2d.v4.f32.f32 {%r, %g, %b, %a}, [%object, {%x, %y}], %level;\n"
    "    shl.b32 %byte, %column, 2;\n"
    "    ld.param.u64 %object, [surface];\n"
    "    sust.b.2d.b32.trap [%object, {%byte, %row}], {%r};\n"
    "    mad.lo.u32 %index, %row, %width, %column;\n"
    "    ld.param.u64 %address, [out];\n"
    "    mad.wide.u32 %address, %index, 4, %address;\n"
    "    st.f32 [%address], %r;\n"
    "    ret;\n"
    "}\n";

static int (*simulated_texel)(const cuhsim_launch *, uint64_t, uint32_t, uint32_t, uint32_t, void *, size_t);

/* A simulated kernel cannot write to a surface, so this fills only `out`. */
static int simulated_shrink(const cuhsim_launch *launch) {
    uint64_t texture = *(const uint64_t *)launch->parameters[0];
    uint32_t width = launch->block[0], height = launch->grid[0], x, y;
    float *out = simulated_memory(launch, *(const uint64_t *)launch->parameters[2], width * height * sizeof *out);
    if (out == NULL) return SIMULATED_ILLEGAL_ADDRESS;
    for (y = 0; y < height; y++)
        for (x = 0; x < width; x++)
            if (simulated_texel(launch, texture, 2 * x, 2 * y, 0, out++, sizeof *out) != 0)
                return SIMULATED_ILLEGAL_ADDRESS;
    return 0;
}

int main(void) {
    static const size_t parameter_sizes[] = {sizeof(uint64_t), sizeof(uint64_t), sizeof(uint64_t)};
    static float image[2 * HEIGHT][2 * WIDTH], expected[HEIGHT][WIDTH], actual[HEIGHT][WIDTH];
    const int is_simulated = find_in_simulator("cuhsim_kernel_texel", &simulated_texel);
    cuh_array_shape shape = {sizeof shape, CUH_FORMAT_F32, 1, CUH_ARRAY_SURFACE, {2 * WIDTH, 2 * HEIGHT, 0}};
    cuh_texture_options sampling = {.struct_size = sizeof sampling, .flags = CUH_TEXTURE_NORMALIZED_COORDINATES};
    cuh_context context;
    cuh_stream stream;
    cuh_library library;
    cuh_kernel shrink;
    cuh_mipmapped_array mipmap;
    cuh_array first, second;
    cuh_texture texture;
    cuh_surface surface;
    cuh_device_ptr out;
    uint64_t texture_object, surface_object, address;
    int x, y;

    register_simulated_kernel("shrink", simulated_shrink, parameter_sizes, 3);
    CHECK(cuh_context_primary(0, &context));
    CHECK(cuh_stream_create(context, CUH_STREAM_NON_BLOCKING, 0, &stream));
    CHECK(cuh_library_load(PTX, sizeof PTX, NULL, 0, &library));
    CHECK(cuh_library_kernel(library, "shrink", &shrink));

    for (y = 0; y < 2 * HEIGHT; y++)
        for (x = 0; x < 2 * WIDTH; x++) image[y][x] = (float)(100 * y + x + 1);
    for (y = 0; y < HEIGHT; y++)
        for (x = 0; x < WIDTH; x++) expected[y][x] = image[2 * y][2 * x];

    CHECK(cuh_mipmapped_array_create(context, &shape, 2, &mipmap));
    CHECK(cuh_mipmapped_array_level(mipmap, 0, &first));
    CHECK(cuh_mipmapped_array_level(mipmap, 1, &second));
    CHECK(cuh_array_write(first, NULL, image, sizeof image, stream));
    CHECK(cuh_texture_create_from_mipmapped_array(context, mipmap, &sampling, &texture));
    CHECK(cuh_surface_create(context, second, &surface));
    CHECK(cuh_release(first));
    CHECK(cuh_release(mipmap)); /* The texture holds it, and so does the second level, even through a flush. */
    CHECK(cuh_flush(-1));

    CHECK(cuh_device_ptr_alloc(stream, sizeof actual, &out));
    CHECK(cuh_device_ptr_address(out, &address));
    CHECK(cuh_texture_raw(texture, &texture_object));
    CHECK(cuh_surface_raw(surface, &surface_object));
    {
        cuh_launch_config config = {sizeof config, {HEIGHT}, {WIDTH}, 0, 0};
        void *parameters[] = {&texture_object, &surface_object, &address};
        cuh_handle uses[] = {texture, surface, out};
        CHECK(cuh_kernel_launch(shrink, stream, &config, parameters, uses, 3));
    }
    CHECK(cuh_release(texture)); /* The launch holds both. */
    CHECK(cuh_release(surface));

    CHECK(cuh_device_ptr_read(out, 0, actual, sizeof actual, stream));
    EXPECT(memcmp(actual, expected, sizeof actual) == 0);
    memset(actual, 0, sizeof actual);
    CHECK(cuh_array_read(second, NULL, actual, sizeof actual, stream));
    EXPECT(is_simulated || memcmp(actual, expected, sizeof actual) == 0);

    CHECK(cuh_release(context));
    CHECK(cuh_release(stream));
    CHECK(cuh_release(library));
    CHECK(cuh_release(shrink));
    CHECK(cuh_release(second));
    CHECK(cuh_release(out));
    expect_nothing_alive();
    printf("The kernel made %d texels from a mipmap that was released.\n", WIDTH * HEIGHT);
    if (is_simulated) puts("The simulator cannot write to a surface, so the second level's contents were not checked.");
    return 0;
}
