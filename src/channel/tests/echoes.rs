use jiff::tz::TimeZone;

use super::{
    harness::{Harness, at},
    polling::{LATEST, polling},
    server::SendFault,
};
use crate::{domain::audit::AuditKind, policy::erasure::Erasure};

const REPLY: &str = "The **train** to Turin leaves at 9 & takes two hours. Shall I book it?";

/// The messages that services make of [`REPLY`].
const ALTERED_ECHOES: [&[&str]; 5] = [
    &[REPLY],
    &[
        "[bot] The train to Turin leaves at 9 & takes two hours. Shall I book it?\n\
       -- Sent through the example.org gateway",
    ],
    &["<p>The <b>train</b> to Turin leaves at 9 &amp; takes two hours. Shall I book it?</p>"],
    &["THE TRAIN TO TURIN LEAVES AT…"],
    &[
        "(1/2) The train to Turin leaves at 9 &",
        "(2/2) takes two hours. Shall I book it?",
    ],
];

const NO_SENDER: &str = ".[] | del(.own)";
const SENDER: &str = r#".[] | .sender = (if .own then "me" else "pia" end) | del(.own)"#;

/// Sends `reply` to a service that does not list it as it is.
async fn after_sending(messages: &str, reply: &str) -> Harness {
    let channel = polling(LATEST, messages, "").await;
    channel.run_until(1.0).await;
    channel.post("a", reply).await;
    channel.run_until(1.1).await;
    channel.server.state().messages.clear();
    channel
}

#[tokio::test(start_paused = true)]
async fn an_echo_is_dropped_and_counted_whatever_its_time() {
    for skew in [-90, 3600] {
        let channel = polling(LATEST, NO_SENDER, "").await;
        channel.run_until(1.0).await;
        channel.post("a", "hello").await;
        channel.run_until(1.1).await;
        channel.server.state().messages[0].time += skew;
        channel.run_until(10.0).await;

        assert!(channel.inbox().await.is_empty());
        let report = "passed over 1 message: the same text as a reply, so taken for its echo";
        assert_eq!(channel.audited(AuditKind::Message).await, [report]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_altered_echo_starts_no_turn_even_a_day_later() {
    for messages in [NO_SENDER, SENDER] {
        for parts in ALTERED_ECHOES {
            for age in [0, 86_400_000] {
                let channel = after_sending(messages, REPLY).await;
                channel
                    .execute(&format!("UPDATE outbox SET tried = tried - {age}"))
                    .await;
                for part in parts {
                    channel.server.write("a", part);
                }
                channel.server.write("a", "Yes, book it");
                channel.run_until(10.0).await;

                assert_eq!(channel.turns().await, 1, "{messages}, {parts:?}, {age}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_echo_starts_no_turn_even_if_own_is_wrong() {
    let channel = after_sending(".[]", REPLY).await;
    channel.server.write("a", REPLY);
    channel.run_until(10.0).await;

    assert_eq!(channel.turns().await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_person_who_repeats_a_reply_is_kept_as_context_and_then_answered() {
    let channel = after_sending(SENDER, "Pizza or pasta?").await;
    let answered = "INSERT INTO inbox (grp, chat, kind, sender, time, body, received, handled, outcome)
                    VALUES ('family', 'chat:a', 'turn', 'pia', 0, '{\"text\": \"\"}', 0, 0, 'answered')";
    channel.execute(answered).await;
    for text in ["Pizza", "Pizza or pasta?", "Pizza or pasta?"] {
        channel.server.write("a", text);
    }
    channel.run_until(10.0).await;

    assert_eq!(channel.inbox().await.len(), 4);
    assert_eq!(channel.turns().await, 2);
    let report = "from pia: kept as context, since it may be the echo of a reply".to_owned();
    assert!(channel.audited(AuditKind::Message).await.contains(&report));
}

#[tokio::test(start_paused = true)]
async fn a_person_who_confirms_or_corrects_a_reply_in_its_own_words_is_answered() {
    let channel = after_sending(
        SENDER,
        "Shall I pay the gas bill of 80 euros, or not today?",
    )
    .await;
    channel.server.write("a", "no");
    channel.run_until(5.0).await;
    assert_eq!(channel.turns().await, 1);
    channel
        .execute("UPDATE inbox SET handled = 0, outcome = 'answered'")
        .await;
    channel
        .server
        .write("a", "Yes, pay the gas bill of 80 euros");
    channel.server.write(
        "a",
        "Shall I pay the gas bill of 80 euros, or not today? Yes",
    );
    channel.run_until(10.0).await;

    assert_eq!(channel.turns().await, 2);
}

/// `forget` looks only in the chats in which its group has heard something.
const EARLIER_MESSAGE: &str =
    "INSERT INTO inbox (grp, chat, kind, sender, time, body, received, handled, outcome)
     VALUES ('family', 'chat:a', 'turn', 'ugo', 0, '{\"text\": \"\"}', 0, 0, 'answered')";

/// Sends [`REPLY`], and erases it before any poll has listed it.
async fn after_erasing(messages: &str) -> Harness {
    let channel = after_sending(messages, REPLY).await;
    channel.execute(EARLIER_MESSAGE).await;
    assert!(channel.forget("Turin").await > 0);
    channel
}

#[tokio::test(start_paused = true)]
async fn the_echo_of_an_erased_reply_is_neither_stored_nor_answered() {
    let marked = r#".[] | .own = (.text | test("train"))"#;
    let named =
        r#".[] | .sender = (if .text | test("train") then "me" else "pia" end) | del(.own)"#;
    let without_markup = REPLY.replace('*', "");
    let decorated = format!("{REPLY} -- Sent through the example.org gateway");
    for (messages, echo) in [
        (NO_SENDER, REPLY),
        (NO_SENDER, "(1/2) The train to Turin leaves at :nine:"),
        (named, &without_markup),
        (named, &decorated),
        (marked, REPLY),
        (marked, &decorated),
    ] {
        let channel = after_erasing(messages).await;
        channel.server.write("a", echo);
        channel.server.write("a", "Yes, book it");
        channel.run_until(10.0).await;

        assert_eq!(channel.turns().await, 1, "{messages}, {echo}");
        assert_eq!(channel.forget("Turin").await, 0, "{messages}, {echo}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_person_may_say_again_what_was_erased() {
    let channel = after_erasing(".[]").await;
    channel.server.write("a", REPLY);
    channel.run_until(10.0).await;

    assert_eq!(channel.turns().await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_person_who_only_names_what_was_erased_is_answered() {
    let channel = after_erasing(NO_SENDER).await;
    channel.server.write("a", "And how far is Turin?");
    channel.run_until(10.0).await;

    assert_eq!(channel.turns().await, 1);
}

#[tokio::test(start_paused = true)]
async fn an_altered_echo_of_an_erased_reply_is_not_stored_even_a_day_later() {
    let erasures = [
        Erasure::matching("book it").unwrap(),
        Erasure::Before(at(2), TimeZone::UTC),
    ];
    for erasure in erasures {
        for messages in [NO_SENDER, SENDER] {
            for parts in ALTERED_ECHOES {
                for age in [0, 86_400_000] {
                    let channel = after_sending(messages, REPLY).await;
                    channel.execute(EARLIER_MESSAGE).await;
                    channel.erase(erasure.clone()).await;
                    channel
                        .execute(&format!("UPDATE erased_pieces SET tried = tried - {age}"))
                        .await;
                    for part in parts {
                        channel.server.write("a", part);
                    }
                    channel.run_until(10.0).await;

                    let stored = channel.inbox().await.concat();
                    assert_eq!(stored, "", "{messages}, {parts:?}, {age}");
                }
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_echo_of_a_similar_reply_does_not_let_that_of_the_erased_one_through() {
    let similar = REPLY.replace("Turin", "Milan");
    for order in [[REPLY, &similar], [&similar, REPLY]] {
        let channel = after_erasing(NO_SENDER).await;
        channel.post("a", &similar).await;
        channel.run_until(1.2).await;
        channel.server.state().messages.clear();
        for reply in order {
            channel.server.write("a", &format!("[bot] {reply}"));
        }
        channel.run_until(10.0).await;

        assert_eq!(channel.turns().await, 0, "{order:?}");
        assert_eq!(channel.forget("Turin").await, 0, "{order:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_the_echo_of_an_erased_reply_is_known_by_its_letters() {
    for echo in [REPLY.replace('*', "_"), format!("{REPLY} :train:")] {
        let channel = after_erasing(NO_SENDER).await;
        channel.execute("DELETE FROM in_memory.erased_texts").await;
        channel.server.write("a", &echo);
        channel.run_until(10.0).await;

        assert_eq!(channel.turns().await, 0, "{echo}");
        assert_eq!(channel.forget("Turin").await, 0, "{echo}");
    }
}

const LIKE_REPLY: &str = "Does the train to Turin leave at 9?";

#[tokio::test(start_paused = true)]
async fn a_person_whose_only_message_was_erased_is_not_taken_for_an_echo() {
    let channel = after_sending(SENDER, REPLY).await;
    let asked = EARLIER_MESSAGE.replace("ugo", "pia");
    channel.execute(&asked).await;
    channel.erase(Erasure::Before(at(2), TimeZone::UTC)).await;
    channel.server.write("a", LIKE_REPLY);
    channel.run_until(10.0).await;

    assert_eq!(channel.turns().await, 1);
}

#[tokio::test(start_paused = true)]
async fn after_the_echo_of_an_erased_reply_anyone_may_use_its_words() {
    for parts in ALTERED_ECHOES {
        let channel = after_erasing(NO_SENDER).await;
        for part in parts {
            channel.server.write("a", part);
        }
        channel.run_until(40.0).await;
        channel.server.write("a", LIKE_REPLY);
        channel.run_until(50.0).await;

        assert_eq!(channel.turns().await, 1, "{parts:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_strangers_similar_message_does_not_let_the_echo_of_an_erased_reply_through() {
    for similar in ["Shall I book it?", &REPLY.replace("Turin", "Bologna")] {
        let channel = after_erasing(NO_SENDER).await;
        channel.server.write("a", similar);
        channel.run_until(60.0).await;
        channel.server.write("a", REPLY);
        channel.run_until(70.0).await;

        assert_eq!(channel.forget("Turin").await, 0, "{similar}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_send_that_fails_after_its_reply_was_erased_is_not_in_the_log() {
    let channel = polling(LATEST, ".[]", "").await;
    channel.execute(EARLIER_MESSAGE).await;
    let fault = SendFault::RefusedSlowly;
    channel.server.state().send_faults.insert("a", fault);
    channel.run_until(1.0).await;
    channel.post("a", REPLY).await;
    channel.run_until(2.0).await;
    assert_eq!(channel.forget("Turin").await, 1);
    channel.run_until(100.0).await;

    assert_eq!(channel.server.calls_of("send").len(), 1);
    assert_eq!(channel.audited_errors().await, [""; 0]);
    assert_eq!(channel.audited(AuditKind::Sent).await, [""; 0]);
}
