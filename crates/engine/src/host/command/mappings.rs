//! Keeps the address space up to date with the calls that change a command's mappings.
//!
//! Invariant: a call that changes a listed area is made under the lock. So no thread copies the
//! old code between its being forgotten and its going.

use std::ops::Range;

use libc::*;

use super::hooks::{Context, Guard, Process};
use super::reliance::lose_track;
use super::{outsiders, rings, room};
use crate::counts::ledger::Ledger;
use crate::os::files::Facts;
use crate::os::sys::{self, syscall};
use crate::runtime::address_space::{Area, Backing, EVERYWHERE};
use crate::runtime::changes::{keeps_contents, pages, segment_pages};
use crate::runtime::syscall::{Call, Outcome};

/// One of the calls that change mappings.
#[allow(non_upper_case_globals)]
pub fn intercept(context: &Context, mut process: Guard, call: &Call) -> Outcome {
    outsiders::before_change(context, &mut process, call);
    let is_listed = process.forget_changed(call);
    if let Some(advice) = call.advice() {
        note_advice(&mut process, advice);
    }
    let is_limited = room::applies(&process, call);
    let is_plain = !is_listed && !adds_area(call);
    let has_protected = process.regions.protection.protected.overlaps(&EVERYWHERE);
    if !process.regions.space.is_complete || is_plain && !has_protected {
        return match is_limited && !process.regions.space.has_pager {
            true => room::make(&mut process, call).map_or_else(Outcome::Detach, Outcome::Done),
            false => Outcome::Proceed,
        };
    }
    let [.., flags, _, _] = call.arguments;
    let has_own_place = call.number == SYS_mmap && flags as i32 & MAP_FIXED == 0;
    let is_about_protection = matches!(call.number, SYS_mprotect | SYS_pkey_mprotect);
    if process.regions.space.has_pager && !has_own_place && !is_about_protection {
        // The call may wait for the pager's thread, which may need the lock.
        note_unknown(&mut process, call);
        if matches!(call.number, SYS_mremap | SYS_shmat) {
            lose_track(&mut process);
        }
        return Outcome::Proceed;
    }
    let mut changed = 0..0;
    call.changed_ranges(|range| changed = range);
    // A new mapping may take long to fill, and nobody knows of it meanwhile.
    let mut held = (!has_own_place && !is_plain || is_limited).then_some(process);
    let make = |process: Option<&mut Guard>| match process {
        Some(process) if is_limited => room::make(process, call),
        // SAFETY: the call starts no thread, and no signal could interrupt it.
        _ => Ok(unsafe { sys::raw(call.number as u64, &call.arguments) }),
    };
    let mut made = make(held.as_mut());
    let mut process = held.unwrap_or_else(|| context.lock());
    if has_protected && matches!(made, Ok(Err(ENOMEM | EAGAIN))) {
        // Protected pages count against the limit on mappings.
        process.release_for_writing(&EVERYWHERE);
        made = make(Some(&mut process));
    }
    let result = made.unwrap_or(Err(ENOMEM));
    match result {
        _ if is_plain => {}
        Ok(answer) => note(context.host().ledger, &mut process, call, answer, changed),
        Err(EINVAL | EBADF) if call.advice().is_none() => {}
        // It may have got half way.
        Err(_) => note_unknown(&mut process, call),
    }
    made.map_or_else(Outcome::Detach, Outcome::Done)
}

/// A JIT tells profilers of its jitdump file by mapping it as code.
pub fn note_jitdump(context: &mut Context, process: &mut Process, call: &Call) {
    let [_, _, protection, flags, file, _] = call.arguments.map(|argument| argument as i32);
    let maps_code = call.number == SYS_mmap && protection & PROT_EXEC != 0;
    if context.records_origins && maps_code && flags & MAP_ANONYMOUS == 0 {
        context.table.origins.add_if_jitdump(file, &mut process.lineage);
    }
}

/// Whether the call may make an area of what was unmapped, or plain data.
#[allow(non_upper_case_globals)]
fn adds_area(call: &Call) -> bool {
    let [_, _, protection, flags, ..] = call.arguments;
    let runs = protection as i32 & PROT_EXEC != 0;
    match call.number {
        SYS_mmap => {
            let kind = MAP_TYPE | MAP_ANONYMOUS | MAP_GROWSDOWN;
            runs || flags as i32 & kind != MAP_PRIVATE | MAP_ANONYMOUS
        }
        SYS_mprotect => runs,
        SYS_pkey_mprotect | SYS_shmat => true,
        _ => false,
    }
}

/// The call has succeeded. `changed` is the last of the ranges that it was expected to change.
#[allow(non_upper_case_globals)]
fn note(ledger: &Ledger, process: &mut Process, call: &Call, answer: u64, changed: Range<u64>) {
    let [first, second, third, fourth, ..] = call.arguments;
    let (space, protection) = (&mut process.regions.space, third as i32);
    match call.number {
        SYS_mmap if fourth as i32 & MAP_GROWSDOWN != 0 => {
            note_stack(process, pages(answer, second), protection);
        }
        SYS_mmap => {
            note_mapping(ledger, process, call, pages(answer, second));
            rings::note_mapping(process, call, answer);
        }
        SYS_mprotect | SYS_pkey_mprotect if protection & PROT_GROWSDOWN != 0 => {
            note_stack(process, changed, protection);
        }
        SYS_mprotect | SYS_pkey_mprotect => {
            let gives_key = call.number == SYS_pkey_mprotect && fourth as i32 > 0;
            space.change(&changed, |area| Area {
                has_key: area.has_key || gives_key,
                ..area.with_protection(protection)
            });
        }
        SYS_munmap => {
            process.hosted.rings.forget(&changed);
            space.areas.set(&changed, None);
            process.regions.protection.forget_history(&changed);
        }
        SYS_brk if answer == first => space.areas.set(&changed, None),
        SYS_mremap => note_move(process, pages(first, second), pages(answer, third), fourth as i32),
        SYS_shmat => {
            let protection = if third as i32 & SHM_EXEC == 0 { PROT_READ } else { PROT_EXEC };
            space.set(&segment_pages(first, answer), Area::new(protection, Backing::Unknown));
        }
        SYS_remap_file_pages => share(process),
        SYS_madvise | SYS_process_madvise => note_advised(process, call),
        _ => {}
    }
}

fn note_mapping(ledger: &Ledger, process: &mut Process, call: &Call, mut range: Range<u64>) {
    let [_, _, protection, flags, file, offset] = call.arguments;
    let (protection, flags) = (protection as i32, flags as i32);
    let backing = match (flags & MAP_TYPE, flags & MAP_ANONYMOUS != 0) {
        (MAP_PRIVATE, true) => Backing::Private,
        (MAP_SHARED, true) => Backing::Unshared,
        (MAP_PRIVATE, false) if protection & PROT_EXEC != 0 => {
            let (backing, size) = backing_of(ledger, file as i32);
            // Pages beyond the end of the file fault.
            let within = pages(range.start, size.saturating_sub(offset));
            process.regions.space.set(&range, Area::new(protection, Backing::Shared));
            range.end = range.end.min(within.end);
            backing
        }
        _ => Backing::Shared,
    };
    process.regions.space.set(&range, Area::new(protection, backing));
}

/// What a private mapping of `file` is backed by, and the file's size.
pub fn backing_of(ledger: &Ledger, file: i32) -> (Backing, u64) {
    let facts = Facts::of(file, c"", AT_EMPTY_PATH).ok().filter(Facts::is_regular);
    let trusted = facts.and_then(|facts| Some((ledger.files.trust(file, &facts)?, facts.size())));
    trusted.map_or((Backing::Shared, 0), |(version, size)| (Backing::File(version), size))
}

/// Memory that grows down has got `protection`. It may come to fill the gap below.
pub fn note_stack(process: &mut Process, range: Range<u64>, protection: i32) {
    let (below, area) = process.regions.space.areas.around(range.start.saturating_sub(1));
    let is_free = area.is_none_or(|area| area.backing == Backing::Unknown);
    let range = if is_free { below.start..range.end } else { range };
    process.forget(range.clone());
    process.regions.space.set(&range, Area::new(protection, Backing::Unknown));
}

fn note_move(process: &mut Process, old: Range<u64>, new: Range<u64>, flags: i32) {
    if old.is_empty() || flags & MREMAP_DONTUNMAP != 0 {
        share(process);
    }
    let space = &mut process.regions.space;
    let (around, first) = space.areas.around(old.start);
    let grows = new.end - new.start > old.end - old.start;
    let moved = match first {
        _ if around.end < old.end => Some(Area::new(PROT_EXEC, Backing::Unknown)),
        // It may have grown beyond the end of what is behind it.
        Some(area @ Area { backing: Backing::File(_) | Backing::Unshared, .. }) if grows => {
            Some(area.with_backing(Backing::Shared))
        }
        _ => first,
    };
    if flags & MREMAP_DONTUNMAP == 0 {
        space.areas.set(&old, None);
    }
    space.areas.set(&new, moved);
}

/// Advice may be given for plain data, which becomes code later.
fn note_advice(process: &mut Process, advice: u64) {
    match advice as i32 {
        MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_REMOVE | MADV_FREE => {}
        MADV_DONTFORK | MADV_WIPEONFORK => process.hosted.has_advice_for_fork = true,
        _ => process.regions.space.has_holes |= !keeps_contents(advice),
    }
}

fn note_advised(process: &mut Process, call: &Call) {
    let advice = call.advice().unwrap_or_default() as i32;
    let change = |area: Area| match advice {
        // The kernel empties such pages whenever it likes.
        MADV_FREE if area.backing == Backing::Private => area.with_backing(Backing::Shared),
        MADV_DONTFORK => area.with_backing(area.backing),
        _ => area,
    };
    call.changed_ranges(|range| process.regions.space.areas.change(&range, |old| old.map(change)));
}

/// The call has done, or will do, some of what it was asked.
#[allow(non_upper_case_globals)]
fn note_unknown(process: &mut Process, call: &Call) {
    if call.advice().is_some() {
        return note_advised(process, call);
    }
    let asked = match call.number {
        SYS_mmap | SYS_mprotect | SYS_pkey_mprotect => call.arguments[2] as i32,
        _ => PROT_NONE,
    };
    let space = &mut process.regions.space;
    call.changed_ranges(|range| {
        space.change(&range, |area| match area.is_data() && !adds_area(call) {
            true => area,
            false => Area::new(area.protection | asked, Backing::Unknown),
        });
    });
}

/// The process is about to fork. In the child, the parts of a mapping would never join again.
pub fn before_fork(process: &mut Process) {
    process.release(&EVERYWHERE);
    share(process);
}

/// Shared memory is about to be seen at another address, or by another process.
fn share(process: &mut Process) {
    process.revise(|_, area| {
        (area.backing == Backing::Unshared).then(|| area.with_backing(Backing::Shared))
    });
}

/// The child of a `fork` may have got some memory empty, or not at all.
pub fn in_forked_child(process: &mut Process) {
    process.regions.protection.take_back(None);
    process.regions.checksums.clear();
    if !process.hosted.has_advice_for_fork {
        return;
    }
    process.revise(|Range { start, end }, area| {
        // SAFETY: this kind of request does nothing, but fails where there is no mapping.
        let is_mapped = || unsafe { syscall!(SYS_msync, start, end - start, MS_ASYNC) }.is_ok();
        (!area.is_pristine)
            .then(|| if is_mapped() { area } else { area.with_backing(Backing::Unknown) })
    });
}
