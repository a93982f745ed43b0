use super::{
    harness::{Harness, OUTBOUND},
    server::SendFault,
};
use crate::store::outbox::PieceStatus;

const DAY: f64 = 86_400.0;

/// It polls only when it is asked to, and the server does not mark the assistant's own messages.
const INBOUND: &str = "inbound = { tool = 'list', every = '1h', args = '{latest: true}', messages \
                       = '.[] | del(.own)' }";

/// With no feed, there is no check for an echo between tries. Such a skill cannot declare chats.
async fn sending_only() -> Harness {
    Harness::start_with_chats(OUTBOUND, &[]).await
}

/// Returns one second after the start, when the first poll is done.
async fn sending_and_reading() -> Harness {
    let channel = Harness::start(&format!("{OUTBOUND}\n{INBOUND}")).await;
    channel.run_until(1.0).await;
    channel
}

fn fail_sends(channel: &Harness, chat_or_text: &'static str, fault: SendFault) {
    channel
        .server
        .state()
        .send_faults
        .insert(chat_or_text, fault);
}

/// What has arrived in the chat `a`, with each notice as that one word.
fn delivered(channel: &Harness) -> Vec<String> {
    let shorten = |text: String| {
        if text.contains("/retry") {
            "notice".into()
        } else {
            text
        }
    };
    channel
        .server
        .delivered("a")
        .into_iter()
        .map(shorten)
        .collect()
}

fn accept_sends(channel: &Harness) {
    channel.server.state().send_faults.clear();
}

#[tokio::test(start_paused = true)]
async fn a_piece_that_fails_holds_back_the_rest_of_its_chat() {
    let channel = sending_only().await;
    fail_sends(&channel, "a", SendFault::Refused);
    for text in ["one", "two", "three"] {
        channel.post("a", text).await;
    }
    channel.run_until(5.0).await;
    let tries = channel.server.calls_of("send");
    assert!(tries.iter().all(|call| call.arguments["text"] == "one"));

    accept_sends(&channel);
    channel.run_until(10.0).await;
    assert_eq!(channel.server.delivered("a"), ["one", "two", "three"]);
}

#[tokio::test(start_paused = true)]
async fn the_pause_doubles_and_the_same_error_is_reported_once() {
    let channel = sending_only().await;
    fail_sends(&channel, "a", SendFault::Refused);
    let piece = channel.post("a", "hello").await;
    channel.run_until(15.0).await;

    let tries = channel.server.times_of("send");
    assert_eq!(tries, [0, 500, 1_500, 3_500, 7_500]);
    assert_eq!(
        channel.piece_status(piece).await,
        PieceStatus::Waiting(Some("refused".into()))
    );
    assert_eq!(channel.audited_errors().await, ["will retry: refused"]);
}

#[tokio::test(start_paused = true)]
async fn one_chat_does_not_block_another() {
    for fault in [SendFault::Refused, SendFault::Hangs] {
        let channel = sending_only().await;
        fail_sends(&channel, "a", fault);
        channel.post("a", "stuck").await;
        channel.post("b", "one").await;
        channel.post("b", "two").await;
        channel.run_until(0.1).await;

        assert_eq!(channel.server.delivered("b"), ["one", "two"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_piece_is_sent_within_half_a_minute_after_an_outage() {
    let channel = sending_only().await;
    channel.server.state().is_down = true;
    channel.post("a", "hello").await;
    channel.run_until(3600.0).await;
    channel.server.state().is_down = false;
    channel.run_until(3630.5).await;

    assert_eq!(channel.server.delivered("a"), ["hello"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_send_that_arrived_is_neither_repeated_nor_answered() {
    let channel = sending_and_reading().await;
    fail_sends(&channel, "a", SendFault::AnswerLost);
    let piece = channel.post("a", "hello").await;
    channel.run_until(60.0).await;

    assert_eq!(channel.server.delivered("a"), ["hello"]);
    assert_eq!(channel.piece_status(piece).await, PieceStatus::Sent);
    assert!(channel.inbox().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_piece_is_sent_again_after_two_polls_without_its_echo() {
    let channel = sending_and_reading().await;
    fail_sends(&channel, "a", SendFault::Refused);
    channel.post("a", "hello").await;
    channel.run_until(1.1).await;
    accept_sends(&channel);
    channel.run_until(60.0).await;

    assert_eq!(channel.server.times_of("list"), [0, 1_500, 2_500]);
    assert_eq!(channel.server.times_of("send"), [1_000, 2_500]);
    assert_eq!(channel.server.delivered("a"), ["hello"]);
}

#[tokio::test(start_paused = true)]
async fn while_its_chat_cannot_be_read_a_piece_waits_ten_minutes() {
    let channel = sending_and_reading().await;
    channel.server.state().failing_tool = Some("list");
    fail_sends(&channel, "a", SendFault::Refused);
    channel.post("a", "hello").await;
    channel.run_until(1.1).await;
    accept_sends(&channel);

    channel.run_until(600.0).await;
    assert!(channel.server.delivered("a").is_empty());
    channel.run_until(665.0).await;
    assert_eq!(channel.server.delivered("a"), ["hello"]);
}

#[tokio::test(start_paused = true)]
async fn a_send_cancels_one_message_with_its_text_and_only_for_ten_minutes() {
    let inbound = INBOUND.replace("1h", "1m");
    let channel = Harness::start(&format!("{OUTBOUND}\n{inbound}")).await;
    channel.run_until(1.0).await;
    channel.post("a", "pizza").await;
    channel.post("a", "pasta").await;
    channel.run_until(2.0).await;
    // The service never lists the echo of the second piece.
    channel.server.state().messages.pop();

    channel.server.write("a", "pizza");
    channel.run_until(602.0).await;
    channel.server.write("a", "pasta");
    channel.run_until(700.0).await;
    assert_eq!(channel.inbox().await, ["pizza", "pasta"]);
}

#[tokio::test(start_paused = true)]
async fn a_piece_that_always_fails_is_set_aside_and_the_rest_arrive_within_a_minute() {
    for (fault, error) in [
        (SendFault::Refused, "refused"),
        (SendFault::TimesOut, "timed out"),
    ] {
        let channel = sending_and_reading().await;
        fail_sends(&channel, "bad", fault);
        let bad = channel.post("a", "bad").await;
        channel.post("a", "two").await;
        channel.post("a", "three").await;
        channel.run_until(60.0).await;

        assert_eq!(delivered(&channel), ["notice", "two", "three"]);
        assert_eq!(
            channel.piece_status(bad).await,
            PieceStatus::SetAside(error.into())
        );
        assert!(channel.inbox().await.is_empty(), "the notice was answered");
    }
}

#[tokio::test(start_paused = true)]
async fn several_refused_pieces_in_a_row_hold_their_chat_for_less_than_a_minute() {
    let channel = sending_and_reading().await;
    fail_sends(&channel, "bad", SendFault::Refused);
    for text in ["bad", "bad", "bad", "bad", "good"] {
        channel.post("a", text).await;
    }
    channel.run_until(60.0).await;

    assert_eq!(delivered(&channel).last().unwrap(), "good");
}

#[tokio::test(start_paused = true)]
async fn a_chat_that_fails_for_over_a_day_gets_its_replies_in_order_and_no_notice() {
    for fault in [SendFault::Refused, SendFault::TimesOut] {
        let channel = sending_only().await;
        fail_sends(&channel, "a", fault);
        channel.post("a", "one").await;
        channel.post("a", "two").await;
        // That another chat works says nothing about the piece.
        channel.post("b", "fine").await;
        channel.run_until(1.1 * DAY).await;
        accept_sends(&channel);
        channel.run_until(1.1 * DAY + 31.0).await;

        assert_eq!(delivered(&channel), ["one", "two"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_piece_is_found_within_a_minute_after_an_outage() {
    let channel = sending_only().await;
    fail_sends(&channel, "a", SendFault::Refused);
    channel.post("a", "bad").await;
    channel.post("a", "two").await;
    channel.run_until(3600.0).await;
    accept_sends(&channel);
    fail_sends(&channel, "bad", SendFault::Refused);
    channel.run_until(3660.0).await;

    assert_eq!(delivered(&channel), ["notice", "two"]);
}

#[tokio::test(start_paused = true)]
async fn a_piece_that_is_accepted_right_after_its_notice_keeps_its_place() {
    let channel = sending_only().await;
    fail_sends(&channel, "one", SendFault::Refused);
    channel.post("a", "one").await;
    channel.post("a", "two").await;
    channel.run_until(16.0).await;
    accept_sends(&channel);
    channel.run_until(60.0).await;

    assert_eq!(delivered(&channel), ["notice", "one", "two"]);
}

#[tokio::test(start_paused = true)]
async fn a_piece_for_a_skill_that_cannot_send_waits() {
    let channel = Harness::start(INBOUND).await;
    let piece = channel.post("a", "hello").await;
    channel.run_until(1.1 * DAY).await;

    let error = "the skill has no `outbound`";
    assert_eq!(
        channel.piece_status(piece).await,
        PieceStatus::Waiting(Some(error.into()))
    );
}

#[tokio::test(start_paused = true)]
async fn a_stop_sends_what_is_due_but_retries_nothing() {
    let channel = sending_only().await;
    fail_sends(&channel, "a", SendFault::Refused);
    channel.post("a", "refused").await;
    channel.post("b", "one").await;
    channel.post("b", "two").await;
    channel.stop().await;

    assert_eq!(channel.server.delivered("b"), ["one", "two"]);
    assert_eq!(channel.server.times_of("send"), [0, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_reminder_that_the_service_holds_up_says_that_it_is_late() {
    let channel = sending_and_reading().await;
    channel.post_timed("a", "Tea.").await;
    channel.run_until(2.0).await;
    fail_sends(&channel, "a", SendFault::Refused);
    channel.post_timed("a", "Pills.").await;
    channel.run_until(100.0).await;
    accept_sends(&channel);
    channel.run_until(200.0).await;

    assert_eq!(delivered(&channel), ["Tea.", "Late: Pills."]);
    assert_eq!(channel.turns().await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_between_two_tries_keeps_the_cause_of_the_failure() {
    for tenths in 11..60 {
        let channel = sending_and_reading().await;
        fail_sends(&channel, "a", SendFault::Refused);
        let piece = channel.post("a", "hello").await;
        channel.run_until(f64::from(tenths) / 10.0).await;
        channel.stop().await;

        let status = format!("{:?}", channel.piece_status(piece).await);
        assert!(status.contains("refused"), "{tenths}: {status}");
    }
}
