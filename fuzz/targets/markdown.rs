//! The renderers of Markdown that a model wrote.

use nonnaclaw::{cli::markdown as terminal, web::markdown as page};

const ELEMENTS: [&str; 20] = [
    "a",
    "blockquote",
    "br",
    "code",
    "del",
    "div",
    "em",
    "hr",
    "li",
    "ol",
    "p",
    "pre",
    "strong",
    "table",
    "tbody",
    "td",
    "th",
    "thead",
    "tr",
    "ul",
];
const ATTRIBUTES: [&str; 5] = ["class", "href", "start", "tabindex", "title"];
const SCHEMES: [&str; 4] = ["http:", "https:", "mailto:", "tel:"];

pub fn on_page(text: &str) {
    let html = page::render(text).0;
    for from_tag in html.split('<').skip(1) {
        let (tag, _) = from_tag.split_once('>').expect("a tag does not end");
        let tag = tag.trim_start_matches('/').trim_end_matches(" /");
        let (element, attributes) = tag.split_once(' ').unwrap_or((tag, ""));
        assert!(ELEMENTS.contains(&element), "{html}");
        let parts: Vec<_> = attributes.split('"').collect();
        for pair in parts.chunks_exact(2) {
            let name = pair[0].trim().trim_end_matches('=');
            assert!(ATTRIBUTES.contains(&name), "{html}");
            let value = pair[1].to_lowercase();
            let has_scheme = SCHEMES.iter().any(|scheme| value.starts_with(scheme));
            assert!(name != "href" || has_scheme, "{html}");
        }
    }
}

pub fn on_terminal([width, text]: [&str; 2]) {
    let format = terminal::Format {
        width: width.parse::<u8>().map_or(80, usize::from),
        styled: false,
    };
    for markdown in [text, &terminal::close_open_marks(text)] {
        for line in terminal::render("Nonna: ", markdown, format) {
            let is_control = |character: char| character.is_control() && character != '\t';
            assert!(!line.contains(is_control), "{line:?}");
        }
    }
}
