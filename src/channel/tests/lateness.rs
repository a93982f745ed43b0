use super::{
    harness::{Harness, at},
    polling::{polling, write_numbers},
};

const DAY: i64 = 86_400;

/// The ways to poll a server that sorts by time: the arguments, and the filter for `older`.
const MAPPINGS: [[&str; 2]; 3] = [
    ["{since: $since}", ""],
    ["{page: 0}", NEXT_PAGE],
    ["{since: ($since - 86400), page: 0}", NEXT_PAGE],
];

const NEXT_PAGE: &str = "older = '{page: ($args.page + 1)}'";

async fn sorted_by_time([args, older]: [&str; 2]) -> Harness {
    let channel = polling(args, ".[]", older).await;
    channel.server.state().sorts_by_time = true;
    channel
}

/// Writes seven messages, one a second from `start` on.
async fn talk(channel: &Harness, start: i32) {
    for second in start..start + 7 {
        channel.run_until(second.into()).await;
        channel.server.write("a", "talk");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slightly_late_message_is_read_within_seconds() {
    for mapping in MAPPINGS {
        let channel = sorted_by_time(mapping).await;
        talk(&channel, 20).await;
        channel.run_until(27.5).await;
        channel.server.write_dated("a", "late", at(19));
        channel.run_until(42.0).await;

        let inbox = channel.inbox().await;
        assert_eq!(inbox.len(), 8, "{mapping:?}");
        assert_eq!(inbox[7], "late", "{mapping:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_days_late_is_read() {
    for mapping in MAPPINGS {
        let channel = sorted_by_time(mapping).await;
        let declared_at = at(-30 * DAY).as_millisecond();
        channel
            .execute(&format!("UPDATE chats SET declared_at = {declared_at}"))
            .await;
        talk(&channel, 20).await;
        channel.run_until(60.0).await;
        channel.server.write_dated("a", "late", at(-6 * DAY));
        channel.run_until(720.0).await;

        assert_eq!(channel.inbox().await.last().unwrap(), "late", "{mapping:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_known_message_from_the_future_hides_no_part_of_a_burst() {
    for mapping in &MAPPINGS[1..] {
        let channel = sorted_by_time(*mapping).await;
        channel.run_until(1.0).await;
        channel.server.write_dated("a", "future", at(600));
        channel.run_until(10.5).await;
        let burst = write_numbers(&channel, 7);
        channel.run_until(12.0).await;

        assert_eq!(channel.inbox().await[1..], burst, "{mapping:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_cursor_that_is_a_time_does_not_move_into_the_future() {
    let channel = polling("{since: $cursor}", ".[] | .cursor = .time", "").await;
    channel.run_until(1.0).await;
    channel.server.write_dated("a", "future", at(3600));
    channel.run_until(10.0).await;
    channel.server.write("a", "present");
    channel.run_until(20.0).await;

    assert_eq!(channel.inbox().await, ["future", "present"]);
}

#[tokio::test(start_paused = true)]
async fn looking_back_never_takes_history_for_new() {
    for mapping in MAPPINGS {
        let channel = sorted_by_time(mapping).await;
        for second in -150..0 {
            channel.server.write_dated("a", "history", at(second));
        }
        talk(&channel, 20).await;
        channel.run_until(900.0).await;

        assert_eq!(channel.inbox().await, ["talk"; 7], "{mapping:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn looking_back_adds_few_calls_to_a_quiet_feed() {
    const HOUR_MS: u64 = 3_600_000;

    for mapping in MAPPINGS {
        let channel = sorted_by_time(mapping).await;
        talk(&channel, 20).await;
        channel.run_until(4.0 * 3600.0).await;

        let calls = channel.server.times_of("list");
        let last_hour = calls.iter().filter(|time| **time >= 3 * HOUR_MS).count();
        // Ordinary polls make 900 of them.
        assert!(last_hour <= 950, "{mapping:?}: {last_hour}");
    }
}

/// Lists the latest page of all chats. A page that is not full has none before it.
async fn paged() -> Harness {
    let older = "older = 'select(length == 3) | {page: ($args.page + 1)}'";
    sorted_by_time(["{page: 0}", older]).await
}

#[tokio::test(start_paused = true)]
async fn a_feed_with_one_page_looks_back_only_once_it_has_more() {
    let channel = paged().await;
    channel.run_until(20.0).await;
    channel.server.write("a", "first");
    channel.server.write("a", "second");
    // The polls have become slow again by then.
    channel.run_until(150.0).await;
    let calls_before = channel.server.times_of("list").len();
    channel.run_until(950.0).await;
    assert_eq!(channel.server.times_of("list").len() - calls_before, 200);

    channel.server.write("a", "third");
    channel.server.write_dated("a", "late", at(19));
    channel.run_until(965.0).await;
    assert_eq!(channel.inbox().await, ["first", "second", "third", "late"]);
}

#[tokio::test(start_paused = true)]
async fn a_scan_does_not_list_the_page_of_the_ordinary_poll_again() {
    let channel = paged().await;
    talk(&channel, 20).await;
    channel.run_until(900.0).await;

    let (latest, older): (Vec<_>, Vec<_>) = channel
        .server
        .calls_of("list")
        .into_iter()
        .partition(|call| call.arguments["page"] == 0);
    assert!(!older.is_empty());
    assert!(latest.is_sorted_by(|earlier, later| earlier.at_ms < later.at_ms));
}
