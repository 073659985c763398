//! Heat maps, with their numbers for the script to show under the pointer.

use hwtally::Picture;
use hwtally_report::SavedMap;

use super::element::{Html, tag, tag_with};

pub fn figures(maps: &[(String, SavedMap)]) -> Result<Html, hwtally::Error> {
    let mut html = Html::default();
    for (name, map) in maps {
        let mut panes = Html::default();
        for layer in &map.layers {
            // Alone, since two layers may have one name.
            let alone = SavedMap { layers: vec![layer.clone()], model: map.model.clone(), ..*map };
            let pane =
                |label: &str, svg| tag_with("div", &[("data-name", &label)], Html::trusted(svg));
            let picture = Picture::from(alone);
            let linear = pane("linear", picture.to_svg()?);
            let pictures =
                tag("div class=panes", linear + pane("logarithmic", picture.log_scale().to_svg()?));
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
