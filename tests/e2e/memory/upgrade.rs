//! The past of a state directory of format 1.

use serde_json::Value;

use super::{recall, texts};
use crate::{engine::has, harness::script::obey, migration::rig_with_state};

/// In the form in which the release of format 1 wrote `conversations/DATE.md`.
const ARCHIVE: &str = r#"# Archived 2026-11-20 18:02 CET

## User
<chat id="chat:home" now="Thu 2026-11-19 09:15" zone="Europe/Rome">
<message sender="u7" name="Zia &quot;Pia&quot;" time="Thu 2026-11-19 09:14">The spare key
is under the pot &amp; the mat<file path="/workspace/group/attachments/1-pot.jpg"/></message>
</chat>

## Assistant

Called send_message with {"text":"One moment, Pia."}

## send_message gave
Sent by a pigeon.

## Assistant
Noted: the flowerpot.

"#;

#[test]
fn archives_the_conversation_and_waiting_messages_are_found_once_each() {
    let rig = rig_with_state("state-v1", obey);
    rig.write("state/groups/main/conversations/2026-11-20.md", ARCHIVE);
    rig.write(
        "state/groups/main/conversations/2026-03-01-trip.md",
        "We went to Genoa.",
    );
    let expected = [
        "We went to Genoa.",
        "The spare key\nis under the pot & the mat\n[/workspace/group/attachments/1-pot.jpg]",
        "One moment, Pia.",
        "Noted: the flowerpot.",
        "answered",
        "re: answered",
        "unsent",
        "re: unsent",
        "unanswered",
    ];
    let oldest = || {
        let found = recall(&rig, "main", &["--around", "1", "-n", "18"]);
        Vec::from_iter(found.iter().map(|message| message["text"].clone()))
    };
    assert_eq!(oldest(), expected.map(Value::from));
    assert_eq!(rig.count("PRAGMA user_version"), 1);

    for _ in 0..2 {
        rig.run();
        assert_eq!(oldest(), expected.map(Value::from));
        rig.stop();
    }
    has(&texts(&rig, "genoa")[0], "Genoa");
    let found = &recall(&rig, "main", &["keys"])[0];
    assert_eq!(found["name"], "Zia \"Pia\"");
    assert_eq!(found["chat"], "chat:home");
    assert_eq!(found["time"], "2026-11-19T08:14:00Z");
    assert_eq!(
        rig.count("SELECT count(*) FROM passages WHERE text = 'answered'"),
        1
    );
}
