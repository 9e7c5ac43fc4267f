//! The parent agent.

use std::sync::Arc;

use depute_protocol::TaskKind;
use serde_json::json;

use super::steps::Agent;
use super::tools::{Tool, Toolbox};
use super::workplace::Workplace;
use crate::ports::User;
use crate::task::{Owner, Task, TaskSpec};
use crate::{Answer, Caller, Engine, ErrorCode, Failure};

/// The parent agent and its history. Each prompt is one task, which can be stopped and undone.
pub struct Conversation {
    engine: Arc<Engine>,
    agent: Agent,
}

impl Engine {
    /// Starts a conversation. With no `user`, commands that need approval are denied and questions
    /// go unanswered. Call it on a tokio runtime, where it starts to set the sandbox up.
    pub fn converse(self: &Arc<Self>, user: Option<Arc<dyn User>>) -> Conversation {
        let settings = &self.settings.agents;
        let role = settings.roles.parent();
        let place = Workplace::workspace(&self.ports);
        if role.tools.contains(&Tool::Bash) {
            let place = place.clone();
            // A failure comes up again, and is reported, when the first prompt needs the sandbox.
            tokio::spawn(async move { drop(place.shell().await) });
        }
        let toolbox = Toolbox::new(settings, role, self.ports.policy.clone(), place, 0);
        let mut agent = Agent::new(toolbox.with_user(user));
        agent.memory.start_saving();
        Conversation { engine: self.clone(), agent }
    }
}

impl Conversation {
    /// Takes up this workspace's latest conversation. Call it before the first prompt.
    pub fn resume(&mut self) -> Result<(), Failure> {
        let root = self.engine.root();
        let (id, messages) =
            self.engine.ports.ledger.last_conversation(root)?.ok_or_else(|| {
                let root = root.display();
                let details =
                    format!("{root} has no conversation to continue; leave out --continue");
                Failure::new(ErrorCode::UnknownTask, details)
            })?;
        self.agent.memory.resume(id, messages);
        Ok(())
    }

    /// Works on `prompt` until the parent answers. The answer's `result` is its reply.
    pub async fn send(&mut self, prompt: &str, caller: &Caller) -> Answer {
        if prompt.trim().is_empty() {
            return Err(Failure::new(ErrorCode::InvalidArgument, "the prompt is empty"));
        }
        let role = &self.agent.toolbox.role;
        let spec = TaskSpec {
            kind: TaskKind::Run,
            task_id: None,
            wave_id: None,
            prompt,
            label: &role.name,
            tier: role.route.tier,
            effort: role.route.effort,
            target_file: None,
        };
        let task = self.engine.begin(spec, Owner::Caller(caller))?;
        task.run(self.answer(&task, prompt)).await
    }

    async fn answer(&mut self, task: &Arc<Task>, prompt: &str) -> Answer {
        let Toolbox { role, place, .. } = &self.agent.toolbox;
        if role.tools.contains(&Tool::Bash) {
            place.require_sandbox(task).await?;
        }
        let outcome = self.agent.run(task, prompt).await;
        let fields = json!({
            "result": outcome.text,
            "steps": outcome.steps,
            "out_of_steps": outcome.out_of_steps,
        });
        match outcome.failure {
            Some(failure) => Err(failure.with_all(fields)),
            None => {
                if outcome.out_of_steps {
                    let steps = outcome.steps;
                    task.notice(format!(
                        "the agent was told to stop at its limit of {steps} steps"
                    ));
                }
                Ok(fields)
            }
        }
    }
}
