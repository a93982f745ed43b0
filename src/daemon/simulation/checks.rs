//! Judges a history by what could be seen outside the daemon.

use std::time::Duration;

use super::{
    history::{Action, MessageKind, Step},
    layout::ROOMS,
    world::{Origin, PROVIDER_TEXT, Post, Request, World, labels_in},
};
use crate::domain::time::TimeExt;

/// A run that starts later than this must say so.
const CLEARLY_LATE: Duration = Duration::from_secs(60);

pub fn violations(world: &World, steps: &[Step]) -> Vec<String> {
    let mut found = world.violations.clone();
    for request in &world.requests {
        let problem = check_answer(world, request).and(check_effects(world, request));
        found.extend(problem.err().map(|why| format!("{} {why}", request.label)));
    }
    let faults = steps.iter().filter(|step| is_fault(&step.action)).count();
    for room in ROOMS {
        let problem = check_order(world, room).and(check_notices(world, room, faults));
        found.extend(problem.err().map(|why| format!("{room} {why}")));
    }
    found
}

fn require(holds: bool, otherwise: impl Into<String>) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

/// Whether someone may have to be told of it. A daemon that has restarted may tell again.
fn is_fault(action: &Action) -> bool {
    match action {
        Action::Say { kind, .. } => *kind != MessageKind::Plain,
        Action::Remind { .. } | Action::LoseAnswer => false,
        _ => true,
    }
}

fn sent_to<'a>(world: &'a World, room: &'a str) -> impl Iterator<Item = &'a Post> {
    let posts = world.posts.iter();
    posts.filter(move |post| post.own && post.chat == room)
}

fn notices_in<'a>(world: &'a World, room: &'a str) -> Vec<&'a str> {
    let texts = sent_to(world, room).map(|post| post.text.as_str());
    texts.filter(|text| labels_in(text).is_empty()).collect()
}

fn check_answer(world: &World, request: &Request) -> Result<(), String> {
    let label = request.label.as_str();
    let mut answers = Vec::new();
    for post in &world.posts {
        let mentions = labels_in(&post.text).into_iter();
        answers.extend(mentions.filter(|found| *found == label).map(|_| post));
    }
    if world.has_kind(label, MessageKind::Poison) || world.refused.contains(label) {
        require(answers.is_empty(), "was both refused and answered")?;
        let was_told = !notices_in(world, &request.room).is_empty();
        return require(was_told, "was set aside with no notice");
    }
    let [answer] = answers[..] else {
        return Err(format!("was answered {} times", answers.len()));
    };
    let is_at_home = answer.chat == request.room;
    require(is_at_home, format!("was answered in {}", answer.chat))?;
    let Origin::Schedule { due } = request.origin else {
        return Ok(());
    };
    let began = world.last_tried[label];
    require(began >= due, "ran before its time")?;
    let is_late = began.elapsed_since(due) > CLEARLY_LATE;
    require(
        !is_late || answer.text.starts_with("(Late"),
        "did not say that it is late",
    )
}

fn check_effects(world: &World, request: &Request) -> Result<(), String> {
    let effects = world.effects.iter();
    let own = effects.filter(|effect| effect.label == request.label);
    let rooms: Vec<_> = own.map(|effect| effect.room.as_str()).collect();
    let is_right = if world.has_kind(&request.label, MessageKind::Poison) {
        rooms.is_empty()
    } else {
        rooms == [&request.room]
    };
    require(is_right, format!("had effects in {rooms:?}"))
}

/// A message with a wrong time has no clear place in the order.
fn check_order(world: &World, room: &str) -> Result<(), String> {
    let place_of = |label| {
        world.requests.iter().position(|request| {
            request.label == label
                && matches!(request.origin, Origin::Message { is_skewed, .. } if !is_skewed)
        })
    };
    let labels = sent_to(world, room).flat_map(|post| labels_in(&post.text));
    let places = labels.filter_map(place_of);
    require(places.is_sorted(), "was answered out of order")
}

fn check_notices(world: &World, room: &str, faults: usize) -> Result<(), String> {
    let notices = notices_in(world, room);
    require(
        notices.len() <= faults,
        format!("got {} notices for {faults} faults", notices.len()),
    )?;
    let quotes_provider = notices.iter().any(|text| text.contains(PROVIDER_TEXT));
    require(!quotes_provider, "was shown the provider's text")
}
