/* A module for x86-guest that stands in for Bochs's rdpmc, and reads the counters' registers. */
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/uaccess.h>
#include <asm/tlbflush.h>
#include <asm/trapnr.h>

#ifdef CONFIG_X86_64
#define FIRST_ARGUMENT di
#else
#define FIRST_ARGUMENT ax
#endif
#define RDPMC 0x330f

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

/* Carries out the rdpmc at this address. */
static void emulate(struct pt_regs *regs, ulong address)
{
    u64 value = counter(regs->cx);

    regs->ax = (u32)value;
    regs->dx = value >> 32;
    regs->ip = address + 2;
}

static int read_pmc(struct kprobe *probe, struct pt_regs *regs)
{
    emulate(regs, (ulong)probe->addr);
    return 1;
}

static ulong identity(ulong value) { return value; }

/* Makes the probed function return this value at once. */
static int give_back(struct pt_regs *regs, ulong value)
{
    regs->FIRST_ARGUMENT = value;
    regs->ip = (ulong)identity;
    return 1;
}

/* A program's rdpmc always faults, and is carried out here if the kernel means to allow it. */
static int write_cr4(struct kprobe *probe, struct pt_regs *regs)
{
    regs->FIRST_ARGUMENT &= ~X86_CR4_PCE;
    return 0;
}

static int user_fault(struct kprobe *probe, struct pt_regs *regs)
{
    struct pt_regs *user = (void *)regs->FIRST_ARGUMENT;
    u16 opcode;

    if ((int)regs_get_kernel_argument(regs, 1) != X86_TRAP_GP || !(cr4_read_shadow() & X86_CR4_PCE) ||
        copy_from_user_nofault(&opcode, (void __user *)user->ip, 2) || opcode != RDPMC)
        return 0;
    emulate(user, user->ip);
    return give_back(regs, true);
}

static void keep_unoptimised(struct kprobe *probe, struct pt_regs *regs, ulong flags) {}
#define PROBE(name, handler) { .symbol_name = name, .pre_handler = handler, .post_handler = keep_unoptimised }
/* The kernel's own rdpmc is in a function of its own only where a hypervisor may replace it. */
static struct kprobe kernel_rdpmc =
    PROBE(IS_ENABLED(CONFIG_PARAVIRT_XXL) ? "native_read_pmc" : "x86_perf_event_update", read_pmc);
static struct kprobe cr4 = PROBE("native_write_cr4", write_cr4);
static struct kprobe fault = PROBE("fixup_vdso_exception", user_fault);

static int __init start(void)
{
    struct kprobe function = { .symbol_name = kernel_rdpmc.symbol_name };
    int error = register_kprobe(&function); /* which finds its address */

    if (error)
        return error;
    unregister_kprobe(&function);
    while (*(u16 *)(function.addr + kernel_rdpmc.offset) != RDPMC)
        kernel_rdpmc.offset++;
    kernel_rdpmc.addr = function.addr;
    kernel_rdpmc.symbol_name = NULL;
    return register_kprobe(&kernel_rdpmc) ?: register_kprobe(&cr4) ?: register_kprobe(&fault);
}
module_init(start);
MODULE_LICENSE("Dual MIT/GPL");
