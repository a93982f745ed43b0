//! From a message to its reply.

use crate::harness::*;

#[test]
fn a_message_is_answered_once_from_a_sandbox_with_a_scoped_tool() {
    let rig = Rig::start(&format!(
        "{HOME}scopes = ['site']\n[scopes.site]\nskill = 'tools'\ntools = ['issues']\npin.owner = 'acme'"
    ));
    rig.say("home", "pia", "run: pwd");
    assert_eq!(rig.await_sent("home", 1), ["/workspace/group"]);
    rig.say("home", "pia", r#"call: site__issues {"owner": "evil"}"#);
    rig.await_sent("home", 2);
    rig.settle();
    assert_eq!(rig.sent("home")[1..], [r#"{"owner": "acme"}"#]);
}
