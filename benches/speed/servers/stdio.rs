//! An MCP server on stdio.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Write},
    os::fd::AsFd,
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

#[derive(Deserialize)]
struct Message<'a, A> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: &'a str,
    params: Option<Params<'a, A>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params<'a, A> {
    name: Option<&'a str>,
    protocol_version: Option<&'a str>,
    arguments: Option<A>,
}

pub fn tool(name: &str, arguments: &[&str]) -> Value {
    let property = |name: &&str| {
        (
            name.to_string(),
            json!({"description": format!("The {name} that this call is about.")}),
        )
    };
    let schema =
        json!({"type": "object", "properties": arguments.iter().map(property).collect::<Value>()});
    json!({"name": name, "description": crate::setup::prose(300), "inputSchema": schema})
}

/// `call` gets a tool's name and arguments, and returns the JSON of its content blocks.
pub fn serve<A: DeserializeOwned>(tools: &[Value], mut call: impl FnMut(&str, A) -> String) {
    let mut input = BufReader::with_capacity(1 << 16, io::stdin());
    // Stdout itself would flush at each line.
    let mut output = BufWriter::with_capacity(
        1 << 16,
        File::from(io::stdout().as_fd().try_clone_to_owned().unwrap()),
    );
    let tools = json!({"tools": tools}).to_string();
    let mut line = String::new();
    while input.read_line(&mut line).is_ok_and(|read| read > 0) {
        let Message::<A> { id, method, params } = serde_json::from_str(&line).unwrap();
        if let Some(id) = id {
            let mut answer =
                |outcome| writeln!(output, r#"{{"jsonrpc":"2.0","id":{id},{outcome}}}"#);
            let _ = match (method, params) {
                (
                    "tools/call",
                    Some(Params {
                        name: Some(name),
                        arguments: Some(arguments),
                        ..
                    }),
                ) => answer(format_args!(
                    r#""result":{{"content":[{}]}}"#,
                    call(name, arguments)
                )),
                (
                    "initialize",
                    Some(Params {
                        protocol_version, ..
                    }),
                ) => {
                    let info = json!({"name": "bench", "version": "1"});
                    let result = json!({"protocolVersion": protocol_version, "capabilities": {"tools": {}}, "serverInfo": info});
                    answer(format_args!(r#""result":{result}"#))
                }
                ("tools/list", _) => answer(format_args!(r#""result":{tools}"#)),
                ("ping", _) => answer(format_args!(r#""result":{{}}"#)),
                _ => answer(format_args!(
                    r#""error":{{"code":-32601,"message":"method not found"}}"#
                )),
            };
        }
        if input.buffer().is_empty() && output.flush().is_err() {
            return;
        }
        line.clear();
    }
}
