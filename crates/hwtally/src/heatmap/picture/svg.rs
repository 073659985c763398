//! Draws a scene as SVG. Text stays text; cells are an image, as two million rectangles are slow.

use base64::prelude::{BASE64_STANDARD, Engine};
use hwtally_report::text::markup;

use super::png;
use super::scene::{GLYPH, Image, Scene, Text};
use crate::error::Error;

pub(super) fn draw(Scene { width, height, title, images, texts }: &Scene) -> Result<String, Error> {
    // A monospace character is 0.6 of its size wide.
    let font_size = GLYPH.0 as f64 / 0.6;
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" font-family=\"monospace\" font-size=\"{font_size:.1}\" \
         role=\"img\">\n<title>{}</title>\n\
         <rect width=\"{width}\" height=\"{height}\" fill=\"white\"/>\n",
        markup(title)
    );
    for Image { corner: (x, y), width, pixels, zoom } in images {
        let data = BASE64_STANDARD.encode(png::encode(*width, pixels, None)?);
        let (width, height) = (width * zoom, pixels.len() / width * zoom);
        svg += &format!(
            "<image x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" \
             style=\"image-rendering:pixelated\" href=\"data:image/png;base64,{data}\"/>\n"
        );
    }
    for Text { corner: (x, top), text } in texts {
        let baseline = top + GLYPH.1 * 3 / 4;
        svg += &format!("<text x=\"{x}\" y=\"{baseline}\">{}</text>\n", markup(text));
    }
    Ok(svg + "</svg>\n")
}
