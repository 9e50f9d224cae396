//! Random pools, and random edits to them.

use fastrand::Rng;

use super::{Pressure, one_of};
use crate::harness::zone;

/// A pool as it is written in the file.
#[derive(Debug, Clone, Default)]
pub(super) struct PoolText {
    pub name: String,
    pub backend: &'static str,
    /// Whether the backend's own update is to replace machines, where it can.
    delegates: bool,
    pub size: u32,
    /// Nodes on top of `size`, which no edit takes away.
    pub base_size: u32,
    /// Makes `size` the minimum of an autoscaler's range.
    pub autoscaled: bool,
    pub zones: String,
    pub disk: u32,
    pub takes_over: bool,
    pub canary: bool,
    limits: &'static str,
    extras: &'static str,
    label: u32,
    tag: u32,
    taint: &'static str,
    paused: bool,
}

impl PoolText {
    pub(super) fn random(name: &str, rng: &mut Rng) -> PoolText {
        let mut pool = PoolText {
            name: name.to_owned(),
            size: rng.u32(3..8),
            disk: 20,
            ..PoolText::default()
        };
        pool.autoscaled = rng.u8(..4) == 0;
        pool.zones = one_of(rng, &["ab", "abc", "abc"]).to_owned();
        pool.pick_backend(rng);
        pool.pick_rollout(rng);
        pool
    }

    /// One for each set of abilities: cheap groups, scarce ones, none, and an update of its own.
    fn pick_backend(&mut self, rng: &mut Rng) {
        (self.backend, self.delegates) = one_of(
            rng,
            &[
                ("asg", false),
                ("asg", false),
                ("eks", false),
                ("ec2", false),
                ("eks", true),
            ],
        );
    }

    fn pick_rollout(&mut self, rng: &mut Rng) {
        self.canary = rng.u8(..4) > 0;
        self.limits = one_of(
            rng,
            &[
                "maxSurge: 1",
                "maxSurge: 2",
                "maxSurge: 25%",
                "maxSurge: 100%",
                "maxSurge: 1, maxUnavailable: 1",
                "maxSurge: 30%, maxUnavailable: 34%",
                "maxSurge: 0, maxUnavailable: 1",
                "maxSurge: 0, maxUnavailable: 20%",
            ],
        );
        self.extras = one_of(
            rng,
            &[
                "",
                "",
                ", soak: 2m",
                ", autoRollback: true",
                ", surgeLoneReplicas: true",
            ],
        );
    }

    /// Changes one thing. Only a hostile edit takes away what pods need.
    pub(super) fn edit(&mut self, pressure: Pressure, rng: &mut Rng) {
        let hostile = pressure == Pressure::Hostile;
        match rng.u8(..15) {
            0..5 => self.disk = one_of(rng, &[20, 30, 40, 50]),
            5..7 if pressure == Pressure::Tight => self.size += rng.u32(1..3),
            5..7 => self.size = rng.u32(if hostile { 0 } else { 3 }..9),
            7 if hostile => self.zones = one_of(rng, &["a", "bc", "ab", "abc"]).to_owned(),
            7 if pressure == Pressure::Loose => self.zones = one_of(rng, &["ab", "abc"]).to_owned(),
            8 => self.label = rng.u32(..3),
            9 => self.tag = rng.u32(..3),
            10 if hostile => self.taint = one_of(rng, &["", "'new:NoSchedule'", "'new:NoExecute'"]),
            10 => self.taint = one_of(rng, &["", "'known:NoSchedule'", "'known:NoExecute'"]),
            11 if hostile => self.paused = !self.paused,
            12 => self.autoscaled = !self.autoscaled,
            13 => self.pick_backend(rng),
            _ => self.pick_rollout(rng),
        }
    }

    fn text(&self, may_delegate: bool) -> String {
        let PoolText {
            name,
            backend,
            disk,
            canary,
            extras,
            taint,
            paused,
            ..
        } = self;
        let size = self.base_size + self.size;
        // One node at a time would take a large pool all day.
        let limits = match self.limits {
            "maxSurge: 1" | "maxSurge: 2" if self.base_size > 0 => "maxSurge: 10%",
            "maxSurge: 1, maxUnavailable: 1" if self.base_size > 0 => {
                "maxSurge: 20, maxUnavailable: 5"
            }
            "maxSurge: 0, maxUnavailable: 1" if self.base_size > 0 => {
                "maxSurge: 0, maxUnavailable: 15"
            }
            limits => limits,
        };
        let size = if self.autoscaled {
            format!("{{min: {size}, max: {}}}", size + 6)
        } else {
            size.to_string()
        };
        let zones = self.zones.chars().map(zone).collect::<Vec<_>>().join(", ");
        let [labels, tags] = [self.label, self.tag].map(|number| {
            if number == 0 {
                String::new()
            } else {
                format!("k{number}: v")
            }
        });
        let replaces = if self.takes_over {
            ", replaces: {group: legacy}"
        } else {
            ""
        };
        let strategy = if self.delegates && may_delegate {
            ", strategy: eksUpdate"
        } else {
            ""
        };
        format!(
            "{{name: {name}, backend: {backend}, size: {size}, zones: [{zones}], disk: {{sizeGiB: {disk}}}, labels: {{{labels}}}, \
             tags: {{{tags}}}, taints: [{taint}], paused: {paused}, \
             rollout: {{{limits}, canary: {canary}{extras}{strategy}}}{replaces}}}"
        )
    }
}

/// The inside of a `pools` list.
pub(super) fn file_of(pools: &[PoolText], may_delegate: bool) -> String {
    pools
        .iter()
        .map(|pool| pool.text(may_delegate))
        .collect::<Vec<_>>()
        .join(", ")
}
