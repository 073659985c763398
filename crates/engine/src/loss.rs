//! Why the engine has no count.

use std::fmt;

macro_rules! losses {
    ($($name:ident => $what:literal, $remedy:literal,)*) => {
        /// Why code ran, or would run, without being counted.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Loss {
            $(#[doc = $what] $name,)*
        }

        impl Loss {
            /// Every reason, in the order of their numbers.
            pub const ALL: &[Loss] = &[$(Loss::$name,)*];

            /// Their names, in the same order.
            #[allow(dead_code, reason = "only an engine has a gate to derive from them")]
            pub(crate) const NAMES: &str = stringify!($($name)*);

            /// What went wrong.
            pub fn what(self) -> &'static str {
                match self {
                    $(Loss::$name => $what,)*
                }
            }

            /// What to do about it.
            pub fn remedy(self) -> &'static str {
                match self {
                    $(Loss::$name => $remedy,)*
                }
            }
        }
    };
}

losses! {
    Absent => "the counting engine exists only on x86-64 Linux", "use a machine with a PMU",
    OldProcessor => "the counting engine needs a processor with XSAVE", "give the virtual machine a newer CPU model",
    NoExecutableMemory => "executable memory is denied, and the counting engine needs it", "lift the policy (MemoryDenyWriteExecute, SELinux execmem, seccomp)",
    NoMemory => "the counting engine could not get the memory it needs", "raise ulimit -v, ulimit -d or vm.max_map_count",
    NoDescriptor => "the counting engine had too few free file descriptors to start a program, so it ran natively", "raise ulimit -n",
    FileSizeLimit => "the counting engine keeps its counts in a file in memory, and the limit on a file's size leaves no room for them", "raise ulimit -f",
    NoMemoryFile => "the counting engine starts programs through a file in memory, which is denied, so they ran natively", "lift the policy (vm.memfd_noexec, SELinux, AppArmor, seccomp)",
    NoImage => "the counting engine could not make its image from the launching program, so the command ran natively", "let that program be read and started again, with the engine linked into it and take_over called",
    Unreachable => "a program was started where /proc does not show hwtally (no /proc, another root directory or another namespace of process ids), so it ran natively", "count it from there",
    OtherUser => "a program was started as another user, with fewer capabilities or in another user namespace, so it ran natively", "count it from there, or turn off the sandbox that does so, as with Chromium's --no-sandbox",
    LongArguments => "a program's arguments left no room for the counting engine's few bytes, so it ran natively", "shorten them or the environment a little",
    UnreadableProgram => "a program or its loader may be run but not read, so it ran natively", "count a readable copy",
    ForeignProgram => "a program is 32-bit or otherwise not an x86-64 ELF file that the counting engine can load, so it ran natively", "count it with a PMU",
    AddressTaken => "a program needs addresses that the counting engine occupies, so it ran natively", "link it to be position-independent",
    FailedStart => "a process ended while the counting engine was starting its program", "measure again, and look for what killed it",
    Privileged => "a program is setuid, setgid or has file capabilities, so it ran natively", "count an unprivileged copy",
    Instruction => "the code uses an instruction that the counting engine does not support (a far jump, a 32-bit system call, a transaction, APX or AVX10), so it went on natively", "count it with a PMU",
    UnreadableCode => "the code jumped to memory that the counting engine cannot read, so it went on natively", "count it with a PMU",
    SingleStepping => "the code single-steps itself, so it went on natively", "count it with a PMU",
    ShadowStack => "a shadow stack is on, which the counting engine cannot keep", "turn it off with GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK",
    Sandbox => "the code filters its own system calls, by their address or inside a process that counts itself, so it went on natively", "turn its sandbox off",
    StrictSandbox => "the code's sandbox denies system calls that the counting engine needs, so it went on natively", "turn the sandbox off, or have it allow what the manual's page on the engine lists",
    Tracer => "the code traces another program or is traced (ptrace), so it went on natively", "count the traced program by itself",
    RestartableSequence => "the code entered a restartable sequence (rseq), which cannot run in the counting engine, so it went on natively", "count the whole command, where rseq is off",
    TooManyThreads => "the counting engine serves at most 12,000 threads of a process and 32,768 of a command at a time, so the rest ran natively", "use fewer, or count it with a PMU",
    TooManyContexts => "a process has more calls into the wanted functions, or more functions, than the counting engine can tell apart", "name fewer functions, or count without call stacks",
    Unanswered => "hwtally did not tell the counting engine where a library's functions start within two minutes", "do not stop hwtally while it profiles",
    TooManyHandlers => "the code installed more distinct signal handlers than the counting engine can track", "count it with a PMU",
    FileChanged => "a program or library that the command ran was changed in place, from outside the command or in a way that the counting engine cannot follow, so old code may have run", "replace such a file by renaming, or once the command has ended",
    UnseenChange => "code was changed during the interval in a way that the counting engine could not follow, as by another thread, so its old version may have run", "count the whole process, or change the code between intervals",
    Patched => "code was patched from outside the command, as by a debugger's breakpoint or a uprobe, so old code may have run", "count it with nothing attached",
    CodeChanged => "one process of the command opened for writing the code of another, which was stopped or could not be told, so old code may have run", "change the code while that process waits in a system call",
    SwitchMissed => "a thread computed on when counting was enabled or disabled, with no system call and with SIGXCPU blocked or ignored, so its counts could not be divided there", "switch while it waits, or count only totals, with `hwtally stat`",
    Overwritten => "the command wrote over the counting engine's memory", "look for a stray pointer",
    UnseenHandler => "a signal handler may have run outside the counting engine, as a signal's action was set during the interval by another thread, or just before it", "measure again, or count the whole process",
    HandlerInLibrary => "a signal handler ran outside the counting engine, as it interrupted hwtally's own work in the middle of the interval", "block that signal around the calls to hwtally, or read less often",
    ThreadBlocksSignals => "a thread of the process could not be sent the signal that takes it into the counting engine, and ran natively", "start it inside the interval, count the calling thread alone, or use `hwtally stat`",
    ThreadAsleep => "a thread of the process was in a system call that the counting engine cannot interrupt unnoticed, and then ran natively", "start it inside the interval, count the calling thread alone, or use `hwtally stat`",
    FleetingThreads => "threads of the process started and ended faster than the counting engine could take them over", "begin the interval before they start, or use `hwtally stat`",
    UnlistedThreads => "the counting engine could not read about the process's threads in /proc, which is absent, or closed to a process that is not dumpable, or needs a free descriptor", "mount /proc, set PR_SET_DUMPABLE or raise ulimit -n; or count the calling thread alone",
    UnmodelledThreads => "another thread of the process computed without this counter's cache models, as `hwtally stat` has none", "give `hwtally stat` a modelled event too, or count the calling thread alone",
    ChildProcess => "the process has had a child process in the interval, which the counting engine cannot count from inside it", "count the whole command with `hwtally stat`, or leave children out with PAPI_GRN_PROC",
    LeftByHandler => "the thread left the counting engine unseen, by a jump out of a signal handler that it had not met yet or through another copy of hwtally", "measure again, with one copy",
    ThreadEnding => "the interval outlasted the thread's stay in the counting engine", "end it before the destructors of pthread keys run",
    OtherGeometry => "this thread's cache models already have another geometry, that of another counter or of `hwtally stat`", "give them all the same",
    Overflow => "a translation did not fit in the counting engine's buffers, so the code went on natively", "count it with a PMU, and report this as a fault of hwtally",
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.what(), self.remedy())
    }
}

impl std::error::Error for Loss {}
