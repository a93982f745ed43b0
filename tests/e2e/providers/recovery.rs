//! Refusals that no client can foresee. They cost neither the conversation nor its tools.

use super::strict::{
    Server,
    compatible::{GROQ_FREE_PLAN, OPENROUTER_LOSING_TOOLS},
};
use crate::{
    engine::{MAIN, archive, has, history},
    harness::{Rig, script::obey},
};

fn rig_for(server: &Server) -> Rig {
    Rig::start(&format!("{}{MAIN}", server.config("default")))
}

#[test]
fn groqs_allowance_for_the_minute_is_not_taken_for_a_full_context() {
    let groq = Server::start(GROQ_FREE_PLAN, obey);
    let rig = rig_for(&groq);
    assert_eq!(rig.ask("main", "plum"), "re: plum");
    assert_eq!(rig.ask("main", "pear"), "re: pear");
    assert_eq!(rig.shell("main", "echo fig"), "fig");
    has(&history(&groq.model.requests().pop().unwrap()), "re: plum");
    assert_eq!(archive(&rig), "");
}

#[test]
fn tools_come_back_when_openrouter_has_an_endpoint_for_them_again() {
    let openrouter = Server::start(OPENROUTER_LOSING_TOOLS, obey);
    let rig = rig_for(&openrouter);
    rig.ask("main", "plum");
    openrouter.state.set_down(true);
    has(&rig.ask("main", "pear"), "re: pear");
    assert!(openrouter.state.last_failure().is_some());

    openrouter.state.set_down(false);
    assert_eq!(rig.ask("main", "fig"), "re: fig");
    let request = openrouter.model.requests().pop().unwrap();
    assert!(request.tools().contains(&"bash".into()));
    has(&history(&request), "re: plum");
    assert_eq!(archive(&rig), "");
}
