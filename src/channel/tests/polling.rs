use serde_json::json;

use super::{
    harness::{Harness, OUTBOUND, START, at},
    server::PAGE_SIZE,
};

/// A channel that polls every four seconds. `more` is TOML with further keys of `inbound`.
pub async fn polling(args: &str, messages: &str, more: &str) -> Harness {
    let mapping = format!(
        "{OUTBOUND}
        [skills.chat.inbound]
        tool = 'list'
        every = '4s'
        args = '{args}'
        messages = '{messages}'
        {more}"
    );
    Harness::start(&mapping).await
}

/// The arguments that list the latest page of all chats.
pub const LATEST: &str = "{latest: true}";

/// The filter for a server that gives neither ids nor times.
const TEXT_ONLY: &str = ".[] | {chat, text}";

const WITH_CURSOR: &str = ".[] | {id, chat, text, cursor: .id}";
const OLDER: &str = "older = '.[0] // empty | {before: .id}'";

/// Writes the numbers from 1 to `count` in chat `a`, and returns those texts.
pub fn write_numbers(channel: &Harness, count: usize) -> Vec<String> {
    let texts: Vec<_> = (1..=count).map(|number| number.to_string()).collect();
    for text in &texts {
        channel.server.write("a", text);
    }
    texts
}

#[tokio::test(start_paused = true)]
async fn polls_are_four_times_as_frequent_for_two_minutes_after_a_message() {
    let channel = polling(LATEST, ".[]", "").await;
    channel.run_until(5.0).await;
    channel.server.write("a", "hello");
    channel.run_until(137.0).await;

    let polls = channel.server.times_of("list");
    assert_eq!(polls[..5], [0, 4_000, 8_000, 9_000, 10_000]);
    assert!(polls.ends_with(&[127_000, 128_000, 132_000, 136_000]));
}

#[tokio::test(start_paused = true)]
async fn a_failing_first_poll_is_retried_sooner_than_the_interval() {
    let channel = polling(LATEST, ".[]", "").await;
    channel.server.state().failing_tool = Some("list");
    channel.run_until(10.0).await;

    let polls = channel.server.times_of("list");
    assert_eq!(polls, [0, 250, 750, 1_750, 3_750, 6_750, 9_750]);
    assert!(channel.health().ready);
    assert_eq!(channel.health().errors, ["chat: `list` is broken"]);
    assert_eq!(channel.audited_errors().await, ["reading messages fails"]);
}

#[tokio::test(start_paused = true)]
async fn a_live_feed_backs_off_from_its_interval_and_recovers() {
    let channel = polling(LATEST, ".[]", "").await;
    channel.run_until(1.0).await;
    channel.server.state().failing_tool = Some("list");
    channel.run_until(30.0).await;
    channel.server.state().failing_tool = None;
    channel.run_until(39.0).await;

    let seconds = [0, 4, 8, 12, 16, 20, 24, 29, 34, 38];
    assert_eq!(channel.server.times_of("list"), seconds.map(|s| s * 1000));
    assert!(channel.health().errors.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_first_poll_is_history() {
    let channel = polling(LATEST, ".[] | del(.time)", "").await;
    channel.server.write("a", "old");
    assert!(!channel.health().ready);
    channel.run_until(1.0).await;
    assert!(channel.health().ready);

    channel.server.write("a", "new");
    channel.run_until(20.0).await;
    assert_eq!(channel.inbox().await, ["new"]);
}

#[tokio::test(start_paused = true)]
async fn what_was_written_while_the_server_started_is_not_history() {
    let channel = polling(LATEST, ".[]", "").await;
    channel.server.state().is_down = true;
    channel.server.write_dated("a", "before", at(-10));
    channel.run_until(5.0).await;
    channel.server.write("a", "meanwhile");
    channel.server.state().is_down = false;
    channel.run_until(10.0).await;

    assert_eq!(channel.inbox().await, ["meanwhile"]);
}

#[tokio::test(start_paused = true)]
async fn history_lasts_until_the_cursor_rests() {
    let channel = polling("{after: $cursor}", WITH_CURSOR, "").await;
    write_numbers(&channel, 2 * PAGE_SIZE + 1);
    channel.run_until(1.0).await;

    let polls = channel.server.calls_of("list");
    let cursors: Vec<_> = polls.iter().map(|poll| &poll.arguments["after"]).collect();
    assert_eq!(json!(cursors), json!([null, 3, 6, 7]));

    channel.server.write("a", "new");
    channel.run_until(5.0).await;
    assert_eq!(channel.inbox().await, ["new"]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_goes_on_from_the_cursor_and_reads_what_came_meanwhile() {
    let mut channel = polling("{after: $cursor}", WITH_CURSOR, "").await;
    channel.server.write("a", "old");
    channel.run_until(1.0).await;
    channel.stop().await;

    channel.server.write("a", "meanwhile");
    let polls_before = channel.server.calls_of("list").len();
    channel.start_again().await;
    channel.run_until(2.0).await;

    let first_poll = &channel.server.calls_of("list")[polls_before];
    assert_eq!(first_poll.arguments["after"], 1);
    assert_eq!(channel.inbox().await, ["meanwhile"]);
}

#[tokio::test(start_paused = true)]
async fn a_chat_that_is_declared_later_has_its_own_history() {
    let channel = polling("{chat: $chat}", ".[] | del(.time)", "").await;
    channel.server.write("c", "old");
    channel.run_until(1.0).await;
    channel.declare(&["c"]).await;
    channel.run_until(2.0).await;
    channel.server.write("c", "new");
    channel.server.write("a", "no longer declared");
    channel.run_until(10.0).await;

    assert_eq!(channel.inbox().await, ["new"]);
}

#[tokio::test(start_paused = true)]
async fn a_reload_has_a_feed_for_all_chats_polled_at_once() {
    let channel = polling(LATEST, ".[]", "").await;
    channel.run_until(1.0).await;
    channel.declare(&["a", "c"]).await;
    assert!(!channel.health().ready);
    channel.run_until(2.0).await;

    assert_eq!(channel.server.times_of("list"), [0, 1_000]);
    assert!(channel.health().ready);
}

#[tokio::test(start_paused = true)]
async fn paging_reads_a_burst_and_stops_at_a_known_message() {
    let channel = polling(LATEST, ".[]", OLDER).await;
    for _ in 0..10 {
        channel.server.write_dated("a", "old", at(-600));
    }
    channel.run_until(1.0).await;
    assert_eq!(channel.server.times_of("list"), [0], "history is not paged");

    let burst = write_numbers(&channel, 2 * PAGE_SIZE + 1);
    channel.run_until(4.5).await;
    assert_eq!(channel.inbox().await, burst);
    assert_eq!(channel.server.times_of("list"), [0, 4_000, 4_000, 4_000]);
}

#[tokio::test(start_paused = true)]
async fn the_overlap_finds_a_message_that_is_stored_late() {
    let channel = polling("{since: $since}", ".[]", "").await;
    channel.run_until(10.0).await;
    channel.server.write("a", "first");
    channel.run_until(13.5).await;
    let polls = channel.server.calls_of("list");
    assert_eq!(polls.last().unwrap().arguments["since"], START + 10 - 5);

    channel.server.write_dated("a", "late", at(7));
    channel.run_until(20.0).await;
    assert_eq!(channel.inbox().await, ["first", "late"]);
}

#[tokio::test(start_paused = true)]
async fn a_page_full_of_known_messages_does_not_hide_the_next_one() {
    let channel = polling("{since: $since}", ".[]", "").await;
    channel.run_until(10.0).await;
    let mut texts = write_numbers(&channel, PAGE_SIZE);
    channel.run_until(11.0).await;
    channel.server.write("a", "behind the page");
    channel.run_until(20.0).await;

    texts.push("behind the page".into());
    assert_eq!(channel.inbox().await, texts);
}

#[tokio::test(start_paused = true)]
async fn a_message_dated_in_the_future_does_not_hide_later_ones() {
    let channel = polling("{since: $since}", ".[]", "").await;
    channel.run_until(1.0).await;
    channel.server.write_dated("a", "future", at(3600));
    channel.run_until(10.0).await;
    channel.server.write("a", "present");
    channel.run_until(20.0).await;

    assert_eq!(channel.inbox().await, ["future", "present"]);
}

#[tokio::test(start_paused = true)]
async fn what_a_live_feed_takes_for_history_is_counted_once_a_minute() {
    let channel = polling(LATEST, ".[]", "").await;
    for second in 1..=5 {
        channel.run_until(f64::from(second) * 5.0).await;
        channel.server.write_dated("a", "wrong zone", at(-3600));
    }
    channel.run_until(200.0).await;

    assert!(channel.inbox().await.is_empty());
    let mut reports = channel.audited_errors().await;
    reports.sort();
    assert_eq!(reports.len(), 2);
    assert!(reports[0].starts_with("passed over 1 message: taken for history"));
    assert!(reports[1].starts_with("passed over 4 messages: taken for history"));
}

#[tokio::test(start_paused = true)]
async fn times_from_a_clock_that_was_a_year_ahead_deafen_no_chat() {
    let mut channel = polling("{since: $since}", ".[]", "").await;
    channel.server.write_dated("a", "history", at(-100));
    channel.stop().await;
    let future = at(365 * 86_400).as_millisecond();
    let chats =
        format!("UPDATE chats SET primed = 1, declared_at = {future}, pruned_to = {future}");
    channel.execute(&chats).await;
    channel
        .execute(&format!(
            "REPLACE INTO feeds VALUES ('chat', NULL, {future})"
        ))
        .await;

    channel.start_again().await;
    channel.run_until(2.0).await;
    channel.server.write("a", "hello");
    channel.run_until(30.0).await;
    assert_eq!(channel.inbox().await, ["hello"]);
    let in_future = format!("DELETE FROM feeds WHERE newest >= {future}");
    assert_eq!(channel.execute(&in_future).await, 0);
}

#[tokio::test(start_paused = true)]
async fn rows_that_cannot_be_decoded_stop_nothing() {
    let mut channel = polling(LATEST, ".[]", "").await;
    channel.run_until(1.0).await;
    channel.stop().await;
    for damage in [
        "UPDATE chats SET recent = '{'",
        "UPDATE feeds SET newest = -1e18",
        "INSERT INTO chats (chat, declared_at) VALUES ('no colon', 1)",
        "INSERT INTO incomplete (chat, item) VALUES ('chat:a', '{')",
    ] {
        channel.execute(damage).await;
    }
    channel.start_again().await;
    channel.server.write("a", "hello");
    channel.run_until(10.0).await;

    assert_eq!(channel.inbox().await, ["hello"]);
    let report = "passed over 1 message: damaged in the store";
    assert_eq!(channel.audited_errors().await, [report]);
}

#[tokio::test(start_paused = true)]
async fn each_message_is_stored_once_with_or_without_an_id_or_a_time() {
    for messages in [".[]", ".[] | del(.id)", TEXT_ONLY] {
        let channel = polling(LATEST, messages, "").await;
        channel.run_until(1.0).await;
        channel.server.write("a", "yes");
        channel.server.write("a", "yes");
        channel.run_until(10.0).await;
        channel.server.write("a", "no");
        channel.run_until(15.0).await;
        channel.server.write("a", "yes");
        channel.run_until(20.0).await;

        let expected = ["yes", "yes", "no", "yes"];
        assert_eq!(channel.inbox().await, expected, "{messages}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_message_that_a_deletion_uncovers_is_not_new() {
    let channel = polling(LATEST, ".[] | del(.time)", "").await;
    write_numbers(&channel, 2 * PAGE_SIZE);
    channel.run_until(1.0).await;
    channel.server.write("a", "new");
    channel.run_until(5.5).await;
    channel.server.state().messages.truncate(PAGE_SIZE + 1);
    channel.run_until(10.0).await;

    assert_eq!(channel.inbox().await, ["new"]);
}

#[tokio::test(start_paused = true)]
async fn what_a_first_long_poll_waited_for_is_new() {
    let args = "{after: $cursor, wait: true}";
    let channel = polling(args, WITH_CURSOR, "long_poll = true").await;
    channel.run_until(1.5).await;
    assert!(channel.health().ready);
    channel.run_until(30.0).await;
    channel.server.write("a", "hello");
    channel.run_until(31.0).await;

    assert_eq!(channel.inbox().await, ["hello"]);
    assert_eq!(channel.server.times_of("list"), [0, 30_000]);
    // This would never end if the held poll were not abandoned.
    channel.stop().await;
}

#[tokio::test(start_paused = true)]
async fn an_acknowledgement_is_repeated_until_it_works() {
    let ack = "ack = { tool = 'ack', args = '{id: $message.id}' }";
    let channel = polling(LATEST, ".[]", ack).await;
    channel.server.state().failing_tool = Some("ack");
    channel.run_until(1.0).await;
    channel.server.write("a", "hello");
    channel.run_until(5.5).await;
    channel.server.state().failing_tool = None;
    channel.run_until(20.0).await;

    assert_eq!(channel.server.times_of("ack"), [4_000, 5_000, 6_000]);
    assert_eq!(channel.inbox().await, ["hello"]);
}

#[tokio::test(start_paused = true)]
async fn pushed_messages_are_all_new_unless_their_chat_is_undeclared() {
    let inbound = "inbound = { notification = 'notifications/message', messages = '.' }";
    let channel = Harness::start(&format!("{OUTBOUND}\n{inbound}")).await;
    for chat in ["a", "a", "undeclared"] {
        channel.server.push(json!({"chat": chat, "text": "yes"}));
    }
    channel.run_until(1.0).await;

    assert_eq!(channel.inbox().await, ["yes", "yes"]);
}

#[tokio::test(start_paused = true)]
async fn paging_stops_when_it_leads_to_no_older_page() {
    let past_the_end = "older = '{before: .[0].id}'";
    let ignored_by_the_server = "older = '{skip: (($args.skip // 0) + 1)}'";
    for older in [past_the_end, ignored_by_the_server] {
        let channel = polling(LATEST, ".[]", older).await;
        channel.run_until(1.0).await;
        let before = channel.server.times_of("list").len();
        let texts = write_numbers(&channel, 2);
        channel.run_until(4.5).await;

        assert_eq!(channel.inbox().await, texts);
        assert!(channel.server.times_of("list").len() - before <= 3);
        assert_eq!(channel.health().errors, [""; 0]);
    }
}
