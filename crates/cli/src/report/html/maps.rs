//! Heat maps, with their numbers for the script to show under the pointer.

use hwtally::internal::maps::{SavedMap, svg_of_layer};

use super::element::{Html, tag, tag_with};

pub fn figures(maps: &[(String, SavedMap)]) -> Result<Html, hwtally::Error> {
    let mut html = Html::default();
    for (name, map) in maps {
        let mut panes = Html::default();
        for (index, layer) in map.layers.iter().enumerate() {
            let scale = |label: &str, is_log| {
                let svg = Html::trusted(svg_of_layer(map, index, is_log)?);
                Ok::<_, hwtally::Error>(tag_with("div", &[("data-name", &label)], svg))
            };
            let pictures =
                tag("div class=panes", scale("linear", false)? + scale("logarithmic", true)?);
            let values = tag("script type=application/json", Html::trusted(layer.values_in_json()));
            let unit = layer.total.unit.clone().unwrap_or_default();
            panes += tag_with(
                "figure class=map",
                &[
                    ("data-name", &layer.total.name),
                    ("data-width", &map.width),
                    ("data-height", &map.height),
                    ("data-unit", &unit),
                ],
                pictures + values,
            );
        }
        html += tag("h3", &**name) + tag("div class=panes", panes);
    }
    Ok(html)
}
