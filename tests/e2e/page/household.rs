//! A made-up household that has something on every screen.

use serde_json::json;

use super::LISTEN;
use crate::harness::{Answer, Request, Rig, script, until};

const CONFIG: &str = r#"
assistant.name = "Nonna"
models.default.price = { input = 3.0, cached = 0.3, output = 15.0 }
[defaults]
trigger = false
[groups.main]
admin = true
chats = ["chat:pia"]
senders = ["chat:pia"]
playbooks = ["playbooks/*"]
scopes = ["notes"]
daily_cost = 2.0
[groups.family]
chats = ["chat:home"]
scopes = ["notes", "shop"]
network = ["weather.example.org"]
daily_cost = 1.0
[groups.rosa]
chats = ["chat:rosa"]
[scopes.notes]
skill = "tools"
tools = ["issues"]
[scopes.shop]
skill = "tools"
tools = ["comment"]
pin.owner = "family"
rules.comment.approve = true
[schedules.pills]
group = "rosa"
cron = "0 9,21 * * *"
text = "Time for your heart pills, Rosa."
[schedules.bins]
group = "family"
cron = "30 19 * * 2,5"
prompt = "Say which bins go out tonight."
"#;

const PLAYBOOK: &str =
    "---\nname: weekly-shop\ndescription: Plan the meals, and write the list for Saturday.\n---\n";

const MEMORY: &str = "# The family\n- Pia is vegetarian.\n- Luca plays the cello on Thursdays.\n\n\
                      # Rosa\n- Her spare key is under the blue flowerpot.\n";

pub const PLAN: &str = "What is on for Sunday lunch?";

const ANSWER: &str = "Six are coming at **half past twelve**.\n\n| Course | Who brings it |\n|---|--:|\n\
                      | Lasagne | Rosa |\n| Salad | Pia |\n| Tiramisù | Luca |\n\n\
                      Still to buy:\n- bread\n- two bottles of water";

/// A month of made-up use.
const USAGE: &str = "
    WITH RECURSIVE days(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM days LIMIT 29),
         use AS (SELECT n, column1 AS grp, column2 AS model, column3 * (4 + n * n * 7 % 11) AS size
                 FROM days, (VALUES ('family', 'scripted', 5), ('main', 'scripted', 3), ('rosa', 'small', 1)))
    INSERT OR IGNORE INTO usage SELECT date('now', -n || ' days'), grp, model, '', size, size * 4000,
                             size * 3100, 0, size * 150, size * 0.006, 0 FROM use";

fn model(request: &Request) -> Answer {
    let asked = script::asked(request).pop().unwrap_or_default();
    let call = match &*asked {
        PLAN => Answer::tool("bash", json!({"command": "grep -i sunday notes.md"})),
        "Order the usual bread for Saturday" => Answer::tool(
            "shop__comment",
            json!({"body": "2 loaves of rye, for Saturday"}),
        ),
        _ => return script::obey(request),
    };
    match request.results().pop() {
        None => call,
        Some(_) if asked == PLAN => Answer::text(ANSWER),
        Some(result) => Answer::text(result),
    }
}

pub fn start() -> Rig {
    let rig = Rig::new(model);
    rig.write("playbooks/weekly-shop/SKILL.md", PLAYBOOK);
    rig.configure(&format!("{LISTEN}{CONFIG}"));
    rig.run();
    rig.write("state/groups/main/CLAUDE.md", MEMORY);
    rig.write(
        "state/groups/main/notes.md",
        "Sunday lunch: six, at 12:30\n",
    );
    rig.write(
        "state/groups/main/.claude/skills/boiler/SKILL.md",
        "---\nname: boiler\ndescription: What to do when the boiler shows F22.\n---\n",
    );
    rig.sql(USAGE);
    rig.sql(
        "INSERT INTO chats (chat, name, last_at) VALUES ('chat:47\"11', 'Class 3B parents', unixepoch() * 1000);
         INSERT INTO outbox (chat, text, created, outcome, error) VALUES
             ('chat:rosa', 'The chemist has your prescription ready.', unixepoch() * 1000, 'set aside', 'the service refused it'),
             ('chat:home', 'The parcel is at the door.', unixepoch() * 1000, 'set aside', 'the service refused it')",
    );
    rig.say("rosa", "rosa", "Where did I put the spare key?");
    rig.await_sent("rosa", 1);
    rig.ask("main", PLAN);
    let task = json!({"text": "Call the plumber.", "every": "3d"});
    rig.mcp("main").call("schedule_task", task).unwrap();
    rig
}

pub fn ask_for_approval(rig: &Rig) {
    rig.say("home", "pia", "Order the usual bread for Saturday");
    until("the request", || rig.json(&["approve"]) != json!([]));
}
