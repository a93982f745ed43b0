//! The HTML document that holds a page.

use axum::response::Html;
use maud::{DOCTYPE, Markup, html};

pub type Page = Html<String>;

/// A page with no navigation, which tells nothing of the daemon.
pub fn notice_page(screen: &str, title: &str, content: Markup) -> Page {
    let body = html! {
        body .notice data-screen=(screen) {
            main .card {
                img src="/web/icon.svg" alt="" width="48" height="48";
                h1 { (title) }
                (content)
            }
        }
    };
    document(&format!("{title} · nonnaclaw"), body)
}

pub fn document(title: &str, body: Markup) -> Page {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1, interactive-widget=resizes-content";
                title { (title) }
                link rel="icon" href="/web/icon.svg";
                link rel="stylesheet" href="/web/page.css";
                script type="module" src="/web/page.js" {}
            }
            (body)
        }
    };
    Html(document.into_string())
}
