//! What must hold of each parser for any input. The fuzzer and tests/e2e/fuzzed.rs both run these.

mod answers;
mod config;
mod json;
mod markdown;
mod memory;
mod skills;
mod text;

/// Panics if `input` breaks an invariant. Each target has its seeds, one a line, in fuzz/seeds.
pub fn run(target: &str, input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    match target {
        "calendar" => text::calendar(fields(text)),
        "command" => text::command(fields(text)),
        "hosts" => text::hosts(fields(text)),
        "split" => text::splitter(fields(text)),
        "text" => text::helpers(fields(text)),
        "census" => json::counting(input),
        "grant" => json::grant(fields(text)),
        "judge" => json::request(input),
        "meter" => json::meter(input),
        "config" => config::file(text),
        "manifest" => config::manifest(text),
        "stream" => answers::stream(text),
        "fault" => answers::fault(fields(text)),
        "page" => markdown::on_page(&with_lines(text)),
        "terminal" => markdown::on_terminal(fields(&with_lines(text))),
        "search" => memory::search(text),
        "erasure" => memory::erasure(fields(&with_lines(text))),
        "log" => memory::log(fields(&with_lines(text))),
        "package" => skills::package(text),
        "pasted" => skills::pasted_servers(&with_lines(text)),
        "dns" => skills::dns_query(input),
        "playbook" => skills::front_matter(&with_lines(text)),
        "schema" => skills::tool_schema(fields(text)),
        _ => panic!("there is no target `{target}`"),
    }
}

/// A target's arguments stand between tabs, and the last takes the rest.
fn fields<const N: usize>(text: &str) -> [&str; N] {
    let mut parts = text.splitn(N, '\t');
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

/// A seed is one line, so it writes a line break as `¶`.
fn with_lines(text: &str) -> String {
    text.replace('¶', "\n")
}
