//! What every page has: its head, its bar of controls, its style and its script.

use std::collections::HashSet;

use hwtally_report::text::printable;
use maud::{DOCTYPE, Markup, PreEscaped, html};

macro_rules! joined {
    ($folder:literal, $extension:literal: $($name:literal)*) => {
        concat!($(include_str!(concat!($folder, "/", $name, ".", $extension))),*)
    };
}

const STYLE: &str = joined!("style", "css": "page" "tables" "charts");
/// The files share one scope. Only `main` does anything when it is read.
const SCRIPT: &str = joined!("script", "js":
    "lists" "dom" "format" "choice" "tip" "tables" "ranking" "formula" "measure" "call-tree" "palette"
    "flame" "functions" "source" "lines" "estimate" "profile" "difference" "timeline"
    "maps" "main");
const POLICY: &str =
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

pub struct Document {
    title: String,
    /// What stands under the title.
    pub introduction: Markup,
    sections: Vec<(&'static str, Markup)>,
    /// What the reader can switch between. It may repeat names.
    events: Vec<String>,
    /// Whether there are functions to search.
    pub has_search: bool,
}

impl Document {
    pub fn new(title: String) -> Self {
        let (introduction, sections, events, has_search) = Default::default();
        Self { title, introduction, sections, events, has_search }
    }

    /// Adds a section, unless it is empty.
    pub fn add(&mut self, heading: &'static str, content: Markup) {
        if !content.0.is_empty() {
            self.sections.push((heading, content));
        }
    }

    /// Lets the reader choose this event. The first that is offered is chosen at the start.
    pub fn offer(&mut self, event: &str) {
        self.events.push(event.into());
    }

    pub fn finish(mut self) -> String {
        let mut seen = HashSet::new();
        self.events.retain(|event| seen.insert(event.clone()));
        let id = |heading: &str| heading.to_lowercase().replace(' ', "-");
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    title { (self.title) " - hwtally" }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    header { h1 { (self.title) } (self.introduction) }
                    div #bar {
                        label hidden[self.events.is_empty()] {
                            "Event "
                            select #event {
                                @for event in &self.events { option value=(event) { (event) } }
                            }
                        }
                        input #search type="search" placeholder="Search functions"
                            aria-label="Search functions" hidden[!self.has_search];
                        nav {
                            @for (heading, _) in &self.sections {
                                a href={ "#" (id(heading)) } { (heading) }
                            }
                        }
                    }
                    main {
                        @for (heading, content) in &self.sections {
                            section id=(id(heading)) { h2 { (heading) } (content) }
                        }
                    }
                    div #tip role="status" hidden {}
                    script type="module" { (PreEscaped(SCRIPT)) }
                }
            }
        };
        without_controls(&page.0)
    }
}

/// HTML has no way to hold most control characters, so they are spelled out.
fn without_controls(page: &str) -> String {
    let mut clean = String::with_capacity(page.len());
    for piece in page.split_inclusive(['\n', '\t']) {
        let text = piece.trim_end_matches(['\n', '\t']);
        clean.extend([&printable(text), &piece[text.len()..]]);
    }
    clean
}
