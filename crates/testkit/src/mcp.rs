//! A small MCP client over stdio.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use serde_json::{Value, json};

use crate::PATIENCE;

/// A connection to an MCP server, which is killed when this is dropped. Threads can share it.
pub struct McpClient {
    child: Child,
    next_id: AtomicU64,
    link: Arc<Link>,
}

/// A request that has been sent and may not have been answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    /// The JSON-RPC id, which is also a tool call's progress token.
    pub id: u64,
}

/// The result of a tool call.
#[derive(Clone, Debug)]
pub struct ToolAnswer {
    /// Whether `isError` was set.
    pub is_error: bool,
    /// The text content.
    pub text: String,
    /// The text content as JSON; null if it is not JSON.
    pub json: Value,
    /// The whole result.
    pub result: Value,
}

struct Link {
    stdin: Mutex<Option<ChildStdin>>,
    inbox: Mutex<Inbox>,
    changed: Condvar,
}

#[derive(Default)]
struct Inbox {
    responses: HashMap<u64, Value>,
    others: Vec<Value>,
    results_for_server: HashMap<String, Value>,
    stderr: String,
    /// Why nothing more will arrive.
    ended: Option<String>,
}

impl McpClient {
    /// Starts the server, and sends nothing yet.
    pub fn spawn(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = crate::world::spawn(command);
        let link = Arc::new(Link {
            stdin: Mutex::new(child.stdin.take()),
            inbox: Mutex::default(),
            changed: Condvar::new(),
        });
        let (stdout, reader) = (child.stdout.take().unwrap(), Arc::clone(&link));
        thread::spawn(move || reader.receive(stdout));
        let (stderr, logger) = (child.stderr.take().unwrap(), Arc::clone(&link));
        thread::spawn(move || {
            for line in BufReader::new(stderr).lines().map_while(Result::ok) {
                logger.inbox.lock().unwrap().stderr += &(line + "\n");
            }
        });
        Self { child, next_id: AtomicU64::new(1), link }
    }

    /// Completes the handshake with no capabilities, and returns the server's result.
    #[track_caller]
    pub fn initialize(&self) -> Value {
        self.initialize_as("2025-06-18", json!({}))
    }

    /// Completes the handshake with this protocol version and these capabilities.
    #[track_caller]
    pub fn initialize_as(&self, version: &str, capabilities: Value) -> Value {
        let params = json!({
            "protocolVersion": version,
            "capabilities": capabilities,
            "clientInfo": {"name": "depute-testkit", "version": "0"},
        });
        let result = self.result(self.start("initialize", params));
        self.notify("notifications/initialized", json!({}));
        result
    }

    /// Answers the server's own requests for `method`, such as `roots/list`, with `result`.
    pub fn answer_with(&self, method: &str, result: Value) {
        self.link.inbox.lock().unwrap().results_for_server.insert(method.to_owned(), result);
    }

    /// Sends one line as it is.
    pub fn send_line(&self, line: &str) {
        self.link.send(line);
    }

    /// Sends a notification.
    pub fn notify(&self, method: &str, params: Value) {
        self.send_line(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    /// Sends a request without waiting.
    pub fn start(&self, method: &str, mut params: Value) -> Pending {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        if method == "tools/call" && params["_meta"]["progressToken"].is_null() {
            params["_meta"]["progressToken"] = id.into();
        }
        let message = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        self.send_line(&message.to_string());
        Pending { id }
    }

    /// Waits for the whole JSON-RPC response, be it a result or an error.
    #[track_caller]
    pub fn response(&self, pending: Pending) -> Value {
        self.wait_for("a response", |inbox| inbox.responses.get(&pending.id).cloned())
    }

    /// Whether the response has arrived.
    pub fn is_answered(&self, pending: Pending) -> bool {
        self.link.inbox.lock().unwrap().responses.contains_key(&pending.id)
    }

    /// Sends a request and waits for the whole JSON-RPC response.
    #[track_caller]
    pub fn request(&self, method: &str, params: Value) -> Value {
        self.response(self.start(method, params))
    }

    /// The server's tools.
    #[track_caller]
    pub fn tools(&self) -> Vec<Value> {
        let result = self.result(self.start("tools/list", json!({})));
        result["tools"].as_array().expect("a list of tools").clone()
    }

    /// Calls a tool and waits for its answer.
    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> ToolAnswer {
        self.finish(self.start_call(tool, arguments))
    }

    /// Calls a tool without waiting, so that calls can overlap.
    pub fn start_call(&self, tool: &str, arguments: Value) -> Pending {
        self.start("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// Waits for a tool's answer. A JSON-RPC error panics.
    #[track_caller]
    pub fn finish(&self, call: Pending) -> ToolAnswer {
        let result = self.result(call);
        let parts = result["content"].as_array().into_iter().flatten();
        let text: String = parts.filter_map(|part| part["text"].as_str()).collect();
        let json = serde_json::from_str(&text).unwrap_or_default();
        ToolAnswer { is_error: result["isError"] == true, text, json, result }
    }

    /// Tells the server that the answer is no longer wanted.
    pub fn cancel(&self, pending: Pending) {
        self.notify("notifications/cancelled", json!({"requestId": pending.id}));
    }

    /// Every message so far that is not a response to one of this client's requests.
    pub fn notifications(&self) -> Vec<Value> {
        self.link.inbox.lock().unwrap().others.clone()
    }

    /// Waits for the first such message that `wanted` accepts.
    #[track_caller]
    pub fn wait_for_notification(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        self.wait_for("a notification", |inbox| inbox.others.iter().find(|it| wanted(it)).cloned())
    }

    /// What the server has written to stderr so far.
    pub fn stderr(&self) -> String {
        self.link.inbox.lock().unwrap().stderr.clone()
    }

    /// The server's process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Closes the server's stdin, as a host does when it quits, and waits for it to exit.
    #[track_caller]
    pub fn close(mut self) -> ExitStatus {
        self.link.stdin.lock().unwrap().take();
        crate::wait_until("the MCP server exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    #[track_caller]
    fn result(&self, pending: Pending) -> Value {
        let mut response = self.response(pending);
        assert!(response.get("result").is_some(), "the server answered {response}");
        response["result"].take()
    }

    #[track_caller]
    fn wait_for(&self, what: &str, find: impl Fn(&Inbox) -> Option<Value>) -> Value {
        let mut found = None;
        let waiting = |inbox: &mut Inbox| {
            found = find(inbox);
            found.is_none() && inbox.ended.is_none()
        };
        let inbox = self.link.inbox.lock().unwrap();
        let (inbox, _) = self.link.changed.wait_timeout_while(inbox, PATIENCE, waiting).unwrap();
        if let Some(found) = found {
            return found;
        }
        let why = inbox.ended.clone().unwrap_or_else(|| "time ran out".to_owned());
        drop(inbox);
        panic!("while waiting for {what}, {why}; stderr:\n{}", self.stderr());
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Link {
    /// A failed write is not reported here: the wait for its answer says why the server left.
    fn send(&self, line: &str) {
        if let Some(stdin) = &mut *self.stdin.lock().unwrap() {
            let _ = stdin.write_all(format!("{line}\n").as_bytes());
        }
    }

    fn receive(&self, stdout: ChildStdout) {
        let mut why = "the server closed stdout".to_owned();
        for line in BufReader::new(stdout).lines().map_while(Result::ok) {
            let Ok(message) = serde_json::from_str::<Value>(&line) else {
                why = format!("the server wrote a line that is not JSON: {line}");
                break;
            };
            if let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) {
                self.answer_server(id, method);
            }
            let mut inbox = self.inbox.lock().unwrap();
            match message["id"].as_u64().filter(|_| message.get("method").is_none()) {
                Some(id) => _ = inbox.responses.insert(id, message),
                None => inbox.others.push(message),
            }
            self.changed.notify_all();
        }
        self.inbox.lock().unwrap().ended = Some(why);
        self.changed.notify_all();
    }

    fn answer_server(&self, id: &Value, method: &str) {
        let result = self.inbox.lock().unwrap().results_for_server.get(method).cloned();
        let (key, value) = match result {
            Some(result) => ("result", result),
            None => ("error", json!({"code": -32601, "message": "method not found"})),
        };
        self.send(&json!({"jsonrpc": "2.0", "id": id, key: value}).to_string());
    }
}
