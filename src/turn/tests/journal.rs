//! A call that was made is not made again.

use super::*;

/// Calls the tool `pay` as the dispatcher would, and says whether the call was really made.
async fn pay(assignment: &Assignment) -> &'static str {
    let turn = &assignment.turn;
    if let Some(earlier) = lock(&turn.journal).take_repeat("bank__pay", "bank pay", "digest") {
        assert_eq!(earlier, EarlierResult::Known("{}".into()));
        return "replayed";
    }
    let number = turn.recorder.number_host_call().unwrap();
    let call = Call {
        number,
        tool: "bank__pay".into(),
        arguments: "to Ugo".into(),
        place: Place::Host,
        replayed: false,
    };
    let mark = JournalMark::Effect {
        target: Some("bank pay".into()),
        digest: "digest".into(),
    };
    turn.recorder
        .record_durably(Event::Call(call), mark)
        .await
        .unwrap();
    let result = Event::Result {
        call: number,
        output: "paid".into(),
        failed: false,
    };
    turn.recorder
        .record_with(move || (result, Some(JournalMark::Replay("{}".into()))))
        .await;
    "paid"
}

#[tokio::test(start_paused = true)]
async fn a_call_made_for_the_second_message_is_not_repeated_after_the_batch_is_split() {
    let mut fixture = Fixture::new(GROUPS);
    fixture.say("one", "hello").await;
    fixture.say("one", "pay").await;
    fixture.start(async |assignment| match texts(&assignment).as_str() {
        "hello" => answer("hi".into()),
        "pay" => answer(pay(&assignment).await.into()),
        _ => {
            pay(&assignment).await;
            outage()
        }
    });
    sleep(MINUTE).await;
    assert_eq!(fixture.sent("one").await, ["hi", "replayed"]);
    fixture.say("one", "pay").await;
    sleep(MINUTE).await;
    assert_eq!(
        fixture.sent("one").await,
        ["paid"],
        "a new request is a new effect"
    );
}

#[tokio::test(start_paused = true)]
async fn a_chat_that_moves_in_mid_turn_is_answered_once_without_a_repeat_or_the_old_arguments() {
    let mut fixture = Fixture::new(GROUPS);
    fixture.start(async |assignment| {
        // The call comes after the move, which is why the new group has to wait for the old one.
        sleep(MINUTE).await;
        let outcome = pay(&assignment).await;
        let told = assignment
            .interruption
            .calls
            .iter()
            .map(|call| format!(" {}({})", call.tool, call.summary));
        answer(format!("{outcome}{}", told.collect::<String>()))
    });
    fixture.say("one", "pay").await;
    sleep(Duration::from_secs(1)).await;
    fixture
        .reload("groups.a = {}\ngroups.b.chats = ['chat:one']")
        .await;
    sleep(HOUR).await;
    assert_eq!(fixture.runs(), ["0 a: pay", "60000 b: pay"]);
    assert_eq!(fixture.sent("one").await, ["replayed bank__pay()"]);
    assert_eq!(
        fixture.outcomes().await,
        [TurnOutcome::Passed, TurnOutcome::Answered]
    );
}

#[tokio::test(start_paused = true)]
async fn the_journal_outlives_a_crash_and_retention_and_goes_once_its_message_is_handled() {
    let mut fixture = Fixture::new(GROUPS);
    fixture.start(async |assignment| {
        pay(&assignment).await;
        std::future::pending().await
    });
    fixture.say("one", "pay").await;
    sleep(MINUTE).await;
    fixture.reload("").await;
    fixture.start(async |assignment| answer(pay(&assignment).await.into()));
    sleep(HOUR).await;
    let cutoffs = |store: &Store| Cutoffs::new(store.clock().now(), MINUTE);
    fixture.store.prune(cutoffs(&fixture.store)).await.unwrap();
    assert_eq!(fixture.outcomes().await, [TurnOutcome::Interrupted]);

    fixture.reload(GROUPS).await;
    sleep(HOUR).await;
    assert_eq!(fixture.sent("one").await, ["replayed"]);
    fixture.store.prune(cutoffs(&fixture.store)).await.unwrap();
    assert_eq!(fixture.outcomes().await, []);
}
