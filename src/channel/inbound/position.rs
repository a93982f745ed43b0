//! Puts items in order, and works out how far they move a feed.

use jiff::Timestamp;

use super::classify::Classified;
use crate::channel::mapping::item::Item;

/// Sorts by time the items that are in the server's order, from old to new. An item with no time
/// stays behind the one before it.
pub fn oldest_first(items: Vec<Item>) -> Vec<Item> {
    let mut last_time = None;
    let mut timed = Vec::with_capacity(items.len());
    for item in items {
        last_time = item.time.or(last_time);
        timed.push((last_time, item));
    }
    timed.sort_by_key(|(time, _)| *time);
    timed.into_iter().map(|(_, item)| item).collect()
}

/// The cursor after `items`, which are oldest first. If all cursors are whole numbers, it is the
/// highest: a counter need not follow time, as when an edit of an old message is a new update.
/// A cursor that is a time in the future is ignored, since it would hide all that follows.
pub fn newest_cursor(items: &[Item], now: Timestamp) -> Option<&str> {
    let is_usable = |item: &&Item| item.time <= Some(now) || !item.cursor_is_time();
    let mut cursors = items.iter().filter(is_usable).filter_map(Item::cursor);
    if cursors.clone().all(|cursor| as_number(cursor).is_some()) {
        cursors.max_by_key(|&cursor| (as_number(cursor), cursor))
    } else {
        cursors.next_back()
    }
}

/// Reads the JSON of a whole number, or of a string that holds one.
fn as_number(cursor: &str) -> Option<i128> {
    cursor.trim_matches('"').parse().ok()
}

/// The time of the newest message that was not known. It is never after the start of the poll, so
/// that one message dated in the future does not hide all that follow it.
pub fn newest_time(messages: &[Classified], poll_started_at: Timestamp) -> Option<Timestamp> {
    let unseen = messages.iter().filter(|message| !message.is_known());
    let newest = unseen.filter_map(|message| message.item.time).max()?;
    Some(newest.min(poll_started_at))
}
