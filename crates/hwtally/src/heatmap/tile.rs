//! A rectangle of cells.

/// A rectangle of a [`HeatMap`](crate::HeatMap)'s cells. `(x, y)` converts to a tile of one.
///
/// ```
/// let tile = hwtally::Tile::new(4, 0, 2, 1);
/// assert_eq!(tile.cells().collect::<Vec<_>>(), [(4, 0), (5, 0)]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Tile {
    /// Its first column, from 0 at the left.
    pub x: usize,
    /// Its first row, from 0 at the top.
    pub y: usize,
    /// The number of its columns.
    pub width: usize,
    /// The number of its rows.
    pub height: usize,
}

impl Tile {
    /// The tile whose top left cell is `(x, y)`.
    pub fn new(x: usize, y: usize, width: usize, height: usize) -> Self {
        Self { x, y, width, height }
    }

    /// The `(x, y)` of each of its cells, row by row.
    pub fn cells(self) -> impl Iterator<Item = (usize, usize)> {
        let Self { x, y, width, height } = self;
        (0..height).flat_map(move |down| (0..width).map(move |across| (x + across, y + down)))
    }

    #[inline]
    pub(super) fn is_inside(self, width: usize, height: usize) -> bool {
        let fits = |start, length, room: usize| (1..=room.saturating_sub(start)).contains(&length);
        fits(self.x, self.width, width) && fits(self.y, self.height, height)
    }
}

impl From<(usize, usize)> for Tile {
    #[inline]
    fn from((x, y): (usize, usize)) -> Self {
        Self::new(x, y, 1, 1)
    }
}
