/* A module for x86-guest that stands in for Bochs's rdpmc, and reads the counters' registers. */
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/uaccess.h>
#include <asm/tlbflush.h>
#include <asm/trapnr.h>

static ulong step;
module_param(step, ulong, 0644);

static u64 counter(u32 index)
{
    u32 n = index & 0xff, msr = index & 1 << 30 ? 0x309 + n : 0xc1 + n;
    u64 value;

    if (index & 1 << 29) /* top-down metrics */
        return __rdmsr(0x329);
    if (boot_cpu_data.x86 == 15)
        msr = 0x300 + n;
    value = __rdmsr(msr) + step;
    __wrmsr(msr, value, value >> 32);
    return value;
}

static u64 identity(u64 value) { return value; }

/* Makes the probed function return this value at once. */
static int give_back(struct pt_regs *regs, u64 value)
{
    regs->di = value;
    regs->ip = (ulong)identity;
    return 1;
}

static int read_pmc(struct kprobe *probe, struct pt_regs *regs)
{
    return give_back(regs, counter(regs->di));
}

/* A program's rdpmc always faults, and is carried out here if the kernel means to allow it. */
static int write_cr4(struct kprobe *probe, struct pt_regs *regs)
{
    regs->di &= ~X86_CR4_PCE;
    return 0;
}

static int user_fault(struct kprobe *probe, struct pt_regs *regs)
{
    struct pt_regs *user = (void *)regs->di;
    u16 opcode;
    u64 value;

    if ((int)regs->si != X86_TRAP_GP || !(cr4_read_shadow() & X86_CR4_PCE) ||
        copy_from_user_nofault(&opcode, (void __user *)user->ip, 2) || opcode != 0x330f)
        return 0;
    value = counter(user->cx);
    user->ax = (u32)value;
    user->dx = value >> 32;
    user->ip += 2;
    return give_back(regs, true);
}

static void keep_unoptimised(struct kprobe *probe, struct pt_regs *regs, ulong flags) {}
#define PROBE(name, handler) \
    &(struct kprobe){ .symbol_name = name, .pre_handler = handler, .post_handler = keep_unoptimised }
static struct kprobe *probes[] = {
    PROBE("native_read_pmc", read_pmc),
    PROBE("native_write_cr4", write_cr4),
    PROBE("fixup_vdso_exception", user_fault),
};
static int __init start(void) { return register_kprobes(probes, ARRAY_SIZE(probes)); }
module_init(start);
MODULE_LICENSE("Dual MIT/GPL");
