//! Heat maps, with their numbers for the script to show under the pointer.

use base64::prelude::{BASE64_STANDARD, Engine};
use hwtally::{Picture, PictureParts};
use hwtally_report::{SavedLayer, SavedMap};
use maud::{Markup, html};

use super::cells::label;
use super::document::Document;
use super::packed::pack_json;

/// A small map is enlarged up to so many pixels, by a whole factor.
const LARGEST_ENLARGED: usize = 720;

pub fn add(page: &mut Document, maps: &[(String, SavedMap)]) -> Result<(), hwtally::Error> {
    let layers = maps.iter().flat_map(|(_, map)| &map.layers);
    layers.for_each(|layer| page.offer(&label(&layer.total)));
    let content = html! {
        @if !maps.is_empty() { label { input #logarithmic type="checkbox"; " logarithmic" } }
        @for (name, map) in maps {
            h3 { (name) }
            div.panes { @for layer in &map.layers { (pane(map, layer)?) } }
        }
    };
    page.add("Heat maps", content);
    Ok(())
}

fn pane(map: &SavedMap, layer: &SavedLayer) -> Result<Markup, hwtally::Error> {
    // Alone, since two layers may have one name.
    let picture = Picture::from(SavedMap { layers: vec![layer.clone()], model: None, ..*map });
    let (linear, logarithmic) = (picture.to_parts()?, picture.log_scale().to_parts()?);
    Ok(html! {
        div.map data-event=(label(&layer.total)) data-width=(map.width) data-height=(map.height)
            data-unit=[&layer.total.unit]
            data-missing=[&linear.missing] data-packed=(pack_json(&layer.values_in_json())) {
            figure.linear { (figure(map, &linear)) }
            figure.logarithmic { (figure(map, &logarithmic)) }
        }
    })
}

fn figure(&SavedMap { width, height, .. }: &SavedMap, parts: &PictureParts) -> Markup {
    let zoom = (LARGEST_ENLARGED / width.max(height)).max(1);
    let colour = |[red, green, blue]: &[u8; 3]| format!("#{red:02x}{green:02x}{blue:02x}");
    let colours: Vec<_> = parts.colours.iter().map(colour).collect();
    html! {
        figcaption { (parts.title) " " span.note { (parts.notes) } }
        img tabindex="0" alt=(parts.title) width=(width * zoom) height=(height * zoom)
            src={ "data:image/png;base64," (BASE64_STANDARD.encode(&parts.cells)) };
        @if !colours.is_empty() {
            div.scale style={ "--colours:" (colours.join(",")) } {
                @for label in &parts.labels { span { (label) } }
            }
        }
        @if let Some(why) = &parts.missing { p.note { "Grey cells are missing: " (why) } }
    }
}
