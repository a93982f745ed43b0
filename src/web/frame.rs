//! What stands around every screen, and what every screen knows.

use axum::{extract::FromRequestParts, http::request::Parts};
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use maud::{Markup, html};

use super::{
    actions::Button,
    common::{Daemon, HOME},
    document::{Page, document},
    error::PageError,
    format::{empty, link},
    streams::CHANGES,
};
use crate::{
    api::{error::ApiError, status::Status},
    domain::names::Name,
};

#[derive(Clone, Copy, PartialEq, strum::Display)]
pub enum Section {
    Overview,
    Chat,
    Turns,
    Approvals,
    Queue,
    Schedules,
    Access,
    Usage,
    Memory,
}

impl Section {
    const ALL: [Self; 9] = [
        Self::Overview,
        Self::Chat,
        Self::Turns,
        Self::Approvals,
        Self::Queue,
        Self::Schedules,
        Self::Access,
        Self::Usage,
        Self::Memory,
    ];

    pub const fn path(self) -> &'static str {
        match self {
            Self::Overview => HOME,
            Self::Chat => "/web/chat",
            Self::Turns => "/web/turns",
            Self::Approvals => "/web/approvals",
            Self::Queue => "/web/queue",
            Self::Schedules => "/web/schedules",
            Self::Access => "/web/access",
            Self::Usage => "/web/usage",
            Self::Memory => "/web/memory",
        }
    }

    pub fn of_group(self, group: &str) -> String {
        link(self.path(), &[("group", group)])
    }

    /// The others take longer to make, and change seldom.
    fn follows_changes(self) -> bool {
        !matches!(self, Self::Access | Self::Usage | Self::Memory)
    }
}

pub struct Frame {
    pub daemon: Daemon,
    pub status: Status,
    pub assistant: String,
    pub zone: TimeZone,
    pub now: Timestamp,
    /// The group whose drafts the screen shows.
    pub chat: Option<Name>,
}

impl FromRequestParts<Daemon> for Frame {
    type Rejection = PageError;

    async fn from_request_parts(_: &mut Parts, daemon: &Daemon) -> Result<Self, Self::Rejection> {
        let assistant = daemon.assistant().await?;
        let zone = assistant
            .timezone
            .and_then(|name| TimeZone::get(&name).ok());
        Ok(Self {
            daemon: daemon.clone(),
            status: daemon.status().await?,
            assistant: assistant.name,
            zone: zone.unwrap_or_else(TimeZone::system),
            now: Timestamp::now(),
            chat: None,
        })
    }
}

impl Frame {
    pub fn page(&self, section: Section, title: &str, content: Markup) -> Page {
        let changes = link(
            CHANGES,
            &[("chat", self.chat.as_deref().unwrap_or_default())],
        );
        let sign_out = Button {
            label: "Sign out",
            class: "quiet",
            ..Button::default()
        };
        let body = html! {
            body data-screen=(section.to_string().to_lowercase()) data-changes=(changes)
                data-live[section.follows_changes()] {
                header {
                    a .skip href="#main" { "Skip to the content" }
                    p .brand { img src="/web/icon.svg" alt="" width="28" height="28"; (self.assistant) }
                    (self.navigation(section))
                    (sign_out.posting("/web/sign-out", &()))
                }
                div .column {
                    p #away role="status" {}
                    main #main tabindex="-1" { (content) }
                    p #toast role="status" {}
                }
            }
        };
        document(&format!("{title} · {}", self.assistant), body)
    }

    fn navigation(&self, current: Section) -> Markup {
        let set_aside = &self.status.queues.set_aside;
        let count = |section| match section {
            Section::Approvals => self.status.approvals.len(),
            Section::Queue => set_aside.messages.len() + set_aside.replies.len(),
            _ => 0,
        };
        html! {
            nav #screens aria-label="Screens" {
                @for section in Section::ALL {
                    a href=(section.path()) aria-current=[(section == current).then_some("page")] {
                        (section.to_string())
                        @if count(section) > 0 { " " span .count { (count(section)) } }
                    }
                }
            }
        }
    }

    /// The group that is named, or else the admin group, or else the first.
    pub fn choose_group(&self, named: &str) -> Result<Option<Name>, ApiError> {
        let groups = &self.status.groups;
        if named.is_empty() {
            let first = groups.iter().min_by_key(|(_, group)| !group.admin);
            return Ok(first.map(|(name, _)| name.clone()));
        }
        match groups.get_key_value(named) {
            Some((name, _)) => Ok(Some(name.clone())),
            None => Err(ApiError::not_found("There is no such group.")),
        }
    }

    pub fn page_without_groups(&self, section: Section) -> Page {
        let title = section.to_string();
        let content = html! {
            h1 { (title) }
            (empty("The config has no group yet. Add `[groups.main]` to it."))
        };
        self.page(section, &title, content)
    }

    pub fn group_picker(&self, section: Section, current: &Name) -> Markup {
        html! {
            nav .chips aria-label="Groups" {
                @for name in self.status.groups.keys() {
                    a href=(section.of_group(name)) aria-current=[(name == current).then_some("true")] {
                        (&**name)
                    }
                }
            }
        }
    }

    pub fn today(&self) -> Date {
        self.zone.to_datetime(self.now).date()
    }

    /// In the assistant's zone, with as much of the date as differs from today's.
    pub fn time(&self, time: Timestamp) -> Markup {
        let local = self.zone.to_datetime(time);
        let pattern = match self.today() {
            today if local.date() == today => "%H:%M",
            today if local.year() == today.year() => "%a %-d %b, %H:%M",
            _ => "%-d %b %Y, %H:%M",
        };
        html! { time datetime=(format!("{time:.0}")) { (local.strftime(pattern).to_string()) } }
    }
}
