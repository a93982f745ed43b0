//! Renders Markdown that a model wrote. HTML in it stays text, and an image becomes a link.

use linkify::{LinkFinder, LinkKind};
use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{
    Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd, TextMergeStream, html::push_html,
};
use url::Url;

const LINK_SCHEMES: [&str; 4] = ["http", "https", "mailto", "tel"];

pub fn render(text: &str) -> Markup {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    // For each link or image that is open, whether it is shown as a link.
    let mut open_links = Vec::new();
    let mut is_in_code = false;
    let mut events = Vec::new();
    for event in TextMergeStream::new(Parser::new_ext(text, options)) {
        let is_prose = !is_in_code && open_links.is_empty();
        match event {
            Event::Text(text) if is_prose => {
                events.push(Event::InlineHtml(with_links(&text).0.into()))
            }
            // A wide table scrolls, by keyboard too. An alignment would be an inline style, which
            // the page's policy forbids.
            Event::Start(Tag::Table(columns)) => events.extend([
                Event::Html("<div class=\"table\" tabindex=\"0\">".into()),
                Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
            ]),
            Event::End(TagEnd::Table) => events.extend([event, Event::Html("</div>".into())]),
            Event::Start(Tag::CodeBlock(_)) | Event::End(TagEnd::CodeBlock) => {
                is_in_code = !is_in_code;
                events.push(event);
            }
            other => events.extend(made_safe(other, &mut open_links)),
        }
    }
    let mut html = String::new();
    push_html(&mut html, events.into_iter());
    PreEscaped(html)
}

fn may_be_followed(address: &str) -> bool {
    Url::parse(address).is_ok_and(|url| LINK_SCHEMES.contains(&url.scheme()))
}

/// Plain text, in which each web address is a link.
fn with_links(text: &str) -> Markup {
    html! {
        @for span in LinkFinder::new().spans(text) {
            @if span.kind() == Some(&LinkKind::Url) && may_be_followed(span.as_str()) {
                a href=(span.as_str()) { (span.as_str()) }
            } @else {
                (span.as_str())
            }
        }
    }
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
            let is_shown = may_be_followed(&dest_url) && !open_links.contains(&true);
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
            (
                "See https://x.test/?a&b, not file://x.test/ or `https://y.test`. 1 < 2",
                r#"<p>See <a href="https://x.test/?a&amp;b">https://x.test/?a&amp;b</a>, not file://x.test/ or <code>https://y.test</code>. 1 &lt; 2</p>"#,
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
