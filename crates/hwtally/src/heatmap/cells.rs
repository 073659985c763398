//! The sums of a map: eight bytes for each cell and event, which any thread may add to.

use std::fs;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use hwtally_report::text::grouped;
use hwtally_report::{Cause, Caveat, Number, Reason, Record, Status, reason};

use super::{Layer, Tile, invalid};
use crate::error::Error;
use crate::layout::scale::Sample;
use crate::layout::{Entry, Layout, Recipe, Span};

/// A cell that was never measured. A cell that lost a measurement holds an ordinary NaN, which
/// no later sum can turn into a number that is too small.
const EMPTY: u64 = u64::MAX;

pub(super) struct Cells {
    pub width: usize,
    pub height: usize,
    /// For each entry of the layout that is counted.
    planes: Vec<Option<Plane>>,
    is_tiled: AtomicBool,
    met_engine: AtomicBool,
}

struct Plane {
    sums: Vec<AtomicU64>,
    is_scaled: AtomicBool,
    loss: OnceLock<Reason>,
}

impl Cells {
    pub fn new(width: usize, height: usize, layout: &Layout) -> Result<Self, Error> {
        if width == 0 || height == 0 {
            let message = format!("a map of {width} x {height} cells is empty");
            return Err(invalid(message, "give it a width and a height of at least 1"));
        }
        // Saving needs room for a copy of each layer.
        let planes =
            layout.entries.iter().filter(|entry| entry.is_counted()).count() + layout.visible;
        let bytes = width as f64 * height as f64 * 8.0 * planes as f64;
        let too_large = || {
            let megabytes = grouped(format_args!("{:.0}", bytes / 1e6));
            let message = format!(
                "a map of {width} x {height} cells needs {megabytes} MB, which is not free"
            );
            invalid(message, "let a cell stand for several pixels, or count fewer events")
        };
        if bytes > 1e7 && bytes > free_memory().unwrap_or(isize::MAX as u64) as f64 {
            return Err(too_large());
        }
        let length = width.checked_mul(height).ok_or_else(too_large)?;
        let plane = || -> Result<_, Error> {
            let mut sums = Vec::new();
            sums.try_reserve_exact(length).map_err(|_| too_large())?;
            sums.resize_with(length, || AtomicU64::new(EMPTY));
            Ok(Plane { sums, is_scaled: AtomicBool::new(false), loss: OnceLock::new() })
        };
        let planes = layout.entries.iter().map(|entry| entry.is_counted().then(plane).transpose());
        Ok(Self {
            width,
            height,
            planes: planes.collect::<Result<_, _>>()?,
            is_tiled: AtomicBool::new(false),
            met_engine: AtomicBool::new(false),
        })
    }

    pub fn is_tiled(&self) -> bool {
        self.is_tiled.load(Relaxed)
    }

    #[inline(always)]
    pub fn add(&self, tile: Tile, layout: &Layout, span: Span) {
        let area = tile.width * tile.height;
        raise(&self.is_tiled, area > 1);
        raise(&self.met_engine, layout.met_engine(span));
        for (index, (plane, path)) in self.planes.iter().zip(&layout.fast_paths).enumerate() {
            let Some(plane) = plane else { continue };
            let value = path
                .sample(span)
                .map_or_else(|| plane.slow_path(&layout.entries[index], span), Sample::real);
            match area {
                1 => add(&plane.sums[tile.y * self.width + tile.x], value),
                _ => self.share_out(plane, tile, value),
            }
        }
    }

    #[inline(never)]
    fn share_out(&self, plane: &Plane, tile: Tile, value: f64) {
        let share = value / (tile.width * tile.height) as f64;
        for row in plane.sums.chunks(self.width).skip(tile.y).take(tile.height) {
            row[tile.x..][..tile.width].iter().for_each(|cell| add(cell, share));
        }
    }

    pub fn layers(&self, layout: &Layout) -> Vec<Layer> {
        let total = |(plane, entry): (&Option<Plane>, &Entry)| match plane {
            Some(plane) => plane.total(layout, entry).perturbed_if(self.met_engine.load(Relaxed)),
            None => layout.pedigree_of(entry),
        };
        let totals = layout.derive(self.planes.iter().zip(&layout.entries).map(total).collect());
        let layer = |(index, total)| {
            let cell = |at: usize| {
                let input = |input: usize| {
                    let sum = self.planes[input].as_ref()?.get(at)?;
                    Some((Number::Real(sum), Status::Exact))
                };
                layout.evaluate(index, input).map_or(f64::NAN, |(number, _)| number.as_f64())
            };
            let inputs = match &layout.entries[index].recipe {
                Recipe::Formula(derived) => &derived.inputs[..],
                _ => &[index],
            };
            let loss = inputs.iter().find_map(|&input| self.planes[input].as_ref()?.loss.get());
            Layer::new(total, self.width, (0..self.width * self.height).map(cell).collect(), loss)
        };
        totals.into_iter().enumerate().map(layer).collect()
    }
}

#[inline]
fn add(cell: &AtomicU64, more: f64) {
    let sum = |bits| if bits == EMPTY { more } else { f64::from_bits(bits) + more };
    // It is never refused.
    let _ = cell.fetch_update(Relaxed, Relaxed, |bits| Some(sum(bits).to_bits()));
}

/// Sets a flag without taking its cache line from other threads each time.
#[inline]
fn raise(flag: &AtomicBool, if_so: bool) {
    if if_so && !flag.load(Relaxed) {
        flag.store(true, Relaxed);
    }
}

impl Plane {
    /// The value of a measurement, which may have been multiplexed; or NaN.
    #[inline(never)]
    fn slow_path(&self, entry: &Entry, span: Span) -> f64 {
        if let Some(number) = entry.sample(span).and_then(|sample| entry.unscaled(sample)) {
            return number.as_f64();
        }
        let Some((number, _)) = entry.number(span) else {
            self.loss.get_or_init(|| entry.why_missing(span));
            return f64::NAN;
        };
        raise(&self.is_scaled, true);
        number.as_f64()
    }

    fn get(&self, at: usize) -> Option<f64> {
        Some(f64::from_bits(self.sums[at].load(Relaxed))).filter(|sum| !sum.is_nan())
    }

    fn total(&self, layout: &Layout, entry: &Entry) -> Record {
        let mut cells = (0..self.sums.len()).filter_map(|at| self.get(at)).peekable();
        if cells.peek().is_none() {
            let unmeasured =
                || reason(Cause::NotCounted, "no tile has been measured", "measure one");
            return entry.without_number(self.loss.get().cloned().unwrap_or_else(unmeasured));
        }
        // Kahan's summation, so that the shares of tiles add up to their counts again.
        let (sum, _) = cells.fold((0.0, 0.0), |(sum, excess): (f64, f64), cell| {
            let next = sum + (cell - excess);
            (next, (next - sum) - (cell - excess))
        });
        let mut total = layout.pedigree_of(entry);
        total.value = Some(match total.value {
            Some(Number::Count(_)) => Number::Count(sum.round() as u64),
            _ => Number::Real(sum),
        });
        if self.is_scaled.load(Relaxed) {
            total.status = total.status.max(Status::Scaled);
        }
        if self.loss.get().is_some() {
            total.caveat(Caveat::Partial);
        }
        total
    }
}

/// The bytes that can be had without being killed for it. Linux promises more than it has.
fn free_memory() -> Option<u64> {
    let info = fs::read_to_string("/proc/meminfo").ok()?;
    let line = info.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    let free = line.split_whitespace().next()?.parse::<u64>().ok()?.saturating_mul(1024);
    let of_container = fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
    Some(free.min(of_container.trim().parse().unwrap_or(u64::MAX)))
}
