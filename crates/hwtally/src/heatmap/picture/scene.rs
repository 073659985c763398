//! Lays a layer out with its title and legend, as images and lines of text.

use hwtally_report::table::pedigree;
use hwtally_report::text::printable;
use hwtally_report::{SavedLayer, SavedMap};

use super::Style;
use super::scale::Scale;

pub(super) type Rgb = [u8; 3];

/// The size of a character, in pixels.
pub(super) const GLYPH: (usize, usize) = (super::png::GLYPH_WIDTH, 16);
const LINE: usize = GLYPH.1 + 4;
const MARGIN: usize = 12;
const BAR: usize = 14;
/// A small map is enlarged up to this, by a whole factor.
const LARGEST_ENLARGED: usize = 640;
const NARROWEST: usize = 480;

#[derive(Default)]
pub(super) struct Scene {
    pub width: usize,
    pub height: usize,
    pub title: String,
    /// The cells first.
    pub images: Vec<Image>,
    pub texts: Vec<Text>,
}

pub(super) struct Image {
    pub corner: (usize, usize),
    pub width: usize,
    pub pixels: Vec<Rgb>,
    pub zoom: usize,
}

pub(super) struct Text {
    pub corner: (usize, usize),
    pub text: String,
}

impl Scene {
    pub fn new(map: &SavedMap, layer: usize, style: Style) -> Self {
        let layer = &map.layers[layer];
        let scale = Scale::fit(&layer.values, style.percentiles, style.is_log);
        let zoom = (LARGEST_ENLARGED / map.width.max(map.height)).max(1);
        let inner = (map.width * zoom).max(NARROWEST);
        let mut scene = Self {
            width: inner + 2 * MARGIN,
            height: MARGIN,
            title: title(map, layer),
            ..Self::default()
        };

        scene.paragraph(&scene.title.clone(), 0);
        let pixels = colour_cells(map, layer, scale.as_ref(), zoom, style.background);
        scene.images.push(Image { corner: (MARGIN, scene.height), width: map.width, pixels, zoom });
        scene.height += map.height * zoom + MARGIN;
        if let Some(scale) = &scale {
            scene.bar(scale, inner, layer.total.is_time());
        }
        scene.paragraph(&notes(layer, scale.as_ref(), style), 0);
        if layer.values.iter().any(|value| value.is_nan()) {
            scene.image(MARGIN, BAR, BAR, |x, y| missing(x / 4 + y / 4));
            scene.paragraph(&format!("missing: {}", why_missing(layer)), BAR + GLYPH.0);
        }
        scene.height += MARGIN - 4;
        scene
    }

    fn image(
        &mut self,
        left: usize,
        width: usize,
        height: usize,
        colour: impl Fn(usize, usize) -> Rgb,
    ) {
        let pixels = (0..width * height).map(|at| colour(at % width, at / width)).collect();
        self.images.push(Image { corner: (left, self.height), width, pixels, zoom: 1 });
    }

    fn bar(&mut self, scale: &Scale, width: usize, is_time: bool) {
        let ticks = scale.ticks(is_time);
        let reach = ticks[ticks.len() - 1].0;
        self.image(MARGIN, width, BAR, |x, _| colour(reach * x as f64 / (width - 1) as f64));
        self.height += BAR;
        for (place, text) in ticks {
            let x = (place * (width - 1) as f64) as usize;
            self.image(MARGIN + x, 1, 4, |_, _| [0x80; 3]);
            let length = text.chars().count() * GLYPH.0;
            let left = x.saturating_sub(length / 2).min(width.saturating_sub(length));
            self.texts.push(Text { corner: (MARGIN + left, self.height + 5), text });
        }
        self.height += 5 + LINE;
    }

    /// Adds text, broken at spaces where it can be.
    fn paragraph(&mut self, text: &str, indent: usize) {
        let room = (self.width - 2 * MARGIN - indent) / GLYPH.0;
        let characters: Vec<_> = printable(text).chars().collect();
        let mut rest = &characters[..];
        while !rest.is_empty() {
            let length = match rest.get(..=room) {
                Some(line) => line.iter().rposition(|&c| c == ' ').map_or(room, |space| space + 1),
                None => rest.len(),
            };
            let text = rest[..length].iter().collect();
            self.texts.push(Text { corner: (MARGIN + indent, self.height), text });
            (self.height, rest) = (self.height + LINE, &rest[length..]);
        }
    }
}

pub(super) fn title(map: &SavedMap, SavedLayer { total, .. }: &SavedLayer) -> String {
    let unit = total.unit.as_ref().filter(|_| !total.is_time()).map(|unit| format!(" ({unit})"));
    let per = if map.tiled { "per cell, from its share of a tile" } else { "per cell" };
    format!("{}{} {per}", total.name, unit.unwrap_or_default())
}

pub(super) fn notes(layer: &SavedLayer, scale: Option<&Scale>, style: Style) -> String {
    let mut notes = pedigree(&layer.total);
    if let Some(scale) = scale {
        notes += if scale.is_log() { "; logarithmic" } else { "; linear" };
        if scale.is_clipped.0 && style.percentiles.0 > 0.0 || scale.is_clipped.1 {
            notes += &format!(", percentiles {} to {}", style.percentiles.0, style.percentiles.1);
        }
    }
    notes
}

pub(super) fn why_missing(SavedLayer { total, loss, .. }: &SavedLayer) -> String {
    match (&total.reason, loss) {
        (Some(reason), _) => reason.to_string(),
        (_, Some(loss)) => format!("not measured, or {loss}"),
        _ if total.is_metric => "not measured, or undefined".into(),
        _ => "not measured".into(),
    }
}

/// Inferno rises evenly in lightness, reads in grey and with any colour vision, and has no grey.
pub(super) fn colour(place: f64) -> Rgb {
    colorous::INFERNO.eval_continuous(place).as_array()
}

fn missing(square: usize) -> Rgb {
    [if square.is_multiple_of(2) { 0xc8 } else { 0x98 }; 3]
}

pub(super) fn colour_cells(
    map: &SavedMap,
    layer: &SavedLayer,
    scale: Option<&Scale>,
    zoom: usize,
    background: Option<&[u8]>,
) -> Vec<Rgb> {
    let square = (4 / zoom).max(1);
    let pixel = |(at, &value): (usize, &f64)| {
        let Some(scale) = scale.filter(|_| !value.is_nan()) else {
            return missing(at % map.width / square + at / map.width / square);
        };
        let heat = colour(scale.place(value));
        let Some(image) = background else { return heat };
        // The image shows in grey, so that all hue is the map's.
        let bytes = image.len() / layer.values.len();
        let grey = match image[at * bytes..][..bytes] {
            [red, green, blue, ..] => {
                0.21 * f32::from(red) + 0.72 * f32::from(green) + 0.07 * f32::from(blue)
            }
            _ => image[at].into(),
        };
        heat.map(|channel| (0.65 * f32::from(channel) + 0.35 * grey) as u8)
    };
    layer.values.iter().enumerate().map(pixel).collect()
}
