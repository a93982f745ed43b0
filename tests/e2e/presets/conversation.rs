//! Replies, mentions, edits, threads, names and captions, in each preset whose server has them.

use std::fs;

use serde_json::json;

use super::*;

const TELEGRAM_BOT_NAME: &str = "vars.username = 'nonna_bot'";

#[test]
fn a_reply_to_the_assistant_needs_no_trigger() {
    for preset in [
        MATRIX,
        TELEGRAM,
        TELEGRAM_USER,
        WHATSAPP,
        SIGNAL,
        SLACK,
        DISCORD,
        EMAIL,
    ] {
        let service = Service::with_group(preset, "", "").started();
        service.announce("Lunch is at one.");
        service.await_sent(1);
        service.say("small talk");
        service.settle();
        service.post([json!({"text": "Make it two", "reply_to": FIRST_SENT})]);
        service.await_sent(2);

        let asked = service.asked();
        assert_eq!(asked.len(), 1, "{}: {asked:?}", preset.name);
        assert!(asked[0].ends_with("Make it two"), "{asked:?}");
        assert!(service.model_saw("Lunch is at one."), "{}", preset.name);
    }
}

#[test]
fn the_model_sees_a_quote_of_a_message_that_the_host_never_had() {
    let fallback = "> <@ugo:localhost> Rye,\n> or spelt?\n\nThe first";
    for (preset, text) in [
        (MATRIX, fallback),
        (TELEGRAM, "The first"),
        (TELEGRAM_USER, "The first"),
        (SIGNAL, "The first"),
    ] {
        let service = Service::with_group(preset, "", "trigger = false");
        let quote = "Rye,\nor spelt?";
        service.post([json!({"text": quote, "time": now_ms() / 1000 - 3600})]);
        service.run();
        service.post([json!({"text": text, "reply_to": 1, "quote": quote})]);
        service.await_sent(1);
        assert_eq!(service.asked(), ["The first"]);
        assert!(service.model_saw("or spelt?"), "{}", preset.name);
    }
}

#[test]
fn a_trigger_in_the_lines_that_a_matrix_reply_quotes_starts_no_turn() {
    let service = Service::with_group(MATRIX, "", "").started();
    let text = "> <@ugo:localhost> @Nonna bread?\n\nShe is busy";
    service.post([json!({"text": text, "reply_to": 77})]);
    assert!(service.settle().is_empty());
}

#[test]
fn a_mention_needs_no_trigger() {
    for (preset, keys, mention) in [
        (MATRIX, "", "nonna:"),
        (MATRIX, "vars.display_name = 'Nonna Rosa'", "Nonna Rosa:"),
        (
            MATRIX,
            "",
            "Well, [Nonna](https://matrix.to/#/@nonna:localhost),",
        ),
        (TELEGRAM, TELEGRAM_BOT_NAME, "@Nonna_bot"),
        (SIGNAL, "", "@Granny"),
        (SLACK, "", "<@U0NONNA>"),
        (DISCORD, "", "<@900000000000000009>"),
    ] {
        let service = Service::with_group(preset, keys, "trigger = '!ask'").started();
        service.post([json!({"text": "@nonna_bottle is small talk", "mention": "+15550100003"})]);
        service.post([json!({"text": format!("{mention} bread?"), "mention": "+15550100001"})]);
        service.await_sent(1);
        let asked = service.asked();
        assert_eq!(asked.len(), 1, "{mention}: {asked:?}");
        assert!(asked[0].ends_with(" bread?"), "{asked:?}");
    }
}

#[test]
fn a_mention_of_the_owner_on_a_shared_account_starts_no_turn() {
    let service = Service::with_group(SIGNAL, "shared_account = true", "").started();
    service.post([json!({"text": "@Ugo bread?", "mention": "+15550100001"})]);
    assert!(service.settle().is_empty());
}

#[test]
fn a_telegram_command_may_name_the_bot() {
    let service = Service::with_group(TELEGRAM, TELEGRAM_BOT_NAME, "").started();
    service.say("/help@nonna_bot");
    assert!(texts(&service.await_sent(1))[0].contains("/stop"));
    assert!(service.asked().is_empty());
}

#[test]
fn an_edit_that_adds_the_trigger_is_answered_once() {
    for preset in [MATRIX, TELEGRAM, TELEGRAM_USER, SIGNAL, SLACK, DISCORD] {
        let service = Service::with_group(preset, "", "").started();
        service.say("bread?");
        assert!(service.settle().is_empty());
        service.post([json!({"id": 1, "text": "@Nonna bread?"})]);
        service.await_sent(1);
        service.post([json!({"id": 1, "text": "@Nonna bread?"})]);
        service.settle();
        assert_eq!(service.asked(), ["@Nonna bread?"], "{}", preset.name);
    }
}

#[test]
fn text_that_the_server_rewrites_is_no_edit() {
    for (preset, before, after) in [
        (
            SLACK,
            "see <https://a.test>",
            "see <https://a.test>. Title: Bread",
        ),
        (SIGNAL, "@Ugo has bread", "@Uncle has bread"),
    ] {
        let service = Service::with_group(preset, "", "trigger = false").started();
        service.post([json!({"text": before, "mention": "+15550100003"})]);
        service.await_sent(1);
        service.post([json!({"id": 1, "text": after})]);
        assert_eq!(service.settle().len(), 1, "{}", preset.name);
    }
}

#[test]
fn two_threads_get_an_answer_each() {
    for (preset, key, threads, pointer, answered_in) in [
        (
            MATRIX,
            "thread",
            ["$a", "$b"],
            "/thread_id",
            json!(["$a", "$b"]),
        ),
        (
            TELEGRAM,
            "thread",
            ["71", "72"],
            "/params/reply_to_message_id",
            json!([71, 72]),
        ),
        (
            EMAIL,
            "subject",
            ["Rye", "Re: Wine"],
            "/subject",
            json!(["Re: Rye", "Re: Wine"]),
        ),
    ] {
        let service = Service::with_group(preset, "", "trigger = false").started();
        service.post(threads.map(|thread| json!({"text": "and this?", key: thread})));
        let sent = service.await_sent(2);
        let places = sent
            .iter()
            .map(|sent| sent["arguments"].pointer(pointer).cloned());
        assert_eq!(json!(places.collect::<Vec<_>>()), answered_in);
    }
}

#[test]
fn a_message_in_a_telegram_topic_is_no_reply_to_whoever_opened_the_topic() {
    let service = Service::with_group(TELEGRAM, "", "").started();
    service.announce("Bread");
    service.await_sent(1);
    service.post([json!({"text": "small talk", "thread": FIRST_SENT.to_string()})]);
    assert_eq!(service.settle().len(), 1);
}

#[test]
fn the_model_sees_the_senders_name() {
    for preset in [MATRIX, TELEGRAM] {
        let service = Service::with_group(preset, "", "trigger = false").started();
        service.say("bread?");
        service.await_sent(1);
        assert!(service.model_saw("Pia Verdi"), "{}", preset.name);
    }
}

#[test]
fn a_file_without_a_caption_has_no_text() {
    for preset in [MATRIX, PLUGIN] {
        let service = Service::with_group(preset, "", "").started();
        service.post([json!({"text": "", "file": "@Nonna recipe.txt"})]);
        service.settle();
        service.say("@Nonna bread?");
        service.await_sent(1);
        assert_eq!(service.asked(), ["@Nonna bread?"], "{}", preset.name);
        let files = fs::read_dir(service.path("state/groups/main/attachments")).unwrap();
        assert_eq!(files.count(), 1);
    }
}

#[test]
fn a_voice_note_is_known_by_its_type_alone() {
    let meta = json!({"attachment_file_id": "1", "attachment_mime": "audio/ogg"});
    for preset in [MATRIX, TELEGRAM, SIGNAL, PLUGIN] {
        let service = Service::with_group(preset, "", "trigger = false").started();
        service.post([json!({"text": "", "file": "note", "mime": "audio/ogg", "meta": meta})]);
        let sent = service.await_sent(1);
        assert!(
            texts(&sent)[0].contains("voice"),
            "{}: {sent:?}",
            preset.name
        );
    }
}

#[test]
fn a_sender_that_its_service_marks_as_a_bot_is_known_as_one() {
    for preset in [MATRIX, TELEGRAM, SLACK, DISCORD] {
        let service = Service::with_group(preset, "", "").started();
        service.post([
            json!({"text": "The build is green.", "bot": true}),
            json!({"text": "Good news."}),
        ]);
        service.settle();
        let sql = "SELECT group_concat(coalesce(body ->> 'is_from_bot', 0)) FROM inbox";
        let database = service.database();
        let marks: String = database.query_row(sql, [], |row| row.get(0)).unwrap();
        assert_eq!(marks, "1,0", "{}", preset.name);
    }
}
