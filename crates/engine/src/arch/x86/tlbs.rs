//! Asks the processor for the sizes of its TLBs.

use std::arch::x86_64::{__cpuid, __cpuid_count};

/// The second-level TLBs as a geometry is written, if the processor tells of them.
pub fn describe() -> Option<String> {
    let [(code, code_ways), (data, data_ways)] = amd().or_else(intel)?;
    Some(format!("itlb={code}/{code_ways},dtlb={data}/{data_ways}"))
}

fn amd() -> Option<[(u32, u32); 2]> {
    /// The fewest ways that each code stands for.
    const WAYS: [u32; 15] = [0, 1, 2, 3, 4, 6, 8, 0, 16, 0, 32, 48, 64, 96, 128];
    const SIZE_TIMES_32: u32 = 1 << 14;
    let last = __cpuid(0x8000_0000).eax;
    let both = (last >= 0x8000_0006).then(|| __cpuid(0x8000_0006).ebx).filter(|&both| both != 0)?;
    let is_scaled = last >= 0x8000_0021 && __cpuid(0x8000_0021).eax & SIZE_TIMES_32 != 0;
    Some([both & 0xffff, both >> 16].map(|tlb| {
        let entries = (tlb & 0xfff) * if is_scaled { 32 } else { 1 };
        (entries, WAYS.get(tlb as usize >> 12).copied().unwrap_or(entries))
    }))
}

/// Not on a hybrid processor, where the answer depends on the core that happens to ask.
fn intel() -> Option<[(u32, u32); 2]> {
    const HYBRID: u32 = 1 << 15;
    /// Level 2, for code and data alike.
    const SHARED: u32 = 2 << 5 | 3;
    if __cpuid(0).eax < 0x18 || __cpuid_count(7, 0).edx & HYBRID != 0 {
        return None;
    }
    let parts = (0..=__cpuid_count(0x18, 0).eax.min(32)).map(|part| __cpuid_count(0x18, part));
    let for_small_pages = parts.filter(|part| part.edx & 0xff == SHARED && part.ebx & 1 != 0);
    let shapes = for_small_pages.map(|part| (part.ecx * (part.ebx >> 16), part.ebx >> 16));
    shapes.reduce(|(some, ways), (more, _)| (some + more, ways)).map(|shape| [shape; 2])
}
