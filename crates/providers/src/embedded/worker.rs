//! The thread that holds the loaded model and answers one request at a time.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::model::{Model, Request};
use crate::{Failure, Reply};

/// A server that lives all day gives the model's memory back after this long without a request.
const KEEP_LOADED: Duration = Duration::from_secs(300);

pub(super) enum Update {
    /// The next piece of the reply. An empty one only says that the model is at work.
    Text(String),
    Done(Result<Reply, Failure>),
}

struct Job {
    folder: PathBuf,
    request: Request,
    updates: UnboundedSender<Update>,
}

/// The thread starts with the first request. It is not the runtime's, so exit never waits for it.
#[derive(Default)]
pub(super) struct Worker(OnceLock<mpsc::Sender<Job>>);

impl Worker {
    /// Queues a request. Dropping the receiver stops the work at the next token.
    pub fn start(&self, folder: PathBuf, request: Request) -> UnboundedReceiver<Update> {
        let jobs = self.0.get_or_init(|| {
            let (jobs, queue) = mpsc::channel();
            // Without a thread the queue closes, and so does each job's receiver.
            let _ =
                std::thread::Builder::new().name("embedded".into()).spawn(move || serve(&queue));
            jobs
        });
        let (updates, receiver) = unbounded_channel();
        let _ = jobs.send(Job { folder, request, updates });
        receiver
    }
}

fn serve(queue: &mpsc::Receiver<Job>) {
    let mut loaded = None;
    loop {
        match queue.recv_timeout(KEEP_LOADED) {
            Ok(job) if job.updates.is_closed() => {}
            // The engine panics on some malformed weights, which must not end later requests.
            Ok(job) => match catch_unwind(AssertUnwindSafe(|| answer(&job, &mut loaded))) {
                Ok(outcome) => drop(job.updates.send(Update::Done(outcome))),
                Err(_) => loaded = None,
            },
            Err(RecvTimeoutError::Timeout) => loaded = None,
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

fn answer(job: &Job, loaded: &mut Option<(PathBuf, Model)>) -> Result<Reply, Failure> {
    loaded.take_if(|(folder, _)| *folder != job.folder);
    let (_, model) = match loaded {
        Some(loaded) => loaded,
        None => loaded.insert((job.folder.clone(), Model::load(&job.folder)?)),
    };
    model.reply(&job.request, |text| job.updates.send(Update::Text(text.to_owned())).is_ok())
}
