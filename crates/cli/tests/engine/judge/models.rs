//! The cache, TLB and branch models, against theory and against a plain simulation.

use std::fmt::Write;

use libtest_mimic::Trial;

use super::guest::{self, Counted, Guest, event};
use super::{Verdict, require, trial};

const L1: [&str; 2] = ["L1-dcache-load-misses", "L1-dcache-store-misses"];
const LEVELS: [&str; 3] = [L1[0], "L2-load-misses", "LLC-load-misses"];
const GEOMETRY: &str =
    "l1i=4K/2/64,l1d=32K/8/64,l2=256K/4/64,llc=1536K/12/64,itlb=16/4/4K,dtlb=512/4/4K,branch=64K";
pub const ROUNDS: u64 = 5;

pub fn trials() -> Vec<Trial> {
    let cases = [
        ("strides", strides as fn() -> Verdict),
        ("conflicts", conflicts),
        ("cycles", cycles),
        ("pages", pages),
        ("code", code),
        ("operands_in_two_lines", operands_in_two_lines),
        ("string_instructions", string_instructions),
        ("gathers", gathers),
        ("avx512_operands", avx512_operands),
        ("branches", branches),
        ("presets_of_code", presets_of_code),
        ("presets_of_branches", presets_of_branches),
        ("each_thread_has_its_own", each_thread_has_its_own),
        ("threads_share_the_last_level", threads_share_the_last_level),
        ("changed_lines_are_written_back", changed_lines_are_written_back),
        ("repeatable", repeatable),
        ("asking_and_reporting", asking_and_reporting),
    ];
    let cases = cases.map(|(name, run)| trial(format!("models::{name}"), run));
    let random =
        (0..12).map(|seed| trial(format!("models::seed_{seed:02}"), move || simulated(seed)));
    cases.into_iter().chain(random).collect()
}

/// `body`, [`ROUNDS`] times. RBX starts each at 64 MB of data, aligned to 16 MB; R15 is taken.
pub fn program(body: &str) -> Guest {
    let text = format!(
        ".globl _start; _start: mov ${ROUNDS}, %r15d
         again: mov $data + 0xffffff, %ebx; and $-0x1000000, %ebx
         {body}
         dec %r15d; jnz again
         mov $60, %eax; xor %edi, %edi; syscall
         .bss; data: .skip 80 << 20\n"
    );
    Guest::assemble(&text, "-static")
}

/// The counts of `events`, with these changes to [`GEOMETRY`].
fn misses<const N: usize>(guest: &Guest, changes: &str, events: [&str; N]) -> [u64; N] {
    let is_kept = |part: &&str| !changes.contains(part.split_inclusive('=').next().unwrap());
    let parts = GEOMETRY.split(',').filter(is_kept).chain(changes.split_terminator(','));
    let counted =
        guest.counted(&["--cache", &parts.collect::<Vec<_>>().join(","), "-e", &events.join(",")]);
    assert_eq!(counted.outcome.status, 0);
    events.map(|name| modelled(&counted, name))
}

pub fn modelled(counted: &Counted, name: &str) -> u64 {
    let event = event(&counted.report, name);
    assert_eq!([&event["status"], &event["source"]], ["modelled", "emulated"], "{event}");
    event["value"].as_u64().unwrap()
}

/// Makes `access` to so many places, `stride` apart.
pub fn walk(access: &str, places: u64, stride: u64) -> Guest {
    program(&format!("mov ${places}, %ecx; 1: {access}; add ${stride}, %rbx; dec %ecx; jnz 1b"))
}

fn loads(places: u64, stride: u64) -> Guest {
    walk("mov (%rbx), %eax", places, stride)
}

/// A walk that does not fit misses once in each line that it touches.
fn strides() -> Verdict {
    for stride in [4, 24, 64, 192] {
        let (bytes, places) = (3 << 16, (3 << 16) / stride);
        let (reading, writing) = (loads(places, stride), walk("mov %eax, (%rbx)", places, stride));
        let lines = |line: u64| ROUNDS * bytes / stride.max(line);
        assert_eq!(misses(&reading, "", L1), [lines(64), 0], "stride {stride}");
        assert_eq!(misses(&writing, "l1d=16K/4/32", L1), [0, lines(32)], "stride {stride}");
    }
    Ok(())
}

/// Lines of one set all stay while they are no more than its ways, and with one more none does.
fn conflicts() -> Verdict {
    for (cache, ways) in
        [("32K/8/64", 8), ("4K/1/64", 1), ("8K/2/16", 2), ("48K/12/64", 12), ("4K/32/128", 32)]
    {
        // Lines that are so far apart also compete for the place where the engine looks for them.
        for stride in [4096, 2 << 20] {
            let count = |lines| misses(&loads(lines, stride), &format!("l1d={cache}"), [L1[0]])[0];
            assert_eq!([count(ways), count(ways + 1)], [ways, ROUNDS * (ways + 1)], "{cache}");
        }
    }
    Ok(())
}

/// A cycle misses every time in each level that it outgrows, and in the others only at first.
fn cycles() -> Verdict {
    for (kilobytes, outgrown) in [(32, 0), (36, 1), (192, 1), (320, 2), (1408, 2), (1664, 3)] {
        let lines = kilobytes * 16;
        let expected = [0, 1, 2].map(|level| if level < outgrown { ROUNDS * lines } else { lines });
        assert_eq!(misses(&loads(lines, 64), "", LEVELS), expected, "{kilobytes}K");
    }
    // As on many servers, the sets of this one are no power of two.
    let count = |lines| misses(&loads(lines, 64), "l2=64K/4/64,llc=192K/16/64", [LEVELS[2]])[0];
    assert_eq!([count(2880), count(3264)], [2880, ROUNDS * 3264]);
    Ok(())
}

fn pages() -> Verdict {
    let count = |pages, stride, tlb| misses(&loads(pages, stride), tlb, ["dTLB-load-misses"])[0];
    assert_eq!([count(512, 4096, ""), count(640, 4096, "")], [512, ROUNDS * 640]);
    // These all stay in the first-level cache.
    let small = "dtlb=16/16";
    assert_eq!([count(16, 4160, small), count(17, 4160, small)], [16, ROUNDS * 17]);
    assert_eq!(count(4096, 4096, "dtlb=32/4/2M"), 8);
    let stores = walk("mov %eax, (%rbx)", 640, 4096);
    assert_eq!(misses(&stores, "", ["dTLB-load-misses", "dTLB-store-misses"]), [0, ROUNDS * 640]);
    Ok(())
}

/// The program has one more line than its jumps, at each end.
pub fn jumps(count: u64, apart: u64) -> Guest {
    program(&format!(".rept {count}; jmp 1f; .balign {apart}; 1:; .endr"))
}

fn code() -> Verdict {
    let events = ["L1-icache-load-misses", "L2-fetch-misses", "iTLB-load-misses"];
    assert_eq!(misses(&jumps(63, 64), "", events), [64, 64, 1]);
    assert_eq!(misses(&jumps(95, 64), "", events), [ROUNDS * 96, 96, 2]);
    assert_eq!(misses(&jumps(15, 4096), "", events)[2], 16);
    assert_eq!(misses(&jumps(19, 4096), "", events)[2], ROUNDS * 20);
    Ok(())
}

/// A cycle of code misses every time in each level that it outgrows, and in the others at first.
fn presets_of_code() -> Verdict {
    let levels = "l1i=1K/2/64,l2=4K/4/64,llc=16K/4/64";
    for (lines, outgrown) in [(16, 0), (48, 1), (192, 2), (384, 3)] {
        let guest = jumps(lines - 1, 64);
        // Each round has four more instructions, and so has the program.
        let mut accesses = ROUNDS * (lines - 1 + 4) + 4;
        for level in 1..=3 {
            let missed = if level <= outgrown { ROUNDS * lines } else { lines };
            let names = ["ICA", "ICR", "ICM", "ICH", "TCM"].map(|n| format!("PAPI_L{level}_{n}"));
            assert_eq!(
                misses(&guest, levels, names.each_ref().map(String::as_str)),
                [accesses, accesses, missed, accesses - missed, missed],
                "{lines} lines in level {level}"
            );
            accesses = missed;
        }
    }
    assert_eq!(misses(&jumps(19, 4096), "", ["PAPI_TLB_IM", "PAPI_TLB_TL"]), [ROUNDS * 20; 2]);
    Ok(())
}

/// A predictor of one counter expects no jump at first. It is then wrong once before it expects
/// one, and once at the end of each loop. An indirect jump is missed the first time.
fn presets_of_branches() -> Verdict {
    const TURNS: u64 = 10;
    let guest = walk("lea 2f, %rax; jmp *%rax; 2:", TURNS, 0);
    let conditional = ROUNDS * (TURNS + 1);
    // The end of a round leaves the counter unsure, but of the same mind until the last.
    let missed = 1 + ROUNDS + 1;
    let presets = ["PAPI_BR_MSP", "PAPI_BR_PRC", "branch-misses"];
    assert_eq!(misses(&guest, "branch=1", presets), [missed, conditional - missed, missed + 1]);
    Ok(())
}

/// Both lines are brought in, and that is one miss.
fn operands_in_two_lines() -> Verdict {
    let access = "movups 56(%rbx), %xmm0; xor %eax, %eax; mov 64(%rbx,%rax), %eax";
    assert_eq!(misses(&walk(access, 100, 128), "", LEVELS), [100; 3]);
    assert_eq!(misses(&walk(access, 300, 128), "", LEVELS), [ROUNDS * 300, 300, 300]);
    Ok(())
}

fn string_instructions() -> Verdict {
    let copy = "mov %rbx, %rsi; lea 1 << 20(%rbx), %rdi; mov $1 << 16, %ecx; rep movsq";
    assert_eq!(misses(&program(copy), "", L1), [ROUNDS * 8192; 2]);
    let clear = "lea 6398(%rbx), %rdi; mov $6399, %ecx; std; rep stosb; cld; rep stosb";
    let [loads, stores] = misses(&program(clear), "", L1);
    assert!(loads == 0 && (100..=101).contains(&stores), "{loads} and {stores}");
    Ok(())
}

fn gathers() -> Verdict {
    require(is_x86_feature_detected!("avx2"), "this processor lacks avx2")?;
    let body = "jmp 2f; .balign 32; 1: .long 0, 16, 32, 48, 64, 80, 81, -16; 2: vmovdqu 1b, %ymm9
        mov %rbx, %r11; vpcmpeqd %ymm2, %ymm2, %ymm2; vpgatherdd %ymm2, 4096(%r11,%ymm9,4), %ymm0";
    assert_eq!(misses(&program(body), "", L1), [1 + 7, 0]);
    Ok(())
}

fn avx512_operands() -> Verdict {
    // Sixteen lanes in 15 lines, and the first eight of them as seven more lines of wide indices.
    let lanes = program(
        "jmp 2f; .balign 64; 1: .long 0, 1, 16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, -16
         2: vmovdqu32 1b, %zmm12; kxnorw %k0, %k0, %k1; vpgatherdd 4096(%rbx,%zmm12,4), %zmm0{%k1}
         vpmovsxdq %ymm12, %zmm9; kxnorw %k0, %k0, %k1; vpscatterqd %ymm0, 8192(%rbx,%zmm9,4){%k1}",
    );
    // A displacement of one byte is in units of the operand, which for a broadcast is one lane.
    let scaled = program(
        "vmovups 64(%rbx), %zmm0; vmovups 128(%rbx), %zmm0; vaddps 252(%rbx){1to16}, %zmm0, %zmm0
         vmovups %zmm0, 256(%rbx); vmovups %zmm0, 352(%rbx); mov %eax, 384(%rbx)",
    );
    require(is_x86_feature_detected!("avx512f"), "this processor lacks avx512f")?;
    assert_eq!(misses(&lanes, "", L1), [1 + 15, 7]);
    assert_eq!(misses(&scaled, "", L1), [3, 2]);
    Ok(())
}

fn branches() -> Verdict {
    const TURNS: u64 = 20_000;
    let random = "imul $1103515245, %r8d, %r8d; add $12345, %r8d; mov %r8d, %eax; shr $24, %eax";
    let counting = "mov %ecx, %eax";
    let conditional = "test $1, %al; jz 2f; nop; 2:";
    let indirect = "and $3, %eax; lea 2f(,%rax,2), %rax; jmp *%rax; 2: .skip 8, 0x90";
    let shares = |source: &str, branch: &str| {
        let guest = walk(&format!("{source}; {branch}"), TURNS, 0);
        let [conditional, indirect, all] = misses(
            &guest,
            "",
            ["conditional-branch-misses", "indirect-branch-misses", "branch-misses"],
        );
        assert_eq!(conditional + indirect, all);
        [conditional, indirect].map(|count| (100 * count + ROUNDS * TURNS / 2) / (ROUNDS * TURNS))
    };
    assert_eq!(shares(counting, conditional), [0, 0]);
    assert_eq!(shares(counting, indirect), [0, 0]);
    assert!(matches!(shares(random, conditional), [49..=51, 0]));
    assert!(matches!(shares(random, indirect), [0, 74..=76]));
    Ok(())
}

/// A forked child goes on from its parent's caches, and its misses count too.
fn each_thread_has_its_own() -> Verdict {
    let touch = |lines| {
        format!("mov %rbx, %rsi; mov ${lines}, %ecx; 3: add (%rsi), %eax; add $64, %rsi; loop 3b")
    };
    let child = |number, flags| {
        let exit = "mov $60, %eax; xor %edi, %edi; syscall";
        let start = format!(
            "mov ${flags}, %edi; xor %esi, %esi; mov ${number}, %eax; syscall; test %eax, %eax; jnz 1f"
        );
        let wait = "mov $61, %eax; mov $-1, %edi; xor %esi, %esi; xor %edx, %edx; xor %r10d, %r10d; syscall";
        let body = format!("{}; {start}; {}; {exit}; 1: {wait}", touch(10), touch(30));
        misses(&program(&body), "", [L1[0]])[0]
    };
    assert_eq!(child(libc::SYS_fork, 0), 10 + ROUNDS * 20);
    assert_eq!(child(libc::SYS_clone, libc::CLONE_VM | libc::SIGCHLD), 10 + ROUNDS * 30);
    Ok(())
}

/// A thread finds there what another has brought in, and loses it to what that brings in next.
fn threads_share_the_last_level() -> Verdict {
    let touch = |offset, lines| {
        format!(
            "lea {offset}(%rbx), %rsi; mov ${lines}, %ecx; 3: add (%rsi), %eax; add $64, %rsi; loop 3b"
        )
    };
    let count = |offset, lines| {
        let (flags, exit) =
            (libc::CLONE_VM | libc::CLONE_VFORK, "mov $60, %eax; xor %edi, %edi; syscall");
        let start = format!(
            "mov ${flags}, %edi; xor %esi, %esi; mov $56, %eax; syscall; test %eax, %eax; jnz 1f"
        );
        let body = format!("{}; {start}; {}; {exit}; 1:", touch(0, 16_000), touch(offset, lines));
        misses(&program(&body), "", [LEVELS[2]])[0]
    };
    assert_eq!(count(0, 16_000), 16_000);
    assert_eq!(count(8 << 20, 16_000), ROUNDS * 32_000);
    Ok(())
}

/// Each changed line leaves each level that it outgrows, but for those that are there at the end.
fn changed_lines_are_written_back() -> Verdict {
    const EVENTS: [&str; 3] = ["L1-dcache-writebacks", "L2-writebacks", "LLC-writebacks"];
    let count = |access, lines| misses(&walk(access, lines, 64), "", EVENTS);
    assert_eq!(count("mov (%rbx), %eax", 65_536), [0; 3]);
    for access in ["mov %eax, (%rbx)", "incl (%rbx)", "mov (%rbx), %eax; mov %eax, 8(%rbx)"] {
        assert_eq!(count(access, 512), [0; 3], "{access}");
        assert_eq!(count(access, 2048), [ROUNDS * 2048 - 512, 0, 0], "{access}");
        let all = [512, 4096, 24_576].map(|kept| ROUNDS * 65_536 - kept);
        assert_eq!(count(access, 65_536), all, "{access}");
    }
    Ok(())
}

fn repeatable() -> Verdict {
    // SAFETY: this asks for the current personality and changes nothing.
    require(unsafe { libc::personality(0xffff_ffff) } != -1, "personality(2) is denied")?;
    let guest = Guest::build(&guest::source("libc.c"), "-pthread").unwrap().arg("jump");
    let options =
        ["--repeatable", "--cache", GEOMETRY, "-dd", "-e", "branch-misses,cache-references"];
    let first = guest.counted(&options);
    assert!(modelled(&first, L1[0]) > 1000);
    for _ in 1..10 {
        assert_eq!(guest.counted(&options).report["events"], first.report["events"]);
    }
    Ok(())
}

fn asking_and_reporting() -> Verdict {
    let guest = loads(1024, 64);
    assert_eq!(guest.counted(&["--cache", GEOMETRY]).report.get("model"), None);
    let asked = ["PAPI_L1_DCM", "l1d-read-miss", L1[0]];
    let counted = guest.counted(&["--cache", GEOMETRY, "-d", "-e", &asked[..2].join(",")]);
    assert_eq!(counted.report["model"], GEOMETRY);
    assert_eq!(asked.map(|name| modelled(&counted, name)), [ROUNDS * 1024; 3]);
    assert_eq!(modelled(&counted, "L1-dcache-loads"), counted.count("loads"));

    let counted = guest.env("HWTALLY_CACHE", "l1d=64K/4/64").counted(&["-d"]);
    assert_eq!(modelled(&counted, L1[0]), 1024);
    assert!(counted.report["model"].as_str().unwrap().contains(",l1d=64K/4/64,"));

    for (options, complaint) in [
        (["--cache", "l1d=32K/7/64", "-d"], "impossible geometry `l1d=32K/7/64`"),
        (["--cache", GEOMETRY, "--source=hardware"], "add --source emulated"),
    ] {
        let mut stat = std::process::Command::new(env!("CARGO_BIN_EXE_hwtally"));
        let output = stat.arg("stat").args(options).args(["echo", "ran"]).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2)
                && output.stdout.is_empty()
                && errors.contains(complaint),
            "{errors}"
        );
    }
    Ok(())
}

/// A random run of accesses whose addresses are known, in the forms that the engine treats apart.
fn simulated(seed: u64) -> Verdict {
    let random = &mut fastrand::Rng::with_seed(seed);
    let (sets, ways, line) = (1 << random.u32(1..4), random.usize(1..6), 16 << random.u32(..3));
    const NAMES: [&str; 4] = ["rsp", "rax", "r11", "r12"];
    // Two are as far from the others as lines that share an entry of the engine's table.
    let mut offsets = [0x1000_i64, 0x1000, 0x1000 + (line << 14), 0x1000 + (line << 14)];
    let starts = NAMES.iter().zip(offsets).map(|(name, at)| format!("lea {at}(%rbx), %{name}\n"));
    let mut body = starts.collect::<String>() + "mov $3, %r13d\n";
    let (mut accesses, mut base) = (Vec::new(), 0);
    for _ in 0..400 {
        base = if random.u8(..3) == 0 { random.usize(..4) } else { base };
        let (name, near) = (NAMES[base], random.i64(-40..40));
        let (at, here) = (offsets[base] + near, format!("{near}(%{name})"));
        let (code, access) = match random.u8(..13) {
            0 | 1 => (format!("mov {here}, %rdx"), Some((at, 8, 0))),
            2 => (format!("mov %dl, {here}"), Some((at, 1, 1))),
            3 => (format!("adc %edx, {here}"), Some((at, 4, 2))),
            4 => (format!("movups %xmm0, {here}"), Some((at, 16, 1))),
            5 => (format!("cmp {near}(%{name},%r13,8), %dx"), Some((at + 24, 2, 0))),
            6 if base > 0 => (format!("mov {near}(%r13,%{name}), %dl"), Some((at + 3, 1, 0))),
            7 => ("push %rdx".into(), Some((offsets[0] - 8, 8, 1))),
            8 => ("pop %rdx".into(), Some((offsets[0], 8, 0))),
            9 => (format!("add ${}, %{name}", 8 * near), None),
            10 => ("jc 1f; nop; 1:".into(), None),
            _ => ("test %edx, %edx".into(), None),
        };
        match code.split(' ').next() {
            Some("push") => offsets[0] -= 8,
            Some("pop") => offsets[0] += 8,
            Some("add") => offsets[base] += 8 * near,
            _ => {}
        }
        accesses.extend(access);
        writeln!(body, "{code}").unwrap();
    }

    // The kinds are loads, stores and updates. Each line has whether it was changed.
    let (mut cache, mut expected) = (vec![Vec::<(i64, bool)>::new(); sets as usize], [0; 3]);
    for &(at, size, kind) in (0..ROUNDS).flat_map(|_| &accesses) {
        let mut misses = false;
        for number in at.div_euclid(line)..=(at + size - 1).div_euclid(line) {
            let set = &mut cache[number.rem_euclid(sets) as usize];
            let found = set.iter().position(|other| other.0 == number).map(|way| set.remove(way));
            set.insert(0, (number, kind > 0 || found.is_some_and(|found| found.1)));
            expected[2] += set.drain(ways.min(set.len())..).filter(|old| old.1).count() as u64;
            misses |= found.is_none();
        }
        expected[kind % 2] += u64::from(misses);
    }
    assert!(expected[0] + expected[1] > 0);
    let guest = program(&format!("add $1 << 20, %rbx\n{body}"));
    // With the core, every hit goes the long way.
    for core in ["", ",core=generic-1"] {
        let geometry = format!("l1d={}/{ways}/{line}{core}", sets * ways as i64 * line);
        let events = [L1[0], L1[1], "L1-dcache-writebacks"];
        assert_eq!(misses(&guest, &geometry, events), expected, "{geometry}");
    }
    Ok(())
}
