/* The entry of a device's kernel, which gathers its parameters (runtime/abi.h) into k_args. */
#include "codegen/loops/printer.h"
#include "runtime/abi.h"

static void print_parameters(fr_text *out, const fr_call *call) {
    fr_put(out, "FR_KERNEL(FR_THREADS) k_entry(FR_GLOBAL int32_t *fault, int32_t code");
    for (int i = 0; i < call->buffers.count; i++) fr_printf(out, ", FR_ADDRESS(at%d)", i);
    if (call->sizes_in_memory) fr_put(out, ", FR_ADDRESS(sizes)");
    for (int i = 0; i < call->sizes.count && !call->sizes_in_memory; i++)
        fr_printf(out, ", int64_t size%d", i);
    fr_put(out, ") {\n");
}

static void print_args(fr_text *out, const fr_call *call) {
    fr_put(out, "    const k_args args = {{fault, code}, {");
    for (int i = 0; i < call->buffers.count; i++) fr_printf(out, "FR_POINTER(at%d), ", i);
    fr_put(out, "}, {");
    for (int i = 0; i < call->sizes.count; i++)
        fr_printf(out,
                  call->sizes_in_memory ? "((FR_GLOBAL int64_t *)FR_POINTER(sizes))[%d], "
                                        : "size%d, ",
                  i);
    fr_put(out, "0}};\n");
}

const char *fr_device_kernel_text(fr_printer *p) {
    fr_call *call = &p->call;
    call->sizes_in_memory = 2 * call->buffers.count + call->sizes.count > FR_MAX_DEVICE_ARGUMENTS;
    if (2 * (call->buffers.count + call->sizes_in_memory) > FR_MAX_DEVICE_ARGUMENTS)
        call->fault = "a device's kernel has too many operands";
    fr_text out = fr_text_in(p->arena);
    fr_printf(&out,
              "#define FR_THREADS %d\n"
              "typedef struct {\n"
              "    fr_fault fault;\n"
              "    FR_GLOBAL void *at[%d];\n"
              "    int64_t size[%d];\n"
              "} k_args;\n%s",
              call->source.threads, call->buffers.count, call->sizes.count + 1, p->out.data);
    print_parameters(&out, call);
    print_args(&out, call);
    if (call->local_floats) fr_printf(&out, "    FR_LOCAL_ARRAY(room, %d);\n", call->local_floats);
    fr_printf(&out, "    k_run(&args, %s);\n}\n#undef FR_THREADS\n",
              call->local_floats ? "room" : "0");
    return out.data;
}
