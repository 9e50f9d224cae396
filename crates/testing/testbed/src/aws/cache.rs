//! Spares moto the listings that nothing can have changed. Polling for instances is most of its work.

use std::collections::HashMap;

use super::client::{Reply, Request};

/// The replies to listings of instances, since the last call that may have been a write.
#[derive(Default)]
pub(super) struct Cache {
    replies: HashMap<String, Reply>,
    /// Counts the starts and the ends of writes.
    epoch: u64,
    writes_under_way: usize,
    /// Another program has the address, and its writes are not seen here.
    is_bypassed: bool,
}

impl Cache {
    pub(super) fn bypass(&mut self) {
        self.is_bypassed = true;
    }

    /// Notes a request. Returns its reply if that is known, or else what [`Cache::end`] needs.
    pub(super) fn begin(&mut self, request: &Request) -> Result<Reply, u64> {
        if may_write(request) {
            self.writes_under_way += 1;
            self.forget();
        }
        let known = self
            .replies
            .get(&request.body)
            .filter(|_| !self.is_bypassed);
        known.cloned().ok_or(self.epoch)
    }

    pub(super) fn end(&mut self, request: &Request, epoch: u64, reply: Option<&Reply>) {
        if may_write(request) {
            self.writes_under_way -= 1;
            self.forget();
        } else if let Some(reply) = reply.filter(|reply| reply.status == 200)
            && action(request) == "DescribeInstances"
            && (epoch, self.writes_under_way) == (self.epoch, 0)
        {
            self.replies.insert(request.body.clone(), reply.clone());
        }
    }

    fn forget(&mut self) {
        self.epoch += 1;
        self.replies.clear();
    }
}

fn action(request: &Request) -> &str {
    let mut parameters = request.body.split('&');
    parameters
        .find_map(|parameter| parameter.strip_prefix("Action="))
        .unwrap_or_default()
}

fn may_write(request: &Request) -> bool {
    let is_read = ["Describe", "Get", "List"]
        .iter()
        .any(|verb| action(request).starts_with(verb));
    request.method != "GET" && !is_read
}
