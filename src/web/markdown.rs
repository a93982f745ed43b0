//! Renders Markdown that a model wrote. HTML in it stays text, and an image becomes a link.

use maud::{Markup, PreEscaped};
use pulldown_cmark::{
    Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd, html::push_html,
};
use url::Url;

const LINK_SCHEMES: [&str; 4] = ["http", "https", "mailto", "tel"];

pub fn render(text: &str) -> Markup {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    // For each link or image that is open, whether it is shown as a link.
    let mut open_links = Vec::new();
    let events =
        Parser::new_ext(text, options).filter_map(|event| made_safe(event, &mut open_links));
    let mut html = String::new();
    push_html(&mut html, events);
    PreEscaped(html)
}

fn made_safe<'a>(event: Event<'a>, open_links: &mut Vec<bool>) -> Option<Event<'a>> {
    Some(match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::SoftBreak => Event::HardBreak,
        // A heading in a reply is not one of the page.
        Event::Start(Tag::Heading { .. }) => Event::Html("<p class=\"heading\">".into()),
        Event::End(TagEnd::Heading(_)) => Event::Html("</p>".into()),
        // An alignment would be an inline style, which the page's policy forbids.
        Event::Start(Tag::Table(columns)) => {
            Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))
        }
        Event::Start(
            Tag::Link {
                link_type,
                dest_url,
                id,
                ..
            }
            | Tag::Image {
                link_type,
                dest_url,
                id,
                ..
            },
        ) => {
            let is_allowed =
                Url::parse(&dest_url).is_ok_and(|url| LINK_SCHEMES.contains(&url.scheme()));
            let is_shown = is_allowed && !open_links.contains(&true);
            open_links.push(is_shown);
            // The title shows where it really leads.
            let title = dest_url.clone();
            let link = Tag::Link {
                link_type,
                dest_url,
                title,
                id,
            };
            return is_shown.then_some(Event::Start(link));
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            return open_links.pop()?.then_some(Event::End(TagEnd::Link));
        }
        other => other,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_a_model_writes_runs_or_is_fetched() {
        for (text, html) in [
            (
                "**a** <b onclick=x>",
                "<p><strong>a</strong> &lt;b onclick=x&gt;</p>",
            ),
            (
                "<script>x</script>",
                "<pre><code>&lt;script&gt;x&lt;/script&gt;</code></pre>",
            ),
            (
                "[a](javascript:x) [b]( JAVA&#9;SCRIPT:x) [c](/web/)",
                "<p>a b c</p>",
            ),
            ("![a](data:image/png,x)", "<p>a</p>"),
            (
                "![a](https://x.test/)",
                r#"<p><a href="https://x.test/" title="https://x.test/">a</a></p>"#,
            ),
            ("# a\nb\nc", "<p class=\"heading\">a</p>\n<p>b<br />\nc</p>"),
        ] {
            assert_eq!(render(text).0.trim(), html);
        }
        assert!(!render("|a|\n|-:|\n|b|").0.contains("style"));
    }
}
