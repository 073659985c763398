//! What an event needs of the counters and of the circuits that they share.

/// A use of some register or circuit that the counters share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Claim {
    /// Below 64, and unique within a register family.
    pub resource: u8,
    /// Claims with equal values share the resource; one without a value shares it with none.
    value: Option<u64>,
    /// Tells the user why events that clash here do not fit.
    pub why: &'static str,
}

impl Claim {
    pub fn shared(resource: u8, value: u64, why: &'static str) -> Self {
        Claim { resource, value: Some(value), why }
    }

    pub fn exclusive(resource: u8, why: &'static str) -> Self {
        Claim { resource, value: None, why }
    }

    pub fn clashes(&self, other: &Claim) -> bool {
        self.resource == other.resource && (self.value.is_none() || self.value != other.value)
    }
}

/// One way to count an event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Way {
    /// It takes one of these counters.
    pub counters: u64,
    /// And this one too, if not 0.
    pub partner: u64,
    pub claims: [Option<Claim>; 3],
    /// Flags that some way in the pass must give if any needs them.
    pub needs: u8,
    pub gives: u8,
    /// The layout's own note of which way this is.
    pub choice: u8,
}

impl Way {
    pub fn on(counters: u64) -> Self {
        Way { counters, ..Way::default() }
    }

    pub fn with(mut self, claim: Claim) -> Self {
        *self.claims.iter_mut().find(|slot| slot.is_none()).expect("no event has more claims") =
            Some(claim);
        self
    }

    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.claims.iter().map_while(Option::as_ref)
    }
}
