//! Messages in and out, through mappings of every kind.

use serde_json::{Value, json};

use crate::harness::*;

/// All that the model was asked to answer, in order.
fn answered(rig: &Rig) -> Vec<String> {
    rig.model
        .requests()
        .iter()
        .flat_map(script::asked)
        .collect()
}

fn inbound(keys: &str) -> String {
    format!("{HOME}[skills.chat.inbound]\n{keys}\n")
}

fn message(body: &str) -> Value {
    json!({"room": "home", "sender": "pia", "body": body})
}

fn with(mut message: Value, more: Value) -> Value {
    message
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    message
}

fn skill_error(rig: &Rig) -> String {
    rig.await_status("an error", |status| {
        status["skills"]["chat"]["error"].is_string()
    })["skills"]["chat"]["error"]
        .to_string()
}

const GLOBAL: &str = r#"args = '{after: ($cursor // 0), limit: 3}'
newest_first = false
older = 'empty'
messages = '.events[] | {id, chat: .room, chat_name: .title, sender, text: .body, time: (.ms / 1000), own: (.sender == "me"), cursor: .seq}'"#;

#[test]
fn history_never_reaches_the_model_but_what_came_during_downtime_does() {
    let rig = Rig::new(script::obey);
    rig.configure(HOME);
    rig.post(&[
        message("history"),
        with(
            message("history from a fast clock"),
            json!({"ms": now_ms() + 3_600_000}),
        ),
    ]);
    rig.run();
    rig.post(&[
        with(
            message("history that came late"),
            json!({"ms": now_ms() - 3_600_000}),
        ),
        message("live"),
    ]);
    rig.await_sent("home", 1);
    rig.stop();
    rig.say("home", "pia", "meanwhile");
    rig.run();
    rig.settle();
    assert_eq!(rig.sent("home"), ["re: live", "re: meanwhile"]);
    assert!(
        rig.model
            .requests()
            .iter()
            .all(|request| !request.body.to_string().contains("history"))
    );
}

#[test]
fn messages_that_share_a_timestamp_are_all_answered_in_order() {
    let rig = Rig::start(HOME);
    let at = json!({"ms": now_ms()});
    rig.post(&["one", "two"].map(|body| with(message(body), at.clone())));
    rig.await_sent("home", 1);
    rig.post(&[with(message("three"), at)]);
    rig.settle();
    assert_eq!(answered(&rig), ["one", "two", "three"]);
}

#[test]
fn a_burst_larger_than_a_page_loses_nothing() {
    let rig = Rig::start(&inbound("args = '{room: $chat, limit: 7}'"));
    let bodies: Vec<_> = (0..100).map(|n| n.to_string()).collect();
    rig.post(&bodies.iter().map(|body| message(body)).collect::<Vec<_>>());
    rig.settle();
    assert_eq!(answered(&rig), bodies);
}

#[test]
fn a_global_poll_follows_its_cursor_and_keeps_no_text_of_undeclared_chats() {
    let rig = Rig::new(script::obey);
    rig.configure(&inbound(GLOBAL));
    rig.post(&vec![message("history"); 10]);
    rig.run();
    let other = json!({"room": "elsewhere", "title": "Book club", "sender": "ugo", "body": "not-for-the-assistant"});
    rig.post(&[
        other.clone(),
        other.clone(),
        other.clone(),
        other,
        message("hello"),
    ]);
    assert_eq!(rig.await_sent("home", 1), ["re: hello"]);
    assert!(rig.ok(&["status"]).contains("chat:elsewhere   Book club"));
    rig.stop();
    for file in ["state/nonnaclaw.db", "state/nonnaclaw.db-wal", "daemon.log"] {
        assert!(!rig.read(file).contains("not-for-the-assistant"), "{file}");
    }
}

#[test]
fn a_reply_cannot_move_a_message_to_another_chat() {
    let mapping = "messages = '.events[] | select(.sender != \"me\") | {id, chat: \"other\", sender, text: .body}'";
    let rig = Rig::start(&format!(
        "{}[groups.b]\nchats = ['chat:other']\ntrigger = false",
        inbound(mapping)
    ));
    rig.say("home", "pia", "hello");
    rig.settle();
    assert_eq!((rig.sent("home").len(), rig.sent("other").len()), (1, 0));
}

#[test]
fn with_no_id_time_or_own_twins_are_counted_and_echoes_are_matched_by_text() {
    let rig = Rig::start(&inbound(
        "messages = '.events[] | {text: .body}'\nargs = '{room: $chat, limit: 3}'\nolder = 'empty'",
    ));
    for (count, body) in ["ok", "ok", "ok", "re: ok"].into_iter().enumerate() {
        rig.say("home", "pia", body);
        rig.await_sent("home", count + 1);
        rig.settle();
    }
    assert_eq!(answered(&rig), ["ok", "ok", "ok", "re: ok"]);
}

#[test]
fn a_reply_that_cannot_be_decoded_is_an_error_and_one_bad_item_blocks_nothing() {
    let rig = Rig::start(HOME);
    rig.write("chat/garble", "");
    assert!(skill_error(&rig).contains("not JSON"));
    rig.remove("chat/garble");
    rig.post(&[
        message("before"),
        with(message("bad"), json!({"ms": "never"})),
        message("after"),
    ]);
    assert_eq!(rig.await_sent("home", 1), ["re: before | after"]);
    assert!(skill_error(&rig).contains("inbound.messages"));
}

#[test]
fn a_filter_that_never_ends_or_overflows_hangs_nothing() {
    let rig = Rig::start(&format!(
        "{}[groups.b]",
        inbound(
            "messages = '.events[] | if .body == \"deep\" then def f: 1 + f; f else last(range(infinite)) end'"
        )
    ));
    rig.say("home", "pia", "loop");
    assert_eq!(rig.ask("b", "hello"), "re: hello");
    assert!(skill_error(&rig).contains("was stopped"));
    rig.say("home", "pia", "deep");
    rig.await_status("the overflow", |status| {
        status["skills"]["chat"]["error"]
            .to_string()
            .contains("memory or stack")
    });
}

#[test]
fn pushed_messages_are_answered() {
    let rig = Rig::start(
        r#"[skills.push]
        command = "/usr/bin/python3"
        args = ["-B", "{dir}/servers/chat.py", "--push"]
        cwd = "chat"
        paths = [{ host = "chat", write = true }]
        inbound = { notification = "notifications/chat", messages = '{chat: .room, sender, text: .body, own: (.sender == "me")}' }
        outbound = { tool = "post", args = '{room: $chat, body: $text}' }
        [groups.a]
        chats = ["push:home"]
        trigger = false"#,
    );
    for count in 1..=2 {
        rig.say("home", "pia", "again");
        assert_eq!(rig.await_sent("home", count), vec!["re: again"; count]);
    }
}

#[test]
fn the_first_message_that_a_long_poll_waited_for_is_not_history() {
    let mapping = GLOBAL
        .replace("limit: 3", "wait: 30")
        .replace("time: (.ms / 1000), ", "");
    let rig = Rig::start(&inbound(&format!(
        "{mapping}\nlong_poll = true\nevery = '1h'"
    )));
    for (count, body) in ["one", "two"].into_iter().enumerate() {
        rig.say("home", "pia", body);
        assert_eq!(
            rig.await_sent("home", count + 1)[count],
            format!("re: {body}")
        );
    }
}

#[test]
fn a_body_comes_by_a_second_call_and_only_a_stored_message_is_acknowledged() {
    let rig = Rig::new(script::obey);
    rig.configure(&inbound(
        "messages = '.events[] | select(.sender != \"me\") | {id, sender, time: (.ms / 1000)}'
         ack_ignored = false
         detail = { tool = 'detail', args = '{id: $message.id}', map = '{text: .body, thread}' }
         ack = { tool = 'ack', args = '{id: $message.id}' }",
    ));
    rig.post(&[message("history")]);
    rig.run();
    rig.post(&[with(
        message("the body"),
        json!({"id": "new", "thread": "t1"}),
    )]);
    assert_eq!(rig.await_sent("home", 1), ["re: the body"]);
    rig.settle();
    assert_eq!(rig.lines("chat/acks.jsonl"), ["new"]);
    assert_eq!(rig.lines("chat/sent.jsonl")[0]["thread"], "t1");

    rig.reconfigure(&rig.read("test.toml").replace("ack_ignored = false", ""));
    rig.post(&[with(message("history"), json!({"id": "old", "ms": 1000}))]);
    until("the other acknowledgement", || {
        rig.lines("chat/acks.jsonl") == ["new", "old"]
    });
}

#[test]
fn an_attachment_is_copied_to_where_the_prompt_says_and_no_other_host_file_is() {
    let rig = Rig::scripted(
        &inbound("download = { tool = 'download', args = '{key: $file.key}' }"),
        |request| match request.results().pop() {
            Some(result) => Answer::text(result),
            None => {
                let prompt = request.prompt();
                let paths: Vec<_> = prompt
                    .split("<file path=\"")
                    .skip(1)
                    .filter_map(|rest| rest.split('"').next())
                    .collect();
                Answer::tool(
                    "bash",
                    json!({"command": format!("cat {}", paths.join(" "))}),
                )
            }
        },
    );
    rig.write("chat/$(a note).txt", "local,");
    std::os::unix::fs::symlink(rig.path("config.toml"), rig.path("chat/link")).unwrap();
    let files = json!([rig.path("chat/$(a note).txt"), {"data": "aW5saW5lLA==", "name": "../../x"}, {"key": "fetched"}, rig.path("chat/link")]);
    rig.post(&[with(message(""), json!({"files": files}))]);
    assert_eq!(rig.await_sent("home", 1), ["local,inline,fetched"]);
    assert!(
        rig.model.requests()[0]
            .prompt()
            .contains("[an attachment could not be fetched]")
    );
}

#[test]
fn a_message_says_that_its_file_is_too_large() {
    let rig = Rig::start(HOME);
    let film = std::fs::File::create(rig.path("chat/film")).unwrap();
    film.set_len(101 << 20).unwrap();
    rig.post(&[with(
        message("look"),
        json!({"files": [rig.path("chat/film")]}),
    )]);
    assert_eq!(
        rig.await_sent("home", 1),
        ["re: look\n[an attachment was left out: it is larger than the limit of 100 MiB]"]
    );
}

#[test]
fn an_inline_file_that_is_too_large_costs_only_that_file() {
    const BASE64_OF_49_MIB: usize = (49 << 20) / 3 * 4;

    let rig = Rig::start(HOME);
    let file = json!({"name": "film", "data": "A".repeat(BASE64_OF_49_MIB)});
    rig.post(&[
        with(message("look"), json!({"files": [file]})),
        message("hello"),
    ]);
    until("both messages", || answered(&rig).len() == 2);
    assert!(answered(&rig)[0].contains("[an attachment could not be fetched]"));
    assert_eq!(answered(&rig)[1], "hello");
}

#[test]
fn another_bot_gets_at_most_ten_replies_and_a_stream_of_messages_gets_all() {
    let rig = Rig::start(&inbound("every = '50ms'"));
    for count in 1..=8 {
        rig.say("home", "bot", &format!("pong {count}"));
        rig.await_sent("home", count);
    }
    rig.say("home", "bot", "pong 9");
    rig.settle();
    assert_eq!(answered(&rig).len(), 7);
    assert!(rig.sent("home")[7].contains("does not seem to end"));

    for count in 0..200 {
        rig.say("home", "pia", &format!("quick {count}"));
        std::thread::sleep(std::time::Duration::from_millis(30));
    }
    until("the last of the stream", || {
        answered(&rig).contains(&"quick 199".to_owned())
    });
    assert_eq!(answered(&rig).len(), 207);
}

#[test]
fn a_failed_send_is_retried_in_order_across_a_restart_and_shown_in_status() {
    let rig = Rig::start(HOME);
    rig.write("chat/fail", "");
    for (count, body) in ["one", "two"].into_iter().enumerate() {
        rig.say("home", "pia", body);
        rig.await_status("the reply", |status| {
            status["queues"]["outbox"] == count + 1 && !status["queues"]["failing"][0].is_null()
        });
    }
    assert!(rig.ok(&["status"]).contains("the service is down"));
    rig.kill();
    rig.remove("chat/fail");
    rig.run();
    rig.settle();
    assert_eq!(rig.sent("home"), ["re: one", "re: two"]);
    assert!(
        rig.lines("chat/failed.jsonl")
            .iter()
            .all(|tried| tried["body"] == "re: one")
    );
}

#[test]
fn an_unclear_send_whose_echo_shows_is_not_sent_twice() {
    let rig = Rig::start(&format!(
        "{HOME}[skills.chat]\ntimeout = '1s'\ninbound.every = '200ms'"
    ));
    rig.write("chat/swallow", "");
    rig.say("home", "pia", "after a time-out");
    rig.await_sent("home", 1);
    rig.settle();
    rig.write("chat/swallow", "");
    rig.say("home", "pia", "after a crash");
    rig.await_sent("home", 2);
    rig.kill();
    rig.run();
    rig.settle();
    assert_eq!(
        rig.sent("home"),
        ["re: after a time-out", "re: after a crash"]
    );
}

#[test]
fn a_long_reply_arrives_whole_in_pieces_and_internal_text_does_not() {
    let rig = Rig::start(&format!("{HOME}[skills.chat.outbound]\nmax_chars = 40"));
    let long = "Bread 🥖🥖🥖 and wine. ".repeat(10);
    rig.say(
        "home",
        "pia",
        &format!("say: <internal>plans</internal>{long}"),
    );
    rig.await_sent("home", 2);
    rig.settle();
    let pieces = rig.sent("home");
    assert!(
        pieces
            .iter()
            .all(|piece| piece.encode_utf16().count() <= 40)
    );
    assert_eq!(pieces.join(" "), long.trim());
}

#[test]
fn a_reply_goes_through_the_skill_and_the_tool_of_its_chat() {
    let rig = Rig::new(script::obey);
    rig.write("second/messages.jsonl", "");
    rig.configure(
        r#"[skills.second]
        command = "/usr/bin/python3"
        args = ["-B", "{dir}/servers/chat.py"]
        cwd = "second"
        paths = [{ host = "second", write = true }]
        inbound = { tool = "read", args = '{room: $chat}', messages = '.events[] | {id, text: .body}' }
        outbound = { tool = "post", args = '{room: $chat, body: $text}' }
        [skills.chat.outbound.routes.teams]
        chat = '^#'
        tool = "post_to_team"
        args = '{team: $chat, body: $text}'
        [groups.a]
        chats = ["second:home", "chat:home", "chat:#cooks"]
        trigger = false"#,
    );
    rig.run();
    rig.say("home", "pia", "one");
    rig.say("#cooks", "pia", "two");
    assert_eq!(
        (rig.await_sent("home", 1), rig.await_sent("team #cooks", 1)),
        (vec!["re: one".into()], vec!["re: two".into()])
    );
    assert!(rig.lines("second/sent.jsonl").is_empty());
}

/// The fields of a message with nothing but its `keys` and its text.
fn bare(keys: &str) -> String {
    format!(
        r#"older = 'empty'
newest_first = false
messages = '.events[] | if .sender == "me" then {{cursor: .seq}} else {{chat: .room, text: .body, {keys}}} end'"#
    )
}

#[test]
fn a_page_that_fills_the_overlap_of_since_does_not_deafen_the_feed() {
    let rig = Rig::start(&inbound(&format!(
        "args = '{{since: $since, limit: 5}}'\n{}",
        bare("id, time: (.ms / 1000)")
    )));
    std::thread::sleep(std::time::Duration::from_secs(4));
    let start = now_ms() - 4000;
    rig.post(
        &(0..9)
            .map(|n| with(message(&n.to_string()), json!({"ms": start + 400 * n})))
            .collect::<Vec<_>>(),
    );
    until("all nine", || answered(&rig).len() == 9);
}

#[test]
fn half_an_emoji_or_an_item_that_is_no_message_jams_nothing() {
    let rig = Rig::start(&inbound(GLOBAL));
    rig.post(&vec![
        json!({"room": null, "sender": "system", "body": null});
        4
    ]);
    let cut = format!(
        r#"{{"id":"cut","room":"home","sender":"pia","body":"cut \ud83d","ms":{}}}"#,
        now_ms()
    );
    std::io::Write::write_all(
        &mut std::fs::File::options()
            .append(true)
            .open(rig.path("chat/messages.jsonl"))
            .unwrap(),
        (cut + "\n").as_bytes(),
    )
    .unwrap();
    assert_eq!(rig.await_sent("home", 1), ["re: cut \u{fffd}"]);
}

#[test]
fn one_old_message_in_a_page_does_not_hide_the_burst_behind_it() {
    let rig = Rig::start(&inbound("args = '{room: $chat, limit: 3}'"));
    let late = with(message("backdated"), json!({"ms": now_ms() - 86_400_000}));
    rig.post(&[vec![message("burst"); 8], vec![late]].concat());
    rig.settle();
    assert_eq!(answered(&rig), ["burst"; 8]);
}

#[test]
fn a_poll_that_blocks_works_without_being_declared_one_and_repeats_count() {
    let rig = Rig::start(&inbound(&format!(
        "args = '{{after: ($cursor // 0), wait: 30}}'\n{}",
        bare("cursor: .seq")
    )));
    rig.say("home", "pia", "yes");
    rig.await_sent("home", 1);
    rig.write("chat/fail", "");
    rig.say("home", "pia", "yes");
    until("the failure", || !rig.lines("chat/failed.jsonl").is_empty());
    rig.remove("chat/fail");
    assert_eq!(rig.await_sent("home", 2), ["re: yes"; 2]);
}

#[test]
fn an_id_that_is_also_kept_as_a_secret_still_finds_its_chat() {
    let rig = Rig::new(script::obey);
    rig.write("account", "15550100001");
    rig.configure("[groups.a]\nchats = ['chat:home']\nsenders = ['chat:15550100001']\ntrigger = false\n[skills.chat]\nenv.ACCOUNT.file = 'account'");
    rig.run();
    rig.say("home", "15550100001", "hello");
    assert_eq!(rig.await_sent("home", 1), ["re: hello"]);
}

#[test]
fn a_mended_config_frees_a_feed_from_a_server_that_never_started() {
    let rig = Rig::new(script::obey);
    rig.configure(&format!(
        "{HOME}[skills.chat]\ncommand = 'sleep'\nargs = ['600']\nstart_timeout = '10m'"
    ));
    rig.spawn();
    until("the daemon", || rig.cli(&["status"]).status.success());
    rig.reconfigure(HOME);
    rig.say("home", "pia", "hello");
    rig.await_sent("home", 1);
}

#[test]
fn the_log_gives_the_id_of_a_sender_who_is_not_listed() {
    let rig = Rig::start(
        "[groups.main]\nchats = ['chat:home']\nadmin = true\nsenders = ['chat:pia']
        [groups.other]\nchats = ['chat:other']\nsenders = ['chat:pia']\n",
    );
    rig.say("home", "ugo", "@Nonna hello");
    rig.say("other", "rosa", "@Nonna hello");
    for entry in [
        "passed over 1 message: from chat:ugo, who is not in `senders`",
        "from rosa: kept as context, since chat:rosa is not in `senders`",
    ] {
        until(entry, || {
            rig.audit("message").iter().any(|it| it["detail"] == entry)
        });
    }
}
