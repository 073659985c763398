//! Markup that is built so that text cannot become any: a `&str` is always escaped on its way in.

use std::fmt;
use std::ops::{Add, AddAssign};

use hwtally_report::text::markup;

#[derive(Clone, Default)]
pub struct Html(String);

impl Html {
    /// For markup of our own making, in which all users' text is escaped already.
    pub fn trusted(markup: String) -> Self {
        Self(markup)
    }
}

impl From<&str> for Html {
    fn from(text: &str) -> Self {
        Self(markup(text))
    }
}

impl AddAssign for Html {
    fn add_assign(&mut self, more: Self) {
        self.0 += &more.0;
    }
}

impl Add for Html {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self(self.0 + &more.0)
    }
}

impl Extend<Self> for Html {
    fn extend<T: IntoIterator<Item = Self>>(&mut self, parts: T) {
        self.0.extend(parts.into_iter().map(|part| part.0));
    }
}

impl FromIterator<Self> for Html {
    fn from_iter<T: IntoIterator<Item = Self>>(parts: T) -> Self {
        Self(parts.into_iter().map(|part| part.0).collect())
    }
}

impl fmt::Display for Html {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// An element. `start` is its name and any constant attributes.
pub fn tag(start: &'static str, content: impl Into<Html>) -> Html {
    tag_with(start, &[], content)
}

pub fn tag_with(
    start: &'static str,
    attributes: &[(&'static str, &dyn fmt::Display)],
    content: impl Into<Html>,
) -> Html {
    let name = start.split(' ').next().unwrap_or(start);
    let attribute = |(key, value): &(_, &dyn fmt::Display)| {
        format!(" {key}=\"{}\"", markup(&value.to_string()))
    };
    let attributes: String = attributes.iter().map(attribute).collect();
    Html(format!("<{start}{attributes}>{}</{name}>", content.into()))
}

/// Nothing, if it has no content.
pub fn section(heading: &str, content: Html) -> Html {
    if content.0.is_empty() { content } else { tag("section", tag("h2", heading) + content) }
}

/// Nothing, if it has no rows.
pub fn table(class: &str, headings: impl IntoIterator<Item: AsRef<str>>, rows: Html) -> Html {
    if rows.0.is_empty() {
        return rows;
    }
    let head =
        tag("tr", headings.into_iter().map(|text| tag("th", text.as_ref())).collect::<Html>());
    tag(
        "div class=scroll",
        tag_with("table", &[("class", &class)], tag("thead", head) + tag("tbody", rows)),
    )
}

pub fn cell(text: &str) -> Html {
    tag("td", text)
}

/// A cell that sorts by `key`.
pub fn number_cell(text: &str, key: Option<f64>, tip: &str) -> Html {
    let key = key.map(|key| key.to_string()).unwrap_or_default();
    tag_with("td", &[("data-key", &key), ("title", &tip)], text)
}
