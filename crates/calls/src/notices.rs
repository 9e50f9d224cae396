//! Tells people how a run goes, in JSON that Slack's incoming webhooks accept. No run waits for that, or fails by it.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use remuda_model::checks::UrlSource;
use remuda_model::event::Event;
use serde_json::{Value, json};

use crate::{Urls, http};

const TIMEOUT: Duration = Duration::from_secs(5);
/// How long a run that has ended waits for its last notices.
const LAST_WORDS: Duration = Duration::from_secs(10);
const MOST_BLOCKERS: usize = 5;

pub struct Notifier {
    /// What the run is, and where.
    subject: String,
    /// For each URL: its queue, and what closes once that has been worked off.
    queues: Vec<(Sender<Value>, Receiver<()>)>,
}

/// Slack reads these as markup, with which a name could mention everyone.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

impl Notifier {
    /// Sends the first notice. `warn` is told of each that fails.
    pub fn start(
        targets: &[UrlSource],
        urls: &Urls,
        subject: String,
        warn: fn(String),
    ) -> Notifier {
        let open = |source: &UrlSource| {
            let (source, url) = (source.clone(), urls.of(source).ok()?.to_owned());
            let ((queue, notices), (done, is_done)) = (channel::<Value>(), channel::<()>());
            thread::spawn(move || {
                for why in notices
                    .iter()
                    .filter_map(|notice| http::post(&url, &notice, TIMEOUT).err())
                {
                    warn(format!("a notice to {source} {why}"));
                }
                drop(done);
            });
            Some((queue, is_done))
        };
        let notifier = Notifier {
            subject,
            queues: targets.iter().filter_map(open).collect(),
        };
        notifier.send("Started", &json!("started"));
        notifier
    }

    /// Passes an event on, if a person would want to hear of it.
    pub fn tell(&self, event: &Event, sentence: impl FnOnce() -> String) {
        use Event::*;
        let sentence = match event {
            Blocked { blockers } => blockers
                .iter()
                .take(MOST_BLOCKERS)
                .fold(sentence(), |text, blocker| {
                    format!("{text}\n• {}", blocker.message)
                }),
            CanaryPassed { .. }
            | CanaryFailed { .. }
            | RollingBack { .. }
            | PoolFinished { .. }
            | GateClosed { .. }
            | GateOpened { .. }
            | Skipped { .. }
            | Paused
            | Resumed
            | Finished { .. }
            | Interrupted
            | Failed { .. } => sentence(),
            _ => return,
        };
        self.send(&sentence, &json!(event)["event"]);
    }

    fn send(&self, sentence: &str, event: &Value) {
        let notice = json!({"text": escaped(&format!("remuda {}: {sentence}", self.subject)), "event": event});
        self.queues
            .iter()
            .for_each(|(queue, _)| _ = queue.send(notice.clone()));
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        for (queue, is_done) in self.queues.drain(..) {
            drop(queue);
            _ = is_done.recv_timeout(LAST_WORDS);
        }
    }
}
