//! Draws a scene as PNG.

use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};

use super::scene::{Image, Rgb, Scene, Text};
use crate::error::Error;
use crate::heatmap::invalid;

pub(super) const GLYPH_WIDTH: usize = get_raster_width(FontWeight::Regular, RasterHeight::Size16);

pub(super) fn draw(scene: &Scene) -> Result<Vec<u8>, Error> {
    let mut canvas = vec![[0xff; 3]; scene.width * scene.height];
    for Image { corner: (left, top), width, pixels, zoom } in &scene.images {
        let rows = pixels.chunks(*width).flat_map(|row| std::iter::repeat_n(row, *zoom));
        for (to, row) in canvas.chunks_mut(scene.width).skip(*top).zip(rows) {
            to[*left..].chunks_mut(*zoom).zip(row).for_each(|(to, &pixel)| to.fill(pixel));
        }
    }
    for Text { corner: (left, top), text } in &scene.texts {
        let raster = |c| get_raster(c, FontWeight::Regular, RasterHeight::Size16);
        // The font has Latin-1 only; the file's title has the name as it is.
        let glyphs = text.chars().filter_map(|c| raster(c).or_else(|| raster('?')));
        for (place, glyph) in glyphs.enumerate() {
            for (to, row) in canvas.chunks_mut(scene.width).skip(*top).zip(glyph.rows()) {
                let to = to.iter_mut().skip(left + place * GLYPH_WIDTH);
                to.zip(row).for_each(|(to, &ink)| *to = [0xff - ink; 3]);
            }
        }
    }
    encode(scene.width, &canvas, Some(&scene.title))
}

pub(super) fn encode(width: usize, pixels: &[Rgb], title: Option<&str>) -> Result<Vec<u8>, Error> {
    let mut file = Vec::new();
    let size = |length: usize| u32::try_from(length).unwrap_or_default();
    let mut encoder = png::Encoder::new(&mut file, size(width), size(pixels.len() / width));
    encoder.set_color(png::ColorType::Rgb);
    let written = title
        .map_or(Ok(()), |title| encoder.add_itxt_chunk("Title".into(), title.into()))
        .and_then(|()| encoder.write_header()?.write_image_data(pixels.as_flattened()));
    written
        .map_err(|why| invalid(format!("cannot draw the map: {why}"), "save it as JSON or CSV"))?;
    Ok(file)
}
