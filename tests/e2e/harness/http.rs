//! A blocking HTTP and MCP client, on a socket or a loopback port.

use std::path::PathBuf;

use reqwest::{Client, Method, header::HeaderMap};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Endpoint {
    socket: Option<PathBuf>,
    url: String,
    headers: HeaderMap,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    /// The messages of an event stream.
    pub fn events(&self) -> Vec<Value> {
        self.body
            .lines()
            .filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
            .collect()
    }
}

impl Endpoint {
    pub fn unix(socket: PathBuf, path: &str) -> Self {
        Self {
            socket: Some(socket),
            url: format!("http://localhost{path}"),
            headers: HeaderMap::new(),
        }
    }

    pub fn tcp(port: u16, path: &str) -> Self {
        Self {
            socket: None,
            url: format!("http://127.0.0.1:{port}{path}"),
            headers: HeaderMap::new(),
        }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value.parse().unwrap());
        self
    }

    pub fn send(&self, method: Method, body: impl Into<String>) -> reqwest::Result<Reply> {
        let mut client = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(std::time::Duration::from_secs(90));
        if let Some(socket) = &self.socket {
            client = client.unix_socket(&**socket);
        }
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
            .block_on(async {
                let response = client
                    .build()?
                    .request(method, &self.url)
                    .headers(self.headers.clone())
                    .body(body.into())
                    .send()
                    .await?;
                Ok(Reply {
                    status: response.status().as_u16(),
                    headers: response.headers().clone(),
                    body: response.text().await?,
                })
            })
    }

    pub fn get(&self) -> Reply {
        self.send(Method::GET, "").unwrap()
    }

    pub fn post(&self, body: impl ToString) -> Reply {
        self.send(Method::POST, body.to_string()).unwrap()
    }

    /// The whole JSON-RPC response.
    #[track_caller]
    pub fn rpc(&self, method: &str, params: Value) -> Value {
        self.post(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
            .json()
    }

    pub fn tools(&self) -> Vec<String> {
        let listed = self.rpc("tools/list", json!({}));
        listed["result"]["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().into())
            .collect()
    }

    /// The text of the result, as an error if it has isError.
    #[track_caller]
    pub fn call(&self, name: &str, arguments: Value) -> Result<String, String> {
        let response = self.rpc("tools/call", json!({"name": name, "arguments": arguments}));
        let text = response["result"]["content"][0]["text"]
            .as_str()
            .unwrap_or_else(|| panic!("no text: {response}"))
            .into();
        if response["result"]["isError"] == true {
            Err(text)
        } else {
            Ok(text)
        }
    }

    /// The result of a call that must succeed, and whose text is JSON.
    #[track_caller]
    pub fn call_json(&self, name: &str, arguments: Value) -> Value {
        serde_json::from_str(&self.call(name, arguments).unwrap()).unwrap()
    }
}
