//! Connections from sandboxes that use no proxy setting, to servers on loopback.
//!
//! `localhost.` is not in a sandbox's hosts file. So it is a name that goes through the resolver,
//! and that the host finds on loopback.

pub const PROBE_PASSED: &str = "probe: 200 200 200 000 000 000";

/// Asks for a listed port by three names. Then it asks for a port and a name that are not listed.
pub fn probe_command(listed: u16, unlisted: u16) -> String {
    format!(
        "echo probe: $(for to in localhost:{listed} 127.0.0.1:{listed} localhost.:{listed} \
         localhost:{unlisted} localhost.:{unlisted} unlisted.test:80; do \
         env -i python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).status)' \
         http://$to/ 2>/dev/null || echo 000; done)"
    )
}
