//! What is kept of a turn.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_stopped_turn_keeps_its_conversation_and_is_not_tried_again() {
    let mut fixture = Fixture::new(GROUPS);
    fixture.start(async |assignment| {
        assignment.turn.stop.cancelled().await;
        Ending::Stopped {
            conversation: Some(to_raw_value("so far").unwrap()),
        }
    });
    fixture.say("one", "work").await;
    sleep(MINUTE).await;
    fixture.say("one", "/stop").await;
    sleep(HOUR).await;
    assert_eq!(fixture.outcomes().await, [TurnOutcome::Stopped]);
    assert_eq!(fixture.sent("one").await, ["Stopped."]);
    let conversation = fixture
        .store
        .run(|db| db.conversation("a"))
        .await
        .unwrap()
        .unwrap();
    assert_eq!(conversation.json, r#""so far""#);
}

#[tokio::test(start_paused = true)]
async fn a_long_text_keeps_both_ends_and_a_flood_of_events_is_bounded_and_counted() {
    let mut fixture = Fixture::new(GROUPS);
    let store = fixture.store.clone();
    fixture.start(move |assignment| {
        let mut log = ReportLog::new(assignment.turn.clone(), store.clone());
        async move {
            let long = format!("start{}end", "x".repeat(MAX_TEXT));
            for count in 0..10_007 {
                let text = if count < 300 {
                    long.clone()
                } else {
                    "short".into()
                };
                log.record(Report::Text { text }).await;
            }
            answer("done".into())
        }
    });
    fixture.say("one", "go").await;
    sleep(MINUTE).await;
    let events = fixture.events_of_last_turn().await;
    for (index, cut) in [(0, "[… 8 bytes cut …]"), (299, "[… 65032 bytes cut …]")] {
        let Event::Text { text } = &events[index] else {
            panic!("{index} is no text")
        };
        assert!(
            text.starts_with("startx") && text.ends_with("xend") && text.contains(cut),
            "{index}"
        );
    }
    assert!(
        matches!(&events[10_000], Event::Note { text } if text.starts_with("7 events are missing"))
    );
    assert!(matches!(&events[10_001..], [Event::End(end)] if end.reply.as_deref() == Some("done")));
}
