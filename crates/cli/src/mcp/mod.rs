//! The MCP front end. Only this module and `progress` know the protocol's library.

mod catalog;
mod fit;
mod progress;
mod session;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use depute_agent_core::{Answer, Caller, Roles};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::{NotificationContext, RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::sync::Mutex;

use self::catalog::{Effect, ToolName};
use self::session::Session;
use crate::args::Globals;

const ROOTS_TIMEOUT: Duration = Duration::from_secs(5);

/// Serves stdio until the host leaves or `interrupted` resolves, then stops every task cleanly.
pub async fn serve(
    globals: Globals,
    roles: Roles,
    interrupted: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let server = Arc::new(Server { globals, roles, sessions: Mutex::default() });
    let serving = async {
        match server.clone().serve(rmcp::transport::stdio()).await {
            Ok(running) => Ok(running.waiting().await.map(drop)?),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(anyhow::Error::new(error).context("the MCP handshake failed")),
        }
    };
    let outcome = tokio::select! {
        outcome = serving => outcome,
        () = interrupted => Ok(()),
    };
    for session in &server.sessions.lock().await.all {
        session.shut_down().await;
    }
    outcome
}

struct Server {
    globals: Globals,
    /// The roles that the `task` tool is described with.
    roles: Roles,
    sessions: Mutex<Sessions>,
}

#[derive(Default)]
struct Sessions {
    current: Option<Arc<Session>>,
    /// Those of an earlier root or config may still have tasks running.
    all: Vec<Arc<Session>>,
}

impl Server {
    async fn answer(
        &self,
        tool: ToolName,
        arguments: Value,
        request: &RequestContext<RoleServer>,
        caller: Caller,
    ) -> Answer {
        let session = {
            let mut sessions = self.sessions.lock().await;
            match &sessions.current {
                Some(session) if session.is_current() => session.clone(),
                _ => {
                    let mut globals = self.globals.clone();
                    if globals.workspace.is_none() {
                        globals.workspace = host_root(request).await;
                    }
                    sessions.current = None;
                    let session = Arc::new(Session::open(globals)?);
                    sessions.all.retain(|old| Arc::strong_count(old) > 1 || old.has_tasks());
                    sessions.all.push(session.clone());
                    sessions.current.insert(session).clone()
                }
            }
        };
        session.call(tool, arguments, &caller).await
    }
}

/// The first folder among the host's roots. The newest protocol has no way to ask.
#[expect(deprecated, reason = "hosts on the earlier protocols still name their workspace this way")]
async fn host_root(request: &RequestContext<RoleServer>) -> Option<PathBuf> {
    request.client_capabilities()?.roots?;
    if request.protocol_version()?.as_str() >= ProtocolVersion::V_2026_07_28.as_str() {
        return None;
    }
    let listed = tokio::time::timeout(ROOTS_TIMEOUT, request.peer.list_roots()).await.ok()?.ok()?;
    let mut paths =
        listed.roots.iter().filter_map(|root| url::Url::parse(&root.uri).ok()?.to_file_path().ok());
    paths.find(|path| path.is_dir())
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("depute", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            ToolName::ALL.map(|tool| describe(tool, &self.roles)).into(),
        ))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = ToolName::ALL.into_iter().find(|tool| tool.name() == call.name) else {
            return Err(ErrorData::invalid_params(
                format!("there is no tool {:?}; see tools/list", call.name),
                None,
            ));
        };
        let arguments = Value::Object(call.arguments.unwrap_or_default());
        let answer = progress::relay(&request, |events| {
            let caller = Caller { events, cancel: request.ct.clone(), is_person: false };
            self.answer(tool, arguments, &request, caller)
        });
        let result = match answer.await {
            Ok(answer) => CallToolResult::structured(fit::fit(answer)),
            Err(failure) => {
                let failure = serde_json::to_value(failure).unwrap_or_default();
                CallToolResult::structured_error(fit::fit(failure))
            }
        };
        Ok(result.into())
    }

    async fn on_roots_list_changed(&self, _: NotificationContext<RoleServer>) {
        self.sessions.lock().await.current = None;
    }
}

fn describe(tool: ToolName, roles: &Roles) -> Tool {
    let object = |schema| match schema {
        Value::Object(keywords) => Arc::new(keywords),
        _ => Arc::default(),
    };
    let hints = ToolAnnotations::new();
    let hints = match tool.effect() {
        Effect::Reads => hints.read_only(true).open_world(false),
        Effect::ChangesLocally => hints.read_only(false).open_world(false),
        Effect::CallsModels => hints.read_only(false).destructive(true).open_world(true),
    };
    Tool::new(tool.name(), tool.description(roles), object(tool.input_schema(roles)))
        .with_raw_output_schema(object(tool.output_schema()))
        .with_annotations(hints)
}
