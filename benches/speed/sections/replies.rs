//! A reply that the model streams in small pieces, on each API.

use crate::{
    report::{median, note, table, time},
    setup::{command_once, prose, running},
    sized,
};

const APIS: [(&str, &str); 4] = [
    ("anthropic", ""),
    ("openai-responses", "/v1"),
    ("openai", "/v1"),
    ("ollama", ""),
];

pub fn run() {
    let sizes = [200, sized(100_000, 10_000)];
    let row = |(api, path): (&str, &str)| {
        let model = format!("api = '{api}'\nurl = '{{model}}{path}'\ncontext_tokens = 200000");
        let rig = running(&format!("[models.default]\n{model}\n[groups.main]"));
        rig.ask("main", "Warm the sandbox.");
        let times = sizes.map(|bytes| {
            let text = format!("say: {} The end.", prose(bytes).replace(':', ","));
            let turn = || {
                rig.ask("main", "/new");
                command_once(&rig, &["chat", "-m", &text], "The end.")
            };
            time(median((0..sized(9, 3)).map(|_| turn())))
        });
        [vec![format!("`{api}`")], times.to_vec()].concat()
    };
    let [small, large] = sizes.map(|bytes| format!("A reply of {bytes} bytes"));
    table(&["API", &small, &large], APIS.map(row));
    note(
        "Each is one `chat -m` in a new conversation, with a message as long as the reply. Times include the saving from the conversation before it, the indexing for `recall`, and the scripted model's work.",
    );
}
