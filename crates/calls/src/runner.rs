//! Makes each call on a thread of its own.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Instant;

use remuda_engine::Caller;
use remuda_model::checks::{Action, Call, Occasion, Purpose};
use remuda_model::time::Time;
use serde_json::Value;

use crate::{Urls, http, shell};

type Ended = (Occasion, Result<(), String>);

pub struct CallRunner {
    urls: Arc<Urls>,
    fleet: Option<String>,
    sender: Sender<Ended>,
    ended: Receiver<Ended>,
}

impl CallRunner {
    pub fn new(urls: Urls, fleet: Option<String>) -> CallRunner {
        let (sender, ended) = channel();
        CallRunner {
            urls: Arc::new(urls),
            fleet,
            sender,
            ended,
        }
    }
}

fn make(call: &Call, urls: &Urls) -> Result<(), String> {
    let began = Instant::now();
    call.actions.iter().try_for_each(|action| {
        let left = call.timeout.saturating_sub(began.elapsed());
        let result = match action {
            Action::Command(command) => {
                shell::run(command.text().unwrap_or("false"), &call.facts, left)
            }
            Action::Http(url) if call.occasion.purpose == Purpose::Gate => {
                http::get(urls.of(url)?, left)
            }
            Action::Http(url) => {
                http::post(urls.of(url)?, &Value::from_iter(call.facts.clone()), left)
            }
            Action::Query { promql, prometheus } => http::query(urls.of(prometheus)?, promql, left),
        };
        result.map_err(|why| match (action, call.occasion.purpose) {
            (Action::Command(_), Purpose::Gate) => format!("its command {why}"),
            (Action::Command(_), _) => format!("it {why}"),
            _ => format!("{action} {why}"),
        })
    })
}

impl Caller for CallRunner {
    fn start(&mut self, call: &Call, _now: Time) {
        let (mut call, urls, sender) = (call.clone(), Arc::clone(&self.urls), self.sender.clone());
        call.facts
            .extend(self.fleet.clone().map(|fleet| ("fleet", fleet)));
        thread::spawn(move || _ = sender.send((call.occasion.clone(), make(&call, &urls))));
    }

    fn ended(&mut self, _now: Time) -> Vec<Ended> {
        self.ended.try_iter().collect()
    }
}
