//! The order of turns, their retries and their limits.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_group_takes_one_turn_at_a_time_and_what_came_meanwhile_makes_the_next() {
    let mut fixture = Fixture::new(GROUPS);
    fixture.start(echo);
    fixture.say("one", "1").await;
    sleep(Duration::from_millis(100)).await;
    for (room, text) in [("two", "2"), ("one", "3"), ("one", "4"), ("three", "5")] {
        fixture.say(room, text).await;
    }
    sleep(MINUTE).await;
    assert_eq!(
        fixture.runs(),
        ["0 a: 1", "100 b: 5", "1000 a: 2", "2000 a: 3 | 4"]
    );
    assert_eq!(fixture.sent("one").await, ["re: 1", "re: 3 | 4"]);
}

#[tokio::test(start_paused = true)]
async fn the_cap_holds_turns_back_in_the_order_of_their_messages() {
    let mut fixture = Fixture::new(&format!("{GROUPS}\nsandbox.max_running = 1"));
    for (room, text) in [("one", "1"), ("three", "2"), ("two", "3")] {
        fixture.say(room, text).await;
    }
    fixture.start(echo);
    sleep(MINUTE).await;
    assert_eq!(fixture.runs(), ["0 a: 1", "1000 b: 2", "2000 a: 3"]);
}

#[tokio::test(start_paused = true)]
async fn a_failing_message_is_retried_at_growing_pauses_and_then_set_aside_alone() {
    let mut fixture = Fixture::new(GROUPS);
    fixture.say("one", "poison").await;
    fixture.say("one", "fine").await;
    fixture.start(async |assignment| match texts(&assignment).as_str() {
        "fine" => answer("good".into()),
        _ => outage(),
    });
    sleep(HOUR).await;
    let together = [
        "0 a: poison | fine",
        "250 a: poison | fine",
        "1250 a: poison | fine",
    ];
    assert_eq!(
        fixture.runs(),
        [&together[..], &["5250 a: poison", "5250 a: fine"]].concat()
    );
    assert_eq!(
        fixture.sent("one").await,
        [
            "I could not answer that message, and have set it aside. Send /retry to have me try again.",
            "good"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn without_a_sandbox_a_message_waits_for_hours_and_its_chat_is_told_once() {
    let mut fixture = Fixture::new(GROUPS);
    let mended_at = Instant::now() + 3 * HOUR;
    fixture.start(move |_| async move {
        if Instant::now() < mended_at {
            Ending::Failed(Failure::NoSandbox("down".into()))
        } else {
            answer("here".into())
        }
    });
    fixture.say("one", "hello").await;
    sleep(3 * HOUR + MINUTE).await;
    let sent = fixture.sent("one").await;
    assert!(sent[0].contains("cannot start my sandbox"), "{sent:?}");
    assert_eq!(sent[1..], ["here"]);
}

#[tokio::test(start_paused = true)]
async fn a_spent_budget_holds_messages_until_midnight_in_the_assistants_zone() {
    let mut fixture = Fixture::new(&format!("{GROUPS}\ngroups.a.daily_tokens = 100"));
    let zone = fixture.config.borrow().settings.zone.clone();
    let spent = fixture.store.run(move |db| {
        let call = MeteredCall {
            group: "a",
            model: "m",
            turn: None,
            tokens: Tokens {
                input: 100,
                ..Tokens::default()
            },
            cost: None,
        };
        db.add_usage(&zone, &call)
    });
    spent.await.unwrap();
    fixture.start(echo);
    fixture.say("one", "1").await;
    fixture.say("two", "2").await;
    sleep(13 * HOUR).await;
    assert_eq!(fixture.runs(), ["43200000 a: 1", "43201000 a: 2"]);
    let sent = fixture.sent("one").await;
    assert!(sent[0].contains("budget"), "{sent:?}");
    assert_eq!(fixture.sent("two").await, [sent[0].as_str(), "re: 2"]);
}

#[tokio::test(start_paused = true)]
async fn turns_past_sixty_a_minute_wait_and_none_is_dropped() {
    let mut fixture = Fixture::new(GROUPS);
    fixture.start(async |assignment| answer(texts(&assignment)));
    for number in 1..=61 {
        // One sender who always answered at once would be taken for a bot.
        let text = number.to_string();
        fixture.say_as(&format!("p{number}"), "one", &text).await;
        sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(fixture.sent("one").await.len(), 60);
    sleep(MINUTE).await;
    assert_eq!(fixture.runs()[60], "60000 a: 61");
    assert_eq!(fixture.sent("one").await, ["61"]);
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_is_not_answered_uses_up_none_of_its_groups_turns() {
    let mut fixture = Fixture::new(GROUPS);
    fixture.start(async |assignment| answer(texts(&assignment)));
    for number in 1..=12 {
        fixture.say_as(BOT, "one", &number.to_string()).await;
        sleep(MINUTE).await;
    }
    assert!(
        fixture
            .sent("one")
            .await
            .last()
            .unwrap()
            .contains("Only bots")
    );
    for number in 1..=100 {
        fixture.say_as(BOT, "one", &number.to_string()).await;
        sleep(Duration::from_millis(10)).await;
    }
    fixture.say_as("pia", "two", "hello").await;
    sleep(Duration::from_millis(10)).await;
    assert_eq!(fixture.sent("two").await, ["hello"]);
}

#[tokio::test(start_paused = true)]
async fn a_loop_ends_although_somebody_else_writes_in_between_and_while_its_reply_is_held() {
    for round_with_person in 0..8 {
        let mut fixture = Fixture::new(GROUPS);
        fixture.start(async |assignment| answer(texts(&assignment)));
        // It writes twice at first, so that it does not look like a program that only answers.
        fixture.say_as("echo", "one", "first").await;
        for round in 0..10 {
            if round == round_with_person {
                fixture.say_as("pia", "one", "who is that?").await;
                sleep(Duration::from_millis(100)).await;
                assert_eq!(fixture.sent("one").await.len(), 1);
            }
            fixture.say_as("echo", "one", &round.to_string()).await;
            sleep(Duration::from_millis(100)).await;
            if fixture.sent("one").await.is_empty() {
                break;
            }
        }
        sleep(Duration::from_secs(7)).await;
        fixture.say_as("pia", "one", "hello").await;
        sleep(MINUTE).await;
        let sent = fixture.sent("one").await;
        assert!(sent[0].contains("does not seem to end"), "{sent:?}");
        assert!(sent[1].ends_with("hello"), "{sent:?}");
    }
}
