/* The kernel of format2_code.c. Never change it. */
#define OPERAND(name) global char *name, long name##_offset
#define AT(type, name) ((global type *)(name + name##_offset))

kernel __attribute__((reqd_work_group_size(2, 1, 1))) void
look_up(global int *fault, int code, OPERAND(ids), OPERAND(w), OPERAND(v), OPERAND(y), long n) {
    int i = get_global_id(0);
    if (i >= n) return;
    int id = AT(int, ids)[i];
    if (id < 0 || id >= 3)
        atomic_cmpxchg(fault, 0, code);
    else
        AT(float, y)[i] = AT(float, w)[id] * AT(float, v)[0];
}
