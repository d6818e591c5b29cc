/* The examples' kernel: add_one(uint32_t *values, uint32_t count), with a thread for each value. */
#ifndef ADD_ONE_H
#define ADD_ONE_H

static const char ADD_ONE_PTX[] =
    ".version 7.0\n"
    ".target sm_52\n"
    ".address_size 64\n"
    ".visible .entry add_one(.param .u64 values, .param .u32 count) {\n"
    "    .reg .pred %beyond;\n"
    "    .reg .u32 %index, %block, %width, %thread, %count, %value;\n"
    "    .reg .u64 %address;\n"
    "    mov.u32 %block, %ctaid.x;\n"
    "    mov.u32 %width, %ntid.x;\n"
    "    mov.u32 %thread, %tid.x;\n"
    "    mad.lo.u32 %index, %block, %width, %thread;\n"
    "    ld.param.u32 %count, [count];\n"
    "    setp.ge.u32 %beyond, %index, %count;\n"
    "    @%beyond ret;\n"
    "    ld.param.u64 %address, [values];\n"
    "    mad.wide.u32 %address, %index, 4, %address;\n"
    "    ld.u32 %value, [%address];\n"
    "    add.u32 %value, %value, 1;\n"
    "    st.u32 [%address], %value;\n"
    "    ret;\n"
    "}\n";

#endif
