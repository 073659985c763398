//! The geometry of the engine's cache, TLB and branch models. See `docs/reference/models.md`.

use hwtally_engine::Geometry;

use crate::counter::Builder;
use crate::error::{Error, ErrorKind, error};
use crate::event::{Event, Kind};

/// What the models are to be for one counter.
#[derive(Clone, Copy)]
pub(crate) struct Wish {
    pub geometry: Geometry,
    /// The user chose it.
    pub is_explicit: bool,
}

/// The models that `events` need, if any. A geometry given to the builder is checked even if not.
pub(crate) fn wish(events: &[Event], settings: &Builder) -> Result<Option<Wish>, Error> {
    let needs = |event: &Event| matches!(event.kind, Kind::Emulated(sum) if sum.needs_models());
    let is_needed = events.iter().any(needs);
    if !is_needed && settings.cache.is_none() {
        return Ok(None);
    }
    let wish = Wish::of(settings)?;
    Ok(is_needed.then_some(wish))
}

impl Wish {
    /// What the builder or the environment asks for.
    pub fn of(settings: &Builder) -> Result<Self, Error> {
        let from_environment = || {
            let text = std::env::var_os("HWTALLY_CACHE").filter(|text| !text.is_empty())?;
            Some(text.to_string_lossy().into_owned())
        };
        let (text, machine) =
            (settings.cache.clone().or_else(from_environment), Geometry::of_this_machine());
        let geometry =
            text.as_ref().map_or(Ok(machine), |text| machine.with(text)).map_err(|what| {
                let help =
                    format!("--cache and HWTALLY_CACHE change parts of this machine's {machine}");
                error(ErrorKind::InvalidSetting, what).help(help)
            })?;
        Ok(Self { geometry, is_explicit: text.is_some() })
    }
}
