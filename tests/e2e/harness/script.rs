//! A model that does as it is told.

use serde_json::json;

use super::{Answer, Request, Rig, until};

/// A message whose turn lasts until [`release`].
pub const WAIT: &str =
    "run: touch waiting; until test -e release; do sleep 0.05; done; echo released";

pub fn await_waiting(rig: &Rig, group: &str) {
    until("the turn to wait", || {
        rig.path(&format!("state/groups/{group}/waiting")).exists()
    });
}

pub fn release(rig: &Rig, group: &str) {
    rig.write(&format!("state/groups/{group}/release"), "");
}

/// The texts that the turn is to answer: of its messages, less context, or of its schedule.
pub fn asked(request: &Request) -> Vec<String> {
    let pattern = regex::Regex::new(r"<(?:message|schedule|hook) ([^>]*)>([^<]*)").unwrap();
    let unescape = |text: &str| {
        text.replace("&lt;", "<")
            .replace("&gt;", ">")
            .replace("&quot;", "\"")
            .replace("&amp;", "&")
    };
    let prompt = request.prompt();
    // After a failed try, an engine may put several prompts in one message.
    let prompt = &prompt[prompt.rfind("<chat ").unwrap_or(0)..];
    pattern
        .captures_iter(prompt)
        .filter(|found| !found[1].contains("context=") && !found[1].contains("follow-up="))
        .map(|found| unescape(&found[2]))
        .collect()
}

/// On `run: COMMAND` it calls bash, and on `call: TOOL JSON` that tool, and answers with the result.
/// On `say: TEXT` it says that. Anything else is answered with `re: ` and the texts, joined by ` | `.
pub fn obey(request: &Request) -> Answer {
    if let Some(result) = request.results().pop() {
        return Answer::text(result);
    }
    let asked = asked(request);
    match asked.last().and_then(|text| text.split_once(": ")) {
        Some(("run", command)) => Answer::tool("bash", json!({"command": command})),
        Some(("call", call)) => {
            let (tool, arguments) = call.split_once(' ').unwrap_or((call, "{}"));
            Answer::tool(tool, serde_json::from_str(arguments).unwrap())
        }
        Some(("say", text)) => Answer::text(text),
        _ => Answer::text(format!("re: {}", asked.join(" | "))),
    }
}
